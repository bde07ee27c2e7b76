//! The group consumer, alone and beside librdkafka's.

use std::collections::BTreeSet;
use std::time::Duration;

use lake_client::{
    Client, Consumer, ConsumerConfig, Error, Event, Offsets, Position, ReaderConfig, Record,
    TopicPartition,
};
use rdkafka::consumer::{BaseConsumer, Consumer as _};

use super::{connect, patiently, texts};
use crate::support::clients::{consume, poll};
use crate::support::records::{numbers, values};
use crate::support::{Cluster, unique};

const MANUAL: ConsumerConfig = ConsumerConfig {
    auto_commit: None,
    session_timeout: Duration::from_secs(30),
    reader: ReaderConfig {
        isolation: lake_client::Isolation::ReadCommitted,
        reset: Position::Start,
    },
};

/// Polls until at least `count` records have come.
pub(super) async fn read(consumer: &mut Consumer, count: usize) -> Vec<Record> {
    let mut records = Vec::new();
    patiently(async {
        while records.len() < count {
            if let Event::Records(more) = consumer.poll().await.unwrap() {
                records.extend(more);
            }
        }
    })
    .await;
    records
}

async fn committed(client: &Client, group: &str) -> Vec<i64> {
    let offsets = client.committed(group).await.unwrap();
    offsets.into_values().collect()
}

#[tokio::test]
async fn librdkafka_goes_on_from_where_closing_committed() {
    let cluster = Cluster::start();
    let (client, topic, group) = (connect(&cluster).await, cluster.topic(1), unique("group"));
    cluster.connect().append(&topic, 0, &["a", "b"]);
    let mut consumer = Consumer::new(&client, &group, &[&topic], ConsumerConfig::default());
    assert_eq!(texts(&read(&mut consumer, 2).await), ["a", "b"]);
    consumer.close().await.unwrap();

    cluster.connect().append(&topic, 0, &["c"]);
    let theirs = cluster.consumer(&topic, &[("group.id", &group)]);
    assert_eq!(values(&consume(&theirs, 1)), ["c"]);
}

#[tokio::test]
async fn automatic_commit_covers_only_earlier_polls() {
    let cluster = Cluster::start();
    let (client, topic, group) = (connect(&cluster).await, cluster.topic(1), unique("group"));
    let config = ConsumerConfig {
        auto_commit: Some(Duration::ZERO),
        ..MANUAL
    };
    let mut consumer = Consumer::new(&client, &group, &[&topic], config);
    for (value, before) in [("a", 0), ("b", 1), ("c", 2)] {
        cluster.connect().append(&topic, 0, &[value]);
        read(&mut consumer, 1).await;
        assert_eq!(committed(&client, &group).await, [before]);
    }
}

#[tokio::test]
async fn manual_consumer_commits_only_what_it_is_told_to() {
    let cluster = Cluster::start();
    let (client, topic, group) = (connect(&cluster).await, cluster.topic(1), unique("group"));
    cluster.connect().append(&topic, 0, &numbers(4));
    let mut first = Consumer::new(&client, &group, &[&topic], MANUAL);
    read(&mut first, 4).await;
    let offsets = Offsets::from([(TopicPartition::new(&*topic, 0), 1)]);
    first.commit_offsets(&offsets).await.unwrap();
    first.close().await.unwrap();

    let mut second = Consumer::new(&client, &group, &[&topic], MANUAL);
    assert_eq!(texts(&read(&mut second, 3).await), ["1", "2", "3"]);
    second.commit().await.unwrap();
    assert_eq!(committed(&client, &group).await, [4]);

    let partitions: Vec<_> = offsets.keys().cloned().collect();
    second.seek(&partitions, Position::Offset(2)).await.unwrap();
    assert_eq!(texts(&read(&mut second, 2).await), ["2", "3"]);
    let reset = client.reset_group(&group, &offsets).await;
    assert!(matches!(reset, Err(Error::GroupInUse(_))), "{reset:?}");
    let deleted = client.delete_group(&group).await;
    assert!(matches!(deleted, Err(Error::GroupInUse(_))), "{deleted:?}");
}

#[tokio::test]
async fn topic_that_is_created_later_is_picked_up() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, unique("later"));
    let mut consumer = Consumer::new(&client, &unique("group"), &[&topic], MANUAL);
    assert_eq!(consumer.poll().await.unwrap(), Event::Assigned(Vec::new()));
    cluster.create_topic(&topic, 2, &[]);
    cluster.connect().append(&topic, 1, &["here"]);
    assert_eq!(texts(&read(&mut consumer, 1).await), ["here"]);
}

/// One of our consumers and one of librdkafka's, in one group.
struct Pair {
    ours: Consumer,
    theirs: Option<BaseConsumer>,
    seen: Vec<(i32, i64)>,
}

impl Pair {
    async fn poll_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        patiently(async {
            while !is_done(self) {
                // librdkafka must go on polling while our join waits for it.
                let (ours, theirs) = (self.ours.poll(), &self.theirs);
                let their_polls = async {
                    loop {
                        let record = theirs.as_ref().and_then(poll);
                        self.seen.extend(record.map(|it| (it.partition, it.offset)));
                        tokio::time::sleep(Duration::from_millis(1)).await;
                    }
                };
                let event = tokio::select! { event = ours => event, () = their_polls => continue };
                if let Event::Records(records) = event.unwrap() {
                    let places = records.iter().map(|it| (it.source.partition, it.offset));
                    self.seen.extend(places);
                }
            }
        })
        .await;
    }

    /// How many partitions ours has, and how many theirs.
    fn shares(&self) -> (usize, usize) {
        let theirs = self
            .theirs
            .as_ref()
            .map(|it| it.assignment().unwrap().count());
        (self.ours.positions().len(), theirs.unwrap_or(0))
    }
}

/// The member that joins first leads the group, and so assigns the partitions.
async fn share_with_librdkafka(strategy: &str, we_lead: bool) {
    let cluster = Cluster::start();
    let (client, topic, group) = (connect(&cluster).await, cluster.topic(4), unique("group"));
    let append = || {
        for partition in 0..4 {
            cluster.connect().append(&topic, partition, &numbers(5));
        }
    };
    let settings = [
        ("group.id", &*group),
        ("partition.assignment.strategy", strategy),
        ("heartbeat.interval.ms", "100"),
        ("enable.auto.commit", "true"),
    ];
    let mut pair = Pair {
        ours: Consumer::new(&client, &group, &[&topic], ConsumerConfig::default()),
        theirs: None,
        seen: Vec::new(),
    };
    append();
    if we_lead {
        pair.poll_until(|pair| pair.seen.len() >= 20).await;
    }
    let theirs = pair.theirs.insert(cluster.consumer(&topic, &settings));
    if !we_lead {
        let records = consume(theirs, 20);
        pair.seen
            .extend(records.iter().map(|it| (it.partition, it.offset)));
    }
    pair.poll_until(|pair| pair.shares() == (2, 2)).await;
    append();
    pair.poll_until(|pair| pair.seen.len() >= 40).await;

    let described = client.group(&group).await.unwrap();
    let owned = described.members.iter().flat_map(|it| &it.partitions);
    assert_eq!(owned.collect::<BTreeSet<_>>().len(), 4, "{described:?}");

    pair.theirs = None;
    append();
    pair.poll_until(|pair| pair.seen.len() >= 60).await;
    pair.seen.sort();
    let each_once = (0..4).flat_map(|partition| (0..15).map(move |offset| (partition, offset)));
    assert_eq!(pair.seen, each_once.collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread")]
async fn group_that_we_lead_is_shared_with_librdkafka() {
    share_with_librdkafka("range", true).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn group_that_librdkafka_leads_is_shared_with_us() {
    share_with_librdkafka("roundrobin", false).await;
}
