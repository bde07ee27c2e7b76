//! Listing, describing and deleting groups of every kind and state.

use kafka_protocol::messages::{
    DeleteGroupsRequest, DescribeGroupsRequest, GroupId, ListGroupsRequest,
};

use super::classic_groups::{lone_member, newcomer};
use super::consumer_groups::lone_consumer;
use crate::differential::session::Session;
use crate::support::groups::{Member, commit, next_heartbeat};
use crate::support::text;

/// Makes a group in each state, and gives their ids with some that name none. The members must be kept.
fn groups_of_every_kind(session: &mut Session) -> (Vec<GroupId>, Vec<Member>) {
    let topic = session.topic("t", 1, &[]);
    let [stable, empty, mut preparing, mut completing] = [
        ("stable", Some("ana")),
        ("empty", None),
        ("preparing", None),
        ("completing", None),
    ]
    .map(|(group, instance_id)| lone_member(session, group, &topic.name, instance_id));
    session
        .connection
        .commit(&empty.commit_request(&topic.name, 1));
    session.connection.call(3, &empty.leave_request(3));
    let waiting = newcomer(session, &mut preparing);
    completing.start_join();
    completing.finish_join();
    let only_offsets = session.group("only-offsets");
    session
        .connection
        .commit(&commit(&only_offsets, &topic.name, &[(0, 1)]));
    lone_consumer(session, "consumer", &topic);
    let (left, _) = lone_consumer(session, "empty-consumer", &topic);
    session
        .connection
        .call(1, &next_heartbeat(&left, "ana", -1));

    let names = [
        "stable",
        "empty",
        "preparing",
        "completing",
        "only-offsets",
        "consumer",
        "empty-consumer",
        "absent",
    ];
    let ids = names
        .iter()
        .map(|short| text(&session.group(short)))
        .collect();
    (ids, vec![stable, preparing, waiting, completing])
}

pub(crate) fn describe_groups(session: &mut Session) {
    let (ids, _members) = groups_of_every_kind(session);
    let request = DescribeGroupsRequest::default().with_groups(ids);
    session.step("every kind", &request);
    if session.version >= 3 {
        let stable = request.groups[..1].to_vec();
        session.step(
            "operations",
            &request
                .clone()
                .with_groups(stable)
                .with_include_authorized_operations(true),
        );
    }
    // Other scripts commit to the group with no name too, so it must exist on both brokers.
    let unnamed = commit("", &session.name("t"), &[(0, 1)]);
    session.connection.commit(&unnamed);
    session.step("empty group id", &request.with_groups(vec![text("")]));
}

pub(crate) fn list_groups(session: &mut Session) {
    let _members = groups_of_every_kind(session);
    let filters: [(i16, &[&str], &[&str]); 6] = [
        (0, &[], &[]),
        (4, &["stable", "EMPTY"], &[]),
        (4, &["nonsense"], &[]),
        (5, &[], &["Consumer"]),
        (5, &["Empty"], &["classic"]),
        (5, &[], &["nonsense"]),
    ];
    for (since, states, types) in filters {
        if session.version >= since {
            let request = ListGroupsRequest::default()
                .with_states_filter(states.iter().map(|state| text(state)).collect())
                .with_types_filter(types.iter().map(|kind| text(kind)).collect());
            let mut response = session.connection.call(session.version, &request);
            response
                .groups
                .retain(|group| session.owns(&group.group_id));
            session.record(&format!("states {states:?}, types {types:?}"), &response);
        }
    }
}

pub(crate) fn delete_groups(session: &mut Session) {
    let (ids, _members) = groups_of_every_kind(session);
    let request = DeleteGroupsRequest::default().with_groups_names(ids);
    session.step("every kind", &request);
    session.step("again", &request);
}
