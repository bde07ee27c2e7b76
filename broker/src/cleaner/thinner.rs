//! The rule of key compaction: which records of a batch stay.
//!
//! Aborted records replace nothing, and go. A transaction's marker goes as a tombstone does: in a
//! later round, when no consumer can still be reading the records that it ends.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};

use lake_wire::batch::{BatchError, Record};

use crate::ingest::MAX_DECOMPRESSED_BYTES;
use crate::journal::StoredBatch;

/// About 25 MB of table. A partition with more new keys than this takes several rounds.
const MAX_KEYS: usize = 900_000;

pub(super) struct Thinner {
    /// The latest offset of each key that was learnt, by a 128-bit hash that no client can predict.
    latest: HashMap<[u64; 2], i64>,
    hashers: [RandomState; 2],
    /// Records from here on were not learnt, and all stay.
    end_offset: i64,
    drop_tombstones_before: i64,
    kept_tombstones: AtomicBool,
}

impl Thinner {
    pub(super) fn new(start_offset: i64, drop_tombstones_before: i64) -> Self {
        Self {
            latest: HashMap::new(),
            hashers: Default::default(),
            end_offset: start_offset,
            drop_tombstones_before,
            kept_tombstones: AtomicBool::new(false),
        }
    }

    pub(super) fn end_offset(&self) -> i64 {
        self.end_offset
    }

    pub(super) fn is_full(&self) -> bool {
        self.latest.len() >= MAX_KEYS
    }

    pub(super) fn kept_tombstones(&self) -> bool {
        self.kept_tombstones.load(Ordering::Relaxed)
    }

    /// Learns the keys of the next batches, up to `until` or until it is full.
    pub(super) fn learn(&mut self, batches: &[StoredBatch], until: i64) -> Result<(), BatchError> {
        let mut scratch = Vec::new();
        for stored in batches {
            if !stored.is_committed_data() {
                self.end_offset = stored.index.end_offset().min(until);
                continue;
            }
            for record in stored
                .batch()
                .records(&mut scratch, MAX_DECOMPRESSED_BYTES)?
            {
                let record = record?;
                let offset = stored.offset_of(&record);
                if offset >= until || self.is_full() {
                    self.end_offset = offset.min(until);
                    return Ok(());
                }
                if let Some(key) = record.key {
                    self.latest.insert(self.hash(key), offset);
                }
            }
            self.end_offset = stored.index.end_offset().min(until);
        }
        Ok(())
    }

    /// What is left of each batch.
    pub(super) fn thin(&self, batches: Vec<StoredBatch>) -> Result<Vec<StoredBatch>, BatchError> {
        let (mut left, mut scratch) = (Vec::new(), Vec::new());
        for mut stored in batches {
            let batch = stored.batch();
            // The last batch stays even if empty: it is what takes a consumer to the end offset.
            let is_last = stored.index.end_offset() >= self.end_offset;
            if batch.is_control() {
                if is_last || self.keeps_tombstone(stored.index.base_offset) {
                    left.push(stored);
                }
                continue;
            }
            let mut records = batch
                .records(&mut scratch, MAX_DECOMPRESSED_BYTES)?
                .collect::<Result<Vec<_>, _>>()?;
            records.retain(|record| self.keeps(&stored, record));
            if records.is_empty() && !is_last {
                continue;
            }
            if records.len() != batch.record_count() as usize {
                stored.bytes = batch.retain(&records)?;
                stored.index.size_bytes = stored.bytes.len() as u32;
                if stored.index.max_timestamp >= 0 {
                    stored.index.max_timestamp = stored.batch().max_timestamp();
                }
            }
            left.push(stored);
        }
        Ok(left)
    }

    fn keeps(&self, stored: &StoredBatch, record: &Record<'_>) -> bool {
        let offset = stored.offset_of(record);
        if offset >= self.end_offset {
            return true;
        }
        if stored.aborted {
            return false;
        }
        // A record without a key dates from before the topic was compacted. Kafka drops it too.
        let Some(key) = record.key else { return false };
        if self
            .latest
            .get(&self.hash(key))
            .is_some_and(|latest| *latest > offset)
        {
            return false;
        }
        record.value.is_some() || self.keeps_tombstone(offset)
    }

    fn keeps_tombstone(&self, offset: i64) -> bool {
        let keeps = offset >= self.drop_tombstones_before;
        self.kept_tombstones.fetch_or(keeps, Ordering::Relaxed);
        keeps
    }

    fn hash(&self, key: &[u8]) -> [u64; 2] {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(key))
    }
}
