//! The index beside a finished file: for each extent, its batches, the transactions that are
//! aborted among them, and the CRC of both.
//!
//! A batch takes 32 little-endian bytes and a transaction 24, in the order of the fields of
//! [`IndexedBatch`] and [`Aborted`].

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use crc_fast::crc32_iscsi as crc;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::cache;
use crate::state::{Aborted, Extent, IndexedBatch, SchemaVersion, State};
use crate::storage::{self, FileName, LogFile, Storage};

const BATCH_BYTES: usize = 32;
const ABORTED_BYTES: usize = 24;
const CRC_BYTES: usize = 4;
const CACHE_BYTES: u64 = 16 << 20;

/// Builds the index of one file.
pub(crate) struct IndexBuilder {
    file: LogFile,
    bytes: Vec<u8>,
}

impl IndexBuilder {
    pub(crate) fn new(file: LogFile) -> Self {
        Self {
            file,
            bytes: Vec::new(),
        }
    }

    /// The index of the open segment, and the extents that will stand for its batches.
    pub(super) fn of_open_segment(state: &State, segment: u64) -> (Bytes, Vec<Extent>) {
        let mut index = Self::new(LogFile::Segment(segment));
        let extents = state
            .open_logs()
            .map(|log| index.add(log.open_batches(), log.open_aborted()))
            .collect();
        (index.finish(), extents)
    }

    /// Adds one partition's batches, which are at least one.
    pub(crate) fn add(&mut self, batches: &[IndexedBatch], aborted: &[Aborted]) -> Extent {
        let start = self.bytes.len();
        for batch in batches {
            self.bytes.put_i64_le(batch.base_offset);
            self.bytes.put_i64_le(batch.max_timestamp);
            for field in [
                batch.offset_count,
                batch.position,
                batch.size_bytes,
                batch.schema.0,
            ] {
                self.bytes.put_u32_le(field);
            }
        }
        for aborted in aborted {
            for field in [
                aborted.producer_id,
                aborted.first_offset,
                aborted.marker_offset,
            ] {
                self.bytes.put_i64_le(field);
            }
        }
        self.bytes.put_u32_le(crc(&self.bytes[start..]));
        Extent::of(self.file, start as u32, batches, aborted)
    }

    pub(crate) fn finish(self) -> Bytes {
        self.bytes.into()
    }
}

/// One extent's part of an index.
pub(super) struct Listing {
    pub(super) batches: Vec<IndexedBatch>,
    pub(super) aborted: Vec<Aborted>,
}

/// The listings of the extents that were read lately.
pub(super) struct IndexCache(Cache<Key, Arc<Listing>, BySize>);

type Key = (LogFile, u32);

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Arc<Listing>> for BySize {
    fn weight(&self, _: &Key, listing: &Arc<Listing>) -> u64 {
        (size_of_val(&*listing.batches) + size_of_val(&*listing.aborted) + 192) as u64
    }
}

impl IndexCache {
    pub(super) fn new() -> Self {
        Self(cache::bounded(CACHE_BYTES, BySize))
    }

    pub(super) async fn listing(
        &self,
        storage: &dyn Storage,
        extent: &Extent,
    ) -> storage::Result<Arc<Listing>> {
        let key = (extent.file, extent.index_position);
        if let Some(listing) = self.0.get(&key) {
            return Ok(listing);
        }
        let listing = Listing::read(storage, extent).await?;
        self.0.insert(key, listing.clone());
        Ok(listing)
    }
}

impl Listing {
    pub(super) async fn read(storage: &dyn Storage, extent: &Extent) -> storage::Result<Arc<Self>> {
        let name = FileName::Index(extent.file);
        let start = u64::from(extent.index_position);
        let batches_bytes = extent.batch_count as usize * BATCH_BYTES;
        let length = batches_bytes + extent.aborted_count as usize * ABORTED_BYTES;
        let bytes = storage
            .read_range(name, start..start + (length + CRC_BYTES) as u64)
            .await?;
        let (list, mut checksum) = bytes.split_at(length);
        if checksum.get_u32_le() != crc(list) {
            return Err(storage.damaged(name, format!("the list at byte {start} fails its CRC")));
        }
        let (batches, aborted) = list.split_at(batches_bytes);
        Ok(Arc::new(Self {
            batches: batches
                .chunks_exact(BATCH_BYTES)
                .map(decode_batch)
                .collect(),
            aborted: aborted
                .chunks_exact(ABORTED_BYTES)
                .map(decode_aborted)
                .collect(),
        }))
    }
}

fn decode_aborted(mut fields: &[u8]) -> Aborted {
    Aborted {
        producer_id: fields.get_i64_le(),
        first_offset: fields.get_i64_le(),
        marker_offset: fields.get_i64_le(),
    }
}

fn decode_batch(mut fields: &[u8]) -> IndexedBatch {
    IndexedBatch {
        base_offset: fields.get_i64_le(),
        max_timestamp: fields.get_i64_le(),
        offset_count: fields.get_u32_le(),
        position: fields.get_u32_le(),
        size_bytes: fields.get_u32_le(),
        schema: SchemaVersion(fields.get_u32_le()),
    }
}
