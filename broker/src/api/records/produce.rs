//! Produce, versions 3 to 13.
//!
//! Every `acks` waits for the same durable write. A refused batch of an idempotent producer also
//! keeps that producer's later batches out, until it starts a new epoch.

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::produce_request::TopicProduceData;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, TransactionalId};
use lake_wire::batch::{Compression, TimestampType};
use lake_wire::frame;

use crate::api::transactions::write_code;
use crate::api::{Call, RequestError, text};
use crate::clock::now_ms;
use crate::ingest::{self, Admitted, Rules};
use crate::journal::{Change, Outcomes, Ticket};
use crate::state::{
    Append, Entry, Guarded, Operation, Outcome, PartitionId, ProducerBatch, Refusal, SchemaVersion,
    Topic,
};

/// A request whose batches are on their way into the journal.
pub(crate) struct PendingProduce {
    correlation_id: i32,
    version: i16,
    wants_reply: bool,
    response: ProduceResponse,
    /// One for each change that was submitted, in order.
    waiting: Vec<Waiting>,
    ticket: Ticket,
    outcomes: Option<Result<Outcomes, Refusal>>,
}

/// The place in the response that an entry's outcome goes to.
struct Waiting {
    topic: usize,
    partition: usize,
    timestamp_type: TimestampType,
    /// Whether the response already holds a refusal, which stands unless the batch was stored before.
    refused: bool,
}

/// Checks a request's batches and queues them. The connection's next request may follow at once.
pub(crate) async fn produce(call: &Call<'_>, request: ProduceRequest) -> PendingProduce {
    let caught_up = match call.node.journal.is_shared() && !is_all_known(call, &request) {
        true => call.node.journal.catch_up().await,
        false => Ok(()),
    };
    let caught_up = match &request.transactional_id {
        // No transaction has the empty id, which a client may send for none.
        Some(id) if call.principal.is_some() && !id.is_empty() => caught_up.and(
            call.demand(Operation::Write, Guarded::TransactionalId(id))
                .await,
        ),
        _ => caught_up,
    };
    let now = now_ms();
    let mut response = ProduceResponse::default();
    let (mut changes, mut waiting) = (Vec::new(), Vec::new());
    for (topic_position, topic) in request.topic_data.iter().enumerate() {
        let mut answers = Vec::with_capacity(topic.partition_data.len());
        for data in &topic.partition_data {
            let mut answer = PartitionProduceResponse::default()
                .with_index(data.index)
                .with_base_offset(-1);
            let bytes = data.records.clone().unwrap_or_default();
            match caught_up
                .clone()
                .and_then(|()| Target::find(call, request.acks, topic, data.index, now))
            {
                Ok(target) => {
                    let timestamp_type = target.timestamp_type;
                    if let Some(change) = target
                        .change_for(
                            call,
                            request.transactional_id.as_ref(),
                            bytes,
                            now,
                            &mut answer,
                        )
                        .await
                    {
                        let refused = answer.error_code != 0;
                        waiting.push(Waiting {
                            topic: topic_position,
                            partition: answers.len(),
                            timestamp_type,
                            refused,
                        });
                        changes.push(change);
                    }
                }
                Err(refusal) => refuse(&mut answer, &refusal, call.version),
            }
            answers.push(answer);
        }
        let named = TopicProduceResponse::default()
            .with_name(topic.name.clone())
            .with_topic_id(topic.topic_id);
        response
            .responses
            .push(named.with_partition_responses(answers));
    }
    PendingProduce {
        correlation_id: call.correlation_id,
        version: call.version,
        wants_reply: request.acks != 0,
        response,
        waiting,
        ticket: call.node.journal.submit_batches(changes).await,
        outcomes: None,
    }
}

/// Whether the state knows the request's partitions and transactional producer. If not, another
/// broker may have just made them.
fn is_all_known(call: &Call<'_>, request: &ProduceRequest) -> bool {
    let state = call.node.journal.state();
    let holder = request.transactional_id.as_ref().map(|id| {
        let transactor = state.transactions().get(id).ok();
        transactor.map(|transactor| transactor.session.producer_id)
    });
    request.topic_data.iter().all(|data| {
        let topic = call.topic(
            &state,
            Operation::Write,
            &data.name,
            (call.version >= 13).then_some(data.topic_id),
        );
        data.partition_data.iter().all(|each| {
            let sender = || {
                let batch =
                    ingest::producer_of(each.records.as_ref()?, call.transaction_version(12));
                batch.map(|batch| batch.stamp.producer_id)
            };
            topic
                .as_ref()
                .is_ok_and(|topic| topic.partition(each.index).is_ok())
                && holder.is_none_or(|holder| holder == sender())
        })
    })
}

/// A partition that exists, and what it asks of a batch.
struct Target {
    partition: PartitionId,
    log_start_offset: i64,
    timestamp_type: TimestampType,
    rules: Result<(SchemaVersion, Rules), Refusal>,
}

impl Target {
    fn find(
        call: &Call<'_>,
        acks: i16,
        data: &TopicProduceData,
        index: i32,
        now: i64,
    ) -> Result<Self, Refusal> {
        let state = call.node.journal.state();
        let topic = call.topic(
            &state,
            Operation::Write,
            &data.name,
            (call.version >= 13).then_some(data.topic_id),
        )?;
        let log_start_offset = topic.partition(index)?.log.start_offset();
        if !(-1..=1).contains(&acks) {
            return Err(Refusal::InvalidAcks);
        }
        Ok(Self {
            partition: topic.partition_id(index),
            log_start_offset,
            timestamp_type: topic.settings.timestamp_type,
            rules: rules_of(call, topic, now),
        })
    }

    /// What the journal must hear of this batch. A refusal also goes into `answer`.
    async fn change_for(
        self,
        call: &Call<'_>,
        transactional_id: Option<&TransactionalId>,
        bytes: Bytes,
        at: i64,
        answer: &mut PartitionProduceResponse,
    ) -> Option<Change> {
        let Self {
            partition,
            log_start_offset,
            rules,
            ..
        } = self;
        answer.log_start_offset = log_start_offset;
        let version = call.transaction_version(12);
        let admitted = async {
            let (schema, batch) = admit(call, partition, &bytes, rules?, at).await?;
            if batch.compression == Compression::Zstd && call.version < 7 {
                return Err(Refusal::ZstdTooEarly);
            }
            if let Some(stamp) = batch.producer.filter(|_| batch.transactional) {
                let id = transactional_id.ok_or(Refusal::NoTransactionalId)?;
                if call
                    .node
                    .journal
                    .state()
                    .transactions()
                    .get(id)?
                    .session
                    .producer_id
                    != stamp.producer_id
                {
                    return Err(Refusal::UnknownTransactor);
                }
            }
            let append = Append {
                partition,
                size_bytes: batch.bytes.len() as u32,
                record_count: batch.record_count,
                max_timestamp: batch.max_timestamp,
                producer: batch.producer,
                transaction: batch.transactional.then_some(version),
                schema,
                at,
            };
            Ok(Change {
                entry: Entry::Append(append),
                payload: batch.bytes,
            })
        };
        let refusal = match admitted.await {
            Ok(change) => return Some(change),
            Err(refusal) => refusal,
        };
        refuse(answer, &refusal, call.version);
        let name = call
            .node
            .journal
            .state()
            .topic(partition.topic)
            .map(|topic| topic.name.clone());
        if let Ok(name) = name {
            call.node
                .refusals
                .record(partition.topic, &name, &call.sender(), &refusal, at);
        }
        // A refused batch may begin its producer's transaction, which only the id's holder may do.
        let is_own = |batch: &ProducerBatch| {
            call.principal.is_none()
                || batch.transaction.is_none()
                || transactional_id.is_some_and(|id| {
                    let state = call.node.journal.state();
                    let holder = state.transactions().get(id);
                    holder.is_ok_and(|holder| holder.session.producer_id == batch.stamp.producer_id)
                })
        };
        ingest::producer_of(&bytes, version)
            .filter(is_own)
            .map(|batch| {
                Entry::RefuseBatch {
                    partition,
                    batch,
                    at,
                }
                .into()
            })
    }
}

fn rules_of(call: &Call<'_>, topic: &Topic, now: i64) -> Result<(SchemaVersion, Rules), Refusal> {
    let (version, schema) = call.node.schemas.in_force(topic)?;
    Ok((version, Rules::new(&topic.settings, schema, now)))
}

/// Checks a batch, and gives it with the mark of its schema. A registered Protobuf schema is a
/// whole file, so only a record tells which of its messages the table needs columns for.
async fn admit(
    call: &Call<'_>,
    partition: PartitionId,
    bytes: &Bytes,
    (mut version, mut rules): (SchemaVersion, Rules),
    now: i64,
) -> Result<(SchemaVersion, Admitted), Refusal> {
    let (journal, mut caught_up) = (&call.node.journal, false);
    loop {
        let checked = call.node.ingest.admit(bytes.clone(), rules).await;
        let breaks_schema = checked.as_ref().map_or_else(
            |refusal| matches!(refusal, Refusal::InvalidRecords(_)),
            |batch| batch.quarantined,
        );
        // Another broker may have just taken the schema that the records were written for.
        if breaks_schema && journal.is_shared() && !std::mem::replace(&mut caught_up, true) {
            journal.catch_up().await?;
            (version, rules) = rules_of(call, journal.state().topic(partition.topic)?, now)?;
            continue;
        }
        let (part, message) = match checked {
            Ok(batch) if batch.quarantined => return Ok((version.quarantined(), batch)),
            Err(Refusal::NewMessage(part, message)) => (part, message),
            checked => return checked.map(|batch| (version, batch)),
        };
        let (before, topic) = (version, partition.topic);
        let adopt = async {
            call.node
                .schemas
                .turn()
                .await
                .adopt_message(topic, part, &message)
                .await
        };
        Box::pin(adopt).await;
        (version, rules) = rules_of(call, call.node.journal.state().topic(topic)?, now)?;
        rules.asks_for_messages = version != before;
    }
}

impl PendingProduce {
    /// Resolves once the request can be answered. Cancelling it loses nothing.
    pub(crate) async fn stored(&mut self) {
        if self.outcomes.is_none() {
            self.outcomes = Some((&mut self.ticket).await);
        }
    }

    /// Appends the reply to `out`, after [`PendingProduce::stored`] has resolved.
    pub(crate) fn answer(mut self, out: &mut BytesMut) -> Result<(), RequestError> {
        let outcomes = self.outcomes.expect("the request is stored");
        let outcomes = outcomes.unwrap_or_else(|failure| vec![Err(failure); self.waiting.len()]);
        for (waiting, outcome) in self.waiting.iter().zip(outcomes) {
            let answer =
                &mut self.response.responses[waiting.topic].partition_responses[waiting.partition];
            match outcome {
                Ok(Outcome::Stored {
                    base_offset,
                    log_start_offset,
                    at,
                }) => {
                    let appended_at = if waiting.timestamp_type == TimestampType::LogAppendTime {
                        at
                    } else {
                        -1
                    };
                    *answer = PartitionProduceResponse::default()
                        .with_index(answer.index)
                        .with_base_offset(base_offset)
                        .with_log_start_offset(log_start_offset)
                        .with_log_append_time_ms(appended_at);
                }
                // Without the journal it is unknown whether a refused batch was stored before.
                Err(failure @ (Refusal::Storage(_) | Refusal::Stopped | Refusal::Overtaken)) => {
                    refuse(answer, &failure, self.version)
                }
                Err(refusal) if !waiting.refused => refuse(answer, &refusal, self.version),
                _ => {}
            }
        }
        if self.wants_reply {
            return Ok(frame::put_response(
                out,
                self.correlation_id,
                &self.response,
                self.version,
            )?);
        }
        let mut answers = self
            .response
            .responses
            .iter()
            .flat_map(|topic| &topic.partition_responses);
        if answers.all(|answer| answer.error_code == 0) {
            Ok(())
        } else {
            Err(RequestError::Unacknowledged)
        }
    }
}

fn refuse(answer: &mut PartitionProduceResponse, refusal: &Refusal, version: i16) {
    answer.error_code = write_code(refusal, version >= 11);
    answer.error_message = refusal.message();
    answer.record_errors = match refusal {
        Refusal::InvalidRecords(faults) | Refusal::InvalidTimestamps(faults) if version >= 8 => {
            faults
                .iter()
                .map(|fault| {
                    BatchIndexAndErrorMessage::default()
                        .with_batch_index(fault.record_index)
                        .with_batch_index_error_message(Some(text(&fault.reason)))
                })
                .collect()
        }
        _ => Vec::new(),
    };
}
