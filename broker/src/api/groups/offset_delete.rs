//! OffsetDelete, version 0.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use crate::api::Call;
use crate::state::{Guarded, Operation, PartitionId, Refusal};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: OffsetDeleteRequest,
) -> OffsetDeleteResponse {
    if let Err(denied) = call
        .demand(Operation::Delete, Guarded::Group(&request.group_id))
        .await
    {
        return OffsetDeleteResponse::default().with_error_code(denied.code());
    }
    let find = |name: &str, index| -> Result<PartitionId, Refusal> {
        let state = call.node.journal.state();
        let topic = call.topic(&state, Operation::Read, name, None)?;
        topic.existing_partition_id(index)
    };
    let named = request.topics.iter().flat_map(|topic| {
        topic
            .partitions
            .iter()
            .map(|each| find(&topic.name, each.partition_index))
    });
    let partitions = named.flatten().collect();
    let in_use: BTreeSet<_> = match call
        .node
        .groups
        .delete_offsets(&request.group_id, partitions)
        .await
    {
        Ok(in_use) => in_use.into_iter().collect(),
        Err(error) => return OffsetDeleteResponse::default().with_error_code(error.code()),
    };
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            let code = match find(&topic.name, wanted.partition_index) {
                Err(refusal) => refusal.code(),
                Ok(id) if in_use.contains(&id) => ResponseError::GroupSubscribedToTopic.code(),
                Ok(_) => 0,
            };
            OffsetDeleteResponsePartition::default()
                .with_partition_index(wanted.partition_index)
                .with_error_code(code)
        });
        OffsetDeleteResponseTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    OffsetDeleteResponse::default().with_topics(topics.collect())
}
