//! ListOffsets, versions 1 to 11.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use futures_util::future::join_all;
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use lake_wire::batch::Compression;

use super::{check_leader_epoch, readable_end};
use crate::api::error::Verdict;
use crate::api::{Call, distinct, repeated};
use crate::ingest::{Ingest, MAX_DECOMPRESSED_BYTES};
use crate::journal::{Located, Reader};
use crate::node::LEADER_EPOCH;
use crate::state::{Extent, IndexedBatch, Operation, PartitionId, Refusal};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;
const EARLIEST_PENDING_UPLOAD: i64 = -6;

/// Each may wait for the store, and holds a batch.
const LOOK_UPS_AT_ONCE: usize = 4;
/// An uncompressed batch up to this size is searched on the connection's own thread.
const INLINE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Found {
    offset: i64,
    timestamp: i64,
}

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: ListOffsetsRequest,
) -> ListOffsetsResponse {
    let named = request.topics.iter().flat_map(|topic| {
        topic
            .partitions
            .iter()
            .map(|each| (&topic.name, each.partition_index))
    });
    let repeated = repeated(named);
    let mut response = ListOffsetsResponse::default();
    for topic in &request.topics {
        let wanted = Vec::from_iter(distinct(&topic.partitions, |each| each.partition_index));
        let mut answers = Vec::new();
        for group in wanted.chunks(LOOK_UPS_AT_ONCE) {
            let look_ups = group.iter().map(|wanted| async {
                let found = match repeated.contains(&(&topic.name, wanted.partition_index)) {
                    true => Err(Refusal::InvalidRequest(
                        "the partition is named twice".into(),
                    )),
                    false => look_up(call, &topic.name, wanted, request.isolation_level).await,
                };
                answer(call, wanted.partition_index, found)
            });
            answers.extend(join_all(look_ups).await);
        }
        response.topics.push(
            ListOffsetsTopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(answers),
        );
    }
    response
}

fn answer(
    call: &Call<'_>,
    index: i32,
    found: Result<Option<Found>, Refusal>,
) -> ListOffsetsPartitionResponse {
    let answer = ListOffsetsPartitionResponse::default()
        .with_partition_index(index)
        .with_error_code(found.code());
    match found {
        Ok(Some(Found { offset, timestamp })) => answer
            .with_offset(offset)
            .with_timestamp(timestamp)
            .with_leader_epoch(call.since(4, LEADER_EPOCH, -1)),
        _ => answer,
    }
}

async fn look_up(
    call: &Call<'_>,
    name: &str,
    wanted: &ListOffsetsPartition,
    isolation_level: i8,
) -> Result<Option<Found>, Refusal> {
    let (partition, offsets) = {
        let state = call.node.journal.state();
        let topic = call.topic(&state, Operation::Describe, name, None)?;
        let stored = topic.partition(wanted.partition_index)?;
        (
            topic.partition_id(wanted.partition_index),
            stored.log.start_offset()..readable_end(stored, isolation_level),
        )
    };
    check_leader_epoch(wanted.current_leader_epoch)?;
    let at = |offset| {
        Ok(Some(Found {
            offset,
            timestamp: -1,
        }))
    };
    let search = async || Search {
        reader: call.node.journal.reader().await,
        ingest: &call.node.ingest,
        partition,
        offsets: offsets.clone(),
    };
    let readable = |found: Option<Found>| found.filter(|found| found.offset < offsets.end);
    match (wanted.timestamp, call.version) {
        (LATEST, _) => at(offsets.end),
        (EARLIEST, _) | (EARLIEST_LOCAL, 8..) => at(offsets.start),
        (MAX_TIMESTAMP, 7..) => search().await.newest().await.map(readable),
        (LATEST_TIERED, 9..) | (EARLIEST_PENDING_UPLOAD, 11..) => Ok(None),
        (timestamp @ 0.., _) => search().await.first_since(timestamp).await.map(readable),
        _ => Err(Refusal::Unsupported(
            "this version has no such special timestamp",
        )),
    }
}

/// A search by time among the records that clients can read.
struct Search<'a> {
    reader: Reader<'a>,
    ingest: &'a Ingest,
    partition: PartitionId,
    offsets: Range<i64>,
}

impl Search<'_> {
    /// The first record whose timestamp is `timestamp` or later.
    async fn first_since(&self, timestamp: i64) -> Result<Option<Found>, Refusal> {
        let mut from = self.offsets.start;
        let extent_has_one = |extent: &Extent| extent.max_timestamp >= timestamp;
        let batch_has_one = |batch: &IndexedBatch| batch.max_timestamp >= timestamp;
        // The first batch that has one may have it below the log's start.
        while let Some(batch) = self
            .reader
            .find(self.partition, from, extent_has_one, batch_has_one)
            .await?
        {
            if let Some(found) = self
                .records(batch)
                .await?
                .into_iter()
                .find(|found| found.timestamp >= timestamp)
            {
                return Ok(Some(found));
            }
            from = batch.index.end_offset();
        }
        Ok(None)
    }

    /// The first record with the greatest timestamp (KIP-734).
    async fn newest(&self) -> Result<Option<Found>, Refusal> {
        let Some(first) = self
            .reader
            .find(self.partition, self.offsets.start, |_| true, |_| true)
            .await?
        else {
            return Ok(None);
        };
        let in_first = self
            .records(first)
            .await?
            .iter()
            .map(|found| found.timestamp)
            .max();
        let greatest = AtomicI64::new(in_first.unwrap_or(-1));
        // An extent that lies wholly inside the log answers for its batches, so its index stays unread.
        let needs_reading = |extent: &Extent| {
            let whole = extent.base_offset >= first.index.end_offset();
            if whole {
                greatest.fetch_max(extent.max_timestamp, Relaxed);
            }
            !whole
        };
        let visit = |batch: Located| {
            greatest.fetch_max(batch.index.max_timestamp, Relaxed);
            ControlFlow::<()>::Continue(())
        };
        self.reader
            .scan(
                self.partition,
                first.index.end_offset(),
                needs_reading,
                visit,
            )
            .await?;
        match greatest.into_inner() {
            ..0 => Ok(None),
            timestamp => self.first_since(timestamp).await,
        }
    }

    async fn records(&self, batch: Located) -> Result<Vec<Found>, Refusal> {
        let stored = self.reader.load(&[batch]).await?.swap_remove(0);
        let start = self.offsets.start;
        let is_quick = stored.bytes.len() <= INLINE_BYTES
            && matches!(stored.batch().compression(), Ok(Compression::None));
        let search = move || {
            let mut scratch = Vec::new();
            let records = stored
                .batch()
                .records(&mut scratch, MAX_DECOMPRESSED_BYTES)?;
            let found = records.map(|record| {
                record.map(|record| Found {
                    offset: stored.offset_of(&record),
                    timestamp: record.timestamp,
                })
            });
            Ok(found
                .filter(|found| !found.as_ref().is_ok_and(|found| found.offset < start))
                .collect::<Result<_, _>>()?)
        };
        match is_quick {
            true => search(),
            false => self.ingest.unpacking(search).await,
        }
    }
}
