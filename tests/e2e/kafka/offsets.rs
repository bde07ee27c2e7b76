//! ListOffsets: the ends of a partition, and offsets by time.

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use crate::support::records::{altered, position, timed_batch};
use crate::support::{Cluster, PATIENCE};

/// The timestamp with which ListOffsets asks for the record with the greatest one.
const MAX_TIMESTAMP: i64 = -3;
/// Records from 1970 would be due for deletion otherwise.
const KEEP_FOREVER: &[(&str, &str)] = &[("retention.ms", "-1")];

#[test]
fn a_consumer_finds_watermarks_and_offsets_by_time() {
    let cluster = Cluster::start();
    let topic = cluster.topic_with(1, KEEP_FOREVER);
    let mut connection = cluster.connect();
    connection.produce(&topic, 0, timed_batch(&[1000, 2000]));
    connection.produce(&topic, 0, timed_batch(&[3000, 4000]));

    let consumer: BaseConsumer = cluster.consumer_config(&[]).create().unwrap();
    assert_eq!(consumer.fetch_watermarks(&topic, 0, PATIENCE), Ok((0, 4)));
    let found = [0, 2000, 2001, 4000, 4001].map(|time| {
        let mut query = TopicPartitionList::new();
        query
            .add_partition_offset(&topic, 0, Offset::Offset(time))
            .unwrap();
        consumer
            .offsets_for_times(query, PATIENCE)
            .unwrap()
            .elements()[0]
            .offset()
    });
    assert_eq!(found[..4], [0, 1, 2, 3].map(Offset::Offset));
    assert_eq!(found[4], Offset::End);
}

#[test]
fn record_times_count_when_the_batch_states_no_maximum() {
    let cluster = Cluster::start();
    let topic = cluster.topic_with(1, KEEP_FOREVER);
    let batch = altered(
        &timed_batch(&[1000, 3000, 2000]),
        position::MAX_TIMESTAMP,
        &(-1_i64).to_be_bytes(),
    );
    let mut connection = cluster.connect();
    assert_eq!(connection.produce(&topic, 0, batch).error_code, 0);

    let found = [2500, 4000, MAX_TIMESTAMP].map(|time| {
        let found = connection.list_offset(&topic, 0, time);
        (found.offset, found.timestamp)
    });
    assert_eq!(found, [(1, 3000), (-1, -1), (1, 3000)]);
    assert_eq!(
        connection.read_all(&topic, 0).len(),
        3,
        "the corrected batch has a right CRC"
    );
}

#[test]
fn a_lookup_gives_the_first_record_that_is_late_enough_in_any_order_of_times() {
    use rand::{RngExt, SeedableRng};

    let cluster = Cluster::start();
    let topic = cluster.topic_with(1, KEEP_FOREVER);
    let mut random = rand::rngs::StdRng::seed_from_u64(7);
    let times = Vec::from_iter((0..300).map(|index| index * 5 + random.random_range(1..400_i64)));
    let mut connection = cluster.connect();
    for batch in times.chunks(7) {
        assert_eq!(
            connection.produce(&topic, 0, timed_batch(batch)).error_code,
            0
        );
    }
    for time in (0..2000).step_by(13) {
        let expected = times
            .iter()
            .position(|&stored| stored >= time)
            .map_or(-1, |offset| offset as i64);
        assert_eq!(
            connection.list_offset(&topic, 0, time).offset,
            expected,
            "at time {time}"
        );
    }
}
