//! DescribeLogDirs, versions 1 to 5. The storage engine is the one directory, of unknown capacity.

use std::collections::HashSet;

use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName};

use crate::api::{Call, text};
use crate::state::{Guarded, Operation};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    if let Err(denied) = call.demand(Operation::Describe, Guarded::Cluster).await {
        return DescribeLogDirsResponse::default().with_error_code(call.since(3, denied.code(), 0));
    }
    let wanted: Option<HashSet<_>> = request.topics.as_ref().map(|topics| {
        topics
            .iter()
            .flat_map(|topic| {
                topic
                    .partitions
                    .iter()
                    .map(|index| (topic.topic.as_str(), *index))
            })
            .collect()
    });
    let state = call.node.journal.state();
    let topics = state.topics().map(|topic| {
        let partitions = topic
            .each_partition()
            .filter(|(id, _)| state.roster().holder(*id) == super::own_id(call))
            .filter(|(id, _)| {
                wanted
                    .as_ref()
                    .is_none_or(|wanted| wanted.contains(&(&topic.name, id.index)))
            })
            .map(|(id, partition)| {
                let size_bytes = partition.log.bytes_from(partition.log.start_offset());
                DescribeLogDirsPartition::default()
                    .with_partition_index(id.index)
                    .with_partition_size(size_bytes as i64)
            });
        DescribeLogDirsTopic::default()
            .with_name(TopicName(text(&topic.name)))
            .with_partitions(partitions.collect())
    });
    let directory = DescribeLogDirsResult::default()
        .with_log_dir(text(&call.node.storage_location))
        .with_topics(
            topics
                .filter(|topic| !topic.partitions.is_empty())
                .collect(),
        );
    DescribeLogDirsResponse::default().with_results(vec![directory])
}
