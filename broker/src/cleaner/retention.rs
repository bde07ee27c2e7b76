//! `retention.ms` and `retention.bytes`: moves each log's start past the batches that are over them.

use std::collections::HashMap;

use crate::journal::Journal;
use crate::state::{
    Entry, Extent, IndexedBatch, Log, PartitionId, Refusal, Seat, State, Topic, TopicId,
};

/// Kafka's `log.retention.check.interval.ms`. Shorter retentions are checked more often.
const MAX_CHECK_INTERVAL_MS: i64 = 5 * 60 * 1000;

/// Kafka's `log.initial.task.delay.ms`: the latest first check, however long the retention.
const FIRST_CHECK_MS: i64 = 30_000;

pub(super) struct Retention {
    /// When each topic's ages were last checked, and its end offsets then. A check spares what
    /// came since the one before, so records with old timestamps can be read before they go.
    checked: HashMap<TopicId, (i64, Vec<i64>)>,
}

/// Where to look for a partition's new start: at the first batch from `from` that must stay, or
/// else at `until`.
struct Search {
    partition: PartitionId,
    start_offset: i64,
    from: i64,
    until: i64,
    limit: Limit,
}

enum Limit {
    Age { expired_before: i64 },
    Size { excess_bytes: u64 },
}

impl Retention {
    pub(super) fn new(state: &State, now: i64) -> Self {
        let at = now + FIRST_CHECK_MS - MAX_CHECK_INTERVAL_MS;
        let checked = state
            .topics()
            .map(|topic| (topic.id, (at, end_offsets(topic))));
        Self {
            checked: checked.collect(),
        }
    }

    pub(super) async fn enforce(
        &mut self,
        journal: &Journal,
        seat: Seat,
        now: i64,
    ) -> Result<(), Refusal> {
        let mut searches = self.searches(&journal.state(), now);
        searches.retain(|search| seat.has(search.partition));
        let (mut entries, mut result) = (Vec::new(), Ok(()));
        for Search {
            partition,
            start_offset,
            from,
            until,
            mut limit,
        } in searches
        {
            let stays = |batch: &IndexedBatch| batch.base_offset >= until || limit.keeps(batch);
            let first = match from < until {
                true => {
                    journal
                        .reader()
                        .await
                        .find(partition, from, |_| true, stays)
                        .await
                }
                false => Ok(None),
            };
            match first.map(|first| first.map_or(until, |first| first.index.base_offset.min(until)))
            {
                Ok(offset) if offset > start_offset => {
                    entries.push(Entry::AdvanceLogStart { partition, offset })
                }
                Ok(_) => {}
                Err(failure) => result = Err(failure.into()),
            }
        }
        if !entries.is_empty() {
            journal.submit(entries).await?;
        }
        result
    }

    fn searches(&mut self, state: &State, now: i64) -> Vec<Search> {
        self.checked.retain(|id, _| state.topic(*id).is_ok());
        let mut searches = Vec::new();
        for topic in state.topics().filter(|topic| topic.settings.deletes) {
            if let Some(max_bytes) = topic.settings.retention_bytes {
                searches.extend(
                    topic
                        .each_partition()
                        .filter_map(|(id, each)| over_size(id, &each.log, max_bytes)),
                );
            }
            let Some(retention_ms) = topic.settings.retention_ms else {
                continue;
            };
            let interval = (retention_ms / 4).min(MAX_CHECK_INTERVAL_MS);
            if self
                .checked
                .get(&topic.id)
                .is_some_and(|(at, _)| now - at < interval)
            {
                continue;
            }
            let Some((_, earlier_ends)) = self.checked.insert(topic.id, (now, end_offsets(topic)))
            else {
                continue;
            };
            for ((partition, each), until) in topic.each_partition().zip(earlier_ends) {
                let start_offset = each.log.start_offset();
                let limit = Limit::Age {
                    expired_before: now.saturating_sub(retention_ms),
                };
                searches.push(Search {
                    partition,
                    start_offset,
                    from: start_offset,
                    until,
                    limit,
                });
            }
        }
        searches
    }
}

fn end_offsets(topic: &Topic) -> Vec<i64> {
    topic
        .partitions
        .iter()
        .map(|each| each.log.high_watermark())
        .collect()
}

/// As in Kafka, a partition keeps at least `max_bytes`: a batch goes once those after it fill that.
fn over_size(partition: PartitionId, log: &Log, max_bytes: u64) -> Option<Search> {
    let start_offset = log.start_offset();
    let search = |from, until, newer_bytes: u64| {
        let limit = Limit::Size {
            excess_bytes: newer_bytes - max_bytes,
        };
        Some(Search {
            partition,
            start_offset,
            from,
            until,
            limit,
        })
    };
    let mut newer_bytes = 0;
    for batch in log.open_batches().iter().rev() {
        if newer_bytes >= max_bytes {
            return search(batch.end_offset(), batch.end_offset(), newer_bytes);
        }
        newer_bytes += u64::from(batch.size_bytes);
    }
    let crosses = |extent: &&Extent| {
        newer_bytes += extent.size_bytes;
        newer_bytes > max_bytes
    };
    let extent = log.extents_from(start_offset).iter().rev().find(crosses)?;
    search(extent.base_offset, extent.end_offset, newer_bytes)
}

impl Limit {
    /// Asked of each batch in order, until one stays.
    fn keeps(&mut self, batch: &IndexedBatch) -> bool {
        match self {
            Self::Age { expired_before } => batch.aged_from() >= *expired_before,
            Self::Size { excess_bytes } => {
                match excess_bytes.checked_sub(batch.size_bytes.into()) {
                    Some(rest) => {
                        *excess_bytes = rest;
                        false
                    }
                    None => true,
                }
            }
        }
    }
}
