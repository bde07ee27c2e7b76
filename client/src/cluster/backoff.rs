//! How long to wait between attempts, and when to give up.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Error, Result};

const FIRST_DELAY: Duration = Duration::from_millis(20);
const LONGEST_DELAY: Duration = Duration::from_secs(1);

/// Delays that double, with jitter, through one unbroken run of failures.
#[derive(Clone, Debug)]
pub(crate) struct Backoff {
    patience: Duration,
    delay: Duration,
    failing_since: Option<Instant>,
}

impl Backoff {
    pub(crate) fn new(patience: Duration) -> Self {
        Self {
            patience,
            delay: FIRST_DELAY,
            failing_since: None,
        }
    }

    /// Ends the run of failures.
    pub(crate) fn reset(&mut self) {
        *self = Self::new(self.patience);
    }

    /// Counts a failure. Gives the time of the next attempt, or none once patience has run out.
    pub(crate) fn next_attempt(&mut self) -> Option<Instant> {
        let now = Instant::now();
        if now - *self.failing_since.get_or_insert(now) >= self.patience {
            self.reset();
            return None;
        }
        let delay = self.delay.mul_f64(rand::random_range(0.8..1.2));
        self.delay = (self.delay * 2).min(LONGEST_DELAY);
        Some(now + delay)
    }

    /// Waits for the next attempt, or gives the error back if there is to be none.
    pub(crate) async fn wait(&mut self, error: Error) -> Result<()> {
        match self.next_attempt() {
            Some(time) if error.is_retriable() => {
                tracing::debug!(%error, "retrying");
                tokio::time::sleep_until(time).await;
                Ok(())
            }
            _ => Err(error),
        }
    }
}
