//! Sends made-up events at a steady rate.

use std::time::Duration;

use chrono::Utc;
use tokio::time::{Instant, sleep};

use super::Generator;
use crate::{NewRecord, Producer, Result};

/// How many events to send, and how fast.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// How many; without a count there is no end.
    pub count: Option<u64>,
    /// The time from one to the next; zero is as fast as the broker takes them.
    pub interval: Duration,
}

/// Queues events, tagged from 1, until the count is reached or the producer reports a failure.
/// Flush the producer afterwards, even after cancelling this.
///
/// `announce` is told the number and the key of each event, just before it is queued.
pub async fn produce(
    producer: &mut Producer,
    generator: &mut Generator,
    pace: Pace,
    mut announce: impl FnMut(u64, &str),
) -> Result<()> {
    let start = Instant::now();
    let mut due = Duration::ZERO;
    for number in 1..=pace.count.unwrap_or(u64::MAX) {
        // Timers tick in milliseconds, so at a high rate the events that are due go together.
        if !due.is_zero()
            && let Some(early) = due.checked_sub(start.elapsed())
        {
            sleep(early).await;
        }
        if producer.has_failures() {
            break;
        }
        let time = Utc::now();
        let (key, value) = generator.next(time);
        announce(number, key);
        let record = NewRecord::new(value).with_key(key).with_tag(number);
        producer
            .send(NewRecord {
                timestamp: Some(time.timestamp_millis()),
                ..record
            })
            .await?;
        due = due.saturating_add(pace.interval);
    }
    Ok(())
}
