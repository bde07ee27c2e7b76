//! `/metrics`, in Prometheus's text format. Most figures are read from the state when asked for.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::journal::Condition;
use crate::node::Node;
use crate::state::{Partition, State, Topic};

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const BUCKET_MICROSECONDS: [u64; 14] = [
    250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 10_000_000,
];

#[derive(Default)]
pub(crate) struct Histogram {
    /// The last counts what is past every bucket.
    counts: [AtomicU64; BUCKET_MICROSECONDS.len() + 1],
    sum_microseconds: AtomicU64,
}

impl Histogram {
    pub(crate) fn observe(&self, duration: Duration) {
        let microseconds = duration.as_micros() as u64;
        let bucket = BUCKET_MICROSECONDS.partition_point(|bound| *bound < microseconds);
        self.counts[bucket].fetch_add(1, Relaxed);
        self.sum_microseconds.fetch_add(microseconds, Relaxed);
    }
}

#[derive(Default)]
struct Page {
    text: String,
    /// The metric that samples are being added to.
    name: &'static str,
}

pub(crate) fn render(node: &Node) -> String {
    let mut page = Page::default();
    page.journal(node);
    page.network(node);
    let state = node.journal.state();
    page.topics(node, &state);
    page.metric(
        "iceberg_commit_seconds",
        "From encoded rows to visible ones.",
    )
    .histogram(node.lake.iceberg_commit_seconds());
    page.groups(&state);
    page.text
}

impl Page {
    fn journal(&mut self, node: &Node) {
        let vitals = node.journal.vitals();
        let is_up = vitals.condition() == Condition::Writable;
        self.metric("journal_up", "Whether the journal takes writes.")
            .sample(&[], u8::from(is_up));
        self.metric("journal_bytes_total", "Record bytes stored.")
            .sample(&[], vitals.committed_bytes.load(Relaxed));
        self.metric("store_errors_total", "Failures of the storage engine.")
            .sample(&[("operation", "read")], vitals.read_errors.load(Relaxed))
            .sample(&[("operation", "write")], vitals.write_errors.load(Relaxed));
        self.metric("commit_seconds", "How long a commit takes.")
            .histogram(&vitals.commit_seconds);
        self.metric("produce_seconds", "From validated to durable.")
            .histogram(&vitals.produce_seconds);
    }

    fn network(&mut self, node: &Node) {
        let ports = [("port", "kafka"), ("port", "http")];
        let ports = ports.iter().zip(&node.admissions);
        self.metric("connections", "Open connections.");
        for (label, admission) in ports.clone() {
            self.sample(&[*label], admission.open.load(Relaxed));
        }
        self.metric("connections_refused_total", "Connections past the limit.");
        for (label, admission) in ports {
            self.sample(&[*label], admission.refused.load(Relaxed));
        }
        let budget = &node.budget;
        self.metric("connections_stalled_total", "Stalled clients cut off.")
            .sample(&[], budget.stalled.load(Relaxed));
        let pools = [
            (("direction", "in"), &budget.requests),
            (("direction", "out"), &budget.replies),
        ];
        self.metric("network_bytes_total", "Bytes through Kafka's port.");
        for (label, pool) in pools {
            self.sample(&[label], pool.moved_bytes.load(Relaxed));
        }
        self.metric("in_flight_bytes", "Room held by requests and replies.");
        for (label, pool) in pools {
            self.sample(&[label], pool.held_bytes());
        }
        self.metric("connections_waiting", "Connections that wait for room.");
        for (label, pool) in pools {
            self.sample(&[label], pool.waiting());
        }
    }

    fn topics(&mut self, node: &Node, state: &State) {
        let mut each = |name, help, value: &dyn Fn(&Topic) -> Option<i64>| {
            // A deleted topic that still lands may share its name with its successor.
            let mut sums = BTreeMap::<&str, i64>::new();
            for topic in state.stored_topics() {
                if let Some(value) = value(topic) {
                    *sums.entry(&topic.name).or_default() += value;
                }
            }
            self.metric(name, help);
            for (topic, sum) in sums {
                self.sample(&[("topic", topic)], sum);
            }
        };
        let sum = |topic: &Topic, of: fn(&Partition) -> i64| {
            (!topic.deleted).then(|| topic.partitions.iter().map(of).sum())
        };
        each("records_total", "Offsets given out.", &|topic| {
            sum(topic, |each| each.log.high_watermark())
        });
        each("log_bytes", "Bytes that consumers can read.", &|topic| {
            sum(topic, |each| {
                each.log.bytes_from(each.log.start_offset()) as i64
            })
        });
        each("refused_records_total", "Records turned away.", &|topic| {
            Some(node.refusals.of_topic(topic.id).count as i64)
        });
        each("table_rows_total", "Rows in the lake.", &|topic| {
            topic.table.as_ref()?;
            sum(topic, |each| each.lake.table.rows as i64)
        });
        each("table_rejects_total", "Rows among the rejects.", &|topic| {
            topic.table.as_ref()?;
            sum(topic, |each| each.lake.rejects.rows as i64)
        });
        each("table_lag", "Records not yet in the lake.", &|topic| {
            topic.table.as_ref().map(|_| topic.lake_lag())
        });
        each(
            "table_failing",
            "Whether its last write failed.",
            &|topic| {
                let fails = node.lake.failure(topic.id).is_some();
                topic.table.as_ref().map(|_| fails.into())
            },
        );
    }

    fn groups(&mut self, state: &State) {
        self.metric("group_lag", "Offsets after a group's committed ones.");
        for (id, group) in state.groups() {
            let mut lags = BTreeMap::<&str, i64>::new();
            for (partition, committed) in &group.offsets {
                if let Ok(topic) = state.topic(partition.topic)
                    && let Ok(Partition { log, .. }) = topic.partition(partition.index)
                {
                    let position = committed.offset.max(log.start_offset());
                    *lags.entry(&topic.name).or_default() +=
                        (log.high_watermark() - position).max(0);
                }
            }
            for (topic, lag) in lags {
                self.sample(&[("group", id), ("topic", topic)], lag);
            }
        }
    }

    /// Begins a metric, whose type follows from its name.
    fn metric(&mut self, name: &'static str, help: &str) -> &mut Self {
        let kind = match name.rsplit('_').next() {
            Some("total") => "counter",
            Some("seconds") => "histogram",
            _ => "gauge",
        };
        self.name = name;
        let _ = writeln!(self.text, "# HELP lake_{name} {help}");
        let _ = writeln!(self.text, "# TYPE lake_{name} {kind}");
        self
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: impl std::fmt::Display) -> &mut Self {
        self.line("", labels, value);
        self
    }

    fn histogram(&mut self, histogram: &Histogram) {
        let seconds = |microseconds: u64| microseconds as f64 / 1e6;
        let bounds = BUCKET_MICROSECONDS.map(|bound| seconds(bound).to_string());
        let bounds = bounds.iter().map(String::as_str).chain(["+Inf"]);
        let mut total = 0;
        for (bound, count) in bounds.zip(&histogram.counts) {
            total += count.load(Relaxed);
            self.line("_bucket", &[("le", bound)], total);
        }
        let sum = seconds(histogram.sum_microseconds.load(Relaxed));
        self.line("_sum", &[], sum);
        self.line("_count", &[], total);
    }

    fn line(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl std::fmt::Display) {
        let label = |(name, text): &(&str, &str)| {
            let text = text.replace('\\', r"\\").replace('"', "\\\"");
            format!("{name}=\"{}\"", text.replace('\n', r"\n"))
        };
        let labels = match labels {
            [] => String::new(),
            _ => format!("{{{}}}", Vec::from_iter(labels.iter().map(label)).join(",")),
        };
        let _ = writeln!(self.text, "lake_{}{suffix}{labels} {value}", self.name);
    }
}
