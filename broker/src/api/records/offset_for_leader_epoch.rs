//! OffsetForLeaderEpoch, versions 2 to 4. The log never diverges, so its one epoch ends at its end.

use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::check_leader_epoch;
use crate::api::Call;
use crate::api::error::Verdict;
use crate::node::LEADER_EPOCH;
use crate::state::{Operation, Refusal, State};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let state = call.node.journal.state();
    let topics = request.topics.into_iter().map(|topic| {
        let answer = |wanted: &OffsetForLeaderPartition| {
            let end = end_offset(call, &state, &topic.topic, wanted);
            let answer = EpochEndOffset::default()
                .with_partition(wanted.partition)
                .with_error_code(end.code());
            match end {
                Ok(end) if wanted.leader_epoch == LEADER_EPOCH => {
                    answer.with_leader_epoch(LEADER_EPOCH).with_end_offset(end)
                }
                _ => answer,
            }
        };
        let answers = topic.partitions.iter().map(answer).collect();
        OffsetForLeaderTopicResult::default()
            .with_topic(topic.topic)
            .with_partitions(answers)
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}

fn end_offset(
    call: &Call<'_>,
    state: &State,
    name: &str,
    wanted: &OffsetForLeaderPartition,
) -> Result<i64, Refusal> {
    let partition = call
        .topic(state, Operation::Describe, name, None)?
        .partition(wanted.partition)?;
    check_leader_epoch(wanted.current_leader_epoch)?;
    Ok(partition.log.high_watermark())
}
