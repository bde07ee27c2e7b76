//! Fetch: positions, limits and the long poll.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::{OffsetOutOfRange, UnknownTopicOrPartition};
use kafka_protocol::messages::FetchResponse;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use crate::support::records::{decode, numbers, values};
use crate::support::requests::{self, FETCH};
use crate::support::{Cluster, PATIENCE, clients, unique};

/// The offsets that a response holds for each partition, in the order of the response.
fn offsets(response: &FetchResponse) -> Vec<Vec<i64>> {
    let partitions = response.responses[0].partitions.iter();
    let records = partitions.map(|partition| decode(0, partition.records.as_ref().unwrap()));
    records
        .map(|records| records.iter().map(|record| record.offset).collect())
        .collect()
}

#[test]
fn a_consumer_reads_from_the_offset_that_it_is_assigned() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let sent = numbers(100);
    let mut connection = cluster.connect();
    for batch in sent.chunks(10) {
        connection.append(&topic, 0, batch);
    }
    let consumer: BaseConsumer = cluster
        .consumer_config(&[("max.partition.fetch.bytes", "400")])
        .create()
        .unwrap();
    let mut assignment = TopicPartitionList::new();
    assignment
        .add_partition_offset(&topic, 0, Offset::Offset(35))
        .unwrap();
    consumer.assign(&assignment).unwrap();
    assert_eq!(values(&clients::consume(&consumer, 65)), sent[35..]);
}

#[test]
fn records_are_empty_and_never_null_when_there_is_nothing_to_read() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut connection = cluster.connect();
    let cases = [
        (topic.clone(), 0, 0, 0),
        (topic.clone(), 0, 1, OffsetOutOfRange.code()),
        (topic, 1, 0, UnknownTopicOrPartition.code()),
        (unique("absent"), 0, 0, UnknownTopicOrPartition.code()),
    ];
    for (topic, partition, offset, error_code) in cases {
        let fetched = connection.fetch(&topic, partition, offset);
        assert_eq!(
            (fetched.error_code, fetched.records.as_deref()),
            (error_code, Some(&[][..]))
        );
    }
}

#[test]
fn a_fetch_from_the_middle_of_a_batch_gets_the_whole_batch() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut connection = cluster.connect();
    connection.append(&topic, 0, &["a", "b"]);
    connection.append(&topic, 0, &["c", "d", "e"]);
    let response = connection.call(FETCH, &requests::fetch(&topic, &[(0, 3)]));
    assert_eq!(offsets(&response), [[2, 3, 4]]);
    let partition = &response.responses[0].partitions[0];
    assert_eq!(
        (
            partition.log_start_offset,
            partition.last_stable_offset,
            partition.high_watermark
        ),
        (0, 5, 5)
    );
}

#[test]
fn only_the_first_batch_of_a_response_may_exceed_the_limits() {
    let cluster = Cluster::start();
    let topic = cluster.topic(3);
    let mut connection = cluster.connect();
    for partition in [1, 1, 2] {
        connection.append(&topic, partition, &["a", "b"]);
    }
    let request = requests::fetch(&topic, &[(0, 0), (1, 0), (2, 0)]);
    let small_response = request.clone().with_max_bytes(1);
    let mut small_partitions = request;
    for partition in &mut small_partitions.topics[0].partitions {
        partition.partition_max_bytes = 1;
    }
    for request in [small_response, small_partitions] {
        assert_eq!(
            offsets(&connection.call(FETCH, &request)),
            [vec![], vec![0, 1], vec![]]
        );
    }
}

#[test]
fn a_response_stops_at_max_bytes() {
    let cluster = Cluster::start();
    let topic = cluster.topic(2);
    let mut connection = cluster.connect();
    for partition in [0, 0, 1, 1] {
        connection.append(&topic, partition, &[[b'x'; 1000]]);
    }
    let request = requests::fetch(&topic, &[(1, 0), (0, 0)]).with_max_bytes(3500);
    assert_eq!(
        offsets(&connection.call(FETCH, &request)),
        [vec![0, 1], vec![0]]
    );
}

#[test]
fn empty_partitions_share_one_deadline() {
    let cluster = Cluster::start();
    let topic = cluster.topic(200);
    let positions = Vec::from_iter((0..200).map(|partition| (partition, 0)));
    let request = requests::fetch(&topic, &positions).with_max_wait_ms(500);
    let start = Instant::now();
    // A wait for each partition would outlast the connection's patience.
    let response = cluster.connect().call(FETCH, &request);
    assert!(start.elapsed() >= Duration::from_millis(490));
    assert_eq!(offsets(&response), vec![Vec::<i64>::new(); 200]);
}

#[test]
fn a_write_wakes_a_waiting_fetch_once_min_bytes_are_there() {
    let cluster = Cluster::start();
    let topic = cluster.topic(3);
    let longer_than_patience = 2 * PATIENCE.as_millis() as i32;
    let request = requests::fetch(&topic, &[(0, 0), (1, 0), (2, 0)])
        .with_min_bytes(1000)
        .with_max_wait_ms(longer_than_patience);
    let (mut reader, mut writer) = (cluster.connect(), cluster.connect());
    reader.send(FETCH, &request);
    writer.append(&topic, 1, &[[b'x'; 600]]);
    writer.append(&topic, 2, &[[b'y'; 600]]);
    assert_eq!(offsets(&reader.receive(FETCH)), [vec![], vec![0], vec![0]]);
}

#[test]
fn a_partition_that_is_over_its_limit_counts_in_full_towards_min_bytes() {
    let cluster = Cluster::start();
    let topic = cluster.topic(2);
    let mut connection = cluster.connect();
    for _ in 0..2 {
        connection.append(&topic, 0, &[[b'x'; 600]]);
    }
    let mut request = requests::fetch(&topic, &[(0, 0), (1, 0)])
        .with_min_bytes(1000)
        .with_max_wait_ms(i32::MAX);
    request.topics[0].partitions[0].partition_max_bytes = 1000;
    assert_eq!(
        offsets(&connection.call(FETCH, &request)),
        [vec![0], vec![]]
    );
}

#[test]
fn an_error_ends_the_wait_at_once() {
    let cluster = Cluster::start();
    let topic = cluster.topic(2);
    let request = requests::fetch(&topic, &[(0, 0), (1, 5)]).with_max_wait_ms(i32::MAX);
    let response = cluster.connect().call(FETCH, &request);
    assert_eq!(
        response.responses[0].partitions[1].error_code,
        OffsetOutOfRange.code()
    );
}
