//! OffsetCommit, versions 2 to 10. It is answered once the offsets are durable.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use kafka_protocol::protocol::StrBytes;

use super::caller;
use crate::api::Call;
use crate::api::error::Verdict;
use crate::clock::now_ms;
use crate::state::{CommittedOffset, Guarded, Operation, PartitionId, Refusal, Topic};

/// Kafka's `offset.metadata.max.bytes`, which it counts in UTF-16 units.
const MAX_METADATA_LENGTH: usize = 4096;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: OffsetCommitRequest,
) -> OffsetCommitResponse {
    let (mut response, offsets) = check(call, &request);
    if offsets.is_empty() {
        return response;
    }
    let caller = caller(
        &request.member_id,
        &request.group_instance_id,
        request.generation_id_or_member_epoch,
    );
    let (groups, id) = (&call.node.groups, &request.group_id);
    // Versions before KIP-848 know neither its members nor its errors.
    let classic_only = call.version < 9;
    let committed = match classic_only && groups.is_on_consumer_protocol(id, caller.member_id) {
        true => Err(ResponseError::UnsupportedVersion),
        false => groups.commit(id, caller, offsets).await,
    };
    let committed = committed.map_err(|error| match error {
        ResponseError::GroupIdNotFound if classic_only => ResponseError::IllegalGeneration,
        error => error,
    });
    let answers = response
        .topics
        .iter_mut()
        .flat_map(|topic| &mut topic.partitions);
    answers
        .filter(|answer| answer.error_code == 0)
        .for_each(|answer| answer.error_code = committed.code());
    response
}

/// The response with each partition's own fault in it, and the offsets that have none.
fn check(
    call: &Call<'_>,
    request: &OffsetCommitRequest,
) -> (OffsetCommitResponse, Vec<(PartitionId, CommittedOffset)>) {
    let state = call.node.journal.state();
    let allowed = call.check(&state, Operation::Read, Guarded::Group(&request.group_id));
    let (mut response, mut commits) = (
        OffsetCommitResponse::default(),
        Commits::new(request.retention_time_ms),
    );
    for wanted in request
        .topics
        .iter()
        .filter(|topic| !topic.partitions.is_empty())
    {
        let topic = allowed.clone().and(call.topic(
            &state,
            Operation::Read,
            &wanted.name,
            (call.version >= 10).then_some(wanted.topic_id),
        ));
        let answers = wanted.partitions.iter().map(|partition| {
            let index = partition.partition_index;
            let position = (partition.committed_offset, partition.committed_leader_epoch);
            let code = commits.add(&topic, index, position, &partition.committed_metadata);
            OffsetCommitResponsePartition::default()
                .with_partition_index(index)
                .with_error_code(code)
        });
        let named = OffsetCommitResponseTopic::default()
            .with_name(wanted.name.clone())
            .with_topic_id(wanted.topic_id);
        response
            .topics
            .push(named.with_partitions(answers.collect()));
    }
    (response, commits.offsets)
}

/// The offsets of a request that have no fault of their own.
pub(in crate::api) struct Commits {
    pub(in crate::api) offsets: Vec<(PartitionId, CommittedOffset)>,
    at: i64,
    expires_at: Option<i64>,
}

impl Commits {
    /// With a retention time of -1, the broker's applies.
    pub(in crate::api) fn new(retention_time_ms: i64) -> Self {
        let at = now_ms();
        let expires_at = (retention_time_ms != -1).then(|| at.saturating_add(retention_time_ms));
        Self {
            offsets: Vec::new(),
            at,
            expires_at,
        }
    }

    /// Takes one partition's offset and gives 0, or gives its error code.
    pub(in crate::api) fn add(
        &mut self,
        topic: &Result<&Topic, Refusal>,
        index: i32,
        (offset, leader_epoch): (i64, i32),
        metadata: &Option<StrBytes>,
    ) -> i16 {
        let metadata = metadata.as_deref().unwrap_or_default();
        match topic
            .clone()
            .and_then(|topic| topic.existing_partition_id(index))
        {
            Err(refusal) => refusal.code(),
            Ok(_) if metadata.encode_utf16().count() > MAX_METADATA_LENGTH => {
                ResponseError::OffsetMetadataTooLarge.code()
            }
            Ok(id) => {
                let (metadata, at, expires_at) = (metadata.into(), self.at, self.expires_at);
                self.offsets.push((
                    id,
                    CommittedOffset {
                        offset,
                        leader_epoch,
                        metadata,
                        at,
                        expires_at,
                    },
                ));
                0
            }
        }
    }
}
