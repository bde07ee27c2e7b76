//! A batch as it goes on the wire, and the broker's answer to it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use lake_wire::batch::{Batch, Compression, ProducerStamp};
use tokio::sync::OwnedSemaphorePermit;

use super::queue::Draft;
use crate::cluster::Connection;
use crate::error::{check_explained, only};
use crate::protocol::{millis, text};
use crate::{Error, TopicPartition};

const ACKS_ALL: i16 = -1;

/// A compressed batch that carries its sequence numbers.
pub(super) struct Stamped {
    bytes: Bytes,
    pub(super) tags: Vec<u64>,
    memory: Option<OwnedSemaphorePermit>,
}

/// Why a batch was not acknowledged.
pub(super) struct Failure {
    pub(super) error: Error,
    /// The records that the broker blames, by index, with its reason for each.
    pub(super) offenders: BTreeMap<usize, Error>,
}

impl Stamped {
    /// Finishes a draft, or gives back its tags with the reason.
    pub(super) fn new(
        Draft {
            records,
            tags,
            memory,
        }: Draft,
        compression: Compression,
        stamp: ProducerStamp,
    ) -> Result<Self, (Vec<u64>, Error)> {
        match records.finish(compression, Some(stamp)) {
            Ok(bytes) => Ok(Self {
                bytes,
                tags,
                memory,
            }),
            Err(error) => Err((tags, Error::Protocol(error.to_string()))),
        }
    }

    /// Queues the batch on `connection` at once. The future gives its base offset.
    pub(super) fn send(
        &self,
        connection: &Arc<Connection>,
        target: &TopicPartition,
        timeout: Duration,
    ) -> impl Future<Output = Result<i64, Failure>> + use<> {
        let partition = PartitionProduceData::default()
            .with_index(target.partition)
            .with_records(Some(self.bytes.clone()));
        let topic = TopicProduceData::default()
            .with_name(text(&target.topic))
            .with_partition_data(vec![partition]);
        let request = ProduceRequest::default()
            .with_acks(ACKS_ALL)
            .with_timeout_ms(millis(timeout))
            .with_topic_data(vec![topic]);
        let reply = connection.send(&request, timeout);
        let record_count = self.tags.len();
        async move { outcome(reply.await?, record_count) }
    }

    /// A new draft of the records whose index is `wanted`, which takes over this batch's memory.
    pub(super) fn redraft(self, wanted: impl Fn(usize) -> bool) -> Draft {
        let mut draft = self.clone_records(wanted);
        draft.memory = self.memory;
        draft
    }

    /// A new draft of the records whose index is `wanted`.
    pub(super) fn clone_records(&self, wanted: impl Fn(usize) -> bool) -> Draft {
        const OURS: &str = "this producer built the batch";
        let mut scratch = Vec::new();
        let batch = Batch::parse(&self.bytes).expect(OURS);
        let records = batch.records(&mut scratch, usize::MAX).expect(OURS);
        let mut draft = Draft::default();
        for (index, record) in records.enumerate().filter(|(index, _)| wanted(*index)) {
            let record = record.expect(OURS);
            draft
                .records
                .push(record.timestamp, record.key, record.value, record.headers());
            draft.tags.push(self.tags[index]);
        }
        draft
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error,
            offenders: BTreeMap::new(),
        }
    }
}

fn outcome(response: ProduceResponse, record_count: usize) -> Result<i64, Failure> {
    let answer = only(only(response.responses)?.partition_responses)?;
    let error = match check_explained(answer.error_code, &answer.error_message) {
        Err(error) if error.code() != Some(ResponseError::DuplicateSequenceNumber) => error,
        _ => return Ok(answer.base_offset),
    };
    let offenders = answer.record_errors.iter().filter_map(|offender| {
        let index = usize::try_from(offender.batch_index).ok();
        let reason = check_explained(answer.error_code, &offender.batch_index_error_message);
        Some((index.filter(|index| *index < record_count)?, reason.err()?))
    });
    Err(Failure {
        error,
        offenders: offenders.collect(),
    })
}
