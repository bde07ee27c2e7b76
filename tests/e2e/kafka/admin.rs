//! Deleting topics and records, adding partitions, and describing the cluster.

use kafka_protocol::ResponseError::{InvalidPartitions, OffsetOutOfRange, UnknownTopicId};
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeLogDirsRequest};
use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::error::RDKafkaErrorCode;

use crate::support::records::{self, timed_batch, values};
use crate::support::requests::{self, EARLIEST};
use crate::support::{Cluster, groups, text, unique, wait_until};

#[tokio::test]
async fn deleting_a_topic_touches_no_other() {
    let cluster = Cluster::start();
    let (doomed, absent) = (cluster.topic(1), unique("absent"));
    let neighbour = format!("{doomed}-2");
    cluster.create_topic(&neighbour, 1, &[]);
    let mut connection = cluster.connect();
    connection.append(&doomed, 0, &["gone"]);
    connection.append(&neighbour, 0, &["kept"]);

    let results = cluster
        .admin()
        .delete_topics(&[&doomed, &absent], &AdminOptions::new())
        .await;
    assert_eq!(
        results.unwrap(),
        [
            Ok(doomed.clone()),
            Err((absent, RDKafkaErrorCode::UnknownTopicOrPartition))
        ]
    );
    wait_until("the topic to go", || {
        connection.describe_topic(&doomed).error_code != 0
    });
    assert_eq!(values(&connection.read_all(&neighbour, 0)), ["kept"]);
}

#[test]
fn a_recreated_topic_has_a_new_id_and_neither_records_nor_commits() {
    let cluster = Cluster::start();
    let (topic, group) = (cluster.topic(1), cluster.group());
    let mut connection = cluster.connect();
    connection.append(&topic, 0, &["old"]);
    assert_eq!(
        connection.commit(&groups::commit(&group, &topic, &[(0, 1)])),
        0
    );
    let old_id = connection.describe_topic(&topic).topic_id;

    connection.delete_topic(&topic);
    cluster.create_topic(&topic, 1, &[]);
    assert_ne!(connection.describe_topic(&topic).topic_id, old_id);
    assert_eq!(connection.append(&topic, 0, &["new"]), 0);
    wait_until("the commit to go", || {
        connection.committed(&group, &topic, 0).committed_offset == -1
    });

    let mut by_old_id = requests::fetch("", &[(0, 0)]);
    by_old_id.topics[0].topic_id = old_id;
    assert_eq!(
        connection.call(13, &by_old_id).responses[0].partitions[0].error_code,
        UnknownTopicId.code()
    );
}

#[test]
fn deleting_a_topic_ends_the_fetches_that_wait_on_it() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut reader = cluster.connect();
    reader.send(
        requests::FETCH,
        &requests::fetch(&topic, &[(0, 0)]).with_max_wait_ms(i32::MAX),
    );
    cluster.connect().delete_topic(&topic);
    let response: kafka_protocol::messages::FetchResponse = reader.receive(requests::FETCH);
    assert_ne!(response.responses[0].partitions[0].error_code, 0);
}

#[tokio::test]
async fn partitions_can_be_added_but_not_removed() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut connection = cluster.connect();
    connection.append(&topic, 0, &["before"]);

    let results = cluster
        .admin()
        .create_partitions([&NewPartitions::new(&topic, 3)], &AdminOptions::new())
        .await;
    assert_eq!(results.unwrap(), [Ok(topic.clone())]);
    cluster.wait_for_partitions(&topic, 3);
    assert_eq!(
        [0, 2].map(|partition| connection.append(&topic, partition, &["after"])),
        [1, 0]
    );

    let response = connection.call(3, &requests::create_partitions(&topic, 2));
    assert_eq!(response.results[0].error_code, InvalidPartitions.code());
}

#[test]
fn deleted_records_are_out_of_range_even_within_a_batch() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut connection = cluster.connect();
    let now = records::now();
    connection.produce(&topic, 0, timed_batch(&[now, now + 1, now + 2, now + 3]));
    let mut delete_before = |offset| {
        let response = connection.call(2, &requests::delete_records(&topic, &[(0, offset)]));
        let partition = &response.topics[0].partitions[0];
        (partition.error_code, partition.low_watermark)
    };
    assert_eq!(
        [2, 1, 5].map(&mut delete_before),
        [(0, 2), (0, 2), (OffsetOutOfRange.code(), -1)]
    );

    assert_eq!(
        connection.fetch(&topic, 0, 1).error_code,
        OffsetOutOfRange.code()
    );
    assert_eq!(
        [EARLIEST, now].map(|time| connection.list_offset(&topic, 0, time).offset),
        [2, 2]
    );
    assert_eq!(connection.read_all(&topic, 0).len(), 2);
    assert_eq!(connection.append(&topic, 0, &["next"]), 4);
}

#[test]
fn the_cluster_is_described_as_metadata_shows_it() {
    let cluster = Cluster::start();
    let mut connection = cluster.connect();
    let metadata = connection.call(12, &requests::metadata(&[]));
    let described = connection.call(1, &DescribeClusterRequest::default());
    assert_eq!(Some(described.cluster_id), metadata.cluster_id);
    assert_eq!(described.controller_id, metadata.brokers[0].node_id);
    assert_eq!(described.brokers[0].port, metadata.brokers[0].port);
}

#[test]
fn a_partitions_size_is_that_of_its_batches() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let batch = records::batch(&["a", "b"]);
    let mut connection = cluster.connect();
    connection.produce(&topic, 0, batch.clone());
    let wanted = DescribableLogDirTopic::default()
        .with_topic(text(&topic))
        .with_partitions(vec![0]);
    let response = connection.call(
        4,
        &DescribeLogDirsRequest::default().with_topics(Some(vec![wanted])),
    );
    assert_eq!(
        response.results[0].topics[0].partitions[0].partition_size,
        batch.len() as i64
    );
}
