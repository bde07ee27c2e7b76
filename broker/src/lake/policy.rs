//! When a partition's waiting records become a file.
//!
//! Small files compress badly and can never be merged behind a reader, so records are gathered.

use std::time::{Duration, Instant};

/// A topic that has had no record for this long is written at once, while its ration lasts.
const QUIET: Duration = Duration::from_secs(1);
/// How many such writes a topic has in hand. It earns one more in each flush interval, so that one
/// event every few seconds does not become one file each.
const QUIET_RATION: u32 = 10;
/// This much log makes a file of a good size, so it is not kept waiting.
pub(super) const FULL_FILE_LOG_BYTES: u64 = 128 << 20;

/// Watches one topic for a pause in its traffic.
pub(super) struct Quiet {
    pub(super) flush_interval: Duration,
    /// The sum of the topic's end offsets, and since when it has stood still.
    seen: (i64, Instant),
    /// The sum when a pause was last acted on.
    flushed: i64,
    ration: u32,
    earned_at: Instant,
}

impl Quiet {
    pub(super) fn new(flush_interval: Duration, now: Instant) -> Self {
        Self {
            flush_interval,
            seen: (0, now),
            flushed: 0,
            ration: QUIET_RATION,
            earned_at: now,
        }
    }

    /// Whether the topic, whose end offsets add up to `end` and which has records waiting, is to be
    /// written now.
    pub(super) fn is_due(&mut self, end: i64, now: Instant) -> bool {
        while self.ration < QUIET_RATION && now - self.earned_at >= self.flush_interval {
            self.ration += 1;
            self.earned_at += self.flush_interval;
        }
        if self.ration == QUIET_RATION {
            self.earned_at = now;
        }
        if end != self.seen.0 {
            self.seen = (end, now);
        }
        let due = end != self.flushed && now - self.seen.1 >= QUIET && self.ration > 0;
        if due {
            self.flushed = end;
            self.ration -= 1;
        }
        due
    }
}

/// Whether a partition's records have waited long enough, or are enough, whatever its topic does.
pub(super) fn is_ripe(waited: Duration, log_bytes: u64, flush_interval: Duration) -> bool {
    waited >= flush_interval || log_bytes >= FULL_FILE_LOG_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often a topic counts as quiet in ten minutes with one event every `gap_ms`.
    fn quiet_flushes(gap_ms: u64) -> usize {
        let start = Instant::now();
        let mut quiet = Quiet::new(Duration::from_secs(30), start);
        let is_due =
            |ms: &u64| quiet.is_due((ms / gap_ms + 1) as i64, start + Duration::from_millis(*ms));
        (0..600_000).step_by(100).filter(is_due).count()
    }

    #[test]
    fn busy_topic_is_never_quiet() {
        assert_eq!(quiet_flushes(500), 0);
    }

    #[test]
    fn each_rare_event_is_written_at_once() {
        assert_eq!(quiet_flushes(60_000), 10);
    }

    #[test]
    fn trickle_gets_its_ration_and_then_one_file_an_interval() {
        assert_eq!(quiet_flushes(3_000), 10 + 19);
    }
}
