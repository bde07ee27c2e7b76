//! The background cleaner: retention, key compaction, and giving disk space back.
//!
//! It only proposes entries. `State::apply` keeps every byte that the lake still needs, and refuses
//! a rewrite whose extents changed meanwhile.

mod compaction;
mod packer;
mod reclaim;
mod retention;
#[cfg(test)]
mod tests;
mod thinner;

use std::time::Duration;

use tracing::error;

use crate::clock::now_ms;
use crate::journal::Journal;
use crate::state::{Entry, Refusal};

const INTERVAL: Duration = Duration::from_secs(1);
/// Kafka's `producer.id.expiration.ms`.
const PRODUCER_EXPIRY_MS: i64 = 24 * 60 * 60 * 1000;
const PRODUCER_CHECK_MS: i64 = 10 * 60 * 1000;

pub(crate) struct Cleaner {
    journal: Journal,
    retention: retention::Retention,
    compactor: compaction::Compactor,
    reclaimer: reclaim::Reclaimer,
    packs: packer::Packs,
    producers_checked_at: i64,
}

pub(crate) async fn run(journal: Journal) {
    let mut cleaner = Cleaner::new(journal);
    let mut last_failure = None;
    loop {
        tokio::time::sleep(INTERVAL).await;
        let failure = cleaner
            .pass(now_ms())
            .await
            .err()
            .map(|failure| failure.to_string());
        if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
            error!("the cleaner will try again: {failure}");
        }
        last_failure = failure;
    }
}

impl Cleaner {
    pub(crate) fn new(journal: Journal) -> Self {
        Self {
            journal,
            retention: Default::default(),
            compactor: Default::default(),
            reclaimer: Default::default(),
            packs: Default::default(),
            producers_checked_at: 0,
        }
    }

    /// One round of each duty. One that fails does not hold up the others.
    pub(crate) async fn pass(&mut self, now: i64) -> Result<(), Refusal> {
        let retained = self.retention.enforce(&self.journal, now).await;
        let compacted = self
            .compactor
            .compact_due(&self.journal, &mut self.packs, now)
            .await;
        let reclaimed = self.reclaimer.reclaim(&self.journal, &mut self.packs).await;
        retained
            .and(compacted)
            .and(reclaimed)
            .and(self.expire_producers(now).await)
    }

    async fn expire_producers(&mut self, now: i64) -> Result<(), Refusal> {
        if now - self.producers_checked_at < PRODUCER_CHECK_MS {
            return Ok(());
        }
        self.producers_checked_at = now;
        let idle_since = now - PRODUCER_EXPIRY_MS;
        let any_idle = {
            let state = self.journal.state();
            let partitions = state.topics().flat_map(|topic| &topic.partitions);
            partitions
                .flat_map(|each| each.producers.iter())
                .any(|(_, producer)| producer.last_seen_at < idle_since)
        };
        if any_idle {
            self.journal
                .commit(Entry::ExpireProducers { idle_since })
                .await?;
        }
        Ok(())
    }
}
