//! The classic group protocol, one request at a time.

use kafka_protocol::ResponseError::{
    FencedInstanceId, InconsistentGroupProtocol, MemberIdRequired, RebalanceInProgress,
    UnknownMemberId,
};
use kafka_protocol::messages::{JoinGroupRequest, ListGroupsRequest};

use crate::support::groups::{Member, join, protocol};
use crate::support::{Cluster, text, wait_until};

/// The shortest session timeout that Kafka allows by default.
const SHORT_SESSION_MS: i32 = 6_000;

/// Brings newcomers into the leader's group, up to where all have to sync.
fn rebalance(cluster: &Cluster, leader: &mut Member, newcomers: &mut [Member]) {
    newcomers.iter_mut().for_each(Member::start_join);
    let mut connection = cluster.connect();
    wait_until("the newcomers to join", || {
        connection
            .describe_group(&leader.join.group_id)
            .members
            .len()
            == 1 + newcomers.len()
    });
    assert_eq!(leader.heartbeat(), RebalanceInProgress.code());
    leader.start_join();
    assert_eq!(leader.finish_join().members.len(), 1 + newcomers.len());
    for newcomer in newcomers {
        let response = newcomer.finish_join();
        assert_eq!(
            (response.generation_id, response.members.len()),
            (leader.generation, 0)
        );
        assert_eq!(response.leader.as_str(), leader.id());
    }
}

/// A stable group of a leader and a follower.
fn pair(
    cluster: &Cluster,
    leader: JoinGroupRequest,
    follower: JoinGroupRequest,
) -> (Member, Member) {
    let mut leader = Member::alone(cluster, leader);
    let mut follower = Member::new(cluster, follower);
    rebalance(cluster, &mut leader, std::slice::from_mut(&mut follower));
    leader.start_sync(&[(&leader.id(), "first"), (&follower.id(), "second")]);
    follower.start_sync(&[]);
    assert_eq!(
        [
            leader.finish_sync().assignment,
            follower.finish_sync().assignment
        ],
        ["first", "second"]
    );
    (leader, follower)
}

/// kafka-go joins with version 1 and does not know MEMBER_ID_REQUIRED.
#[test]
fn a_member_id_must_be_fetched_first_only_from_version_4() {
    let cluster = Cluster::start();
    let mut connection = cluster.connect();
    for (version, error_code) in [(1, 0), (3, 0), (4, MemberIdRequired.code())] {
        let response = connection.call(version, &join(&cluster.group(), "", "orders"));
        assert_eq!(response.error_code, error_code, "version {version}");
        assert!(response.member_id.starts_with("e2e-"));
    }
}

#[test]
fn followers_that_sync_before_the_leader_wait_for_its_assignment() {
    let cluster = Cluster::start();
    let request = join(&cluster.group(), "", "orders");
    let mut leader = Member::alone(&cluster, request.clone());
    let mut followers = [(); 2].map(|()| Member::new(&cluster, request.clone()));
    rebalance(&cluster, &mut leader, &mut followers);

    followers
        .iter_mut()
        .for_each(|follower| follower.start_sync(&[]));
    assert_eq!(
        cluster
            .connect()
            .describe_group(&request.group_id)
            .group_state
            .as_str(),
        "CompletingRebalance"
    );
    leader.start_sync(&[
        (&leader.id(), "a"),
        (&followers[0].id(), "b"),
        (&followers[1].id(), "c"),
    ]);
    assert_eq!(leader.finish_sync().assignment, "a");
    assert_eq!(
        followers
            .each_mut()
            .map(|follower| follower.finish_sync().assignment),
        ["b", "c"]
    );
}

#[test]
fn a_silent_member_expires_but_one_that_waits_in_sync_does_not() {
    let cluster = Cluster::start();
    let patient = |group: &str| join(group, "", "orders");
    let hasty = |group: &str| patient(group).with_session_timeout_ms(SHORT_SESSION_MS);
    let (syncing, stable) = (cluster.group(), cluster.group());
    let mut slow_leader = Member::alone(&cluster, patient(&syncing));
    let mut waiting = [Member::new(&cluster, hasty(&syncing))];
    rebalance(&cluster, &mut slow_leader, &mut waiting);
    waiting[0].start_sync(&[]);

    let (mut leader, mut silent) = pair(&cluster, patient(&stable), hasty(&stable));
    wait_until("the silent member to expire", || {
        leader.heartbeat() == RebalanceInProgress.code()
    });
    assert_eq!(silent.heartbeat(), UnknownMemberId.code());

    slow_leader.start_sync(&[(&waiting[0].id(), "late")]);
    assert_eq!(waiting[0].finish_sync().assignment, "late");
}

#[test]
fn a_member_that_does_not_rejoin_in_time_is_left_out() {
    let cluster = Cluster::start();
    let request = join(&cluster.group(), "", "orders").with_rebalance_timeout_ms(1500);
    let mut laggard = Member::alone(&cluster, request.clone());
    let mut newcomer = Member::new(&cluster, request);
    newcomer.start_join();
    let response = newcomer.finish_join();
    assert_eq!(
        (response.leader.as_str(), response.members.len()),
        (newcomer.id().as_str(), 1)
    );
    assert_eq!(laggard.heartbeat(), UnknownMemberId.code());
}

#[test]
fn when_the_leader_leaves_the_follower_leads() {
    let cluster = Cluster::start();
    let request = join(&cluster.group(), "", "orders");
    let (leader, mut follower) = pair(&cluster, request.clone(), request);
    assert_eq!(
        cluster
            .connect()
            .call(2, &leader.leave_request(2))
            .error_code,
        0
    );
    assert_eq!(follower.heartbeat(), RebalanceInProgress.code());
    follower.start_join();
    let response = follower.finish_join();
    assert_eq!(
        (response.leader.to_string(), response.generation_id),
        (follower.id(), leader.generation + 1)
    );
}

#[test]
fn the_group_uses_an_assignor_that_every_member_offers() {
    let cluster = Cluster::start();
    let group = cluster.group();
    let offering = |names: &[&str]| {
        join(&group, "", "orders")
            .with_protocols(names.iter().map(|name| protocol(name, "orders")).collect())
    };
    let _members = pair(
        &cluster,
        offering(&["range", "sticky"]),
        offering(&["sticky"]),
    );
    let mut connection = cluster.connect();
    assert_eq!(
        connection.describe_group(&group).protocol_data.as_str(),
        "sticky"
    );
    assert_eq!(
        connection.call(3, &offering(&["range"])).error_code,
        InconsistentGroupProtocol.code()
    );
}

#[test]
fn a_static_member_returns_without_a_rebalance_and_fences_its_old_self() {
    let cluster = Cluster::start();
    let group = cluster.group();
    let instance = |name: &str| join(&group, "", "orders").with_group_instance_id(Some(text(name)));
    let (mut leader, mut old) = pair(&cluster, instance("ana"), instance("bo"));

    let mut new = Member::new(&cluster, instance("bo"));
    new.start_join();
    assert_eq!(new.finish_join().generation_id, old.generation);
    new.start_sync(&[]);
    assert_eq!(new.finish_sync().assignment, "second");
    assert_eq!(
        [leader.heartbeat(), new.heartbeat(), old.heartbeat()],
        [0, 0, FencedInstanceId.code()]
    );
}

#[test]
fn a_group_is_listed_and_described_with_its_members() {
    let cluster = Cluster::start();
    let group = cluster.group();
    let member = Member::alone(&cluster, join(&group, "", "orders"));
    let mut connection = cluster.connect();
    let described = connection.describe_group(&group);
    assert_eq!(
        [&described.group_state, &described.protocol_type].map(|text| text.as_str()),
        ["Stable", "consumer"]
    );
    let [only] = &described.members[..] else {
        panic!("{described:?}")
    };
    assert_eq!(
        (only.member_id.to_string(), only.client_id.as_str()),
        (member.id(), "e2e")
    );
    assert_eq!(only.member_assignment, "everything");

    let listed = ["Stable", "Empty"].map(|state| {
        let request = ListGroupsRequest::default().with_states_filter(vec![text(state)]);
        connection
            .call(4, &request)
            .groups
            .iter()
            .any(|listed| listed.group_id.as_str() == group)
    });
    assert_eq!(listed, [true, false]);
}
