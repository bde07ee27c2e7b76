//! The batches of one partition that have not been sent yet.

use std::collections::VecDeque;
use std::time::Duration;

use lake_wire::batch::BatchBuilder;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit};
use tokio::time::{Instant, timeout_at};

use crate::NewRecord;

/// Filled by the producer, and emptied by the partition's sender.
#[derive(Debug, Default)]
pub(super) struct Queue {
    batches: Mutex<VecDeque<Queued>>,
    changed: Notify,
    /// The size of the smallest batch that the broker found too large.
    too_large_bytes: Mutex<Option<usize>>,
}

#[derive(Debug)]
struct Queued {
    draft: Draft,
    /// When it is sent even though it has room left.
    due: Instant,
    room_bytes: usize,
}

/// Records that are not stamped with sequence numbers yet.
#[derive(Debug, Default)]
pub(super) struct Draft {
    pub(super) records: BatchBuilder,
    pub(super) tags: Vec<u64>,
    /// The batch's share of the producer's buffer.
    pub(super) memory: Option<OwnedSemaphorePermit>,
}

impl Draft {
    fn push(&mut self, record: &NewRecord<'_>, timestamp: i64) {
        let headers = record.headers.iter().copied();
        self.records
            .push(timestamp, record.key, record.value, headers);
        self.tags.push(record.tag);
    }
}

impl Queue {
    /// Adds a record of about `size_bytes` to the newest batch, and says whether it had room.
    pub(super) fn append(&self, record: &NewRecord<'_>, timestamp: i64, size_bytes: usize) -> bool {
        let mut batches = self.batches.lock();
        let Some(open) = batches.back_mut() else {
            return false;
        };
        let fits = open.draft.records.size_bytes() + size_bytes <= open.room_bytes;
        if fits {
            open.draft.push(record, timestamp);
        } else {
            self.close(open);
        }
        fits
    }

    /// Starts a batch of up to `room_bytes` with a record. It waits `linger` for others.
    pub(super) fn start(
        &self,
        record: &NewRecord<'_>,
        timestamp: i64,
        room_bytes: usize,
        memory: OwnedSemaphorePermit,
        linger: Duration,
    ) {
        let mut draft = Draft {
            records: BatchBuilder::with_capacity(room_bytes),
            tags: Vec::new(),
            memory: Some(memory),
        };
        draft.push(record, timestamp);
        let due = Instant::now() + linger;
        self.batches.lock().push_back(Queued {
            draft,
            due,
            room_bytes,
        });
        self.changed.notify_one();
    }

    /// The room to give a batch: `wanted_bytes`, unless the topic has a lower limit.
    pub(super) fn room_bytes(&self, wanted_bytes: usize) -> usize {
        let too_large = *self.too_large_bytes.lock();
        too_large.map_or(wanted_bytes, |bytes| wanted_bytes.min(bytes / 2))
    }

    /// Makes later batches smaller than one of `size_bytes`, before compression.
    pub(super) fn was_too_large(&self, size_bytes: usize) {
        let mut smallest = self.too_large_bytes.lock();
        *smallest = Some(smallest.map_or(size_bytes, |bytes| bytes.min(size_bytes)));
    }

    /// Stops waiting for more records.
    pub(super) fn hurry(&self) {
        if let Some(open) = self.batches.lock().back_mut() {
            self.close(open);
        }
    }

    /// The oldest batch, once it is full or has lingered. Cancelling loses nothing.
    pub(super) async fn next(&self) -> Draft {
        loop {
            let due = {
                let mut batches = self.batches.lock();
                if let Some(ready) = batches.pop_front_if(|batch| batch.due <= Instant::now()) {
                    return ready.draft;
                }
                batches.front().map(|batch| batch.due)
            };
            match due {
                Some(due) => drop(timeout_at(due, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    /// Every batch, ready or not.
    pub(super) fn take_all(&self) -> Vec<Draft> {
        self.batches
            .lock()
            .drain(..)
            .map(|batch| batch.draft)
            .collect()
    }

    fn close(&self, batch: &mut Queued) {
        batch.due = Instant::now();
        self.changed.notify_one();
    }
}
