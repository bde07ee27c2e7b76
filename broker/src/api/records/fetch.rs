//! Fetch, versions 4 to 18.
//!
//! No fetch session (KIP-227) is ever opened, which the protocol allows: clients then send their
//! whole list each time.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use lake_wire::batch;
use tokio::time::Instant;
use tracing::error;

use super::{check_leader_epoch, find_topic};
use crate::api::Call;
use crate::journal::{Located, Reader, StoredBatch};
use crate::node::LEADER_EPOCH;
use crate::state::{PartitionId, Refusal, Topic};

/// The most record bytes in one response, unless its first batch is larger.
const MAX_RESPONSE_BYTES: usize = 16 << 20;
const READ_COMMITTED: i8 = 1;

/// What one partition of the request will be sent.
struct Plan {
    partition: PartitionId,
    log_start_offset: i64,
    high_watermark: i64,
    fetch_offset: i64,
    max_bytes: usize,
    batches: Vec<Located>,
}

pub(in crate::api) async fn handle(call: &Call<'_>, request: FetchRequest) -> FetchResponse {
    // Epoch 0 asks for a new session and -1 for none; any other goes on with one.
    if !matches!(request.session_epoch, -1 | 0) {
        return FetchResponse::default()
            .with_error_code(ResponseError::FetchSessionIdNotFound.code());
    }
    let journal = &call.node.journal;
    let deadline = Instant::now() + Duration::from_millis(request.max_wait_ms.max(0) as u64);
    let max_bytes = (request.max_bytes.max(0) as usize).min(MAX_RESPONSE_BYTES);
    let min_bytes = (request.min_bytes.max(0) as usize).min(max_bytes);
    let mut watch = None;
    loop {
        let mut plans = plan(call, &request);
        let reader = journal.reader().await;
        let ready_bytes = locate(&reader, &mut plans, max_bytes).await;
        let hopeless = plans.is_empty() || plans.iter().any(Result::is_err);
        if ready_bytes >= min_bytes || hopeless || Instant::now() >= deadline {
            let records = load(&reader, &mut plans).await;
            return respond(request, plans, records);
        }
        drop(reader);
        match &watch {
            // Look once more, for whatever came before the watch began.
            None => {
                watch = Some(
                    journal
                        .watchers()
                        .watch(plans.iter().flatten().map(|plan| plan.partition).collect()),
                )
            }
            Some(watch) => drop(tokio::time::timeout_at(deadline, watch.appended()).await),
        }
    }
}

/// Each partition of the request, in order, as it stands now.
fn plan(call: &Call<'_>, request: &FetchRequest) -> Vec<Result<Plan, Refusal>> {
    let state = call.node.journal.state();
    let mut plans = Vec::new();
    for wanted in &request.topics {
        let topic = find_topic(
            &state,
            &wanted.topic,
            (call.version >= 13).then_some(wanted.topic_id),
        );
        plans.extend(
            wanted
                .partitions
                .iter()
                .map(|partition| Plan::new(topic.clone()?, partition)),
        );
    }
    plans
}

impl Plan {
    fn new(topic: &Topic, wanted: &FetchPartition) -> Result<Self, Refusal> {
        let log = &topic.partition(wanted.partition)?.log;
        check_leader_epoch(wanted.current_leader_epoch)?;
        if !(log.start_offset()..=log.high_watermark()).contains(&wanted.fetch_offset) {
            return Err(Refusal::OffsetOutOfRange);
        }
        Ok(Self {
            partition: topic.partition_id(wanted.partition),
            log_start_offset: log.start_offset(),
            high_watermark: log.high_watermark(),
            fetch_offset: wanted.fetch_offset,
            max_bytes: wanted.partition_max_bytes.max(0) as usize,
            batches: Vec::new(),
        })
    }
}

/// Finds the batches to send, and gives what they count for towards `min_bytes`. Whole batches
/// seldom fill a limit to the byte, so a partition that has more counts as filling its own.
async fn locate(
    reader: &Reader<'_>,
    plans: &mut [Result<Plan, Refusal>],
    max_bytes: usize,
) -> usize {
    let (mut size_bytes, mut unfilled_bytes) = (0, 0);
    for slot in plans {
        let Ok(plan) = slot else { continue };
        let room = plan.max_bytes.min(max_bytes.saturating_sub(size_bytes));
        let mut taken = 0;
        if plan.fetch_offset < plan.high_watermark && (room > 0 || size_bytes == 0) {
            let batches = match reader
                .locate(plan.partition, plan.fetch_offset..plan.high_watermark, room)
                .await
            {
                Ok(batches) => batches,
                Err(failure) => {
                    error!("{failure}");
                    *slot = Err(failure.into());
                    continue;
                }
            };
            let found: usize = batches
                .iter()
                .map(|batch| batch.index.size_bytes as usize)
                .sum();
            // Only the response's first batch may pass the limits, so that a client always advances.
            if found <= room || size_bytes == 0 {
                taken = found;
                plan.batches = batches;
            }
        }
        let reached = plan
            .batches
            .last()
            .map_or(plan.fetch_offset, |last| last.index.end_offset());
        size_bytes += taken;
        if reached < plan.high_watermark {
            unfilled_bytes += room.saturating_sub(taken);
        }
    }
    size_bytes + unfilled_bytes
}

/// The records of each plan. They are read together, so that neighbours in a file share a read.
async fn load(reader: &Reader<'_>, plans: &mut [Result<Plan, Refusal>]) -> Vec<Bytes> {
    let wanted: Vec<_> = plans
        .iter()
        .flatten()
        .flat_map(|plan| &plan.batches)
        .copied()
        .collect();
    let together = reader.load(&wanted).await;
    let mut rest = together.as_deref();
    let mut records = Vec::with_capacity(plans.len());
    for slot in plans {
        let batches = slot.as_ref().map_or(&[][..], |plan| &plan.batches);
        let joined = match &mut rest {
            Ok(rest) => Ok(join(
                rest.split_off(..batches.len()).expect("one for each batch"),
            )),
            // One partition's damage leaves its neighbours alone.
            Err(_) => reader.load(batches).await.map(|batches| join(&batches)),
        };
        records.push(joined.unwrap_or_else(|failure| {
            error!("{failure}");
            *slot = Err(failure.into());
            Bytes::new()
        }));
    }
    records
}

fn join(batches: &[StoredBatch]) -> Bytes {
    let mut records =
        BytesMut::with_capacity(batches.iter().map(|stored| stored.bytes.len()).sum());
    for stored in batches {
        let start = records.len();
        records.extend_from_slice(&stored.bytes);
        batch::set_base_offset(
            &mut records[start..],
            stored.index.base_offset,
            LEADER_EPOCH,
        );
    }
    records.freeze()
}

fn respond(
    request: FetchRequest,
    plans: Vec<Result<Plan, Refusal>>,
    records: Vec<Bytes>,
) -> FetchResponse {
    let mut planned = plans.into_iter().zip(records);
    let mut answer = |wanted: &FetchPartition| {
        let (plan, records) = planned.next().expect("one for each partition");
        let answer = PartitionData::default()
            .with_partition_index(wanted.partition)
            .with_records(Some(records));
        match plan {
            Ok(plan) => answer
                .with_high_watermark(plan.high_watermark)
                .with_last_stable_offset(plan.high_watermark)
                .with_log_start_offset(plan.log_start_offset)
                .with_aborted_transactions(
                    (request.isolation_level == READ_COMMITTED).then(Vec::new),
                ),
            Err(refusal) => answer
                .with_error_code(refusal.code())
                .with_high_watermark(-1)
                .with_aborted_transactions(
                    matches!(refusal, Refusal::UnknownTopic | Refusal::UnknownTopicId)
                        .then(Vec::new),
                ),
        }
    };
    let topics = request
        .topics
        .iter()
        .filter(|topic| !topic.partitions.is_empty())
        .map(|topic| {
            FetchableTopicResponse::default()
                .with_topic(topic.topic.clone())
                .with_topic_id(topic.topic_id)
                .with_partitions(topic.partitions.iter().map(&mut answer).collect())
        });
    FetchResponse::default().with_responses(topics.collect())
}
