//! Copies live batches into packs, where each partition's lie side by side.
//!
//! A pack is durable before any entry names it. One that no entry came to name is garbage.

use std::sync::Arc;

use super::thinner::Thinner;
use crate::journal::{IndexBuilder, Journal, StoredBatch};
use crate::state::{Aborted, Entry, Extent, IndexedBatch, PartitionId, Refusal, Seat};
use crate::storage::{FileName, LogFile};
use crate::task::blocking;

pub(super) const READ_BYTES: usize = 2 << 20;
/// A pack takes no further extent past either size.
const FULL_BYTES: usize = 16 << 20;
const FULL_BATCHES: usize = 50_000;
/// An extent of this size stays where it is, if compaction takes nothing from it. Smaller ones are
/// still copied, which joins them to their neighbours.
const STAYING_BYTES: u64 = 1 << 20;
const COUNT_BITS: u32 = 28;
const RANK_BITS: u32 = 12;

/// What outlives one round of packing.
#[derive(Default)]
pub(super) struct Packs {
    /// The bits of a pack's number above [`COUNT_BITS`]: the roster's epoch, and this broker's rank
    /// in it. So no two brokers make the same pack. A broker with no roster has 0, and every pack.
    origin: u64,
    /// Found from the state and the store's files when it is first needed.
    next_number: Option<u64>,
    /// How many times extents were replaced.
    pub(super) commits: u64,
    /// Set when entries that name a pack failed to commit. Until the journal has written something
    /// else, a restart might still find them, so no pack may be deleted.
    pub(super) in_doubt: bool,
}

pub(super) struct Packer<'a> {
    journal: &'a Journal,
    packs: &'a mut Packs,
    bytes: Vec<u8>,
    batch_count: usize,
    steps: Vec<Step>,
}

enum Step {
    Replace {
        partition: PartitionId,
        old: Vec<Extent>,
        new: Vec<IndexedBatch>,
        aborted: Vec<Aborted>,
    },
    Then(Entry),
}

impl Packs {
    pub(super) fn take_seat(&mut self, seat: Seat) {
        let origin = seat.epoch << RANK_BITS | seat.rank as u64;
        if std::mem::replace(&mut self.origin, origin) != origin {
            self.next_number = None;
        }
    }

    pub(super) fn is_own(&self, number: u64) -> bool {
        self.origin == 0 || number >> COUNT_BITS == self.origin
    }

    /// Whether it was made under an earlier roster, so that no entry can come to name it.
    pub(super) fn is_bygone(&self, number: u64) -> bool {
        number >> (COUNT_BITS + RANK_BITS) < self.origin >> RANK_BITS
    }
}

impl<'a> Packer<'a> {
    pub(super) fn new(journal: &'a Journal, packs: &'a mut Packs) -> Self {
        Self {
            journal,
            packs,
            bytes: Vec::new(),
            batch_count: 0,
            steps: Vec::new(),
        }
    }

    /// Moves what is live of `extents`, which stand side by side in their partition.
    pub(super) async fn rewrite(
        &mut self,
        partition: PartitionId,
        extents: Vec<Extent>,
        thinner: Option<&Arc<Thinner>>,
    ) -> Result<(), Refusal> {
        let mut extents = extents.into_iter().peekable();
        while extents.peek().is_some() {
            let (mut old, mut new) = (Vec::new(), Vec::new());
            while let Some(extent) = extents.next_if(|_| !self.is_full()) {
                let before = (self.bytes.len(), self.batch_count, new.len());
                let is_whole = self.copy(partition, &extent, thinner, &mut new).await?;
                if is_whole && thinner.is_some() && extent.size_bytes >= STAYING_BYTES {
                    self.bytes.truncate(before.0);
                    self.batch_count = before.1;
                    new.truncate(before.2);
                    break;
                }
                old.push(extent);
            }
            if !old.is_empty() {
                let aborted = self.aborted_among(partition, &new).await?;
                self.steps.push(Step::Replace {
                    partition,
                    old,
                    new,
                    aborted,
                });
            }
            if self.is_full() {
                self.commit().await?;
            }
        }
        Ok(())
    }

    /// Has `entry` committed together with the last of the rewrites so far.
    pub(super) fn follow_with(&mut self, entry: Entry) {
        self.steps.push(Step::Then(entry));
    }

    pub(super) async fn finish(mut self) -> Result<(), Refusal> {
        if self.steps.is_empty() {
            Ok(())
        } else {
            self.commit().await
        }
    }

    fn is_full(&self) -> bool {
        self.bytes.len() >= FULL_BYTES || self.batch_count >= FULL_BATCHES
    }

    /// The aborted transactions whose markers are among `batches`.
    async fn aborted_among(
        &self,
        partition: PartitionId,
        batches: &[IndexedBatch],
    ) -> Result<Vec<Aborted>, Refusal> {
        let (Some(first), Some(last)) = (batches.first(), batches.last()) else {
            return Ok(Vec::new());
        };
        let reader = self.journal.reader().await;
        let mut aborted = reader
            .aborted(partition, first.base_offset..last.end_offset())
            .await?;
        aborted.retain(|each| {
            batches
                .binary_search_by_key(&each.marker_offset, |batch| batch.base_offset)
                .is_ok()
        });
        Ok(aborted)
    }

    /// Says whether every batch and record of the extent was copied.
    async fn copy(
        &mut self,
        partition: PartitionId,
        extent: &Extent,
        thinner: Option<&Arc<Thinner>>,
        copied: &mut Vec<IndexedBatch>,
    ) -> Result<bool, Refusal> {
        let count_records = |batches: &[StoredBatch]| -> i64 {
            let counts = batches.iter().map(|stored| stored.batch().record_count());
            counts.map(i64::from).sum()
        };
        let (copied_before, mut dropped_records) = (copied.len(), 0);
        let retained_from = self.journal.state().retained_from(partition);
        let mut offset = extent.base_offset.max(retained_from);
        while offset < extent.end_offset {
            let mut batches = self
                .journal
                .reader()
                .await
                .read(partition, offset..extent.end_offset, READ_BYTES)
                .await?;
            offset = batches
                .last()
                .map_or(extent.end_offset, |last| last.index.end_offset());
            if let Some(thinner) = thinner.cloned() {
                let records = count_records(&batches);
                batches = blocking(move || thinner.thin(batches)).await?;
                dropped_records += records - count_records(&batches);
            }
            for stored in batches {
                copied.push(IndexedBatch {
                    position: self.bytes.len() as u32,
                    ..stored.index
                });
                self.bytes.extend_from_slice(&stored.bytes);
                self.batch_count += 1;
            }
        }
        Ok(dropped_records == 0 && copied.len() - copied_before == extent.batch_count as usize)
    }

    async fn commit(&mut self) -> Result<(), Refusal> {
        let (bytes, steps) = (
            std::mem::take(&mut self.bytes),
            std::mem::take(&mut self.steps),
        );
        self.batch_count = 0;
        let file = LogFile::Pack(self.take_number().await?);
        let mut index = IndexBuilder::new(file);
        let entry = |step| match step {
            Step::Then(entry) => entry,
            Step::Replace {
                partition,
                old,
                new,
                aborted,
            } => Entry::ReplaceExtents {
                partition,
                old,
                new: (!new.is_empty()).then(|| index.add(&new, &aborted)),
            },
        };
        let entries: Vec<_> = steps.into_iter().map(entry).collect();
        self.packs.commits += 1;
        if !bytes.is_empty() {
            self.journal
                .storage()
                .put(FileName::Log(file), bytes.into())
                .await?;
            self.journal
                .storage()
                .put(FileName::Index(file), index.finish())
                .await?;
        }
        let outcomes = self.journal.submit(entries).await;
        self.packs.in_doubt |= outcomes.is_err();
        outcomes.map(drop)
    }

    async fn take_number(&mut self) -> Result<u64, Refusal> {
        let number = match self.packs.next_number {
            Some(number) => number,
            None if self.packs.origin > 0 => self.packs.origin << COUNT_BITS,
            None => {
                let files = self.journal.storage().list().await?;
                let after = |(name, _): &(FileName, u64)| match name {
                    FileName::Log(LogFile::Pack(number))
                    | FileName::Index(LogFile::Pack(number)) => number + 1,
                    _ => 0,
                };
                let unnamed = self.journal.state().next_pack();
                files.iter().map(after).fold(unnamed, u64::max)
            }
        };
        self.packs.next_number = Some(number + 1);
        Ok(number)
    }
}
