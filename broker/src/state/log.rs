//! One partition's log: its offsets, and which files hold its batches.
//!
//! Batches in the open segment are listed one by one. When a segment is sealed, each partition's
//! share of it shrinks to one [`Extent`], so memory does not follow the number of batches.

use lake_wire::batch::Marker;
use serde::{Deserialize, Serialize};

use super::{Aborted, Append, Refusal, SchemaVersion};
use crate::storage::LogFile;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Log {
    start_offset: i64,
    high_watermark: i64,
    /// In order of offset. The first may begin before `start_offset`; compaction leaves gaps.
    extents: Vec<Extent>,
    /// Empty in a checkpoint, which is taken between segments.
    open: Vec<IndexedBatch>,
    open_bytes: u64,
    /// The aborted transactions whose markers are among the open batches.
    open_aborted: Vec<Aborted>,
    pub(crate) compaction: Compaction,
}

/// The batches of one partition in one finished file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) file: LogFile,
    /// Where the list of the batches starts in the file's index.
    pub(crate) index_position: u32,
    pub(crate) batch_count: u32,
    pub(crate) base_offset: i64,
    pub(crate) end_offset: i64,
    pub(crate) max_timestamp: i64,
    pub(crate) size_bytes: u64,
    /// How many aborted transactions end here, and the first offset that any of them wrote.
    pub(crate) aborted_count: u32,
    pub(crate) aborted_from: Option<i64>,
}

/// One batch, and where it lies in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct IndexedBatch {
    pub(crate) base_offset: i64,
    /// For a batch whose records have no timestamps, the time when it was stored, negated.
    pub(crate) max_timestamp: i64,
    pub(crate) offset_count: u32,
    pub(crate) position: u32,
    pub(crate) size_bytes: u32,
    pub(crate) schema: SchemaVersion,
}

/// How far key compaction has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Compaction {
    /// Below this offset no key repeats.
    pub(crate) clean_offset: i64,
    pub(crate) tombstones: Option<TombstoneHorizon>,
}

/// The tombstones below `offset` have been their keys' only records since `at`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TombstoneHorizon {
    pub(crate) offset: i64,
    pub(crate) at: i64,
}

impl Log {
    pub(crate) fn start_offset(&self) -> i64 {
        self.start_offset
    }

    pub(crate) fn high_watermark(&self) -> i64 {
        self.high_watermark
    }

    pub(crate) fn extents(&self) -> &[Extent] {
        &self.extents
    }

    /// The extents that hold `offset` or anything after it.
    pub(crate) fn extents_from(&self, offset: i64) -> &[Extent] {
        &self.extents[self
            .extents
            .partition_point(|extent| extent.end_offset <= offset)..]
    }

    pub(crate) fn open_batches(&self) -> &[IndexedBatch] {
        &self.open
    }

    pub(crate) fn open_aborted(&self) -> &[Aborted] {
        &self.open_aborted
    }

    /// About how many bytes the records from `offset` on take.
    pub(crate) fn bytes_from(&self, offset: i64) -> u64 {
        let sealed = self
            .extents_from(offset)
            .iter()
            .map(|extent| extent.bytes_from(offset));
        sealed.sum::<u64>() + self.open_bytes_from(offset)
    }

    /// The part of [`Log::bytes_from`] that lies in the open segment.
    pub(crate) fn open_bytes_from(&self, offset: i64) -> u64 {
        let base_offset = self
            .open
            .first()
            .map_or(self.high_watermark, |batch| batch.base_offset);
        share_from(offset, base_offset, self.high_watermark, self.open_bytes)
    }

    pub(super) fn append(&mut self, append: &Append, position: u32) {
        self.push(IndexedBatch {
            base_offset: self.high_watermark,
            max_timestamp: if append.max_timestamp < 0 {
                -append.at
            } else {
                append.max_timestamp
            },
            offset_count: append.record_count as u32,
            position,
            size_bytes: append.size_bytes,
            schema: append.schema,
        });
    }

    pub(super) fn append_marker(&mut self, aborted: Option<Aborted>, at: i64, position: u32) {
        self.open_aborted.extend(aborted);
        self.push(IndexedBatch {
            base_offset: self.high_watermark,
            max_timestamp: at,
            offset_count: 1,
            position,
            size_bytes: Marker::SIZE_BYTES as u32,
            schema: SchemaVersion::NONE,
        });
    }

    fn push(&mut self, batch: IndexedBatch) {
        self.open.push(batch);
        self.open_bytes += u64::from(batch.size_bytes);
        self.high_watermark = batch.end_offset();
    }

    pub(super) fn seal(&mut self, extent: Extent) {
        self.extents.push(extent);
        self.open = Vec::new();
        self.open_aborted = Vec::new();
        self.open_bytes = 0;
    }

    pub(super) fn advance_start(&mut self, offset: i64) {
        self.start_offset = offset.clamp(self.start_offset, self.high_watermark);
    }

    /// Forgets the extents and open batches that end at or before `offset`.
    pub(super) fn release(&mut self, offset: i64) {
        let dead = self.extents.len() - self.extents_from(offset).len();
        self.extents.drain(..dead);
        let dead = self.open.len() - IndexedBatch::from_offset(&self.open, offset).len();
        let released = self
            .open
            .drain(..dead)
            .map(|batch| u64::from(batch.size_bytes));
        self.open_bytes -= released.sum::<u64>();
        self.open_aborted
            .retain(|aborted| aborted.marker_offset >= offset);
    }

    pub(super) fn replace(&mut self, old: &[Extent], new: Option<Extent>) -> Result<(), Refusal> {
        // Those at the front may have been released meanwhile. The rest must still give way, or
        // compaction would go on as if their records were gone.
        let kept_from = self
            .extents
            .first()
            .map_or(i64::MAX, |kept| kept.base_offset);
        let old = &old[old.partition_point(|extent| extent.end_offset <= kept_from)..];
        let first = old.first().ok_or(Refusal::ExtentsChanged)?;
        let start = self.extents.len() - self.extents_from(first.base_offset).len();
        if !self.extents[start..].starts_with(old) {
            return Err(Refusal::ExtentsChanged);
        }
        self.extents.splice(start..start + old.len(), new);
        Ok(())
    }
}

impl Extent {
    /// The extent for `batches`, which are at least one, and the transactions aborted among them.
    pub(crate) fn of(
        file: LogFile,
        index_position: u32,
        batches: &[IndexedBatch],
        aborted: &[Aborted],
    ) -> Self {
        Self {
            aborted_count: aborted.len() as u32,
            aborted_from: aborted.iter().map(|aborted| aborted.first_offset).min(),
            file,
            index_position,
            batch_count: batches.len() as u32,
            base_offset: batches[0].base_offset,
            end_offset: batches[batches.len() - 1].end_offset(),
            max_timestamp: batches
                .iter()
                .map(|batch| batch.max_timestamp)
                .max()
                .unwrap_or(-1),
            size_bytes: batches
                .iter()
                .map(|batch| u64::from(batch.size_bytes))
                .sum(),
        }
    }

    /// About how many of the extent's bytes belong to `offset` and after.
    pub(crate) fn bytes_from(&self, offset: i64) -> u64 {
        share_from(offset, self.base_offset, self.end_offset, self.size_bytes)
    }
}

impl IndexedBatch {
    pub(crate) fn end_offset(&self) -> i64 {
        self.base_offset + i64::from(self.offset_count)
    }

    /// The time that retention and compaction count the batch's age from.
    pub(crate) fn aged_from(&self) -> i64 {
        self.max_timestamp.abs()
    }

    /// The batches that hold `offset` or anything after it.
    pub(crate) fn from_offset(batches: &[Self], offset: i64) -> &[Self] {
        &batches[batches.partition_point(|batch| batch.end_offset() <= offset)..]
    }
}

/// The share of `size_bytes` from `offset` on, were the records of the range all one size.
fn share_from(offset: i64, base_offset: i64, end_offset: i64, size_bytes: u64) -> u64 {
    let remaining = (end_offset - offset.clamp(base_offset, end_offset)) as u128;
    (u128::from(size_bytes) * remaining).div_ceil((end_offset - base_offset).max(1) as u128) as u64
}
