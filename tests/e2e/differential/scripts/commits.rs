//! Committing, fetching and deleting a group's offsets.

use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest};

use super::classic_groups::{lone_member, newcomer};
use super::consumer_groups::lone_consumer;
use crate::differential::session::{Session, Topic};
use crate::support::groups::{Member, commit, join};
use crate::support::text;

/// OffsetFetch for three partitions of a topic, or for everything, in the shape that `version` has.
pub(crate) fn fetch(version: i16, group: &str, topic: Option<&Topic>) -> OffsetFetchRequest {
    let partitions = || vec![0, 1, 9];
    if version < 8 {
        let topics = topic.map(|topic| {
            vec![
                OffsetFetchRequestTopic::default()
                    .with_name(text(&topic.name))
                    .with_partition_indexes(partitions()),
            ]
        });
        return OffsetFetchRequest::default()
            .with_group_id(text(group))
            .with_topics(topics);
    }
    let topics = topic.map(|topic| {
        let named = OffsetFetchRequestTopics::default().with_name(text(&topic.name));
        vec![
            named
                .with_topic_id(topic.id)
                .with_partition_indexes(partitions()),
        ]
    });
    let group = OffsetFetchRequestGroup::default()
        .with_group_id(text(group))
        .with_topics(topics);
    OffsetFetchRequest::default().with_groups(vec![group])
}

fn send(session: &mut Session, step: &str, topic: &Topic, mut request: OffsetCommitRequest) {
    request.topics[0].topic_id = topic.id;
    session.step(step, &request);
}

pub(crate) fn offset_commit(session: &mut Session) {
    let (topic, absent) = (session.topic("t", 2, &[]), session.absent_topic());
    let group = session.group("g");
    let plain = |offsets: &[(i32, i64)]| commit(&group, &topic.name, offsets);
    let with_metadata = |metadata: Option<&str>| {
        let mut request = plain(&[(0, 3), (1, 4)]);
        request.topics[0].partitions[0].committed_metadata = metadata.map(text);
        request.topics[0].partitions[1].committed_leader_epoch = 0;
        request
    };
    send(
        session,
        "unknown topic",
        &absent,
        commit(&group, &absent.name, &[(0, 1)]),
    );
    for (step, request) in [
        (
            "generation in an unknown group",
            plain(&[(0, 1)]).with_generation_id_or_member_epoch(3),
        ),
        ("no partitions", plain(&[])),
        ("unknown partitions", plain(&[(0, 1), (9, 1), (-1, 1)])),
        ("negative offset", plain(&[(1, -5)])),
        (
            "member of an empty group",
            plain(&[(0, 1)])
                .with_member_id(text("stranger"))
                .with_generation_id_or_member_epoch(1),
        ),
        ("longest metadata", with_metadata(Some(&"é".repeat(4096)))),
        ("null metadata", with_metadata(None)),
        ("too much metadata", with_metadata(Some(&"x".repeat(4097)))),
        ("empty group id", plain(&[(0, 1)]).with_group_id(text(""))),
    ] {
        send(session, step, &topic, request);
    }
    session.step_at("result", 7, &fetch(7, &group, None));
    commits_of_members(session, &topic);
}

fn commits_of_members(session: &mut Session, topic: &Topic) {
    let mut leader = lone_member(session, "classic", &topic.name, None);
    let request = leader.commit_request(&topic.name, 1);
    for (step, request) in [
        ("member", request.clone()),
        (
            "unknown member",
            request.clone().with_member_id(text("stranger")),
        ),
        (
            "wrong generation",
            request.clone().with_generation_id_or_member_epoch(9),
        ),
        (
            "outsider",
            commit(&request.group_id, &topic.name, &[(0, 1)]),
        ),
    ] {
        send(session, step, topic, request);
    }
    let _follower = newcomer(session, &mut leader);
    send(session, "while members join", topic, request);
    leader.start_join();
    leader.finish_join();
    send(
        session,
        "while members sync",
        topic,
        leader.commit_request(&topic.name, 2),
    );

    if session.version >= 7 {
        let request =
            lone_member(session, "static", &topic.name, Some("ana")).commit_request(&topic.name, 1);
        send(
            session,
            "fenced",
            topic,
            request.with_member_id(text("stranger")),
        );
    }

    let (group, epoch) = lone_consumer(session, "consumer", topic);
    for (step, member_id, epoch) in [
        ("consumer", "ana", epoch),
        ("consumer, old epoch", "ana", epoch - 1),
        ("consumer, future epoch", "ana", epoch + 1),
        ("unknown consumer", "stranger", epoch),
        ("outsider to consumers", "", -1),
    ] {
        let request = commit(&group, &topic.name, &[(0, 1)]).with_member_id(text(member_id));
        send(
            session,
            step,
            topic,
            request.with_generation_id_or_member_epoch(epoch),
        );
    }
}

pub(crate) fn offset_fetch(session: &mut Session) {
    let version = session.version;
    let (topic, absent) = (session.topic("t", 2, &[]), session.absent_topic());
    let (group, unknown) = (session.group("g"), session.group("absent"));
    let mut request = commit(&group, &topic.name, &[(0, 5)]);
    request.topics[0].partitions[0].committed_metadata = Some(text("note"));
    request.topics[0].partitions[0].committed_leader_epoch = 0;
    session.connection.commit(&request);

    session.step("some partitions", &fetch(version, &group, Some(&topic)));
    session.step("unknown topic", &fetch(version, &group, Some(&absent)));
    session.step("unknown group", &fetch(version, &unknown, Some(&topic)));
    session.step("empty group id", &fetch(version, "", Some(&topic)));
    if version >= 2 {
        session.step(
            "everything",
            &fetch(version, &group, None).with_require_stable(version >= 7),
        );
        session.step(
            "everything of an unknown group",
            &fetch(version, &unknown, None),
        );
    }
    if version >= 7 {
        super::isolation::offset_fetch(session);
    }
    if version >= 8 {
        let groups = [&group, &unknown].map(|group| fetch(version, group, Some(&topic)).groups);
        session.step(
            "two groups",
            &OffsetFetchRequest::default().with_groups(groups.concat()),
        );
    }
    if version >= 9 {
        let (group, epoch) = lone_consumer(session, "consumer", &topic);
        for (step, member_id, epoch) in [
            ("consumer", Some("ana"), epoch),
            ("consumer, wrong epoch", Some("ana"), epoch + 1),
            ("unknown consumer", Some("stranger"), epoch),
            ("outsider to consumers", None, -1),
        ] {
            let mut request = fetch(version, &group, Some(&topic));
            (request.groups[0].member_id, request.groups[0].member_epoch) =
                (member_id.map(text), epoch);
            session.step(step, &request);
        }
    }
}

pub(crate) fn offset_delete(session: &mut Session) {
    let (topic, other) = (session.topic("t", 2, &[]), session.topic("other", 1, &[]));
    let group = session.group("g");
    session
        .connection
        .commit(&commit(&group, &topic.name, &[(0, 5), (1, 6)]));
    let classic = lone_member(session, "classic", &topic.name, None);
    let connect =
        join(&session.group("connect"), "", &topic.name).with_protocol_type(text("connect"));
    let connect = Member::alone(session.cluster, connect);
    let (consumer, _) = lone_consumer(session, "consumer", &topic);
    for (step, group, topic) in [
        ("empty group", group.as_str(), &topic),
        ("unknown topic", &group, &session.absent_topic()),
        ("unknown group", &session.group("absent"), &topic),
        ("empty group id", "", &topic),
        ("subscribed", &classic.join.group_id, &topic),
        ("not subscribed", &classic.join.group_id, &other),
        ("not consumers", &connect.join.group_id, &topic),
        ("consumer, subscribed", &consumer, &topic),
        ("consumer, not subscribed", &consumer, &other),
    ] {
        let partitions =
            [0, 9].map(|index| OffsetDeleteRequestPartition::default().with_partition_index(index));
        let topic = OffsetDeleteRequestTopic::default()
            .with_name(text(&topic.name))
            .with_partitions(partitions.into());
        session.step(
            step,
            &OffsetDeleteRequest::default()
                .with_group_id(text(group))
                .with_topics(vec![topic]),
        );
    }
    session.step_at("result", 7, &fetch(7, &group, None));
}
