//! The idempotent producers of one partition: which batch is next, and which were stored lately.

use std::collections::{BTreeMap, VecDeque};

use lake_wire::batch::{Marker, ProducerStamp};
use serde::{Deserialize, Serialize};

use super::{ProducerBatch, Refusal, TransactionVersion};

/// Kafka's clients keep at most this many batches in flight, so no older one is sent again.
const REMEMBERED_BATCHES: usize = 5;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Producers(BTreeMap<i64, Producer>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Producer {
    pub(crate) epoch: i16,
    pub(crate) next_sequence: i32,
    pub(crate) last_seen_at: i64,
    recent: VecDeque<StoredBatch>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct StoredBatch {
    base_sequence: i32,
    record_count: i32,
    base_offset: i64,
    at: i64,
}

/// A batch that is in order.
pub(super) enum Sequenced {
    Next,
    Repeat { base_offset: i64, at: i64 },
}

impl Producers {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&i64, &Producer)> {
        self.0.iter()
    }

    pub(super) fn check(&self, batch: ProducerBatch) -> Result<Sequenced, Refusal> {
        let ProducerStamp {
            producer_id,
            producer_epoch,
            base_sequence,
        } = batch.stamp;
        let Some(producer) = self.0.get(&producer_id) else {
            // It may have expired, and so may start anywhere (KIP-360), unless its epoch is as young
            // as its transaction.
            return match batch.transaction {
                Some(TransactionVersion::V2) => in_order(0, base_sequence),
                _ => Ok(Sequenced::Next),
            };
        };
        if producer_epoch < producer.epoch {
            return Err(Refusal::StaleEpoch {
                current: producer.epoch,
                received: producer_epoch,
            });
        }
        let mut expected = 0;
        if producer_epoch == producer.epoch {
            let same = |stored: &&StoredBatch| {
                (stored.base_sequence, stored.record_count) == (base_sequence, batch.record_count)
            };
            if let Some(stored) = producer.recent.iter().find(same) {
                return Ok(Sequenced::Repeat {
                    base_offset: stored.base_offset,
                    at: stored.at,
                });
            }
            expected = producer.next_sequence;
        }
        in_order(expected, base_sequence)
    }

    /// Notes a stored batch that [`Producers::check`] found to be next.
    pub(super) fn record(&mut self, batch: ProducerBatch, base_offset: i64, at: i64) {
        let ProducerBatch {
            stamp,
            record_count,
            ..
        } = batch;
        let producer = self.enter(stamp, at);
        // Sequence numbers wrap to 0 after `i32::MAX`.
        producer.next_sequence = stamp.base_sequence.wrapping_add(record_count) & i32::MAX;
        if producer.recent.len() == REMEMBERED_BATCHES {
            producer.recent.pop_front();
        }
        let base_sequence = stamp.base_sequence;
        producer.recent.push_back(StoredBatch {
            base_sequence,
            record_count,
            base_offset,
            at,
        });
    }

    /// Makes a refused batch's sequence number the only one that may come next. If a later batch
    /// could overtake it, librdkafka would report the refused one as delivered.
    pub(super) fn hold_at(&mut self, stamp: ProducerStamp, at: i64) {
        self.enter(stamp, at).next_sequence = stamp.base_sequence;
    }

    /// A marker with a new epoch keeps out whatever is still on its way from the old one.
    pub(super) fn note_marker(&mut self, marker: Marker, at: i64) {
        let Marker {
            producer_id,
            producer_epoch,
            ..
        } = marker;
        self.enter(
            ProducerStamp {
                producer_id,
                producer_epoch,
                base_sequence: 0,
            },
            at,
        );
    }

    pub(super) fn expire(&mut self, idle_since: i64) {
        self.0
            .retain(|_, producer| producer.last_seen_at >= idle_since);
    }

    fn enter(&mut self, stamp: ProducerStamp, at: i64) -> &mut Producer {
        let epoch = stamp.producer_epoch;
        let fresh = || Producer {
            epoch,
            next_sequence: 0,
            last_seen_at: at,
            recent: VecDeque::new(),
        };
        let producer = self.0.entry(stamp.producer_id).or_insert_with(fresh);
        if producer.epoch != epoch {
            *producer = fresh();
        }
        producer.last_seen_at = at;
        producer
    }
}

fn in_order(expected: i32, received: i32) -> Result<Sequenced, Refusal> {
    if received == expected {
        Ok(Sequenced::Next)
    } else {
        Err(Refusal::OutOfOrderSequence { expected, received })
    }
}
