//! Finds and reads stored batches, from memory where it can and in few large reads where not.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use bytes::Bytes;
use lake_wire::batch::{Batch, Record};
use tokio::sync::RwLockReadGuard;

use super::Shared;
use super::index::Listing;
use crate::state::{Aborted, Extent, IndexedBatch, PartitionId};
use crate::storage::{FileName, LogFile, Result};

/// Batches this close together are read at once, with whatever lies between them.
const MAX_GAP_BYTES: u64 = 4 << 10;
/// All such gaps of one call stay within this, however small its batches are.
const MAX_TOTAL_GAP_BYTES: u64 = 8 << 20;

pub(crate) struct Reader<'a> {
    shared: &'a Shared,
    uses_caches: bool,
    _keeps_files: RwLockReadGuard<'a, ()>,
}

/// A batch and the file that holds it. It stays good for as long as the reader that found it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Located {
    pub(crate) file: LogFile,
    pub(crate) index: IndexedBatch,
}

/// A batch as it was stored: the base offset in `bytes` is not yet the one in `index`.
pub(crate) struct StoredBatch {
    pub(crate) index: IndexedBatch,
    pub(crate) bytes: Bytes,
    /// Whether its transaction was aborted. Only [`Reader::read`] finds that out.
    pub(crate) aborted: bool,
}

impl<'a> Reader<'a> {
    pub(super) async fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            uses_caches: true,
            _keeps_files: shared.readers.read().await,
        }
    }

    /// The same, but for reading everything from storage.
    pub(super) fn uncached(self) -> Self {
        Self {
            uses_caches: false,
            ..self
        }
    }

    /// Shows `visit` a partition's batches in order, from the one that holds `offset`, until it
    /// breaks. Extents that `wanted` turns down are skipped without reading their index.
    pub(crate) async fn scan<T>(
        &self,
        partition: PartitionId,
        mut offset: i64,
        wanted: impl Fn(&Extent) -> bool,
        mut visit: impl FnMut(Located) -> ControlFlow<T>,
    ) -> Result<Option<T>> {
        loop {
            let mut visit_all = |file, batches: &[IndexedBatch]| {
                let batches = IndexedBatch::from_offset(batches, offset).iter();
                batches
                    .map(|&index| Located { file, index })
                    .try_for_each(&mut visit)
                    .break_value()
            };
            let extent = {
                let view = self.shared.view.read();
                let Some(stored) = view.state.stored_partition(partition) else {
                    return Ok(None);
                };
                match stored
                    .log
                    .extents_from(offset)
                    .iter()
                    .find(|extent| wanted(extent))
                {
                    Some(extent) => *extent,
                    None => {
                        let file = LogFile::Segment(view.open_segment);
                        return Ok(visit_all(file, stored.log.open_batches()));
                    }
                }
            };
            if let Some(found) = visit_all(extent.file, &self.listing(&extent).await?.batches) {
                return Ok(Some(found));
            }
            offset = extent.end_offset;
        }
    }

    /// The first batch from `offset` on that `matches`, among the extents that are `wanted`.
    pub(crate) async fn find(
        &self,
        partition: PartitionId,
        offset: i64,
        wanted: impl Fn(&Extent) -> bool,
        mut matches: impl FnMut(&IndexedBatch) -> bool,
    ) -> Result<Option<Located>> {
        let visit = |located: Located| match matches(&located.index) {
            true => ControlFlow::Break(located),
            false => ControlFlow::Continue(()),
        };
        self.scan(partition, offset, wanted, visit).await
    }

    /// The batches that overlap `offsets`, as many as fit `max_bytes` but at least one.
    pub(crate) async fn locate(
        &self,
        partition: PartitionId,
        offsets: Range<i64>,
        max_bytes: usize,
    ) -> Result<Vec<Located>> {
        let (mut found, mut size_bytes) = (Vec::new(), 0);
        let visit = |located: Located| {
            size_bytes += located.index.size_bytes as usize;
            if located.index.base_offset >= offsets.end
                || (size_bytes > max_bytes && !found.is_empty())
            {
                return ControlFlow::Break(());
            }
            found.push(located);
            ControlFlow::Continue(())
        };
        self.scan(partition, offsets.start, |_| true, visit).await?;
        Ok(found)
    }

    /// The aborted transactions that may hold some of `offsets`, in order of marker.
    ///
    /// Ask after locating the batches: compaction removes such a transaction's records first, and
    /// its marker and its place in this list together, later.
    pub(crate) async fn aborted(
        &self,
        partition: PartitionId,
        offsets: Range<i64>,
    ) -> Result<Vec<Aborted>> {
        let (extents, open): (Vec<Extent>, Vec<Aborted>) = {
            let view = self.shared.view.read();
            let Some(stored) = view.state.stored_partition(partition) else {
                return Ok(Vec::new());
            };
            let reaches_back =
                |extent: &&Extent| extent.aborted_from.is_some_and(|from| from < offsets.end);
            let extents = stored.log.extents_from(offsets.start).iter();
            (
                extents.filter(reaches_back).copied().collect(),
                Aborted::overlapping(stored.log.open_aborted(), offsets.clone()).collect(),
            )
        };
        let mut found = Vec::new();
        for extent in &extents {
            found.extend(Aborted::overlapping(
                &self.listing(extent).await?.aborted,
                offsets.clone(),
            ));
        }
        found.extend(open);
        Ok(found)
    }

    /// [`Reader::locate`], then [`Reader::load`], with the batches of aborted transactions marked.
    pub(crate) async fn read(
        &self,
        partition: PartitionId,
        offsets: Range<i64>,
        max_bytes: usize,
    ) -> Result<Vec<StoredBatch>> {
        let mut batches = self
            .load(&self.locate(partition, offsets, max_bytes).await?)
            .await?;
        let mut transactional: Vec<_> = batches
            .iter_mut()
            .filter(|stored| stored.batch().is_transactional() && !stored.batch().is_control())
            .collect();
        if let (Some(first), Some(last)) = (transactional.first(), transactional.last()) {
            let offsets = first.index.base_offset..last.index.end_offset();
            let aborted = self.aborted(partition, offsets).await?.into_iter();
            let by_marker: BTreeMap<_, _> = aborted
                .map(|each| ((each.producer_id, each.marker_offset), each.first_offset))
                .collect();
            for stored in &mut transactional {
                let offset = stored.index.base_offset;
                let producer_id = stored
                    .batch()
                    .producer()
                    .map_or(-1, |stamp| stamp.producer_id);
                let next_abort = by_marker
                    .range((producer_id, offset)..=(producer_id, i64::MAX))
                    .next();
                stored.aborted =
                    next_abort.is_some_and(|(_, first_offset)| *first_offset <= offset);
            }
        }
        Ok(batches)
    }

    /// The bytes of each batch, in the order asked for. Those from storage have passed their CRC.
    pub(crate) async fn load(&self, wanted: &[Located]) -> Result<Vec<StoredBatch>> {
        let loaded = self.load_checked(wanted).await;
        loaded.inspect_err(|_| self.shared.vitals.note_read_error())
    }

    async fn load_checked(&self, wanted: &[Located]) -> Result<Vec<StoredBatch>> {
        let mut loaded = match self.uses_caches {
            true => self.shared.tail.get(wanted),
            false => vec![None; wanted.len()],
        };
        let mut missing: Vec<usize> = (0..wanted.len())
            .filter(|at| loaded[*at].is_none())
            .collect();
        missing.sort_unstable_by_key(|at| (wanted[*at].file, wanted[*at].index.position));

        let mut gap_budget = MAX_TOTAL_GAP_BYTES;
        for in_file in missing.chunk_by(|a, b| wanted[*a].file == wanted[*b].file) {
            let name = FileName::Log(wanted[in_file[0]].file);
            let spans = coalesce(
                in_file.iter().map(|at| wanted[*at].range()),
                &mut gap_budget,
            );
            let reads = self.shared.storage.read(name, spans.clone()).await?;
            let mut span = 0;
            for &at in in_file {
                let range = wanted[at].range();
                span += usize::from(range.end > spans[span].end);
                let start = spans[span].start;
                let bytes =
                    reads[span].slice((range.start - start) as usize..(range.end - start) as usize);
                Batch::parse(&bytes)
                    .and_then(Batch::verify_crc)
                    .map_err(|error| {
                        self.shared
                            .storage
                            .damaged(name, format!("at byte {}, {error}", range.start))
                    })?;
                loaded[at] = Some(bytes);
            }
        }
        let each = wanted.iter().zip(loaded.into_iter().flatten());
        Ok(each
            .map(|(located, bytes)| StoredBatch {
                index: located.index,
                bytes,
                aborted: false,
            })
            .collect())
    }

    async fn listing(&self, extent: &Extent) -> Result<Arc<Listing>> {
        let storage = &*self.shared.storage;
        let listing = match self.uses_caches {
            true => self.shared.indexes.listing(storage, extent).await,
            false => Listing::read(storage, extent).await,
        };
        listing.inspect_err(|_| self.shared.vitals.note_read_error())
    }
}

impl Located {
    pub(super) fn range(&self) -> Range<u64> {
        let start = u64::from(self.index.position);
        start..start + u64::from(self.index.size_bytes)
    }
}

impl StoredBatch {
    /// Whether a `read_committed` consumer is shown its records.
    pub(crate) fn is_committed_data(&self) -> bool {
        !self.aborted && !self.batch().is_control()
    }

    pub(crate) fn offset_of(&self, record: &Record<'_>) -> i64 {
        self.index.base_offset + i64::from(record.offset_delta)
    }

    pub(crate) fn batch(&self) -> Batch<'_> {
        Batch::parse(&self.bytes).expect("a stored batch was parsed when it was produced or read")
    }
}

/// Joins sorted ranges that lie close together, while `gap_budget` lasts.
fn coalesce(ranges: impl Iterator<Item = Range<u64>>, gap_budget: &mut u64) -> Vec<Range<u64>> {
    let mut spans: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        match spans.last_mut() {
            Some(span) if range.start <= span.end + MAX_GAP_BYTES.min(*gap_budget) => {
                *gap_budget -= range.start.saturating_sub(span.end);
                span.end = range.end;
            }
            _ => spans.push(range),
        }
    }
    spans
}
