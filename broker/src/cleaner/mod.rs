//! The background cleaner: retention, key compaction, expiry, and giving disk space back.
//!
//! It only proposes entries. `State::apply` keeps every byte that the lake still needs, and refuses
//! a rewrite whose extents changed meanwhile. In a cluster each broker cleans its own partitions,
//! and what it proposes is refused if the roster has changed since its round began.

mod compaction;
pub(crate) mod expiry;
mod packer;
#[cfg(test)]
pub(crate) mod proptests;
mod reclaim;
mod retention;
mod scatter;
#[cfg(test)]
pub(crate) mod tests;
mod thinner;

use std::time::Duration;

use tracing::error;

use crate::clock::now_ms;
use crate::journal::{Journal, Premise};
use crate::state::Refusal;

const INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Cleaner {
    journal: Journal,
    retention: retention::Retention,
    compactor: compaction::Compactor,
    reclaimer: reclaim::Reclaimer,
    packs: packer::Packs,
}

pub(crate) async fn run(journal: Journal) {
    let mut cleaner = Cleaner::new(journal, now_ms());
    let mut last_failure = None;
    loop {
        tokio::time::sleep(INTERVAL).await;
        let failure = cleaner
            .pass(now_ms())
            .await
            .err()
            .filter(|failure| !matches!(failure, Refusal::Overtaken))
            .map(|failure| failure.to_string());
        if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
            error!("the cleaner will try again: {failure}");
        }
        last_failure = failure;
    }
}

impl Cleaner {
    pub(crate) fn new(journal: Journal, now: i64) -> Self {
        let retention = retention::Retention::new(&journal.state(), now);
        let compactor = compaction::Compactor::new(&journal.state());
        Self {
            journal,
            retention,
            compactor,
            reclaimer: Default::default(),
            packs: Default::default(),
        }
    }

    /// One round of each duty. One that fails does not hold up the others.
    pub(crate) async fn pass(&mut self, now: i64) -> Result<(), Refusal> {
        let Some(seat) = self.journal.seat() else {
            return Ok(());
        };
        let journal = &self.journal.given(Premise::roster(seat.epoch));
        self.packs.take_seat(seat);
        let retained = self.retention.enforce(journal, seat, now).await;
        let compacted = self
            .compactor
            .compact_due(journal, seat, &mut self.packs, now)
            .await;
        let reclaimed = self.reclaimer.reclaim(journal, seat, &mut self.packs).await;
        retained.and(compacted).and(reclaimed)
    }
}
