//! Keeps the latest refusals for `lake status`, and logs them at a bounded rate.
//!
//! Many clients show only "failed to validate record", so this is where a user learns the reason.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use lake_wire::control::RefusalReport;
use parking_lot::Mutex;
use tracing::warn;

use crate::state::{Refusal, TopicId};

const KEPT_FOR_EACH_TOPIC: usize = 10;
const LINES_IN_WINDOW: u32 = 20;
const WINDOW: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct RefusalLog {
    topics: Mutex<HashMap<TopicId, Refusals>>,
    /// When the window began, and how many lines were asked for in it.
    window: Mutex<Option<(Instant, u32)>>,
}

#[derive(Clone, Default)]
pub(crate) struct Refusals {
    pub(crate) count: u64,
    pub(crate) latest: VecDeque<RefusalReport>,
}

impl RefusalLog {
    /// Notes a refused batch of the topic called `name`.
    pub(crate) fn record(
        &self,
        topic: TopicId,
        name: &str,
        client: &str,
        refusal: &Refusal,
        now: i64,
    ) {
        if self.may_log() {
            warn!("refused a batch for {name} from {client}: {refusal}");
        }
        let report = |path: &str, rule: &str, reason: String| RefusalReport {
            timestamp: now,
            client: client.into(),
            path: path.into(),
            rule: rule.into(),
            reason,
        };
        let mut topics = self.topics.lock();
        let refusals = topics.entry(topic).or_default();
        match refusal {
            Refusal::InvalidRecords(faults) | Refusal::InvalidTimestamps(faults) => {
                refusals.count += faults.len() as u64;
                let first = faults.iter().take(KEPT_FOR_EACH_TOPIC);
                refusals.latest.extend(
                    first.map(|fault| report(&fault.path, &fault.rule, fault.reason.clone())),
                );
            }
            _ => {
                refusals.count += 1;
                refusals
                    .latest
                    .push_back(report("", "", refusal.to_string()));
            }
        }
        refusals
            .latest
            .drain(..refusals.latest.len().saturating_sub(KEPT_FOR_EACH_TOPIC));
    }

    pub(crate) fn of_topic(&self, topic: TopicId) -> Refusals {
        self.topics.lock().get(&topic).cloned().unwrap_or_default()
    }

    pub(crate) fn forget(&self, topic: TopicId) {
        self.topics.lock().remove(&topic);
    }

    /// Whether a line that a client caused may be logged now.
    pub(crate) fn may_log(&self) -> bool {
        let mut window = self.window.lock();
        window.take_if(|(began, _)| began.elapsed() >= WINDOW);
        let (_, lines) = window.get_or_insert_with(|| (Instant::now(), 0));
        *lines = lines.saturating_add(1);
        if *lines == LINES_IN_WINDOW + 1 {
            warn!(
                "leaving further refusals out of the log for a moment; `lake status` has the latest"
            );
        }
        *lines <= LINES_IN_WINDOW
    }
}
