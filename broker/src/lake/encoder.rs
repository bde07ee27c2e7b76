//! Turns a stretch of one partition's log into a file of its table, and one of its rejects.
//!
//! This is all the CPU work of the lake, and none of its I/O.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, Field, Schema};
use lake_schema::{Columns, RowBuilder, TopicSchema};
use object_store::PutPayload;

use super::metadata_column::{Keys, MetadataColumn, check_metadata, field};
use super::parquet_file::{Footer, ParquetFile};
use super::rejects::Rejects;
use super::{LakeError, Shared};
use crate::ingest::MAX_DECOMPRESSED_BYTES;
use crate::journal::StoredBatch;
use crate::state::{FileChain, LakeProgress, PartitionId, Table};

/// A file takes no further batch past this size. It is built in memory, and sent in one piece.
pub(super) const FULL_FILE_BYTES: usize = 32 << 20;
/// Rows go from Arrow to Parquet in steps of this many, or of this many bytes of records.
const STEP_ROWS: usize = 4096;
const STEP_BYTES: usize = 2 << 20;

pub(super) struct Encoder<S = ParquetFile> {
    columns: Arc<Columns>,
    progress: LakeProgress,
    values: RowBuilder,
    metadata: MetadataColumn,
    rejects: Rejects,
    step_bytes: usize,
    table_file: CountedFile<S>,
    rejects_file: CountedFile<S>,
}

/// Where the rows of one table go.
pub(super) trait Sink: Send + 'static {
    fn write(&mut self, rows: RecordBatch) -> Result<(), LakeError>;

    /// About how much memory it takes so far.
    fn size_bytes(&self) -> usize;
}

/// A sink, and how many rows one encoder gave it.
pub(super) struct CountedFile<S> {
    pub(super) file: S,
    pub(super) rows: u64,
}

/// A batch, and the schema to read it with.
pub(super) struct Input {
    pub(super) stored: StoredBatch,
    pub(super) schema: Arc<TopicSchema>,
    /// Whether its records passed that schema when they were produced.
    pub(super) validated: bool,
}

/// A finished file, and its table's chain once it is stored.
pub(super) struct Output {
    pub(super) bytes: PutPayload,
    pub(super) chain: FileChain,
}

impl Input {
    pub(super) fn of(
        shared: &Shared,
        partition: PartitionId,
        table: &Table,
        stored: StoredBatch,
    ) -> Result<Self, LakeError> {
        let (version, validated) = table.reading(stored.index.schema);
        let schema = shared.schemas.compiled(partition.topic, table, version);
        Ok(Self {
            stored,
            schema: schema.map_err(LakeError::Schema)?,
            validated,
        })
    }
}

impl Encoder {
    pub(super) fn new(
        partition: PartitionId,
        columns: Arc<Columns>,
        progress: LakeProgress,
    ) -> Self {
        Self::with_sinks(partition, columns, progress, Default::default())
    }

    /// The table's file and that of its rejects, covering the offsets up to `end_offset`.
    pub(super) fn finish(
        self,
        end_offset: i64,
        last_batch: Option<u32>,
    ) -> Result<[Option<Output>; 2], LakeError> {
        let (columns, progress) = (self.columns.clone(), self.progress);
        let [table, rejects] = self.into_sinks()?;
        Ok([
            table.finish(progress.table, end_offset, last_batch, Some(columns))?,
            rejects.finish(progress.rejects, end_offset, last_batch, None)?,
        ])
    }
}

impl<S: Sink> Encoder<S> {
    /// `sinks` take the table's rows and its rejects.
    pub(super) fn with_sinks(
        partition: PartitionId,
        columns: Arc<Columns>,
        progress: LakeProgress,
        sinks: [S; 2],
    ) -> Self {
        let [table_file, rejects_file] = sinks.map(|file| CountedFile { file, rows: 0 });
        let keys = if columns.key_field().is_some() {
            Keys::Typed
        } else {
            Keys::Whole
        };
        Self {
            values: RowBuilder::new(&columns),
            metadata: MetadataColumn::new(partition, keys),
            rejects: Rejects::new(partition),
            columns,
            progress,
            step_bytes: 0,
            table_file,
            rejects_file,
        }
    }

    /// The offset after the last batch taken.
    pub(super) fn next_offset(&self) -> i64 {
        self.progress.next_offset
    }

    pub(super) fn is_full(&self) -> bool {
        self.table_file.file.size_bytes() + self.rejects_file.file.size_bytes() >= FULL_FILE_BYTES
    }

    /// Takes batches in order, until it is full.
    pub(super) fn push(&mut self, inputs: &[Input]) -> Result<(), LakeError> {
        let mut scratch = Vec::new();
        for input in inputs {
            if self.push_batch(input, &mut scratch)? && self.is_full() {
                break;
            }
        }
        Ok(())
    }

    /// Gives the sinks back, with every row in them.
    pub(super) fn into_sinks(mut self) -> Result<[CountedFile<S>; 2], LakeError> {
        self.step()?;
        Ok([self.table_file, self.rejects_file])
    }

    /// The table's columns for the rows since the last step, which it then forgets.
    pub(super) fn take_rows(&mut self) -> Result<Vec<(Field, ArrayRef)>, LakeError> {
        let rows = self.values.finish();
        let mut columns: Vec<_> = self.columns.fields().into_iter().zip(rows.values).collect();
        columns.push(self.metadata.finish(rows.key, rows.unknown_fields)?);
        columns.extend(rows.extra.map(|extra| (field("_extra", &extra), extra)));
        Ok(columns)
    }

    /// Says whether the files grew.
    fn push_batch(&mut self, input: &Input, scratch: &mut Vec<u8>) -> Result<bool, LakeError> {
        let Input {
            stored,
            schema,
            validated,
        } = input;
        if !stored.is_committed_data() {
            self.progress.skip_to(stored.index.end_offset());
            return Ok(false);
        }
        let mut validator = (!validated).then(|| schema.validator());
        let mut grew = false;
        for record in stored.batch().records(scratch, MAX_DECOMPRESSED_BYTES)? {
            let record = record?;
            let offset = stored.offset_of(&record);
            if offset < self.progress.next_offset {
                continue;
            }
            // Either table may be ahead of the progress: after a crash between their two files,
            // or when the other one's files were removed.
            let [in_table, in_rejects] =
                [self.progress.table, self.progress.rejects].map(|chain| offset < chain.end_offset);
            let mut append = || {
                if let Some(validator) = &mut validator {
                    validator
                        .check(record.key, record.value)
                        .map_err(|violation| violation.to_string())?;
                    check_metadata(&record)?;
                }
                if in_table {
                    return Ok(());
                }
                self.values
                    .append(schema, record.key, record.value)
                    .map_err(|violation| violation.to_string())
            };
            match append() {
                Ok(()) if in_table => {}
                Ok(()) => self.metadata.append(offset, &record),
                Err(_) if in_rejects => {}
                Err(reason) => self.rejects.append(offset, &record, &reason),
            }
            self.step_bytes += record.size_bytes();
            if self.step_bytes.max(self.values.record_bytes()) >= STEP_BYTES
                || self.metadata.len() + self.rejects.len() >= STEP_ROWS
            {
                self.step()?;
                grew = true;
            }
        }
        self.progress.skip_to(stored.index.end_offset());
        Ok(grew)
    }

    /// Hands the rows so far to the Parquet writers.
    fn step(&mut self) -> Result<(), LakeError> {
        self.step_bytes = 0;
        if self.metadata.len() > 0 {
            self.table_file.rows += self.metadata.len() as u64;
            let rows = batch_of(self.take_rows()?)?;
            self.table_file.file.write(rows)?;
        }
        if self.rejects.len() > 0 {
            self.rejects_file.rows += self.rejects.len() as u64;
            self.rejects_file
                .file
                .write(batch_of(self.rejects.finish()?)?)?;
        }
        Ok(())
    }
}

fn batch_of(columns: Vec<(Field, ArrayRef)>) -> Result<RecordBatch, ArrowError> {
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)
}

impl CountedFile<ParquetFile> {
    fn finish(
        self,
        before: FileChain,
        end_offset: i64,
        last_batch: Option<u32>,
        columns: Option<Arc<Columns>>,
    ) -> Result<Option<Output>, LakeError> {
        let footer = Footer {
            start_offset: before.end_offset,
            end_offset,
            last_batch,
            rows_so_far: before.rows + self.rows,
            columns,
        };
        Ok(self.file.finish(&footer)?.map(|bytes| Output {
            bytes,
            chain: footer.chain(),
        }))
    }
}
