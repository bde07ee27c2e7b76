//! DeleteRecords, versions 0 to 2. Clients lose the records at once; the lake still gets them.

use futures_util::future::join_all;
use kafka_protocol::messages::delete_records_request::DeleteRecordsPartition;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use crate::api::Call;
use crate::api::error::Verdict;
use crate::state::{Entry, Operation, Refusal};

const HIGH_WATERMARK: i64 = -1;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let mut response = DeleteRecordsResponse::default();
    for topic in &request.topics {
        let deletions: Vec<_> = topic
            .partitions
            .iter()
            .map(|wanted| delete(call, &topic.name, wanted))
            .collect();
        let answers =
            topic
                .partitions
                .iter()
                .zip(join_all(deletions).await)
                .map(|(wanted, deleted)| {
                    DeleteRecordsPartitionResult::default()
                        .with_partition_index(wanted.partition_index)
                        .with_error_code(deleted.code())
                        .with_low_watermark(deleted.unwrap_or(-1))
                });
        response.topics.push(
            DeleteRecordsTopicResult::default()
                .with_name(topic.name.clone())
                .with_partitions(answers.collect()),
        );
    }
    response
}

/// Gives the log's new start.
async fn delete(
    call: &Call<'_>,
    name: &str,
    wanted: &DeleteRecordsPartition,
) -> Result<i64, Refusal> {
    let (partition, offset) = {
        let state = call.node.journal.state();
        let topic = call.topic(&state, Operation::Delete, name, None)?;
        let log = &topic.partition(wanted.partition_index)?.log;
        if topic.settings.compacts && !topic.settings.deletes {
            return Err(Refusal::PolicyViolation(
                "the topic's cleanup.policy does not allow deletion",
            ));
        }
        let offset = if wanted.offset == HIGH_WATERMARK {
            log.high_watermark()
        } else {
            wanted.offset
        };
        if !(0..=log.high_watermark()).contains(&offset) {
            return Err(Refusal::OffsetOutOfRange);
        }
        (
            topic.partition_id(wanted.partition_index),
            offset.max(log.start_offset()),
        )
    };
    call.node
        .journal
        .commit(Entry::AdvanceLogStart { partition, offset })
        .await?;
    Ok(offset)
}
