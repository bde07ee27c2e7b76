//! The consumer group protocol of KIP-848.

use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest};

use super::classic_groups::lone_member;
use crate::differential::session::{Session, Topic};
use crate::support::groups::{self, first_heartbeat, next_heartbeat, owning_heartbeat};
use crate::support::text;

/// Joins with the range assignor, whose result is the same on any broker.
fn joining(group: &str, member_id: &str, topic: &Topic) -> ConsumerGroupHeartbeatRequest {
    first_heartbeat(group, member_id, &[&topic.name]).with_server_assignor(Some(text("range")))
}

/// Makes a group whose only member is `ana`, and gives its name and her epoch.
pub(crate) fn lone_consumer(session: &mut Session, group: &str, topic: &Topic) -> (String, i32) {
    let group = session.group(group);
    let response = session.connection.call(1, &joining(&group, "ana", topic));
    assert_eq!(response.error_code, 0, "{response:?}");
    (group, response.member_epoch)
}

pub(crate) fn consumer_group_heartbeat(session: &mut Session) {
    let topic = session.topic("t", 4, &[]);
    wrong_heartbeats(session, &topic);

    let group = session.group("g");
    let owning = |member, epoch, partitions: &[i32]| {
        owning_heartbeat(&group, member, epoch, topic.id, partitions)
    };
    let first = session
        .step("ana joins", &joining(&group, "ana", &topic))
        .member_epoch;
    session.step("ana acknowledges", &owning("ana", first, &[0, 1, 2, 3]));
    session.step("nothing new", &next_heartbeat(&group, "ana", first));
    session.step("unknown member", &next_heartbeat(&group, "stranger", first));
    session.step(
        "unknown member leaves",
        &next_heartbeat(&group, "stranger", -1),
    );
    let second = session
        .step("bo joins", &joining(&group, "bo", &topic))
        .member_epoch;
    session.step("ana must revoke", &next_heartbeat(&group, "ana", first));
    session.step("bo waits", &next_heartbeat(&group, "bo", second));
    session.step("ana has revoked", &owning("ana", first, &[0, 1]));
    session.step("ana missed that reply", &owning("ana", first, &[0, 1]));
    session.step(
        "old epoch with old partitions",
        &owning("ana", first, &[0, 1, 2, 3]),
    );
    session.step("bo takes over", &next_heartbeat(&group, "bo", second));
    session.step("future epoch", &next_heartbeat(&group, "bo", second + 5));
    session.step("bo joins again", &joining(&group, "bo", &topic));
    session.step("ana leaves", &next_heartbeat(&group, "ana", -1));
    let third = session
        .step("bo gets everything", &next_heartbeat(&group, "bo", second))
        .member_epoch;
    session.step(
        "bo unsubscribes",
        &next_heartbeat(&group, "bo", third).with_subscribed_topic_names(Some(vec![])),
    );

    let group = session.group("static");
    let fixed =
        |request: ConsumerGroupHeartbeatRequest| request.with_instance_id(Some(text("one")));
    let epoch = session
        .step("static joins", &fixed(joining(&group, "ana", &topic)))
        .member_epoch;
    session.step("instance in use", &fixed(joining(&group, "bo", &topic)));
    session.step(
        "instance of another member",
        &fixed(next_heartbeat(&group, "bo", epoch)),
    );
    session.step(
        "static leaves for now",
        &fixed(next_heartbeat(&group, "ana", -2)),
    );
    session.step("static returns", &fixed(joining(&group, "bo", &topic)));

    let group = session.group("absent-topic");
    session.step(
        "absent topic",
        &joining(&group, "ana", &session.absent_topic()),
    );
    let group = session.group("only-offsets");
    session
        .connection
        .commit(&groups::commit(&group, &topic.name, &[(0, 1)]));
    session.step(
        "group that has only offsets",
        &joining(&group, "ana", &topic),
    );
}

fn wrong_heartbeats(session: &mut Session, topic: &Topic) {
    let group = session.group("wrong");
    let request = || joining(&group, "ana", topic);
    for (step, request) in [
        ("empty group id", request().with_group_id(text(""))),
        (
            "empty instance id",
            request().with_instance_id(Some(text(""))),
        ),
        ("empty rack", request().with_rack_id(Some(text("")))),
        (
            "no rebalance timeout",
            request().with_rebalance_timeout_ms(-1),
        ),
        (
            "no subscription",
            request().with_subscribed_topic_names(None),
        ),
        ("null partitions", request().with_topic_partitions(None)),
        (
            "owns partitions at once",
            request().with_topic_partitions(
                owning_heartbeat("", "", 0, topic.id, &[0]).topic_partitions,
            ),
        ),
        (
            "unknown assignor",
            request().with_server_assignor(Some(text("sticky"))),
        ),
        ("unknown group", next_heartbeat(&group, "ana", 1)),
        ("epoch -3", next_heartbeat(&group, "ana", -3)),
        (
            "epoch -2 without an instance",
            next_heartbeat(&group, "ana", -2),
        ),
    ] {
        session.step(step, &request);
    }
    let anonymous = session.step("empty member id", &request().with_member_id(text("")));
    session.alias(anonymous.member_id.unwrap_or_default(), "given id");
    if session.version >= 1 {
        session.step(
            "wrong regex",
            &request().with_subscribed_topic_regex(Some(text("("))),
        );
    }
}

pub(crate) fn consumer_group_describe(session: &mut Session) {
    let topic = session.topic("t", 4, &[]);
    let describe =
        |group: &str| ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(group)]);
    let classic = lone_member(session, "classic", &topic.name, None);
    session.step("classic group", &describe(&classic.join.group_id));
    session.step("unknown group", &describe(&session.group("absent")));
    session.step("empty group id", &describe(""));

    let (group, _) = lone_consumer(session, "g", &topic);
    session.step(
        "stable",
        &describe(&group).with_include_authorized_operations(true),
    );
    let second = joining(&group, "bo", &topic)
        .with_instance_id(Some(text("one")))
        .with_rack_id(Some(text("rack")));
    session.connection.call(1, &second);
    session.step("reconciling", &describe(&group));
    for member in ["ana", "bo"] {
        session
            .connection
            .call(1, &next_heartbeat(&group, member, -1));
    }
    session.step("empty", &describe(&group));
}
