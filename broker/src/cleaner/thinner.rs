//! The rule of key compaction: which records of a batch stay.
//!
//! Aborted records replace nothing, and go. A transaction's marker goes as a tombstone does: in a
//! later round, when no consumer can still be reading the records that it ends.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, Hasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};

use lake_wire::batch::{BatchError, Record};

use crate::ingest::MAX_DECOMPRESSED_BYTES;
use crate::journal::StoredBatch;

/// About 25 MB of table. A partition with more new keys than this takes several rounds.
const MAX_KEYS: usize = 900_000;
/// A round also ends after this many offsets, which take a bit each.
const MAX_OFFSETS: i64 = 64 << 20;

pub(super) struct Thinner {
    /// The latest offset of each key that was learnt, by a 128-bit hash that no client can predict.
    latest: HashMap<[u64; 2], i64, BuildHasherDefault<AlreadyHashed>>,
    hashers: [RandomState; 2],
    /// A bit for each offset from `start_offset` on, set if a later record has its key. It spares
    /// those records a second look into `latest`, which is too large for the processor's cache.
    replaced: Vec<u64>,
    start_offset: i64,
    /// Records from here on were not learnt, and all stay.
    end_offset: i64,
    drop_tombstones_before: i64,
    kept_tombstones: AtomicBool,
}

/// Takes eight bytes of a key that is a hash itself.
#[derive(Default)]
struct AlreadyHashed(u64);

impl Thinner {
    pub(super) fn new(start_offset: i64, drop_tombstones_before: i64) -> Self {
        Self {
            latest: HashMap::default(),
            hashers: Default::default(),
            replaced: Vec::new(),
            start_offset,
            end_offset: start_offset,
            drop_tombstones_before,
            kept_tombstones: AtomicBool::new(false),
        }
    }

    pub(super) fn end_offset(&self) -> i64 {
        self.end_offset
    }

    pub(super) fn is_full(&self) -> bool {
        self.latest.len() >= MAX_KEYS || self.end_offset - self.start_offset >= MAX_OFFSETS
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
                if let Some(key) = record.key.filter(|_| offset >= self.end_offset) {
                    self.learn_key(key, offset);
                }
            }
            self.end_offset = stored.index.end_offset().min(until);
        }
        Ok(())
    }

    fn learn_key(&mut self, key: &[u8], offset: i64) {
        let earlier = self.latest.insert(self.hash(key), offset);
        if let Some((word, bit)) = earlier.and_then(|earlier| self.bit_of(earlier)) {
            self.replaced.resize(self.replaced.len().max(word + 1), 0);
            self.replaced[word] |= bit;
        }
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
        let is_replaced = match self.bit_of(offset) {
            Some((word, bit)) => self.replaced.get(word).is_some_and(|bits| bits & bit != 0),
            None => self.latest.contains_key(&self.hash(key)),
        };
        !is_replaced && (record.value.is_some() || self.keeps_tombstone(offset))
    }

    /// An offset's word and bit in `replaced`, unless an earlier round compacted it.
    fn bit_of(&self, offset: i64) -> Option<(usize, u64)> {
        let index = usize::try_from(offset - self.start_offset).ok()?;
        Some((index / 64, 1 << (index % 64)))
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

impl Hasher for AlreadyHashed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().copied().map_or(0, u64::from_ne_bytes);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
