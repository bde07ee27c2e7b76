//! OffsetFetch, versions 1 to 10. From version 8 it takes several groups, in messages of another shape.

use std::collections::HashSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse, TopicName};

use super::{by_topic, caller};
use crate::api::error::Verdict;
use crate::api::{Call, distinct, text};
use crate::group::Offsets;
use crate::state::{Guarded, Operation, PartitionId, Refusal, State};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: OffsetFetchRequest,
) -> OffsetFetchResponse {
    if call.version >= 8 {
        return OffsetFetchResponse::default().with_groups(
            distinct(&request.groups, |group| group.group_id.clone())
                .map(|group| fetch(call, group, request.require_stable))
                .collect(),
        );
    }
    let topics = request.topics.map(|topics| {
        let each = topics.into_iter().map(|topic| {
            OffsetFetchRequestTopics::default()
                .with_name(topic.name)
                .with_partition_indexes(topic.partition_indexes)
        });
        each.collect()
    });
    let group = fetch(
        call,
        &OffsetFetchRequestGroup::default()
            .with_group_id(request.group_id)
            .with_topics(topics),
        request.require_stable,
    );
    OffsetFetchResponse::default()
        .with_error_code(group.error_code)
        .with_topics(group.topics.into_iter().map(in_old_shape).collect())
}

fn fetch(
    call: &Call<'_>,
    group: &OffsetFetchRequestGroup,
    require_stable: bool,
) -> OffsetFetchResponseGroup {
    let answer = OffsetFetchResponseGroup::default().with_group_id(group.group_id.clone());
    if let Err(denied) = call.check(
        &call.node.journal.state(),
        Operation::Describe,
        Guarded::Group(&group.group_id),
    ) {
        return answer.with_error_code(denied.code());
    }
    let caller = caller(
        group.member_id.as_deref().unwrap_or_default(),
        &None,
        group.member_epoch,
    );
    let topics = call
        .node
        .groups
        .offsets(&group.group_id, caller, |offsets, state| {
            let stored = state
                .groups()
                .get(group.group_id.as_str())
                .filter(|_| require_stable);
            let unstable =
                |id: &PartitionId| stored.is_some_and(|stored| stored.staged.contains_key(id));
            let wanted = group
                .topics
                .clone()
                .unwrap_or_else(|| all_committed(call, offsets, state));
            // A topic may come in several pieces, but each partition is answered once.
            let mut seen = HashSet::new();
            wanted
                .into_iter()
                .map(|mut topic| {
                    let name = (topic.name.clone(), topic.topic_id);
                    topic
                        .partition_indexes
                        .retain(|index| seen.insert((name.clone(), *index)));
                    look_up(call, offsets, unstable, state, topic)
                })
                .collect()
        });
    answer
        .with_error_code(topics.code())
        .with_topics(topics.unwrap_or_default())
}

fn all_committed(
    call: &Call<'_>,
    offsets: &Offsets,
    state: &State,
) -> Vec<OffsetFetchRequestTopics> {
    let topics = by_topic(offsets.keys()).filter_map(|(id, indexes)| {
        let named = OffsetFetchRequestTopics::default()
            .with_name(TopicName(text(&state.topic(id).ok()?.name)));
        Some(named.with_topic_id(id.0).with_partition_indexes(indexes))
    });
    topics
        .filter(|topic| call.may_see(state, &topic.name))
        .collect()
}

fn look_up(
    call: &Call<'_>,
    offsets: &Offsets,
    unstable: impl Fn(&PartitionId) -> bool,
    state: &State,
    wanted: OffsetFetchRequestTopics,
) -> OffsetFetchResponseTopics {
    let topic = call.topic(
        state,
        Operation::Describe,
        &wanted.name,
        (call.version >= 10).then_some(wanted.topic_id),
    );
    // An unknown name merely has no offsets.
    let code = if let Err(Refusal::UnknownTopicId | Refusal::TopicDenied(_)) = topic {
        topic.code()
    } else {
        0
    };
    let partitions = wanted.partition_indexes.iter().map(|&index| {
        let answer = OffsetFetchResponsePartitions::default()
            .with_partition_index(index)
            .with_error_code(code);
        let id = topic.as_ref().ok().map(|topic| topic.partition_id(index));
        match id.and_then(|id| offsets.get(&id)) {
            // The client asks again once the transaction has ended (KIP-447).
            _ if id.as_ref().is_some_and(&unstable) => answer
                .with_committed_offset(-1)
                .with_error_code(ResponseError::UnstableOffsetCommit.code()),
            Some(committed) => answer
                .with_committed_offset(committed.offset)
                .with_committed_leader_epoch(committed.leader_epoch)
                .with_metadata(Some(text(&committed.metadata))),
            None => answer.with_committed_offset(-1),
        }
    });
    OffsetFetchResponseTopics::default()
        .with_name(wanted.name)
        .with_topic_id(wanted.topic_id)
        .with_partitions(partitions.collect())
}

fn in_old_shape(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|partition| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(partition.partition_index)
            .with_committed_offset(partition.committed_offset)
            .with_committed_leader_epoch(partition.committed_leader_epoch)
            .with_metadata(partition.metadata)
            .with_error_code(partition.error_code)
    });
    OffsetFetchResponseTopic::default()
        .with_name(topic.name)
        .with_partitions(partitions.collect())
}
