//! DescribeTopicPartitions, version 0: topics in order of name, a page of partitions at a time.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as Partition,
    DescribeTopicPartitionsResponseTopic as Described,
};
use kafka_protocol::messages::{
    DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName,
};

use crate::api::{Call, text};
use crate::node::LEADER_EPOCH;
use crate::state::{Guarded, Operation, check_topic_name};

/// Kafka's `max.request.partition.size.limit`.
const MAX_PAGE: i32 = 2000;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let state = call.node.journal.state();
    let names: BTreeSet<&str> = match request.topics.is_empty() {
        true => state
            .topics()
            .map(|topic| topic.name.as_str())
            .filter(|name| call.may_see(&state, name))
            .collect(),
        false => request
            .topics
            .iter()
            .map(|topic| topic.name.as_str())
            .collect(),
    };
    let named = |name: &str| Described::default().with_name(Some(TopicName(text(name))));
    let mut response = DescribeTopicPartitionsResponse::default();
    let (first_name, first_index) = request
        .cursor
        .as_ref()
        .map_or(("", 0), |at| (at.topic_name.as_str(), at.partition_index));
    if first_index < 0
        || (request.cursor.is_some() && !request.topics.is_empty() && !names.contains(first_name))
    {
        let refused =
            |name: &&str| named(name).with_error_code(ResponseError::InvalidRequest.code());
        return response.with_topics(names.iter().map(refused).collect());
    }

    let mut room = request.response_partition_limit.clamp(1, MAX_PAGE);
    for &name in names.range(first_name..) {
        let cursor = |index| {
            Some(
                Cursor::default()
                    .with_topic_name(TopicName(text(name)))
                    .with_partition_index(index),
            )
        };
        if room == 0 {
            return response.with_next_cursor(cursor(0));
        }
        let operations = call.operations_if(true, &state, Guarded::Topic(name));
        let described = named(name).with_topic_authorized_operations(operations);
        let topic = match check_topic_name(name)
            .and_then(|()| call.topic(&state, Operation::Describe, name, None))
        {
            Ok(topic) => topic,
            Err(refusal) => {
                response
                    .topics
                    .push(described.with_error_code(refusal.code()));
                continue;
            }
        };
        let count = topic.partitions.len() as i32;
        let start = if name == first_name {
            first_index.min(count)
        } else {
            0
        };
        let end = count.min(start + room);
        room -= end - start;
        response.topics.push(
            described.with_topic_id(topic.id.0).with_partitions(
                (start..end)
                    .map(|index| partition(index, state.roster().holder(topic.partition_id(index))))
                    .collect(),
            ),
        );
        if end < count {
            return response.with_next_cursor(cursor(end));
        }
    }
    response
}

fn partition(index: i32, leader: i32) -> Partition {
    Partition::default()
        .with_partition_index(index)
        .with_leader_id(leader.into())
        .with_leader_epoch(LEADER_EPOCH)
        .with_replica_nodes(vec![leader.into()])
        .with_isr_nodes(vec![leader.into()])
        .with_eligible_leader_replicas(Some(Vec::new()))
        .with_last_known_elr(Some(Vec::new()))
}
