//! Retention and compaction, as the disk and a real consumer see them.

use super::table::files;
use super::*;
use crate::support::clients::consume;
use crate::support::records::keyed_batch;
use crate::support::wait_until;

fn stored_bytes(lake: &Lake) -> u64 {
    files(&lake.path("data"))
        .iter()
        .filter_map(|path| path.metadata().ok())
        .map(|file| file.len())
        .sum()
}

#[test]
fn deleting_or_expiring_a_topic_frees_its_local_disk_space_and_touches_no_other() {
    let mut lake = Lake::new().started();
    let cluster = lake.cluster();
    let (expiring, deleted, lasting) = (
        cluster.topic_with(1, &[("retention.ms", "500")]),
        cluster.topic(1),
        cluster.topic(1),
    );
    let mut connection = cluster.connect();
    for round in 0..10 {
        connection.append(&expiring, 0, &["x".repeat(200_000)]);
        connection.append(&deleted, 0, &["x".repeat(200_000)]);
        connection.append(&lasting, 0, &[round.to_string()]);
    }
    connection.delete_topic(&deleted);
    wait_until("the space to come back", || stored_bytes(&lake) < 100_000);

    lake.kill();
    lake.start();
    assert_eq!(cluster.connect().read_all(&lasting, 0).len(), 10);
}

#[test]
fn consumer_of_a_compacted_topic_sees_last_values_while_the_lake_has_them_all() {
    let lake = with_topic(
        1,
        &[
            ("cleanup.policy", "compact"),
            ("segment.ms", "1"),
            ("min.cleanable.dirty.ratio", "0"),
            ("delete.retention.ms", "0"),
        ],
    );
    let mut connection = lake.cluster().connect();
    for (key, id) in [
        ("a", Some(1)),
        ("b", Some(2)),
        ("a", Some(3)),
        ("c", Some(4)),
        ("b", None),
    ] {
        connection.produce(
            TOPIC,
            0,
            keyed_batch(&[(Some(key), id.map(event).as_deref())]),
        );
    }
    wait_until("compaction", || connection.read_all(TOPIC, 0).len() == 2);

    connection.produce(TOPIC, 0, keyed_batch(&[(Some("d"), Some(&event(5)))]));
    let records = consume(&lake.cluster().consumer(TOPIC, &[]), 3);
    assert_eq!(
        Vec::from_iter(records.iter().map(|record| record.offset)),
        [2, 3, 5]
    );
    flush(&lake);
    assert_eq!(table::ids(&lake), [1, 2, 3, 4, 5]);
}
