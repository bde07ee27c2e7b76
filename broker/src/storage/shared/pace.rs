//! Spaces out a broker's small writes to a store that charges for each request.

use std::time::Duration;

use tokio::time::Instant;

/// A lone broker's writes are this far apart on average, in bursts of a few.
const WRITE_INTERVAL: Duration = Duration::from_millis(100);
const BURST: u32 = 4;

pub(super) struct Pace {
    /// When the writes so far will have been paid for.
    paid_until: Instant,
    /// The other brokers that commit to the store.
    rivals: u32,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            paid_until: now,
            rivals: 0,
        }
    }

    /// Books a commit of this many `writes`, and says when it may begin.
    pub(super) fn reserve(&mut self, writes: u32, rivals: u32, now: Instant) -> Option<Instant> {
        self.rivals = rivals;
        if rivals > 0 {
            return Some(self.paid_until);
        }
        self.paid_until = now.max(self.paid_until) + WRITE_INTERVAL * writes;
        self.paid_until.checked_sub(WRITE_INTERVAL * BURST)
    }

    /// Standing back for one turn of each rival makes brokers fall into step, and seldom race.
    pub(super) fn committed(&mut self, now: Instant) {
        if self.rivals > 0 {
            self.paid_until = now + WRITE_INTERVAL * self.rivals;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lone_broker_waits_only_after_a_burst() {
        let now = Instant::now();
        let mut pace = Pace::new(now);
        for _ in 0..BURST {
            assert!(pace.reserve(1, 0, now) <= Some(now));
            pace.committed(now);
        }
        assert_eq!(pace.reserve(1, 0, now), Some(now + WRITE_INTERVAL));
    }

    #[test]
    fn broker_stands_back_a_turn_for_each_rival_once_it_has_committed() {
        let now = Instant::now();
        let mut pace = Pace::new(now);
        assert_eq!(pace.reserve(1, 2, now), Some(now));
        assert_eq!(pace.reserve(1, 2, now), Some(now));
        pace.committed(now);
        assert_eq!(pace.reserve(1, 2, now), Some(now + 2 * WRITE_INTERVAL));
    }
}
