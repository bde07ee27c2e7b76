//! ConsumerGroupHeartbeat, versions 0 and 1 (KIP-848).
//!
//! A group that has members on the classic protocol is not converted while they run.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::{by_topic, member_client, timeout};
use crate::api::error::Verdict;
use crate::api::{Call, text};
use crate::group::Heartbeat;
use crate::state::{Guarded, Operation, PartitionId, Refusal, TopicId};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    let response = ConsumerGroupHeartbeatResponse::default();
    if let Err(denied) = authorize(call, &request).await {
        return response
            .with_error_code(denied.code())
            .with_error_message(denied.message());
    }
    if let Err(fault) = check(&request, call.version) {
        return response
            .with_error_code(ResponseError::InvalidRequest.code())
            .with_error_message(Some(fault.into()));
    }
    // From version 1 the client makes its own id (KIP-1082).
    let member_id = if request.member_id.is_empty() {
        Uuid::new_v4().to_string()
    } else {
        request.member_id.to_string()
    };
    let owned = request.topic_partitions.as_ref().map(|topics| {
        let each = topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|&index| PartitionId {
                topic: TopicId(topic.topic_id),
                index,
            })
        });
        each.collect()
    });
    let heartbeat = Heartbeat {
        member_id: member_id.clone(),
        epoch: request.member_epoch,
        client: member_client(call, request.instance_id.as_ref()),
        rack: request.rack_id.as_ref().map(StrBytes::to_string),
        rebalance_timeout: (request.rebalance_timeout_ms != -1)
            .then(|| timeout(request.rebalance_timeout_ms)),
        topics: request
            .subscribed_topic_names
            .as_ref()
            .map(|names| names.iter().map(|name| name.to_string()).collect()),
        pattern: request
            .subscribed_topic_regex
            .as_ref()
            .map(StrBytes::to_string),
        assignor: request.server_assignor.as_ref().map(StrBytes::to_string),
        owned,
    };
    let reply = call
        .node
        .groups
        .consumer_heartbeat(&request.group_id, heartbeat)
        .await;
    let response = response
        .with_error_code(reply.code())
        .with_error_message(reply.message());
    let Ok(reply) = reply else { return response };
    let assignment = reply.assignment.map(|assigned| {
        let topics = by_topic(&assigned).map(|(id, indexes)| {
            TopicPartitions::default()
                .with_topic_id(id.0)
                .with_partitions(indexes)
        });
        Assignment::default().with_topic_partitions(topics.collect())
    });
    response
        .with_member_id(Some(text(member_id)))
        .with_member_epoch(reply.epoch)
        .with_heartbeat_interval_ms(reply.interval.as_millis() as i32)
        .with_assignment(assignment)
}

async fn authorize(
    call: &Call<'_>,
    request: &ConsumerGroupHeartbeatRequest,
) -> Result<(), Refusal> {
    call.demand(Operation::Read, Guarded::Group(&request.group_id))
        .await?;
    for name in request.subscribed_topic_names.iter().flatten() {
        call.demand(Operation::Describe, Guarded::Topic(name))
            .await?;
    }
    Ok(())
}

fn check(request: &ConsumerGroupHeartbeatRequest, version: i16) -> Result<(), &'static str> {
    let is_blank = |text: &str| text.trim().is_empty();
    let subscribes =
        request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let fault = match request.member_epoch {
        epoch if (epoch != 0 || version >= 1) && is_blank(&request.member_id) => {
            "MemberId can't be empty."
        }
        _ if is_blank(&request.group_id) => "GroupId can't be empty.",
        _ if request.instance_id.as_deref().is_some_and(is_blank) => "InstanceId can't be empty.",
        _ if request.rack_id.as_deref().is_some_and(is_blank) => "RackId can't be empty.",
        0 if request.rebalance_timeout_ms == -1 => {
            "A joining member must give its rebalance timeout."
        }
        0 if !request.topic_partitions.as_ref().is_some_and(Vec::is_empty) => {
            "A joining member must own an empty list of partitions."
        }
        0 if !subscribes => "A joining member must subscribe to topics or to a pattern.",
        -2 if request.instance_id.is_none() => "Only a static member can leave for a while.",
        ..-2 => "MemberEpoch is invalid.",
        _ => return Ok(()),
    };
    Err(fault)
}
