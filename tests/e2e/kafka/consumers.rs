//! librdkafka's group consumer, under each protocol and style of rebalancing.

use std::collections::BTreeSet;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::BaseRecord;

use crate::support::clients::{self, Settings, consume};
use crate::support::records::{numbers, values};
use crate::support::{Cluster, wait_until};

const FAST_HEARTBEAT: (&str, &str) = ("heartbeat.interval.ms", "100");
const EAGER: Settings = &[("partition.assignment.strategy", "range"), FAST_HEARTBEAT];
const COOPERATIVE: Settings = &[
    ("partition.assignment.strategy", "cooperative-sticky"),
    FAST_HEARTBEAT,
];
const KIP_848: Settings = &[("group.protocol", "consumer")];

fn member(cluster: &Cluster, topic: &str, group: &str, settings: Settings) -> BaseConsumer {
    cluster.consumer(topic, &[&[("group.id", group)], settings].concat())
}

fn assigned(consumer: &BaseConsumer) -> Vec<i32> {
    let assignment = consumer.assignment().unwrap();
    assignment
        .elements()
        .iter()
        .map(|owned| owned.partition())
        .collect()
}

/// Polls until each consumer owns its equal share of six partitions, and no partition has two owners.
#[track_caller]
fn settle(consumers: &[BaseConsumer]) {
    wait_until("the group to settle", || {
        let shares = consumers.iter().map(|consumer| {
            assert_eq!(clients::poll(consumer), None);
            assigned(consumer)
        });
        let shares = Vec::from_iter(shares);
        shares
            .iter()
            .all(|share| share.len() == 6 / consumers.len())
            && BTreeSet::from_iter(shares.concat()).len() == 6
    });
}

/// Three members join at once and share the records; two leave, and the last reads on from their commits.
fn share_and_hand_over(settings: Settings) {
    let cluster = Cluster::start();
    let (topic, group) = (cluster.topic(6), cluster.group());
    let write = |value| {
        (0..6).for_each(|partition| _ = cluster.connect().append(&topic, partition, &[value]))
    };
    let mut consumers = Vec::from([(); 3].map(|()| member(&cluster, &topic, &group, settings)));
    settle(&consumers);
    write("shared");
    for consumer in &consumers {
        assert_eq!(values(&consume(consumer, 2)), ["shared"; 2]);
        consumer.commit_consumer_state(CommitMode::Sync).unwrap();
    }
    consumers.truncate(1);
    settle(&consumers);
    write("alone");
    assert_eq!(values(&consume(&consumers[0], 6)), ["alone"; 6]);
}

#[test]
fn eager_members_share_and_hand_over() {
    share_and_hand_over(EAGER);
}

#[test]
fn cooperative_members_share_and_hand_over() {
    share_and_hand_over(COOPERATIVE);
}

#[test]
fn kip_848_members_share_and_hand_over() {
    share_and_hand_over(KIP_848);
}

#[test]
fn a_restarted_static_member_gets_its_partitions_back() {
    let cluster = Cluster::start();
    let (topic, group) = (cluster.topic(6), cluster.group());
    let start = |name| {
        member(
            &cluster,
            &topic,
            &group,
            &[("group.instance.id", name), FAST_HEARTBEAT],
        )
    };
    let mut consumers = Vec::from(["ana", "bo", "cy"].map(start));
    settle(&consumers);
    let before = assigned(&consumers.pop().unwrap());
    assert_eq!(cluster.connect().describe_group(&group).members.len(), 3);
    consumers.push(start("cy"));
    settle(&consumers);
    assert_eq!(assigned(&consumers[2]), before);
}

#[test]
fn a_group_resumes_at_its_commit_under_either_protocol_and_another_starts_afresh() {
    let cluster = Cluster::start();
    let (topic, group) = (cluster.topic(1), cluster.group());
    let sent = numbers(30);
    cluster.connect().append(&topic, 0, &sent);
    for (settings, expected) in [EAGER, KIP_848, COOPERATIVE]
        .into_iter()
        .zip(sent.chunks(10))
    {
        let consumer = member(&cluster, &topic, &group, settings);
        assert_eq!(values(&consume(&consumer, 10)), expected);
        consumer.commit_consumer_state(CommitMode::Sync).unwrap();
    }
    assert_eq!(values(&consume(&cluster.consumer(&topic, &[]), 30)), sent);
}

#[test]
fn records_with_one_key_reach_the_group_in_order() {
    let cluster = Cluster::start();
    let topic = cluster.topic(4);
    let (keys, sent) = (numbers(10), numbers(200));
    let records = sent.iter().zip(keys.iter().cycle());
    let producer = cluster.producer(&[("compression.type", "lz4"), ("enable.idempotence", "true")]);
    producer.send(records.map(|(value, key)| {
        BaseRecord::to(&topic)
            .key(key.as_bytes())
            .payload(value.as_bytes())
    }));

    let received = consume(&cluster.consumer(&topic, &[]), 200);
    for (index, key) in keys.iter().enumerate() {
        let of_key = received
            .iter()
            .filter(|record| record.key.as_ref() == Some(key));
        let of_key = Vec::from_iter(of_key.map(|record| record.value.as_ref().unwrap()));
        assert_eq!(of_key, Vec::from_iter(sent.iter().skip(index).step_by(10)));
    }
}

#[test]
fn a_running_consumer_follows_a_recreated_topic() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut connection = cluster.connect();
    connection.append(&topic, 0, &["old", "old"]);
    let consumer = cluster.consumer(&topic, &[("topic.metadata.refresh.interval.ms", "200")]);
    consume(&consumer, 2);

    connection.delete_topic(&topic);
    cluster.create_topic(&topic, 1, &[]);
    connection.append(&topic, 0, &["new"]);
    // While the topic is away the consumer reports errors, which it recovers from.
    let value = crate::support::wait_for("the new topic's record", || {
        let message = consumer.poll(std::time::Duration::from_millis(10))?.ok()?;
        rdkafka::Message::payload(&message).map(<[u8]>::to_vec)
    });
    assert_eq!(value, b"new");
}
