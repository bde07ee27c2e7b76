//! What the journal tells an operator about itself.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::monitoring::metrics::Histogram;

/// A commit that has taken this long is taken for a store that hangs.
const STALLED_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Vitals {
    /// From a Produce request's wait for room until its batches are durable.
    pub(crate) produce_seconds: Histogram,
    pub(crate) commit_seconds: Histogram,
    pub(crate) committed_bytes: AtomicU64,
    pub(crate) write_errors: AtomicU64,
    pub(crate) read_errors: AtomicU64,
    failing: AtomicBool,
    writing_since: Mutex<Option<Instant>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Condition {
    Writable,
    /// The last write failed.
    Failing,
    Stalled,
}

impl Vitals {
    pub(crate) fn condition(&self) -> Condition {
        match *self.writing_since.lock() {
            Some(since) if since.elapsed() >= STALLED_AFTER => Condition::Stalled,
            _ if self.failing.load(Relaxed) => Condition::Failing,
            _ => Condition::Writable,
        }
    }

    /// Says whether the writer waits for the store from now on, or for work.
    pub(super) fn note_busy(&self, is_busy: bool) {
        *self.writing_since.lock() = is_busy.then(Instant::now);
    }

    /// Gives whether the write before this one had failed.
    pub(super) fn note_commit(&self, size_bytes: usize, took: Duration) -> bool {
        self.commit_seconds.observe(took);
        self.committed_bytes.fetch_add(size_bytes as u64, Relaxed);
        self.failing.swap(false, Relaxed)
    }

    /// Gives the same.
    pub(super) fn note_write_error(&self) -> bool {
        self.write_errors.fetch_add(1, Relaxed);
        self.failing.swap(true, Relaxed)
    }

    pub(super) fn note_read_error(&self) {
        self.read_errors.fetch_add(1, Relaxed);
    }
}
