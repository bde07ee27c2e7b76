//! Fetch, versions 4 to 18.
//!
//! No fetch session (KIP-227) is ever opened, which the protocol allows: clients then send their
//! whole list each time.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, FetchableTopicResponse, PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use tokio::time::Instant;
use tracing::error;

use super::fetch_frame::Fetched;
use super::{READ_COMMITTED, check_leader_epoch, readable_end};
use crate::api::Call;
use crate::journal::{Located, Reader, StoredBatch};
use crate::state::{Aborted, Operation, PartitionId, Refusal, Topic};
use crate::storage;

/// The most record bytes in one response, unless its first batch is larger.
const MAX_RESPONSE_BYTES: usize = 16 << 20;
/// The same for a response that had to wait for memory, so that many get their turn.
const CROWDED_RESPONSE_BYTES: usize = 1 << 20;

/// What one partition of the request will be sent.
struct Plan {
    partition: PartitionId,
    log_start_offset: i64,
    high_watermark: i64,
    last_stable_offset: i64,
    fetch_offset: i64,
    /// Where this reader stops.
    end_offset: i64,
    max_bytes: usize,
    batches: Vec<Located>,
    /// The transactions to skip among the batches, for a reader that asks for committed records.
    aborted: Option<Vec<Aborted>>,
}

pub(in crate::api) async fn handle(call: &Call<'_>, request: FetchRequest) -> Fetched {
    // Epoch 0 asks for a new session and -1 for none; any other goes on with one.
    if !matches!(request.session_epoch, -1 | 0) {
        let mut refused = Fetched::default();
        refused.response.error_code = ResponseError::FetchSessionIdNotFound.code();
        return refused;
    }
    let journal = &call.node.journal;
    let deadline = Instant::now() + Duration::from_millis(request.max_wait_ms.max(0) as u64);
    let mut max_bytes = (request.max_bytes.max(0) as usize).min(MAX_RESPONSE_BYTES);
    let min_bytes = (request.min_bytes.max(0) as usize).min(max_bytes);
    let mut has_room = false;
    let (mut watch, mut caught_up) = (None, (!journal.is_shared()).then_some(Ok(())));
    loop {
        let mut plans = plan(call, &request);
        // A broker that is behind must not call an offset out of range, or a topic unknown.
        match &caught_up {
            None if plans.iter().any(Result::is_err) => {
                caught_up = Some(journal.catch_up().await);
                continue;
            }
            Some(Err(failure)) => {
                let refused = plans.iter_mut().filter_map(|plan| plan.as_mut().err());
                refused.for_each(|refusal| *refusal = failure.clone());
            }
            _ => {}
        }
        let reader = journal.reader().await;
        let ready_bytes = locate(&reader, &mut plans, max_bytes).await;
        let hopeless = plans.is_empty() || plans.iter().any(Result::is_err);
        if ready_bytes >= min_bytes || hopeless || has_room || Instant::now() >= deadline {
            let batches = plans.iter().flatten().flat_map(|plan| &plan.batches);
            let mut sizes = batches.map(|batch| batch.index.size_bytes as usize);
            let first_bytes = sizes.next().unwrap_or(0);
            let size_bytes = first_bytes + sizes.sum::<usize>();
            if !has_room && !call.client.reply_room.try_take(size_bytes) {
                drop(reader);
                max_bytes = size_bytes.min(CROWDED_RESPONSE_BYTES).max(first_bytes);
                call.client.reply_room.take(max_bytes).await;
                has_room = true;
                continue;
            }
            let batches = load(&reader, &mut plans).await;
            let response = respond(request, plans);
            return Fetched { response, batches };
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
    // The user may have been deleted while the fetch waited.
    let login = call.client.login.as_ref();
    let has_lapsed = login.is_some_and(|login| login.principal(&state).is_err());
    let mut plans = Vec::new();
    for wanted in &request.topics {
        let topic = call.topic(
            &state,
            Operation::Read,
            &wanted.topic,
            (call.version >= 13).then_some(wanted.topic_id),
        );
        let topic = topic.and_then(|topic| {
            if has_lapsed {
                Err(Refusal::Overtaken)
            } else {
                Ok(topic)
            }
        });
        plans.extend(
            wanted
                .partitions
                .iter()
                .map(|partition| Plan::new(topic.clone()?, partition, request.isolation_level)),
        );
    }
    plans
}

impl Plan {
    fn new(topic: &Topic, wanted: &FetchPartition, isolation_level: i8) -> Result<Self, Refusal> {
        let stored = topic.partition(wanted.partition)?;
        let log = &stored.log;
        check_leader_epoch(wanted.current_leader_epoch)?;
        if !(log.start_offset()..=log.high_watermark()).contains(&wanted.fetch_offset) {
            return Err(Refusal::OffsetOutOfRange);
        }
        Ok(Self {
            partition: topic.partition_id(wanted.partition),
            log_start_offset: log.start_offset(),
            high_watermark: log.high_watermark(),
            last_stable_offset: stored.last_stable_offset(),
            fetch_offset: wanted.fetch_offset,
            end_offset: readable_end(stored, isolation_level),
            max_bytes: wanted.partition_max_bytes.max(0) as usize,
            batches: Vec::new(),
            aborted: (isolation_level == READ_COMMITTED).then(Vec::new),
        })
    }

    /// Takes the batches that fit `room`, and gives their size. Only the response's first batch
    /// may pass the limits, so that a client always advances.
    async fn fill(
        &mut self,
        reader: &Reader<'_>,
        room: usize,
        first: bool,
    ) -> storage::Result<usize> {
        let batches = reader
            .locate(self.partition, self.fetch_offset..self.end_offset, room)
            .await?;
        let size_bytes = batches
            .iter()
            .map(|batch| batch.index.size_bytes as usize)
            .sum();
        if size_bytes > room && !first {
            return Ok(0);
        }
        if let (Some(aborted), Some(last)) = (&mut self.aborted, batches.last()) {
            *aborted = reader
                .aborted(self.partition, self.fetch_offset..last.index.end_offset())
                .await?;
        }
        self.batches = batches;
        Ok(size_bytes)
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
        if plan.fetch_offset < plan.end_offset && (room > 0 || size_bytes == 0) {
            match plan.fill(reader, room, size_bytes == 0).await {
                Ok(found) => taken = found,
                Err(failure) => {
                    error!("{failure}");
                    *slot = Err(failure.into());
                    continue;
                }
            }
        }
        let reached = plan
            .batches
            .last()
            .map_or(plan.fetch_offset, |last| last.index.end_offset());
        size_bytes += taken;
        if reached < plan.end_offset {
            unfilled_bytes += room.saturating_sub(taken);
        }
    }
    size_bytes + unfilled_bytes
}

/// The batches of each plan. They are read together, so that neighbours in a file share a read.
async fn load(reader: &Reader<'_>, plans: &mut [Result<Plan, Refusal>]) -> Vec<Vec<StoredBatch>> {
    let wanted: Vec<_> = plans
        .iter()
        .flatten()
        .flat_map(|plan| &plan.batches)
        .copied()
        .collect();
    let mut together = reader.load(&wanted).await.map(Vec::into_iter);
    let mut loaded = Vec::with_capacity(plans.len());
    for slot in plans {
        let wanted = slot.as_ref().map_or(&[][..], |plan| &plan.batches);
        let batches = match &mut together {
            Ok(rest) => Ok(rest.take(wanted.len()).collect()),
            // One partition's damage leaves its neighbours alone.
            Err(_) => reader.load(wanted).await,
        };
        loaded.push(batches.unwrap_or_else(|failure| {
            error!("{failure}");
            *slot = Err(failure.into());
            Vec::new()
        }));
    }
    loaded
}

fn respond(request: FetchRequest, plans: Vec<Result<Plan, Refusal>>) -> FetchResponse {
    let mut planned = plans.into_iter();
    let mut answer = |wanted: &FetchPartition| {
        let plan = planned.next().expect("one for each partition");
        let answer = PartitionData::default()
            .with_partition_index(wanted.partition)
            .with_records(Some(Bytes::new()));
        match plan {
            Ok(plan) => answer
                .with_high_watermark(plan.high_watermark)
                .with_last_stable_offset(plan.last_stable_offset)
                .with_log_start_offset(plan.log_start_offset)
                .with_aborted_transactions(
                    plan.aborted
                        .map(|aborted| aborted.iter().map(describe_aborted).collect()),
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

fn describe_aborted(aborted: &Aborted) -> AbortedTransaction {
    AbortedTransaction::default()
        .with_producer_id(aborted.producer_id.into())
        .with_first_offset(aborted.first_offset)
}
