//! Retention and compaction, as a consumer sees them.
//!
//! Kafka cleans only segments that it has closed, and closes one when a write finds it older than
//! `segment.ms` or too full. So these tests go on writing while they wait.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError::OffsetOutOfRange;

use crate::support::clients::consume;
use crate::support::records::{self, Received, keyed_batch, timed_batch};
use crate::support::requests::EARLIEST;
use crate::support::{Cluster, Connection, wait_for, wait_until};

const HOUR_MS: i64 = 3_600_000;
const COMPACT_SOON: &[(&str, &str)] = &[
    ("cleanup.policy", "compact"),
    ("min.cleanable.dirty.ratio", "0"),
    ("segment.ms", "100"),
];

fn write(connection: &mut Connection, topic: &str, records: &[(&str, Option<&str>)]) {
    let records = Vec::from_iter(records.iter().map(|&(key, value)| (Some(key), value)));
    let response = connection.produce(topic, 0, keyed_batch(&records));
    assert_eq!(response.error_code, 0, "{response:?}");
}

/// Waits until `count` of the records written so far are left, and gives those.
#[track_caller]
fn survivors(connection: &mut Connection, topic: &str, count: usize) -> Vec<Received> {
    let end = connection.end_offset(topic, 0);
    wait_for("compaction", || {
        write(connection, topic, &[("filler", Some(""))]);
        let mut records = connection.read_all(topic, 0);
        records.retain(|record| record.offset < end);
        (records.len() == count).then_some(records)
    })
}

#[test]
fn records_older_than_the_retention_go_and_offsets_carry_on() {
    let cluster = Cluster::start();
    let brief = cluster.topic_with(1, &[("retention.ms", "1000")]);
    let forever = cluster.topic_with(1, &[("retention.ms", "-1")]);
    let mut connection = cluster.connect();
    for topic in [&forever, &brief] {
        connection.produce(topic, 0, timed_batch(&[records::now() - HOUR_MS; 3]));
    }
    wait_until("the records to expire", || {
        connection.list_offset(&brief, 0, EARLIEST).offset == 3
    });

    let fetched = connection.fetch(&brief, 0, 0);
    assert_eq!(fetched.error_code, OffsetOutOfRange.code());
    assert_eq!(connection.append(&brief, 0, &["next"]), 3);
    assert_eq!(connection.read_all(&forever, 0).len(), 3);
}

#[test]
fn a_partition_over_its_size_loses_its_oldest_records_and_keeps_that_size() {
    let cluster = Cluster::start();
    let configs = [("retention.bytes", "1500000"), ("segment.bytes", "1048576")];
    let topic = cluster.topic_with(1, &configs);
    let mut connection = cluster.connect();
    for _ in 0..5 {
        connection.append(&topic, 0, &[vec![b'x'; 600_000]]);
    }
    wait_until("the oldest records to go", || {
        connection.list_offset(&topic, 0, EARLIEST).offset == 2
    });
    let left = consume(&cluster.consumer(&topic, &[]), 3);
    assert_eq!(
        Vec::from_iter(left.iter().map(|record| record.offset)),
        [2, 3, 4]
    );
}

#[test]
fn compaction_keeps_each_keys_last_record_at_its_offset() {
    let cluster = Cluster::start();
    let topic = cluster.topic_with(1, COMPACT_SOON);
    let mut connection = cluster.connect();
    let batches: [&[_]; 4] = [
        &[("a", Some("1")), ("b", Some("1")), ("c", Some("1"))],
        &[("a", Some("2")), ("c", Some("2"))],
        &[("a", Some("3"))],
        &[("a", Some("4")), ("c", None)],
    ];
    for batch in batches {
        write(&mut connection, &topic, batch);
    }

    let left = survivors(&mut connection, &topic, 3);
    let by_offset = left
        .iter()
        .map(|record| (record.offset, record.value.as_deref()));
    assert_eq!(
        BTreeMap::from_iter(by_offset),
        [(1, Some("1")), (6, Some("4")), (7, None)].into()
    );
    assert_eq!(consume(&cluster.consumer(&topic, &[]), 3), left);

    // From inside the gap, a fetch gives a batch that lets its client advance.
    let fetched = connection.fetch(&topic, 0, 3).records.unwrap();
    let first = lake_wire::batch::batches(&fetched).next().unwrap();
    assert!(first.unwrap().end_offset() > 3);
}

#[test]
fn a_tombstone_goes_after_its_own_retention() {
    let cluster = Cluster::start();
    let configs = [COMPACT_SOON, &[("delete.retention.ms", "100")]].concat();
    let topic = cluster.topic_with(1, &configs);
    let mut connection = cluster.connect();
    write(
        &mut connection,
        &topic,
        &[("a", Some("1")), ("b", Some("1"))],
    );
    write(&mut connection, &topic, &[("a", None)]);
    let left = survivors(&mut connection, &topic, 1);
    assert_eq!(left[0].key.as_deref(), Some("b"));
}

#[test]
fn under_both_policies_even_a_keys_last_record_expires() {
    let cluster = Cluster::start();
    let [compacted, both] = ["compact", "compact,delete"].map(|policy| {
        cluster.topic_with(1, &[("cleanup.policy", policy), ("retention.ms", "100")])
    });
    let mut connection = cluster.connect();
    for topic in [&compacted, &both] {
        write(&mut connection, topic, &[("a", Some("1"))]);
    }
    wait_until("the record to expire", || {
        connection.list_offset(&both, 0, EARLIEST).offset == 1
    });
    assert_eq!(connection.read_all(&compacted, 0).len(), 1);
}
