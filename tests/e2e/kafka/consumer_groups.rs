//! The consumer group protocol of KIP-848, one heartbeat at a time.

use kafka_protocol::ResponseError::{
    FencedMemberEpoch, StaleMemberEpoch, UnknownMemberId, UnreleasedInstanceId,
};
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest};
use uuid::Uuid;

use crate::support::groups::{commit, first_heartbeat, next_heartbeat, owning_heartbeat};
use crate::support::{Cluster, Connection, requests, text, wait_until};

/// A member that reads one topic, and does at once what the coordinator says.
struct Member {
    connection: Connection,
    group: String,
    id: String,
    epoch: i32,
    topic_id: Uuid,
    owned: Vec<i32>,
}

impl Member {
    fn join(cluster: &Cluster, request: ConsumerGroupHeartbeatRequest) -> Self {
        let mut member = Self {
            connection: cluster.connect(),
            group: request.group_id.to_string(),
            id: request.member_id.to_string(),
            epoch: 0,
            topic_id: Uuid::nil(),
            owned: Vec::new(),
        };
        member.send(&request);
        member
    }

    fn heartbeat(&mut self) {
        self.send(&owning_heartbeat(
            &self.group,
            &self.id,
            self.epoch,
            self.topic_id,
            &self.owned,
        ));
    }

    fn send(&mut self, request: &ConsumerGroupHeartbeatRequest) {
        let response = self.connection.call(1, request);
        assert_eq!(response.error_code, 0, "{response:?}");
        self.epoch = response.member_epoch;
        if let Some(mut assignment) = response.assignment {
            let topic = assignment.topic_partitions.pop().unwrap_or_default();
            (self.topic_id, self.owned) = (topic.topic_id, topic.partitions);
            self.owned.sort();
        }
    }

    fn error_at_epoch(&mut self, epoch: i32) -> i16 {
        self.connection
            .call(1, &next_heartbeat(&self.group, &self.id, epoch))
            .error_code
    }
}

/// Heartbeats until each member owns `share` partitions, checking that none ever has two owners.
#[track_caller]
fn settle(members: &mut [Member], share: usize) {
    wait_until("the group to settle", || {
        for index in 0..members.len() {
            members[index].heartbeat();
            let mut owned = Vec::from_iter(members.iter().flat_map(|member| &member.owned));
            owned.sort();
            assert!(
                owned.windows(2).all(|pair| pair[0] != pair[1]),
                "two owners in {owned:?}"
            );
        }
        members
            .iter()
            .all(|member| member.owned.len() == share && member.epoch == members[0].epoch)
    });
}

#[test]
fn partitions_follow_members_as_they_come_and_go() {
    let cluster = Cluster::start();
    let topic = cluster.topic(6);
    for assignor in ["uniform", "range"] {
        let group = cluster.group();
        let mut members = Vec::new();
        for id in ["ana", "bo", "cy"] {
            let request =
                first_heartbeat(&group, id, &[&topic]).with_server_assignor(Some(text(assignor)));
            members.push(Member::join(&cluster, request));
            let share = 6 / members.len();
            settle(&mut members, share);
        }
        assert_eq!(members.remove(0).error_at_epoch(-1), 0);
        settle(&mut members, 3);

        let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(&group)]);
        let described = cluster.connect().call(1, &request).groups.remove(0);
        assert_eq!(
            (described.assignor_name.as_str(), described.members.len()),
            (assignor, 2)
        );
    }
}

#[test]
fn the_uniform_assignor_moves_only_what_it_must() {
    let cluster = Cluster::start();
    let (topic, group) = (cluster.topic(12), cluster.group());
    let join = |id| Member::join(&cluster, first_heartbeat(&group, id, &[&topic]));
    let mut members = vec![join("ana"), join("bo")];
    settle(&mut members, 6);
    let before = [members[0].owned.clone(), members[1].owned.clone()];
    members.push(join("cy"));
    settle(&mut members, 4);
    for (member, before) in members.iter().zip(before) {
        assert!(
            member
                .owned
                .iter()
                .all(|partition| before.contains(partition))
        );
    }
}

#[test]
fn new_partitions_are_assigned() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut members = [Member::join(
        &cluster,
        first_heartbeat(&cluster.group(), "ana", &[&topic]),
    )];
    settle(&mut members, 1);
    cluster
        .connect()
        .call(3, &requests::create_partitions(&topic, 4));
    settle(&mut members, 4);
}

#[test]
fn a_regex_must_match_a_topics_whole_name() {
    let cluster = Cluster::start();
    let topic = cluster.topic(2);
    cluster.create_topic(&format!("{topic}-7-archive"), 1, &[]);
    cluster.create_topic(&format!("{topic}-7"), 3, &[]);
    let request = first_heartbeat(&cluster.group(), "ana", &[])
        .with_subscribed_topic_regex(Some(text(&format!("{topic}-[0-9]+"))));
    let mut members = [Member::join(&cluster, request)];
    settle(&mut members, 3);

    let request =
        ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(&members[0].group)]);
    let described = cluster.connect().call(1, &request);
    assert_eq!(
        described.groups[0].members[0]
            .assignment
            .topic_partitions
            .len(),
        1
    );
}

#[test]
fn a_wrong_epoch_is_fenced_in_heartbeats_and_commits() {
    let cluster = Cluster::start();
    let (topic, group) = (cluster.topic(1), cluster.group());
    let mut members = [Member::join(
        &cluster,
        first_heartbeat(&group, "ana", &[&topic]),
    )];
    settle(&mut members, 1);
    let [mut member] = members;
    let errors = [
        ("ana", member.epoch),
        ("ana", member.epoch + 1),
        ("bo", member.epoch),
    ]
    .map(|(id, epoch)| {
        let request = commit(&group, &topic, &[(0, 5)]).with_member_id(text(id));
        member
            .connection
            .commit(&request.with_generation_id_or_member_epoch(epoch))
    });
    assert_eq!(errors, [0, StaleMemberEpoch.code(), UnknownMemberId.code()]);
    assert_eq!(
        member.error_at_epoch(member.epoch + 1),
        FencedMemberEpoch.code()
    );
}

#[test]
fn a_static_member_keeps_its_partitions_while_it_is_away() {
    let cluster = Cluster::start();
    let (topic, group) = (cluster.topic(4), cluster.group());
    let instance =
        |id, name| first_heartbeat(&group, id, &[&topic]).with_instance_id(Some(text(name)));
    let mut members = [instance("ana", "first"), instance("bo", "second")]
        .map(|request| Member::join(&cluster, request));
    settle(&mut members, 2);
    let mut connection = cluster.connect();
    assert_eq!(
        connection.call(1, &instance("cy", "second")).error_code,
        UnreleasedInstanceId.code()
    );

    let leave_for_now = next_heartbeat(&group, "bo", -2).with_instance_id(Some(text("second")));
    assert_eq!(connection.call(1, &leave_for_now).error_code, 0);
    let owned = members.each_ref().map(|member| member.owned.clone());
    members[0].heartbeat();
    members[1] = Member::join(&cluster, instance("cy", "second"));
    settle(&mut members, 2);
    assert_eq!(members.map(|member| member.owned), owned);
}
