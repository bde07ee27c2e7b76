//! Raw requests to the group coordinator, and a classic member that is driven one request at a time.

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::ResponseError::MemberIdRequired;
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::offset_fetch_response::OffsetFetchResponsePartition;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerProtocolSubscription, DescribeGroupsRequest,
    FindCoordinatorRequest, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse,
    LeaveGroupRequest, OffsetCommitRequest, OffsetFetchRequest, SyncGroupRequest,
    SyncGroupResponse,
};
use kafka_protocol::protocol::Encodable;
use uuid::Uuid;

use super::{Cluster, Connection, text, unique, wait_until};

const JOIN: i16 = 5;
const SYNC: i16 = 3;

impl Cluster {
    /// A new group name whose coordinator is ready, which on a new Kafka takes a moment.
    pub(crate) fn group(&self) -> String {
        let group = unique("group");
        self.wait_for_coordinator(&group);
        group
    }

    /// Waits until the group's coordinator serves.
    pub(crate) fn wait_for_coordinator(&self, group: &str) {
        let mut connection = self.connect();
        let find = FindCoordinatorRequest::default().with_key(text(group));
        let fetch = OffsetFetchRequest::default().with_group_id(text(group));
        wait_until("the coordinator", || {
            connection.call(3, &find).error_code == 0 && connection.call(7, &fetch).error_code == 0
        });
    }
}

/// JoinGroup from a consumer of `topic` that offers the range assignor.
pub(crate) fn join(group: &str, member_id: &str, topic: &str) -> JoinGroupRequest {
    JoinGroupRequest::default()
        .with_group_id(text(group))
        .with_member_id(text(member_id))
        .with_session_timeout_ms(45_000)
        .with_rebalance_timeout_ms(45_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![protocol("range", topic)])
}

/// An assignor that a consumer of `topic` offers.
pub(crate) fn protocol(name: &str, topic: &str) -> JoinGroupRequestProtocol {
    let mut metadata = BytesMut::new();
    metadata.put_i16(0);
    let subscription = ConsumerProtocolSubscription::default().with_topics(vec![text(topic)]);
    subscription.encode(&mut metadata, 0).unwrap();
    JoinGroupRequestProtocol::default()
        .with_name(text(name))
        .with_metadata(metadata.freeze())
}

/// OffsetCommit from outside any membership, for versions up to 9.
pub(crate) fn commit(group: &str, topic: &str, offsets: &[(i32, i64)]) -> OffsetCommitRequest {
    let partitions = offsets.iter().map(|&(partition, offset)| {
        OffsetCommitRequestPartition::default()
            .with_partition_index(partition)
            .with_committed_offset(offset)
    });
    let topic = OffsetCommitRequestTopic::default()
        .with_name(text(topic))
        .with_partitions(partitions.collect());
    OffsetCommitRequest::default()
        .with_group_id(text(group))
        .with_topics(vec![topic])
}

/// The ConsumerGroupHeartbeat with which a member joins under KIP-848.
pub(crate) fn first_heartbeat(
    group: &str,
    member_id: &str,
    topics: &[&str],
) -> ConsumerGroupHeartbeatRequest {
    owning_heartbeat(group, member_id, 0, Uuid::nil(), &[])
        .with_rebalance_timeout_ms(45_000)
        .with_subscribed_topic_names(Some(topics.iter().map(|topic| text(topic)).collect()))
}

/// A ConsumerGroupHeartbeat that reports no change.
pub(crate) fn next_heartbeat(
    group: &str,
    member_id: &str,
    epoch: i32,
) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(group))
        .with_member_id(text(member_id))
        .with_member_epoch(epoch)
}

/// A ConsumerGroupHeartbeat that reports which partitions of one topic the member owns.
pub(crate) fn owning_heartbeat(
    group: &str,
    member_id: &str,
    epoch: i32,
    topic_id: Uuid,
    partitions: &[i32],
) -> ConsumerGroupHeartbeatRequest {
    let topic = TopicPartitions::default()
        .with_topic_id(topic_id)
        .with_partitions(partitions.to_vec());
    let owned = (!partitions.is_empty()).then_some(topic);
    next_heartbeat(group, member_id, epoch).with_topic_partitions(Some(owned.into_iter().collect()))
}

impl Connection {
    /// Sends a commit of one partition, and gives its error code.
    pub(crate) fn commit(&mut self, request: &OffsetCommitRequest) -> i16 {
        self.call(9, request).topics[0].partitions[0].error_code
    }

    /// What a group has committed for one partition.
    pub(crate) fn committed(
        &mut self,
        group: &str,
        topic: &str,
        partition: i32,
    ) -> OffsetFetchResponsePartition {
        let topic = OffsetFetchRequestTopic::default()
            .with_name(text(topic))
            .with_partition_indexes(vec![partition]);
        let request = OffsetFetchRequest::default()
            .with_group_id(text(group))
            .with_topics(Some(vec![topic]));
        self.call(7, &request).topics[0].partitions.remove(0)
    }

    /// A classic group's state and members.
    pub(crate) fn describe_group(&mut self, group: &str) -> DescribedGroup {
        let request = DescribeGroupsRequest::default().with_groups(vec![text(group)]);
        self.call(5, &request).groups.remove(0)
    }
}

/// A member of a classic group, on its own connection.
pub(crate) struct Member {
    /// What it sends to join. Its member id is filled in as the coordinator gives one.
    pub join: JoinGroupRequest,
    /// The generation that it last joined.
    pub generation: i32,
    pub connection: Connection,
}

impl Member {
    /// A member that has sent nothing yet.
    pub(crate) fn new(cluster: &Cluster, join: JoinGroupRequest) -> Self {
        Self {
            join,
            generation: -1,
            connection: cluster.connect(),
        }
    }

    /// The only member of a stable group.
    pub(crate) fn alone(cluster: &Cluster, join: JoinGroupRequest) -> Self {
        let mut member = Self::new(cluster, join);
        member.start_join();
        assert_eq!(member.finish_join().error_code, 0);
        let id = member.id();
        member.start_sync(&[(&id, "everything")]);
        assert_eq!(member.finish_sync().error_code, 0);
        member
    }

    /// Its member id.
    pub(crate) fn id(&self) -> String {
        self.join.member_id.to_string()
    }

    /// Gets a member id if it needs one, and sends the JoinGroup that waits for the others.
    pub(crate) fn start_join(&mut self) {
        if self.join.member_id.is_empty() && self.join.group_instance_id.is_none() {
            let response = self.connection.call(JOIN, &self.join);
            assert_eq!(response.error_code, MemberIdRequired.code());
            self.join.member_id = response.member_id;
        }
        self.connection.send(JOIN, &self.join);
    }

    /// Waits for the answer to [`start_join`](Self::start_join).
    pub(crate) fn finish_join(&mut self) -> JoinGroupResponse {
        let response: JoinGroupResponse = self.connection.receive(JOIN);
        self.join.member_id = response.member_id.clone();
        self.generation = response.generation_id;
        response
    }

    /// Sends SyncGroup, with each member's assignment if this is the leader.
    pub(crate) fn start_sync(&mut self, assignments: &[(&str, &str)]) {
        self.connection.send(SYNC, &self.sync_request(assignments));
    }

    /// Waits for the answer to [`start_sync`](Self::start_sync).
    pub(crate) fn finish_sync(&mut self) -> SyncGroupResponse {
        self.connection.receive(SYNC)
    }

    /// Sends a heartbeat, and gives its error code.
    pub(crate) fn heartbeat(&mut self) -> i16 {
        self.connection
            .call(3, &self.heartbeat_request())
            .error_code
    }

    /// Its SyncGroup.
    pub(crate) fn sync_request(&self, assignments: &[(&str, &str)]) -> SyncGroupRequest {
        let assignments = assignments.iter().map(|(member_id, assignment)| {
            SyncGroupRequestAssignment::default()
                .with_member_id(text(member_id))
                .with_assignment(Bytes::from(assignment.to_string()))
        });
        SyncGroupRequest::default()
            .with_group_id(self.join.group_id.clone())
            .with_member_id(self.join.member_id.clone())
            .with_group_instance_id(self.join.group_instance_id.clone())
            .with_generation_id(self.generation)
            .with_assignments(assignments.collect())
    }

    /// Its Heartbeat.
    pub(crate) fn heartbeat_request(&self) -> HeartbeatRequest {
        HeartbeatRequest::default()
            .with_group_id(self.join.group_id.clone())
            .with_member_id(self.join.member_id.clone())
            .with_group_instance_id(self.join.group_instance_id.clone())
            .with_generation_id(self.generation)
    }

    /// Its OffsetCommit for partition 0.
    pub(crate) fn commit_request(&self, topic: &str, offset: i64) -> OffsetCommitRequest {
        commit(&self.join.group_id, topic, &[(0, offset)])
            .with_member_id(self.join.member_id.clone())
            .with_group_instance_id(self.join.group_instance_id.clone())
            .with_generation_id_or_member_epoch(self.generation)
    }

    /// Its LeaveGroup, in the shape that `version` has.
    pub(crate) fn leave_request(&self, version: i16) -> LeaveGroupRequest {
        let request = LeaveGroupRequest::default().with_group_id(self.join.group_id.clone());
        let member_id = self.join.member_id.clone();
        if version < 3 {
            return request.with_member_id(member_id);
        }
        request.with_members(vec![MemberIdentity::default().with_member_id(member_id)])
    }
}
