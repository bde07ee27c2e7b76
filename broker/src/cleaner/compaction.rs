//! `cleanup.policy=compact`: decides which partitions are due, and rewrites them.

use std::collections::HashMap;
use std::sync::Arc;

use super::packer::{Packer, Packs, READ_BYTES};
use super::thinner::Thinner;
use crate::journal::Journal;
use crate::state::{
    Compaction, Entry, IndexedBatch, PartitionId, Refusal, Seat, State, TombstoneHorizon,
};
use crate::task::blocking;

/// Kafka waits for a segment to fill. With this much uncompacted, we wait no longer.
const MAX_WAITING_BYTES: u64 = 64 << 20;

pub(super) struct Compactor {
    /// Since when each partition has been seen with uncompacted records.
    dirty_since: HashMap<PartitionId, i64>,
}

/// A partition that may be due.
struct Candidate {
    partition: PartitionId,
    /// The offsets that are not compacted yet, that the lake already has, and that no open
    /// transaction reaches into.
    dirty: std::ops::Range<i64>,
    before: Compaction,
    tombstones_expired: bool,
    /// Whether enough has waited for long enough. If not, only `max.compaction.lag.ms` makes it due.
    worthwhile: bool,
    min_lag_ms: i64,
    max_lag_ms: i64,
}

impl Compactor {
    /// What was stored before the start has waited since about its own time.
    pub(super) fn new(state: &State) -> Self {
        let compacted = state.topics().filter(|topic| topic.settings.compacts);
        let oldest = compacted
            .flat_map(|topic| topic.each_partition())
            .filter_map(|(id, partition)| {
                let extents = partition
                    .log
                    .extents_from(partition.log.compaction.clean_offset);
                Some((id, extents.first()?.max_timestamp.abs()))
            });
        Self {
            dirty_since: oldest.collect(),
        }
    }

    pub(super) async fn compact_due(
        &mut self,
        journal: &Journal,
        seat: Seat,
        packs: &mut Packs,
        now: i64,
    ) -> Result<(), Refusal> {
        let mut candidates = self.candidates(&journal.state(), now);
        candidates.retain(|candidate| seat.has(candidate.partition));
        let (mut due, mut result) = (Vec::new(), Ok(()));
        for candidate in candidates {
            match candidate.narrow(journal, now).await {
                Ok(candidate) => due.extend(candidate),
                Err(failure) => result = Err(failure),
            }
        }
        if due
            .iter()
            .any(|candidate| candidate.reaches_open_segment(&journal.state()))
        {
            journal.seal().await?;
        }
        let mut packer = Packer::new(journal, packs);
        for candidate in due {
            self.dirty_since.remove(&candidate.partition);
            result = result.and(candidate.compact(journal, &mut packer, now).await);
        }
        packer.finish().await.and(result)
    }

    fn candidates(&mut self, state: &State, now: i64) -> Vec<Candidate> {
        self.dirty_since
            .retain(|id, _| state.topic(id.topic).is_ok());
        let mut candidates = Vec::new();
        for topic in state.topics().filter(|topic| topic.settings.compacts) {
            let settings = &topic.settings;
            for (id, partition) in topic.each_partition() {
                let (log, before) = (&partition.log, partition.log.compaction);
                let end = partition
                    .decided_end()
                    .min(topic.lake_hold(partition).unwrap_or(i64::MAX));
                let dirty = before.clean_offset.max(log.start_offset())..end;
                let tombstones_expired = before.tombstones.is_some_and(|horizon| {
                    horizon.offset <= end && now - horizon.at >= settings.delete_retention_ms
                });
                let mut worthwhile = false;
                if dirty.is_empty() {
                    self.dirty_since.remove(&id);
                } else {
                    let waited_ms = now - *self.dirty_since.entry(id).or_insert(now);
                    let [dirty_bytes, all_bytes] = [dirty.start, log.start_offset()]
                        .map(|from| log.bytes_from(from) - log.bytes_from(end));
                    worthwhile = dirty_bytes as f64
                        >= all_bytes as f64 * settings.min_cleanable_dirty_ratio
                        && (waited_ms >= settings.segment_ms
                            || dirty_bytes >= settings.segment_bytes.min(MAX_WAITING_BYTES));
                }
                let (min_lag_ms, max_lag_ms) = (
                    settings.min_compaction_lag_ms,
                    settings.max_compaction_lag_ms,
                );
                if worthwhile || tombstones_expired || (!dirty.is_empty() && max_lag_ms < i64::MAX)
                {
                    let partition = id;
                    candidates.push(Candidate {
                        partition,
                        dirty,
                        before,
                        tombstones_expired,
                        worthwhile,
                        min_lag_ms,
                        max_lag_ms,
                    });
                }
            }
        }
        candidates
    }
}

impl Candidate {
    /// Applies the two limits on a record's age, which take the index to check.
    async fn narrow(mut self, journal: &Journal, now: i64) -> Result<Option<Self>, Refusal> {
        let reader = journal.reader().await;
        let age_ms = |batch: &IndexedBatch| now - batch.aged_from();
        let oldest = reader
            .find(self.partition, self.dirty.start, |_| true, |_| true)
            .await?;
        let overdue = oldest.is_some_and(|oldest| age_ms(&oldest.index) >= self.max_lag_ms);
        if !(self.worthwhile || overdue) {
            self.dirty.end = self.dirty.start;
        } else if self.min_lag_ms > 0 {
            let too_young = |batch: &IndexedBatch| age_ms(batch) < self.min_lag_ms;
            if let Some(young) = reader
                .find(self.partition, self.dirty.start, |_| true, too_young)
                .await?
            {
                self.dirty.end = self.dirty.end.min(young.index.base_offset);
            }
        }
        Ok((self.tombstones_expired || !self.dirty.is_empty()).then_some(self))
    }

    fn reaches_open_segment(&self, state: &State) -> bool {
        let first_open = state
            .stored_partition(self.partition)
            .and_then(|each| each.log.open_batches().first());
        first_open.is_some_and(|batch| batch.base_offset < self.dirty.end)
    }

    async fn compact(
        self,
        journal: &Journal,
        packer: &mut Packer<'_>,
        now: i64,
    ) -> Result<(), Refusal> {
        let Self {
            partition,
            dirty,
            before,
            ..
        } = self;
        let expired = before.tombstones.filter(|_| self.tombstones_expired);
        if expired.is_some() {
            // One that found aborted records before the last round has yet to ask who wrote them.
            journal.wait_for_readers().await;
        }
        let mut thinner = Thinner::new(dirty.start, expired.map_or(0, |horizon| horizon.offset));
        while !thinner.is_full() {
            let offsets = thinner.end_offset()..dirty.end;
            let batches = journal
                .reader()
                .await
                .read(partition, offsets, READ_BYTES)
                .await?;
            if batches.is_empty() || thinner.end_offset() >= dirty.end {
                break;
            }
            thinner =
                blocking(move || thinner.learn(&batches, dirty.end).map(|()| thinner)).await?;
        }

        let thinner = Arc::new(thinner);
        let clean_offset = thinner.end_offset();
        let extents = match journal.state().stored_partition(partition) {
            Some(each) => each
                .log
                .extents()
                .iter()
                .take_while(|extent| extent.base_offset < clean_offset)
                .copied()
                .collect(),
            None => Vec::new(),
        };
        packer.rewrite(partition, extents, Some(&thinner)).await?;

        let waiting = before.tombstones.filter(|_| expired.is_none());
        let fresh = TombstoneHorizon {
            offset: clean_offset,
            at: now,
        };
        let tombstones = waiting.or(thinner.kept_tombstones().then_some(fresh));
        packer.follow_with(Entry::Compacted {
            partition,
            compaction: Compaction {
                clean_offset,
                tombstones,
            },
        });
        Ok(())
    }
}
