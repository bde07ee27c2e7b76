//! One partition's share of a fetch, unpacked a batch at a time.

use std::collections::HashSet;

use bytes::{Buf, Bytes};
use lake_wire::batch::{Batch, BatchError, Compression, Marker, batches};

use crate::{Record, TopicPartition};

/// The most that one batch may take once decompressed.
const MAX_BATCH_BYTES: usize = 256 << 20;

/// Whole batches that wait to be read.
#[derive(Debug)]
pub(super) struct Chunk {
    pub(super) source: TopicPartition,
    batches: Bytes,
    /// The offset after the last batch.
    pub(super) end_offset: i64,
    /// The first offset and producer of each aborted transaction yet to begin, latest first.
    aborted: Vec<(i64, i64)>,
    /// The producers whose current transaction was aborted.
    aborting: HashSet<i64>,
}

impl Chunk {
    /// The whole batches of `bytes`, if there are any.
    pub(super) fn new(
        source: TopicPartition,
        bytes: Bytes,
        mut aborted: Vec<(i64, i64)>,
    ) -> Result<Option<Self>, BatchError> {
        let (mut length, mut end_offset) = (0, None);
        for batch in batches(&bytes) {
            let batch = batch?;
            length += batch.bytes().len();
            end_offset = Some(batch.end_offset());
        }
        aborted.sort_unstable_by(|one, other| other.cmp(one));
        Ok(end_offset.map(|end_offset| Self {
            source,
            batches: bytes.slice(..length),
            end_offset,
            aborted,
            aborting: HashSet::new(),
        }))
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.batches.len()
    }

    /// Adds the next batch's records from `position` on to `out`, and moves `position` past it.
    /// Gives the memory that they hold. After an error, nothing has changed.
    pub(super) fn read_batch(
        &mut self,
        position: &mut i64,
        out: &mut Vec<Record>,
    ) -> Result<usize, BatchError> {
        let stored = self.batches.clone();
        let batch = Batch::parse(&stored)?;
        batch.verify_crc()?;
        let mut scratch = Vec::new();
        let records = batch.records(&mut scratch, MAX_BATCH_BYTES)?;
        let size_bytes = records.remaining_bytes();
        while let Some((_, producer)) = self
            .aborted
            .pop_if(|(first, _)| *first < batch.end_offset())
        {
            self.aborting.insert(producer);
        }
        let producer = batch.producer().map_or(-1, |stamp| stamp.producer_id);
        if batch.is_control() {
            if Marker::decode(batch)?.is_some_and(|marker| !marker.committed) {
                self.aborting.remove(&producer);
            }
        } else if !(batch.is_transactional() && self.aborting.contains(&producer)) {
            let compressed = batch.compression()? != Compression::None;
            let share = |part: &[u8]| match compressed {
                true => Bytes::copy_from_slice(part),
                false => stored.slice_ref(part),
            };
            let before = out.len();
            for record in records {
                let record = record.inspect_err(|_| out.truncate(before))?;
                let offset = batch
                    .base_offset()
                    .saturating_add(record.offset_delta.into());
                if offset >= *position {
                    let headers = record.headers();
                    out.push(Record {
                        source: self.source.clone(),
                        offset,
                        timestamp: record.timestamp,
                        key: record.key.map(share),
                        value: record.value.map(share),
                        headers: headers
                            .map(|h| (share(h.key), h.value.map(share)))
                            .collect(),
                    });
                }
            }
        }
        *position = batch.end_offset().max(*position);
        self.batches.advance(batch.bytes().len());
        Ok(size_bytes)
    }
}
