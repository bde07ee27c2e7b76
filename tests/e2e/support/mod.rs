//! Fixtures: a broker to test, and two independent ways to talk to it.

pub(crate) mod clients;
mod cluster;
mod connection;
pub(crate) mod groups;
mod lake;
pub(crate) mod records;
pub(crate) mod requests;
pub(crate) mod transactions;

use std::time::{Duration, Instant};

use kafka_protocol::protocol::StrBytes;

pub(crate) use cluster::Cluster;
pub(crate) use connection::Connection;
pub(crate) use lake::Lake;

/// How long to wait for what should happen at once. Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `check` gives a value, and panics, naming `what`, if it never does.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Polls until `check` holds.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}

/// A topic or group name that no other test, or earlier run on the same cluster, has used.
pub(crate) fn unique(prefix: &str) -> String {
    format!("{prefix}-{:016x}", rand::random::<u64>())
}

/// `value` as any of the protocol's string types.
pub(crate) fn text<T: From<StrBytes>>(value: &str) -> T {
    StrBytes::from_string(value.to_owned()).into()
}
