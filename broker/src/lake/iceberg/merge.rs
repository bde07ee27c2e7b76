//! Makes one Parquet file of several.
//!
//! A row group that is large enough to compress and scan well is copied as it is, at the cost of
//! moving its bytes. So only small row groups are ever decoded, and a busy topic's never are.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bytes::Bytes;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::TypePtr;

use super::conform::conform;
use crate::lake::LakeError;
use crate::lake::encoder::Sink;
use crate::lake::parquet_file::ParquetFile;

/// A file whose row groups average either of these is copied.
const GOOD_GROUP_ROWS: i64 = 20_000;
const GOOD_GROUP_BYTES: usize = 2 << 20;
/// Rows are decoded in steps of at most this many, and of about this size.
const STEP_ROWS: i64 = 4096;
const STEP_BYTES: i64 = 2 << 20;

pub(super) struct Merger {
    schema: SchemaRef,
    parquet_schema: TypePtr,
    copied: Vec<Bytes>,
    recoded: ParquetFile,
}

impl Merger {
    pub(super) fn new(schema: &SchemaRef) -> Result<Self, LakeError> {
        Ok(Self {
            schema: schema.clone(),
            parquet_schema: ArrowSchemaConverter::new()
                .convert(schema)?
                .root_schema_ptr(),
            copied: Vec::new(),
            recoded: ParquetFile::default(),
        })
    }

    /// Takes a file, and gives its number of rows.
    pub(super) fn push(&mut self, file: Bytes) -> Result<u64, LakeError> {
        let footer = footer(&file)?;
        let (rows, groups) = (footer.file_metadata().num_rows(), footer.num_row_groups());
        let is_good =
            rows >= GOOD_GROUP_ROWS * groups as i64 || file.len() >= GOOD_GROUP_BYTES * groups;
        if is_good && *footer.file_metadata().schema() == *self.parquet_schema {
            self.copied.push(file);
            return Ok(rows as u64);
        }
        let mut count = 0;
        for rows in read(file, &self.schema)? {
            let rows = rows?;
            count += rows.num_rows() as u64;
            self.recoded.write(rows)?;
        }
        Ok(count)
    }

    pub(super) fn finish(mut self) -> Result<Bytes, LakeError> {
        self.copied.extend(self.recoded.close()?.map(Bytes::from));
        if let [only] = &self.copied[..] {
            return Ok(only.clone());
        }
        let merged = Vec::with_capacity(self.copied.iter().map(Bytes::len).sum());
        let mut writer =
            SerializedFileWriter::new(merged, self.parquet_schema, Default::default())?;
        for file in self.copied {
            for group in footer(&file)?.row_groups() {
                let mut copy = writer.next_row_group()?;
                for chunk in group.columns() {
                    let written = ColumnCloseResult {
                        bytes_written: chunk.compressed_size() as u64,
                        rows_written: group.num_rows() as u64,
                        metadata: chunk.clone(),
                        bloom_filter: None,
                        column_index: None,
                        offset_index: None,
                    };
                    copy.append_column(&file, written)?;
                }
                copy.close()?;
            }
        }
        Ok(writer.into_inner()?.into())
    }
}

/// A data file's rows, with all the columns of `schema`.
pub(super) fn read(
    file: Bytes,
    schema: &SchemaRef,
) -> Result<impl Iterator<Item = Result<RecordBatch, LakeError>>, LakeError> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(file)?;
    let decoded = |chunk: &ColumnChunkMetaData| {
        (chunk.uncompressed_size()).max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0))
    };
    let row_bytes =
        reader.metadata().row_groups().iter().map(|group| {
            group.columns().iter().map(decoded).sum::<i64>() / group.num_rows().max(1)
        });
    let step = (STEP_BYTES / row_bytes.fold(1, i64::max)).clamp(1, STEP_ROWS);
    let reader = reader.with_batch_size(step as usize).build()?;
    Ok(reader.map(|rows| Ok(conform(rows?, schema)?)))
}

fn footer(file: &Bytes) -> Result<ParquetMetaData, LakeError> {
    Ok(ParquetMetaDataReader::new().parse_and_finish(file)?)
}
