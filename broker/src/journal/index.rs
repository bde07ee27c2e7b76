//! The index beside a finished file: for each extent, its batches and then their CRC.
//!
//! A batch takes 32 little-endian bytes, in the order of [`IndexedBatch`]'s fields.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use crc_fast::crc32_iscsi as crc;
use quick_cache::Weighter;
use quick_cache::sync::{Cache, DefaultLifecycle};

use crate::state::{Extent, IndexedBatch, SchemaVersion, State};
use crate::storage::{self, FileName, LogFile, Storage};

const BATCH_BYTES: usize = 32;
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
            .open_batches()
            .map(|batches| index.add(batches))
            .collect();
        (index.finish(), extents)
    }

    /// Adds one partition's batches, which are at least one.
    pub(crate) fn add(&mut self, batches: &[IndexedBatch]) -> Extent {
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
        self.bytes.put_u32_le(crc(&self.bytes[start..]));
        Extent::of(self.file, start as u32, batches)
    }

    pub(crate) fn finish(self) -> Bytes {
        self.bytes.into()
    }
}

/// The batch lists of the extents that were read lately.
pub(super) struct IndexCache(Cache<Key, Batches, BySize>);

type Key = (LogFile, u32);
type Batches = Arc<[IndexedBatch]>;

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Batches> for BySize {
    fn weight(&self, _: &Key, batches: &Batches) -> u64 {
        (size_of_val(&**batches) + 128) as u64
    }
}

impl IndexCache {
    pub(super) fn new() -> Self {
        // One shard, since a shard holds no item larger than its own share of the capacity.
        let options = quick_cache::OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(4096)
            .weight_capacity(CACHE_BYTES)
            .build()
            .expect("both capacities are set");
        Self(Cache::with_options(
            options,
            BySize,
            Default::default(),
            DefaultLifecycle::default(),
        ))
    }

    pub(super) async fn batches(
        &self,
        storage: &dyn Storage,
        extent: &Extent,
    ) -> storage::Result<Batches> {
        let key = (extent.file, extent.index_position);
        if let Some(batches) = self.0.get(&key) {
            return Ok(batches);
        }
        let name = FileName::Index(extent.file);
        let start = u64::from(extent.index_position);
        let length = extent.batch_count as usize * BATCH_BYTES;
        let bytes = storage
            .read_range(name, start..start + (length + CRC_BYTES) as u64)
            .await?;
        let (list, mut checksum) = bytes.split_at(length);
        if checksum.get_u32_le() != crc(list) {
            return Err(storage.damaged(name, format!("the list at byte {start} fails its CRC")));
        }
        let batches: Batches = list.chunks_exact(BATCH_BYTES).map(decode).collect();
        self.0.insert(key, batches.clone());
        Ok(batches)
    }
}

fn decode(mut fields: &[u8]) -> IndexedBatch {
    IndexedBatch {
        base_offset: fields.get_i64_le(),
        max_timestamp: fields.get_i64_le(),
        offset_count: fields.get_u32_le(),
        position: fields.get_u32_le(),
        size_bytes: fields.get_u32_le(),
        schema: SchemaVersion(fields.get_u32_le()),
    }
}
