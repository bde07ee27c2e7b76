//! Checks the lake against the log: its chains of files, its offsets, and its rows.
//!
//! Parquet has no checksums, so a file's rows are compared with rows made afresh from the log.

use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use bytes::Bytes;
use lake_wire::control::Verification;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::encoder::{Encoder, Input, Sink};
use super::job::READ_BYTES;
use super::parquet_file::Footer;
use super::store::{FileKey, TableName};
use super::{Lake, LakeError, LakeFormat, Shared, iceberg};
use crate::ingest::MAX_DECOMPRESSED_BYTES;
use crate::journal::StoredBatch;
use crate::state::{FileChain, LakeProgress, PartitionId, Table};
use crate::task::blocking;

const STEP_ROWS: usize = 1024;

/// One partition, as it stood when its check began.
pub(super) struct Audit<'a> {
    pub(super) shared: &'a Shared,
    pub(super) partition: PartitionId,
    pub(super) topic: String,
    table: Table,
    pub(super) progress: LakeProgress,
}

/// Offsets, as runs of consecutive ones.
#[derive(Default)]
pub(super) struct Offsets(pub(super) Vec<Range<i64>>);

impl Lake {
    /// Adds what it finds to `report`. Files that are written meanwhile are left out.
    pub(crate) async fn verify(&self, topic: Option<&str>, report: &mut Verification) {
        let partitions = self.shared.journal.partitions_of(topic);
        for partitions in partitions.chunk_by(|a, b| a.topic == b.topic) {
            let _files = self.shared.files.read().await;
            let audit = |partition: &_| Audit::new(&self.shared, *partition);
            let audits: Vec<_> = partitions.iter().filter_map(audit).collect();
            let Some(first) = audits.first() else {
                continue;
            };
            match self.shared.find_format(&first.topic).await {
                Ok(Some(LakeFormat::Iceberg)) => {
                    if let Err(failure) = iceberg::verify(&audits, report).await {
                        report.note(failure);
                    }
                }
                Ok(_) => {
                    for audit in &audits {
                        if let Err(failure) = audit.run(report).await {
                            report.note(failure);
                        }
                    }
                }
                Err(failure) => report.note(failure),
            }
        }
    }
}

impl<'a> Audit<'a> {
    fn new(shared: &'a Shared, partition: PartitionId) -> Option<Self> {
        let state = shared.journal.state();
        let topic = state.stored_topic(partition.topic)?;
        Some(Self {
            shared,
            partition,
            topic: topic.name.clone(),
            table: topic.table.clone()?,
            progress: topic.partition(partition.index).ok()?.lake,
        })
    }

    async fn run(&self, report: &mut Verification) -> Result<(), LakeError> {
        let mut landed = Offsets::default();
        let chains = [self.progress.table, self.progress.rejects];
        for (name, chain) in TableName::both(&self.topic).iter().zip(chains) {
            self.check_chain(name, chain, &mut landed, report).await?;
        }
        self.check_offsets(landed).await
    }

    /// Checks that `landed` are the committed records, each once.
    pub(super) async fn check_offsets(&self, mut landed: Offsets) -> Result<(), LakeError> {
        landed.0.sort_unstable_by_key(|run| run.start);
        if let Some([_, again]) = landed.0.array_windows().find(|[a, b]| a.end > b.start) {
            return Err(self.mismatch(again.start, "is in the lake twice"));
        }
        let committed = self.committed().await?;
        let (start, is_compacted) = self.extent_of_log();
        let offsets = start..self.progress.next_offset;
        if let Some(offset) = committed.first_not_in(&landed, offsets.clone()) {
            return Err(self.mismatch(offset, "is in the log, but not in the lake"));
        }
        match landed.first_not_in(&committed, offsets) {
            Some(offset) if !is_compacted => {
                Err(self.mismatch(offset, "is in the lake, but is no committed record"))
            }
            _ => Ok(()),
        }
    }

    async fn check_chain(
        &self,
        name: &TableName,
        chain: FileChain,
        landed: &mut Offsets,
        report: &mut Verification,
    ) -> Result<(), LakeError> {
        let store = &self.shared.store;
        let (mut reached, mut starts) = (FileChain::default(), Vec::new());
        while reached.end_offset < chain.end_offset {
            let key = FileKey::new(self.partition, reached.end_offset);
            let wrong = |reason: String| LakeError::Foreign {
                path: store.describe(name, &key),
                reason,
            };
            let footer = store.footer(name, &key).await?;
            if footer.start_offset != key.start_offset || footer.end_offset <= key.start_offset {
                return Err(wrong("its footer has another range than its name".into()));
            }
            let bytes = store.read(name, &key).await?;
            let file = bytes.clone();
            let offsets = guarded(move || offsets_in(file)).await.map_err(&wrong)?;
            let rows = offsets
                .0
                .iter()
                .map(|run| run.end.abs_diff(run.start))
                .sum();
            if Some(rows) != footer.rows_so_far.checked_sub(reached.rows) {
                return Err(wrong(format!("its footer does not count its {rows} rows")));
            }
            let first_offset = offsets.0.first().map_or(0, |run| run.start);
            if let Some(fresh) = self.write_again(first_offset, &footer).await? {
                let same = guarded(move || compare(bytes, fresh));
                same.await.map_err(&wrong)?;
                report.compared_rows += rows;
            }
            report.lake_files += 1;
            report.rows += rows;
            landed.0.extend(offsets.0);
            starts.push(key.start_offset);
            reached = footer.chain();
        }
        let own = FileKey::new(self.partition, 0).short_topic_id;
        let listed = store.list(name, Some(self.partition.index)).await?;
        for key in listed.iter().filter(|key| key.short_topic_id == own) {
            if key.start_offset < chain.end_offset
                && starts.binary_search(&key.start_offset).is_err()
                && store.footer(name, key).await?.start_offset != key.start_offset
            {
                return Err(LakeError::Foreign {
                    path: store.describe(name, key),
                    reason: "it repeats the rows of another file".into(),
                });
            }
        }
        match reached == chain {
            true => Ok(()),
            false => Err(self.mismatch(chain.end_offset, "is not where the last file ends")),
        }
    }

    /// The file that the log gives for this range, if it still holds all that decided the rows.
    async fn write_again(&self, from: i64, footer: &Footer) -> Result<Option<Bytes>, LakeError> {
        let (Some(columns), end) = (footer.columns.clone(), footer.end_offset) else {
            return Ok(None);
        };
        let new = |progress| Encoder::new(self.partition, columns, progress);
        let Some(encoder) = self.encode_again(from..end, new).await? else {
            return Ok(None);
        };
        let [table, _] = blocking(move || encoder.finish(end, None)).await?;
        Ok(table.map(|table| table.bytes.into()))
    }

    /// An encoder that has taken these offsets, if the log still holds all that decided their rows.
    pub(super) async fn encode_again<S: Sink>(
        &self,
        Range { start: from, end }: Range<i64>,
        new: impl FnOnce(LakeProgress) -> Encoder<S>,
    ) -> Result<Option<Encoder<S>>, LakeError> {
        let is_whole = || matches!(self.extent_of_log(), (start, false) if start <= from);
        if !is_whole() {
            return Ok(None);
        }
        let mut progress = LakeProgress {
            next_offset: from,
            ..LakeProgress::default()
        };
        progress.rejects.end_offset = i64::MAX;
        let mut encoder = new(progress);
        while encoder.next_offset() < end {
            let mut inputs = Vec::new();
            for stored in self.read(encoder.next_offset()..end).await? {
                // A record from before the table was read by whichever schema was the latest then.
                if stored.is_committed_data() && !self.table.fixes_reading(stored.index.schema) {
                    return Ok(None);
                }
                inputs.push(Input::of(self.shared, self.partition, &self.table, stored)?);
            }
            if inputs.is_empty() {
                return Ok(None);
            }
            encoder = blocking(move || encoder.push(&inputs).map(|()| encoder)).await?;
        }
        Ok(is_whole().then_some(encoder))
    }

    /// The offsets of the committed records that the lake should have.
    async fn committed(&self) -> Result<Offsets, LakeError> {
        let (mut offsets, mut scratch) = (Offsets::default(), Vec::new());
        let (mut next, end) = (self.extent_of_log().0, self.progress.next_offset);
        while next < end {
            let batches = self.read(next..end).await?;
            next = batches.last().map_or(end, |last| last.index.end_offset());
            for stored in batches.iter().filter(|stored| stored.is_committed_data()) {
                if stored.batch().record_count() as u32 == stored.index.offset_count {
                    offsets.push(stored.index.base_offset..stored.index.end_offset());
                    continue;
                }
                for record in stored
                    .batch()
                    .records(&mut scratch, MAX_DECOMPRESSED_BYTES)?
                {
                    let offset = stored.offset_of(&record?);
                    offsets.push(offset..offset + 1);
                }
            }
        }
        Ok(offsets)
    }

    async fn read(&self, offsets: Range<i64>) -> Result<Vec<StoredBatch>, LakeError> {
        let reader = self.shared.journal.reader().await;
        Ok(reader.read(self.partition, offsets, READ_BYTES).await?)
    }

    /// Where the log starts now, and whether compaction may have taken records from it.
    pub(super) fn extent_of_log(&self) -> (i64, bool) {
        let state = self.shared.journal.state();
        let topic = state.stored_topic(self.partition.topic);
        let stored = topic.zip(state.stored_partition(self.partition));
        stored.map_or((i64::MAX, false), |(topic, stored)| {
            let is_compacted = topic.settings.compacts || stored.log.compaction.clean_offset > 0;
            (stored.log.start_offset(), is_compacted)
        })
    }

    pub(super) fn mismatch(&self, offset: i64, what: &str) -> LakeError {
        let (topic, index) = (&self.topic, self.partition.index);
        LakeError::Mismatch(format!(
            "offset {offset} of {topic} partition {index} {what}"
        ))
    }
}

impl Offsets {
    pub(super) fn push(&mut self, run: Range<i64>) {
        match self.0.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ => {
                if self.0.len() == self.0.capacity() {
                    self.join();
                    self.0.reserve(self.0.len());
                }
                self.0.push(run);
            }
        }
    }

    /// Makes one of runs that came apart, as from the files of two table partitions. Those that
    /// overlap stay two.
    fn join(&mut self) {
        self.0.sort_unstable_by_key(|run| run.start);
        self.0.dedup_by(|run, before| {
            let follows = before.end == run.start;
            if follows {
                before.end = run.end;
            }
            follows
        });
    }

    /// The first of these offsets, `within` a range, that `other` lacks. Both are in order.
    fn first_not_in(&self, other: &Self, within: Range<i64>) -> Option<i64> {
        self.0.iter().find_map(|run| {
            let mut offset = run.start.max(within.start);
            while offset < run.end.min(within.end) {
                let after = other.0.partition_point(|run| run.end <= offset);
                match other.0.get(after).filter(|run| run.start <= offset) {
                    Some(holding) => offset = holding.end,
                    None => return Some(offset),
                }
            }
            None
        })
    }
}

/// Parquet's reader may panic on a damaged file, which here is a finding like any other.
pub(super) async fn guarded<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let ended = tokio::task::spawn_blocking(work).await;
    ended.unwrap_or_else(|_| Err("it cannot be decoded".into()))
}

fn rows_of(file: Bytes) -> Result<impl Iterator<Item = Result<RecordBatch, String>>, String> {
    let reader = ParquetRecordBatchReader::try_new(file, STEP_ROWS);
    let reader = reader.map_err(|error| error.to_string())?;
    Ok(reader.map(|rows| rows.map_err(|error| error.to_string())))
}

fn offsets_in(file: Bytes) -> Result<Offsets, String> {
    let mut offsets = Offsets::default();
    for rows in rows_of(file)? {
        let rows = rows?;
        let column = || {
            let kafka = rows.column_by_name("_kafka")?.as_struct_opt()?;
            kafka
                .column_by_name("offset")?
                .as_primitive_opt::<Int64Type>()
        };
        for &offset in column().ok_or("it has no offsets")?.values() {
            offsets.push(offset..offset.saturating_add(1));
        }
    }
    Ok(offsets)
}

fn compare(stored: Bytes, fresh: Bytes) -> Result<(), String> {
    match stored == fresh || rows_of(stored)?.eq(rows_of(fresh)?) {
        true => Ok(()),
        false => Err("its rows differ from the log's records".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_spread_over_files_take_little_room_and_keep_a_repeat() {
        let mut offsets = Offsets::default();
        offsets.push(7..8);
        for first in (0..100_000).step_by(100) {
            for file in 0..5 {
                let rows = (first + file..first + 100).step_by(5);
                rows.for_each(|offset| offsets.push(offset..offset + 1));
            }
        }
        assert!(offsets.0.capacity() < 1000, "{}", offsets.0.capacity());
        let count: i64 = offsets.0.iter().map(|run| run.end - run.start).sum();
        assert_eq!(count, 100_001);
    }
}
