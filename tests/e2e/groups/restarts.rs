//! The broker is killed under running members.

use rdkafka::consumer::{CommitMode, Consumer};

use crate::support::clients::{Settings, consume};
use crate::support::groups::{Member, commit, join};
use crate::support::records::values;
use crate::support::{Lake, text};

fn restart(lake: &mut Lake) {
    lake.kill();
    lake.start();
}

#[test]
fn a_commit_and_its_metadata_survive() {
    let mut lake = Lake::new().started();
    let cluster = lake.cluster();
    let topic = cluster.topic(2);
    cluster.connect().append(&topic, 0, &["read", "unread"]);
    let mut request = commit("readers", &topic, &[(0, 1)]);
    request.topics[0].partitions[0].committed_metadata = Some(text("checkpoint"));
    assert_eq!(cluster.connect().commit(&request), 0);

    restart(&mut lake);
    let committed = [0, 1].map(|partition| {
        let answer = cluster.connect().committed("readers", &topic, partition);
        (answer.committed_offset, answer.metadata.unwrap())
    });
    assert_eq!(committed, [(1, text("checkpoint")), (-1, text(""))]);
    let consumer = cluster.consumer(&topic, &[("group.id", "readers")]);
    assert_eq!(values(&consume(&consumer, 1)), ["unread"]);
}

#[test]
fn a_classic_member_keeps_its_generation_and_assignment() {
    let mut lake = Lake::new().started();
    let cluster = lake.cluster();
    let topic = cluster.topic(1);
    let mut member = Member::alone(&cluster, join("readers", "", &topic));

    restart(&mut lake);
    member.connection = cluster.connect();
    assert_eq!(member.heartbeat(), 0);
    let request = member.commit_request(&topic, 1);
    assert_eq!(member.connection.commit(&request), 0);
    member.start_sync(&[]);
    assert_eq!(member.finish_sync().assignment, "everything");
}

/// Nothing is committed before the restart, so a member that had to join again would read again.
fn consumer_carries_on(settings: Settings) {
    let mut lake = Lake::new().started();
    let cluster = lake.cluster();
    let topic = cluster.topic(1);
    let consumer = cluster.consumer(&topic, &[&[("group.id", "readers")], settings].concat());
    cluster.connect().append(&topic, 0, &["before"]);
    assert_eq!(values(&consume(&consumer, 1)), ["before"]);

    restart(&mut lake);
    cluster.connect().append(&topic, 0, &["after"]);
    assert_eq!(values(&consume(&consumer, 1)), ["after"]);
    consumer.commit_consumer_state(CommitMode::Sync).unwrap();
    let committed = cluster.connect().committed("readers", &topic, 0);
    assert_eq!(committed.committed_offset, 2);
}

#[test]
fn a_classic_consumer_carries_on() {
    consumer_carries_on(&[("heartbeat.interval.ms", "100")]);
}

#[test]
fn a_kip_848_consumer_carries_on() {
    consumer_carries_on(&[("group.protocol", "consumer")]);
}
