//! What the journal owes idempotent producers whose batches failed to commit.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::state::{Entry, Outcome, PartitionId, Refusal};

/// Longer than clients keep trying by default.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

/// A partition and a producer id.
pub(super) type Sender = (PartitionId, i64);

#[derive(Default)]
pub(super) struct Unwritten {
    /// The entries that keep each sender's later batches from overtaking the one that failed. They
    /// are written before any more records are.
    pub(super) holds: BTreeMap<Sender, Entry>,
    /// Since when each sender has had a failure, and no verdict after it.
    in_doubt: BTreeMap<Sender, Instant>,
}

impl Unwritten {
    pub(super) fn note(&mut self, entry: &Entry) {
        let (partition, batch, at) = match *entry {
            Entry::Append(append) => (append.partition, append.producer_batch(), append.at),
            Entry::RefuseBatch {
                partition,
                batch,
                at,
            } => (partition, Some(batch), at),
            _ => return,
        };
        if let Some(batch) = batch {
            let sender = (partition, batch.stamp.producer_id);
            self.holds.entry(sender).or_insert(Entry::RefuseBatch {
                partition,
                batch,
                at,
            });
            self.in_doubt.insert(sender, Instant::now());
        }
    }

    /// Those of a commit's entries that come from senders in doubt, by position.
    pub(super) fn doubted(&mut self, entries: &[Entry]) -> Vec<(usize, Sender)> {
        if self.in_doubt.is_empty() {
            return Vec::new();
        }
        self.in_doubt
            .retain(|_, since| since.elapsed() < REMEMBERED_FOR);
        let sender = |entry: &Entry| match entry {
            Entry::Append(append) => Some((append.partition, append.producer?.producer_id)),
            Entry::RefuseBatch {
                partition, batch, ..
            } if !self
                .holds
                .contains_key(&(*partition, batch.stamp.producer_id)) =>
            {
                Some((*partition, batch.stamp.producer_id))
            }
            _ => None,
        };
        let senders = entries
            .iter()
            .enumerate()
            .filter_map(|(at, entry)| Some((at, sender(entry)?)));
        senders
            .filter(|(_, sender)| self.in_doubt.contains_key(sender))
            .collect()
    }

    /// A batch that failed may have been stored all the same. Told that a later one is out of order,
    /// librdkafka would send both again under a new epoch, and so store that one twice. So until a
    /// sender has had some other verdict, it is only told to try again.
    pub(super) fn soften(&mut self, sender: Sender, outcome: &mut Result<Outcome, Refusal>) {
        match outcome {
            Err(Refusal::OutOfOrderSequence { .. }) if self.in_doubt.contains_key(&sender) => {
                *outcome = Err(Refusal::Overtaken);
            }
            _ => drop(self.in_doubt.remove(&sender)),
        }
    }
}
