//! Ends what producers leave behind: transactions past their timeout, and ids that are long idle.

use std::time::Duration;

use crate::clock::now_ms;
use crate::journal::Journal;
use crate::state::{Duty, Entry, Phase, State, TransactionChange};

/// The longest sleep, so a transaction with a shorter timeout than this may outlive it by as much.
const MAX_WAIT_MS: i64 = 500;
const HOUR_MS: i64 = 60 * 60 * 1000;
/// Kafka's `producer.id.expiration.ms` and `transactional.id.expiration.ms`.
const PRODUCER_EXPIRY_MS: i64 = 24 * HOUR_MS;
const TRANSACTOR_EXPIRY_MS: i64 = 7 * 24 * HOUR_MS;
const IDLE_CHECK_MS: i64 = HOUR_MS / 6;

/// A task of its own, since the lake waits on it and a compaction can take long.
pub(crate) async fn run(journal: Journal) {
    let mut idle_checked_at = 0;
    loop {
        let now = now_ms();
        let (mut entries, next_timeout) = time_outs(&journal.state(), now);
        if now - idle_checked_at >= IDLE_CHECK_MS {
            idle_checked_at = now;
            entries.extend(idle_ids(&journal.state(), now));
        }
        let is_ours = || journal.seat().is_some_and(|seat| seat.has(Duty::COMMON));
        if !entries.is_empty() && is_ours() {
            // The journal reports its own failure, and the next round finds the same work.
            let _ = journal.submit(entries).await;
        }
        let wait_ms = (next_timeout - now_ms()).clamp(1, MAX_WAIT_MS);
        tokio::time::sleep(Duration::from_millis(wait_ms as u64)).await;
    }
}

/// The entries that abort the transactions whose time is up, and when the next one's will be.
pub(crate) fn time_outs(state: &State, at: i64) -> (Vec<Entry>, i64) {
    let (mut entries, mut next_timeout) = (Vec::new(), i64::MAX);
    for (id, transactor) in state.transactions().iter() {
        if transactor.phase != Phase::Ongoing {
            continue;
        }
        if transactor.times_out_at() > at {
            next_timeout = next_timeout.min(transactor.times_out_at());
        } else {
            let change = TransactionChange::TimeOut {
                session: transactor.session,
            };
            entries.push(Entry::Transaction {
                id: id.clone(),
                change,
                at,
            });
        }
    }
    (entries, next_timeout)
}

fn idle_ids(state: &State, now: i64) -> Vec<Entry> {
    let mut entries = Vec::new();
    let idle_since = now - PRODUCER_EXPIRY_MS;
    let partitions = state.topics().flat_map(|topic| &topic.partitions);
    let mut producers = partitions.flat_map(|partition| partition.producers.iter());
    if producers.any(|(_, producer)| producer.last_seen_at < idle_since) {
        entries.push(Entry::ExpireProducers { idle_since });
    }
    let idle_since = now - TRANSACTOR_EXPIRY_MS;
    if state
        .transactions()
        .iter()
        .any(|(_, transactor)| transactor.is_idle_since(idle_since))
    {
        entries.push(Entry::ExpireTransactors { idle_since });
    }
    entries
}
