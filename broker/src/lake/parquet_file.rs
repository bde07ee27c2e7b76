//! One Parquet file: how it is encoded, and what its footer tells a writer that finds it.

use std::io;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use lake_schema::Columns;
use object_store::{PutPayload, PutPayloadMut};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, LogicalType, ZstdLevel};
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnDescriptor;
use serde::{Deserialize, Serialize};

use super::LakeError;
use super::encoder::Sink;
use crate::state::FileChain;

const FOOTER_KEY: &str = "lake";
/// About DuckDB's own size, which lets it share a file between threads.
const ROW_GROUP_ROWS: usize = 128 << 10;
/// A column with more distinct values than fit here is written plain from then on, which for ids
/// and free text is both faster and smaller.
const DICTIONARY_BYTES: usize = 128 << 10;
const BLOCK_BYTES: usize = 256 << 10;

/// A file being written, in memory. It takes its columns from the first rows.
#[derive(Default)]
pub(super) struct ParquetFile(Option<ArrowWriter<Blocks>>);

/// Bytes in blocks, so that a growing file is never copied.
struct Blocks(PutPayloadMut);

impl io::Write for Blocks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What a file says of itself, as JSON under the footer's key `lake`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Footer {
    pub(super) start_offset: i64,
    /// The next file starts here. Offsets in the range that have no row were never to have one.
    pub(super) end_offset: i64,
    /// The rows of this partition's files so far, this one included.
    pub(super) rows_so_far: u64,
    /// The CRC of the range's last record batch, which ties the file to the log that it came from.
    pub(super) last_batch: Option<u32>,
    /// Absent in a table of rejects.
    pub(super) columns: Option<Arc<Columns>>,
}

impl Sink for ParquetFile {
    fn write(&mut self, rows: RecordBatch) -> Result<(), LakeError> {
        let writer = match &mut self.0 {
            Some(writer) => writer,
            unopened => {
                let properties = properties(rows.schema_ref())?;
                unopened.insert(ArrowWriter::try_new(
                    Blocks(PutPayloadMut::new().with_block_size(BLOCK_BYTES)),
                    rows.schema(),
                    Some(properties),
                )?)
            }
        };
        Ok(writer.write(&rows)?)
    }

    fn size_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |writer| {
            writer.bytes_written() + writer.in_progress_size()
        })
    }
}

impl ParquetFile {
    /// The same as [`Self::close`], with `footer` in the file.
    pub(super) fn finish(mut self, footer: &Footer) -> Result<Option<PutPayload>, LakeError> {
        if let Some(writer) = &mut self.0 {
            let footer = serde_json::to_string(footer).expect("a footer always serialises");
            writer.append_key_value_metadata(KeyValue::new(FOOTER_KEY.into(), footer));
        }
        self.close()
    }

    /// The file's bytes, if it was given any rows.
    pub(super) fn close(self) -> Result<Option<PutPayload>, LakeError> {
        let blocks = self.0.map(ArrowWriter::into_inner).transpose()?;
        Ok(blocks.map(|blocks| blocks.0.freeze()))
    }
}

impl Footer {
    /// The chain that ends in this file.
    pub(super) fn chain(&self) -> FileChain {
        FileChain {
            last_start: Some(self.start_offset),
            end_offset: self.end_offset,
            rows: self.rows_so_far,
        }
    }

    /// Reads it from a file's Thrift metadata.
    pub(super) fn decode(metadata: &[u8]) -> Result<Self, String> {
        let metadata =
            ParquetMetaDataReader::decode_metadata(metadata).map_err(|error| error.to_string())?;
        let mut pairs = metadata
            .file_metadata()
            .key_value_metadata()
            .into_iter()
            .flatten();
        let ours = pairs
            .find(|pair| pair.key == FOOTER_KEY)
            .and_then(|pair| pair.value.as_deref());
        serde_json::from_str(ours.ok_or("its footer has no offset range")?)
            .map_err(|error| error.to_string())
    }
}

fn properties(schema: &Schema) -> Result<WriterProperties, LakeError> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_dictionary_page_size_limit(DICTIONARY_BYTES);
    let leaves = parquet::arrow::ArrowSchemaConverter::new().convert(schema)?;
    for column in leaves
        .columns()
        .iter()
        .filter(|column| mostly_rises(column))
    {
        properties = properties
            .set_column_dictionary_enabled(column.path().clone(), false)
            .set_column_encoding(column.path().clone(), Encoding::DELTA_BINARY_PACKED);
    }
    Ok(properties.build())
}

/// Timestamps and offsets seldom repeat, and differ little from one row to the next.
fn mostly_rises(column: &ColumnDescriptor) -> bool {
    matches!(
        column.logical_type_ref(),
        Some(LogicalType::Timestamp { .. })
    ) || column.path().parts() == ["_kafka", "offset"]
}
