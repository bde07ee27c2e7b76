//! What became of each record.

use std::{fmt, sync::Arc};

use tokio::sync::watch;

use crate::Error;

/// What became of one record.
#[derive(Clone, Debug)]
pub struct Report {
    /// The record's [`tag`](crate::NewRecord::tag).
    pub tag: u64,
    /// The partition that it was sent to.
    pub partition: i32,
    /// Its offset, or why it was not acknowledged. After an error that
    /// [is retriable](Error::is_retriable) the record may be stored all the same.
    pub outcome: Result<i64, Error>,
}

/// Records were not delivered.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Undelivered {
    /// How many.
    pub count: u64,
    /// The lowest tag among them.
    pub tag: u64,
    /// Why the record with that tag failed.
    pub cause: Error,
}

pub(super) type Callback = Arc<dyn Fn(Report) + Send + Sync>;

/// The outcomes so far, over all partitions.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub(super) delivered: u64,
    pub(super) settled: u64,
    pub(super) undelivered: Option<Undelivered>,
}

/// Where senders leave outcomes.
#[derive(Clone)]
pub(super) struct Reporter {
    pub(super) tally: watch::Sender<Tally>,
    pub(super) callback: Option<Callback>,
}

impl Reporter {
    /// Reports records stored from `base_offset` on, which is -1 if the broker no longer knows it.
    pub(super) fn delivered(&self, partition: i32, tags: &[u64], base_offset: i64) {
        self.call(partition, tags, |index| match base_offset {
            ..0 => Ok(-1),
            _ => Ok(base_offset.saturating_add(index)),
        });
        self.tally.send_modify(|tally| {
            tally.delivered += tags.len() as u64;
            tally.settled += tags.len() as u64;
        });
    }

    pub(super) fn failed(&self, partition: i32, tags: &[u64], cause: &Error) {
        let Some(&tag) = tags.iter().min() else {
            return;
        };
        self.call(partition, tags, |_| Err(cause.clone()));
        self.tally.send_modify(|tally| {
            tally.settled += tags.len() as u64;
            let before = tally.undelivered.take();
            let count = before.as_ref().map_or(0, |before| before.count) + tags.len() as u64;
            tally.undelivered = Some(match before {
                Some(before) if before.tag <= tag => Undelivered { count, ..before },
                _ => Undelivered {
                    count,
                    tag,
                    cause: cause.clone(),
                },
            });
        });
    }

    fn call(&self, partition: i32, tags: &[u64], outcome: impl Fn(i64) -> Result<i64, Error>) {
        let Some(callback) = &self.callback else {
            return;
        };
        for (index, &tag) in (0..).zip(tags) {
            callback(Report {
                tag,
                partition,
                outcome: outcome(index),
            });
        }
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tally.borrow().fmt(formatter)
    }
}
