//! Metadata, and the creation of topics by request and on first use.

use kafka_protocol::ResponseError::{
    InvalidConfig, InvalidPartitions, InvalidTopicException, TopicAlreadyExists,
    UnknownTopicOrPartition,
};
use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};

use crate::support::records::values;
use crate::support::{Cluster, PATIENCE, requests, unique};

#[tokio::test]
async fn a_created_topic_shows_with_its_partitions_led_by_the_broker() {
    let cluster = Cluster::start();
    let name = unique("topic");
    let admin = cluster.admin();
    let topic = NewTopic::new(&name, 3, TopicReplication::Fixed(1));
    let results = admin.create_topics([&topic], &AdminOptions::new()).await;
    assert_eq!(results.unwrap(), [Ok(name.clone())]);
    cluster.wait_for_partitions(&name, 3);

    let metadata = admin.inner().fetch_metadata(Some(&name), PATIENCE).unwrap();
    let [broker] = metadata.brokers() else {
        panic!("not one broker")
    };
    assert_eq!(
        format!("{}:{}", broker.host(), broker.port()),
        cluster.bootstrap()
    );
    let partitions = metadata.topics()[0].partitions();
    assert_eq!(partitions.len(), 3);
    for partition in partitions {
        let only = [broker.id()];
        assert_eq!(
            ([partition.leader()], partition.replicas(), partition.isr()),
            (only, &only[..], &only[..])
        );
    }
}

#[test]
fn a_producer_creates_its_topic_on_first_use() {
    let cluster = Cluster::start();
    let topic = unique("topic");
    assert_eq!(
        cluster.producer(&[]).send_values(&topic, &["a"]),
        [Ok((0, 0))]
    );
    let mut connection = cluster.connect();
    assert_eq!(connection.describe_topic(&topic).partitions.len(), 1);
    assert_eq!(values(&connection.read_all(&topic, 0)), ["a"]);
}

#[test]
fn nothing_else_creates_a_topic() {
    let cluster = Cluster::start();
    let topic = unique("absent");
    let mut connection = cluster.connect();
    let validate =
        requests::create_topics(vec![requests::new_topic(&topic, 1, &[])]).with_validate_only(true);
    assert_eq!(connection.call(7, &validate).topics[0].error_code, 0);
    let errors = [
        connection.describe_topic(&topic).error_code,
        connection
            .produce(&topic, 0, crate::support::records::batch(&["a"]))
            .error_code,
        connection.fetch(&topic, 0, 0).error_code,
        connection
            .list_offset(&topic, 0, requests::LATEST)
            .error_code,
    ];
    assert_eq!(errors, [UnknownTopicOrPartition.code(); 4]);
    assert_eq!(connection.create_topic(&topic, 1, &[]).error_code, 0);
}

#[test]
fn illegal_names_are_refused_however_they_arrive() {
    let cluster = Cluster::start();
    let mut connection = cluster.connect();
    for name in [
        "",
        ".",
        "..",
        "../up",
        "a b",
        "é",
        "a@rejected",
        &"x".repeat(250),
    ] {
        let created = connection.create_topic(name, 1, &[]).error_code;
        let looked_up = connection.call(12, &requests::metadata(&[name])).topics[0].error_code;
        assert_eq!(
            [created, looked_up],
            [InvalidTopicException.code(); 2],
            "{name:?}"
        );
    }
}

#[test]
fn the_longest_legal_name_works() {
    let cluster = Cluster::start();
    let topic = format!("{:x<249}", unique("topic"));
    cluster.create_topic(&topic, 1, &[]);
    assert_eq!(cluster.connect().append(&topic, 0, &["a"]), 0);
}

#[test]
fn a_wrong_topic_is_refused_with_a_message() {
    let cluster = Cluster::start();
    let (existing, new) = (cluster.topic(1), unique("topic"));
    let mut connection = cluster.connect();
    let cases = [
        (
            connection.create_topic(&existing, 1, &[]),
            TopicAlreadyExists,
        ),
        (connection.create_topic(&new, 0, &[]), InvalidPartitions),
        (
            connection.create_topic(&new, 1, &[("no.such.config", "1")]),
            InvalidConfig,
        ),
        (
            connection.create_topic(&new, 1, &[("retention.ms", "soon")]),
            InvalidConfig,
        ),
    ];
    for (result, error) in cases {
        assert_eq!(result.error_code, error.code(), "{result:?}");
        assert!(
            result
                .error_message
                .is_some_and(|message| !message.is_empty())
        );
    }
    assert_eq!(
        connection.describe_topic(&new).error_code,
        UnknownTopicOrPartition.code()
    );
}
