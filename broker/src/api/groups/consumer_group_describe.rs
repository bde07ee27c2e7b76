//! ConsumerGroupDescribe, versions 0 and 1, for groups on the consumer protocol.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_describe_response::{
    self as response, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, GroupId, TopicName,
};

use super::by_topic;
use crate::api::{Call, distinct, text};
use crate::group::{ConsumerGroup, Group};
use crate::state::{Assignment, Guarded, Operation, State};

const CONSUMER_MEMBER: i8 = 1;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let groups = call.node.groups.inspect(|groups, state| {
        let answer = |id: GroupId| {
            let operations = call.operations_if(
                request.include_authorized_operations,
                state,
                Guarded::Group(&id),
            );
            let described =
                match groups.by_id.get(id.as_str()) {
                    _ if !call.may(state, Operation::Describe, Guarded::Group(&id)) => {
                        DescribedGroup::default()
                            .with_error_code(ResponseError::GroupAuthorizationFailed.code())
                    }
                    _ if !groups.coordinates(&id) => DescribedGroup::default()
                        .with_error_code(ResponseError::NotCoordinator.code()),
                    Some(Group::Consumer(group)) => {
                        describe(group, state).with_authorized_operations(operations)
                    }
                    _ if id.is_empty() => DescribedGroup::default()
                        .with_error_code(ResponseError::InvalidGroupId.code()),
                    // This sends admin clients on to DescribeGroups.
                    _ => DescribedGroup::default()
                        .with_error_code(ResponseError::GroupIdNotFound.code())
                        .with_error_message(Some(text(format!(
                            "Group {} is not a consumer group.",
                            id.as_str()
                        )))),
                };
            let sees_all = (described.members.iter())
                .flat_map(|member| [&member.assignment, &member.target_assignment])
                .flat_map(|assignment| &assignment.topic_partitions)
                .all(|topic| call.may_see(state, &topic.topic_name));
            if !sees_all {
                return DescribedGroup::default()
                    .with_group_id(id)
                    .with_error_code(ResponseError::TopicAuthorizationFailed.code());
            }
            described.with_group_id(id)
        };
        distinct(request.group_ids, Clone::clone)
            .map(answer)
            .collect()
    });
    ConsumerGroupDescribeResponse::default().with_groups(groups)
}

fn describe(group: &ConsumerGroup, state: &State) -> DescribedGroup {
    let members = group.members().map(|(id, member, target)| {
        Member::default()
            .with_member_id(text(id))
            .with_instance_id(member.client.instance_id.as_ref().map(text))
            .with_rack_id(member.rack.as_ref().map(text))
            .with_member_epoch(member.epoch)
            .with_client_id(text(&member.client.client_id))
            .with_client_host(text(&member.client.host))
            .with_subscribed_topic_names(
                member
                    .topics
                    .iter()
                    .map(|name| TopicName(text(name)))
                    .collect(),
            )
            .with_subscribed_topic_regex(Some(text(member.pattern.as_deref().unwrap_or_default())))
            .with_assignment(with_names(&member.assigned, state))
            .with_target_assignment(with_names(target, state))
            .with_member_type(CONSUMER_MEMBER)
    });
    let (epoch, assignment_epoch) = group.epochs();
    DescribedGroup::default()
        .with_group_state(group.state_name().into())
        .with_group_epoch(epoch)
        .with_assignment_epoch(assignment_epoch)
        .with_assignor_name(group.assignor_name().into())
        .with_members(members.collect())
}

fn with_names(assignment: &Assignment, state: &State) -> response::Assignment {
    let topics = by_topic(assignment).filter_map(|(id, indexes)| {
        let name = TopicName(text(&state.topic(id).ok()?.name));
        Some(
            TopicPartitions::default()
                .with_topic_id(id.0)
                .with_topic_name(name)
                .with_partitions(indexes),
        )
    });
    response::Assignment::default().with_topic_partitions(topics.collect())
}
