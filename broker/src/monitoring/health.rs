//! `/health`: whether the journal takes writes, and whether the lake keeps up.

use std::time::Duration;

use serde_json::{Value, json};

use crate::journal::{Condition, Journal};
use crate::node::Node;
use crate::state::{Entry, Topic};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// Whether the broker can serve, and the report. It names no topic or file, so anyone may see it.
pub(crate) fn report(node: &Node) -> (bool, Value) {
    let state = node.journal.state();
    let lag: i64 = state.stored_topics().map(Topic::lake_lag).sum();
    let fails = |topic: &Topic| node.lake.failure(topic.id).is_some();
    let lake_fails = state.stored_topics().any(fails);
    let condition = node.journal.vitals().condition();
    let (status, journal) = match condition {
        Condition::Writable if lake_fails => ("degraded", "ok"),
        Condition::Writable => ("ok", "ok"),
        Condition::Failing => ("down", "failing"),
        Condition::Stalled => ("down", "stalled"),
    };
    let lake = if lake_fails { "failing" } else { "ok" };
    let report = json!({"status": status, "journal": journal, "lake": lake, "lake_lag": lag});
    (condition == Condition::Writable, report)
}

/// Tries a failing journal again and again, since a broker that reports itself down may be sent no
/// write that could show otherwise.
pub(crate) async fn probe(journal: Journal) {
    loop {
        tokio::time::sleep(PROBE_INTERVAL).await;
        if journal.vitals().condition() == Condition::Failing {
            let expires_nothing = Entry::ExpireTransactors {
                idle_since: i64::MIN,
            };
            let _ = journal.commit(expires_nothing).await;
        }
    }
}
