//! Committed offsets, and deleting them and their groups.

use kafka_protocol::ResponseError::{
    GroupIdNotFound, GroupSubscribedToTopic, IllegalGeneration, NonEmptyGroup,
    OffsetMetadataTooLarge, UnknownMemberId, UnknownTopicOrPartition,
};
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::{DeleteGroupsRequest, OffsetDeleteRequest};

use crate::support::groups::{Member, commit, join};
use crate::support::{Cluster, text};

#[test]
fn a_commit_keeps_its_metadata_and_an_uncommitted_partition_has_none() {
    let cluster = Cluster::start();
    let (topic, group) = (cluster.topic(2), cluster.group());
    let mut request = commit(&group, &topic, &[(0, 42)]);
    request.topics[0].partitions[0].committed_metadata = Some(text("naïve checkpoint"));
    let mut connection = cluster.connect();
    assert_eq!(connection.commit(&request), 0);

    let committed = [0, 1].map(|partition| {
        let answer = connection.committed(&group, &topic, partition);
        (answer.error_code, answer.committed_offset, answer.metadata)
    });
    assert_eq!(
        committed,
        [
            (0, 42, Some(text("naïve checkpoint"))),
            (0, -1, Some(text("")))
        ]
    );
    assert_eq!(
        connection
            .committed(&cluster.group(), &topic, 0)
            .committed_offset,
        -1
    );
}

#[test]
fn a_refused_commit_changes_nothing() {
    let cluster = Cluster::start();
    let (topic, group) = (cluster.topic(1), cluster.group());
    let member = Member::alone(&cluster, join(&group, "", &topic));
    let mut connection = cluster.connect();
    assert_eq!(connection.commit(&member.commit_request(&topic, 1)), 0);

    let next = || member.commit_request(&topic, 2);
    let mut wordy = next();
    wordy.topics[0].partitions[0].committed_metadata = Some(text(&"x".repeat(4097)));
    for (request, error) in [
        (wordy, OffsetMetadataTooLarge),
        (
            next().with_generation_id_or_member_epoch(member.generation + 1),
            IllegalGeneration,
        ),
        (next().with_member_id(text("stranger")), UnknownMemberId),
        (commit(&group, &topic, &[(0, 2)]), UnknownMemberId),
        (
            member.commit_request("no-such-topic", 2),
            UnknownTopicOrPartition,
        ),
    ] {
        assert_eq!(connection.commit(&request), error.code(), "{error:?}");
    }
    assert_eq!(connection.committed(&group, &topic, 0).committed_offset, 1);
}

#[test]
fn offsets_can_be_deleted_only_for_topics_that_no_member_reads() {
    let cluster = Cluster::start();
    let (read, unread, group) = (cluster.topic(1), cluster.topic(1), cluster.group());
    let member = Member::alone(&cluster, join(&group, "", &read));
    let mut connection = cluster.connect();
    let outcomes = [&read, &unread].map(|topic| {
        assert_eq!(connection.commit(&member.commit_request(topic, 7)), 0);
        let doomed = OffsetDeleteRequestTopic::default()
            .with_name(text(topic))
            .with_partitions(vec![OffsetDeleteRequestPartition::default()]);
        let request = OffsetDeleteRequest::default()
            .with_group_id(text(&group))
            .with_topics(vec![doomed]);
        let error_code = connection.call(0, &request).topics[0].partitions[0].error_code;
        (
            error_code,
            connection.committed(&group, topic, 0).committed_offset,
        )
    });
    assert_eq!(outcomes, [(GroupSubscribedToTopic.code(), 7), (0, -1)]);
}

#[test]
fn only_an_empty_group_can_be_deleted_and_its_offsets_go_with_it() {
    let cluster = Cluster::start();
    let (topic, group) = (cluster.topic(1), cluster.group());
    let member = Member::alone(&cluster, join(&group, "", &topic));
    let mut connection = cluster.connect();
    assert_eq!(connection.commit(&member.commit_request(&topic, 7)), 0);
    let request = DeleteGroupsRequest::default().with_groups_names(vec![text(&group)]);
    let delete = || cluster.connect().call(2, &request).results[0].error_code;
    assert_eq!(delete(), NonEmptyGroup.code());

    connection.call(3, &member.leave_request(3));
    assert_eq!([delete(), delete()], [0, GroupIdNotFound.code()]);
    assert_eq!(connection.committed(&group, &topic, 0).committed_offset, -1);
}
