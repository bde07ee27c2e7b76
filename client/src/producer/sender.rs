//! Sends one partition's batches, in order and once each.
//!
//! A batch whose fate is unknown is sent again with the same sequence numbers, which the broker
//! recognises. A batch that is refused leaves a gap in them, so the partition moves to a new epoch
//! and numbers the rest from 0 (KIP-360). Brokers keep epochs by partition, so senders share a
//! producer id and nothing else.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::InitProducerIdRequest;
use lake_wire::batch::{Compression, ProducerStamp};

use super::queue::{Draft, Queue};
use super::reports::Reporter;
use super::stamped::{Failure, Stamped};
use crate::cluster::{Backoff, Connection};
use crate::error::check;
use crate::{Client, Error, Result, TopicPartition};

/// How many batches of a producer a broker remembers for each partition.
const MAX_IN_FLIGHT: usize = 5;

pub(super) struct Sender {
    client: Client,
    target: TopicPartition,
    queue: Arc<Queue>,
    reporter: Reporter,
    compression: Compression,
    next_stamp: ProducerStamp,
    /// Whether the broker holds a batch of this epoch. Until then it takes any sequence number, so
    /// a second batch in flight could overtake a first that failed.
    established: bool,
    connection: Option<Arc<Connection>>,
    /// Oldest first. Each of `replies` answers one of them, from the front.
    unacknowledged: VecDeque<Stamped>,
    replies: FuturesOrdered<BoxFuture<'static, Result<i64, Failure>>>,
    /// Batches of an abandoned epoch, which go before the queue's.
    returned: VecDeque<Draft>,
    backoff: Backoff,
}

/// Asks for a new producer id.
pub(super) async fn first_stamp(client: &Client) -> Result<ProducerStamp> {
    let request = InitProducerIdRequest::default()
        .with_transactional_id(None)
        .with_transaction_timeout_ms(i32::MAX);
    let attempt = || async {
        let response = client.ask_any(&request).await?;
        check(response.error_code).map(|()| ProducerStamp {
            producer_id: *response.producer_id,
            producer_epoch: response.producer_epoch,
            base_sequence: 0,
        })
    };
    client.retry(attempt).await
}

impl Sender {
    pub(super) fn new(
        client: Client,
        target: TopicPartition,
        queue: Arc<Queue>,
        reporter: Reporter,
        compression: Compression,
        next_stamp: ProducerStamp,
    ) -> Self {
        Self {
            backoff: client.backoff(),
            client,
            target,
            queue,
            reporter,
            compression,
            next_stamp,
            established: false,
            connection: None,
            unacknowledged: VecDeque::new(),
            replies: FuturesOrdered::new(),
            returned: VecDeque::new(),
        }
    }

    /// Runs until the producer is dropped.
    pub(super) async fn run(mut self) {
        loop {
            if let Err(error) = self.transmit().await {
                self.retry_or_give_up(error).await;
                continue;
            }
            let window = if self.established { MAX_IN_FLIGHT } else { 1 };
            let has_room = self.unacknowledged.len() < window;
            if let Some(draft) = self.returned.pop_front_if(|_| has_room) {
                self.stamp(draft).await;
                continue;
            }
            tokio::select! {
                Some(reply) = self.replies.next() => match reply {
                    Ok(base_offset) => self.acknowledge(base_offset),
                    Err(failure) => self.recover(failure).await,
                },
                draft = self.queue.next(), if has_room => self.stamp(draft).await,
            }
        }
    }

    async fn stamp(&mut self, draft: Draft) {
        if self.next_stamp.producer_epoch == i16::MAX {
            match first_stamp(&self.client).await {
                Ok(stamp) => self.next_stamp = stamp,
                Err(error) => return self.fail(&draft.tags, &error),
            }
        }
        let count = draft.records.record_count();
        match Stamped::new(draft, self.compression, self.next_stamp) {
            Ok(batch) => {
                // Sequence numbers wrap from the greatest 32-bit integer to 0.
                let sequence = &mut self.next_stamp.base_sequence;
                *sequence = sequence.wrapping_add(count) & i32::MAX;
                self.unacknowledged.push_back(batch);
            }
            Err((tags, error)) => self.fail(&tags, &error),
        }
    }

    /// Sends the batches that are not in flight.
    async fn transmit(&mut self) -> Result<()> {
        while let Some(batch) = self.unacknowledged.get(self.replies.len()) {
            let connection = match &self.connection {
                Some(connection) => connection,
                None => {
                    let leader = self.client.leader(&self.target).await?;
                    self.connection
                        .insert(self.client.connection(&leader).await?)
                }
            };
            let reply = batch.send(connection, &self.target, self.client.timeout());
            self.replies.push_back(reply.boxed());
        }
        Ok(())
    }

    fn acknowledge(&mut self, base_offset: i64) {
        let batch = self.take_oldest();
        self.reporter
            .delivered(self.target.partition, &batch.tags, base_offset);
        self.established = true;
        self.backoff.reset();
    }

    /// Deals with the failure of the oldest batch.
    async fn recover(&mut self, Failure { error, offenders }: Failure) {
        if error.is_retriable() {
            return self.retry_or_give_up(error).await;
        }
        let batch = self.take_oldest();
        let again = match error.code() {
            _ if !offenders.is_empty() => {
                for (index, reason) in &offenders {
                    self.fail(&batch.tags[*index..=*index], reason);
                }
                vec![batch.redraft(|index| !offenders.contains_key(&index))]
            }
            Some(Code::MessageTooLarge | Code::RecordListTooLarge) if batch.tags.len() > 1 => {
                let half = batch.tags.len() / 2;
                let first = batch.clone_records(|index| index < half);
                let second = batch.redraft(|index| index >= half);
                self.queue
                    .was_too_large(first.records.size_bytes() + second.records.size_bytes());
                vec![first, second]
            }
            // The broker has lost track of this producer, and has not stored the batch.
            Some(
                Code::OutOfOrderSequenceNumber
                | Code::UnknownProducerId
                | Code::InvalidProducerEpoch,
            ) if let Some(time) = self.backoff.next_attempt() => {
                tokio::time::sleep_until(time).await;
                vec![batch.redraft(|_| true)]
            }
            _ => {
                self.fail(&batch.tags, &error);
                Vec::new()
            }
        };
        self.renumber(again).await;
    }

    /// Starts a new epoch with `again`, followed by the batches that were behind the refused one.
    async fn renumber(&mut self, mut again: Vec<Draft>) {
        while let Some(batch) = self.unacknowledged.pop_front() {
            match self.replies.next().await {
                // Only a broker that has expired this producer's state lets one past the gap.
                Some(Ok(offset)) => {
                    self.reporter
                        .delivered(self.target.partition, &batch.tags, offset)
                }
                _ => again.push(batch.redraft(|_| true)),
            }
        }
        for draft in again
            .into_iter()
            .rev()
            .filter(|draft| !draft.tags.is_empty())
        {
            self.returned.push_front(draft);
        }
        self.bump_epoch();
    }

    /// Prepares to send everything unacknowledged again, or fails all that waits.
    async fn retry_or_give_up(&mut self, error: Error) {
        self.replies = FuturesOrdered::new();
        self.connection = None;
        self.client.forget_leader(&self.target);
        let Err(error) = self.backoff.wait(error).await else {
            return;
        };
        let sent = self.unacknowledged.drain(..).map(|batch| batch.tags);
        let unsent = self.returned.drain(..).chain(self.queue.take_all());
        let tags: Vec<_> = sent
            .chain(unsent.map(|draft| draft.tags))
            .flatten()
            .collect();
        self.fail(&tags, &error);
        self.bump_epoch();
    }

    fn bump_epoch(&mut self) {
        self.next_stamp.producer_epoch = self.next_stamp.producer_epoch.saturating_add(1);
        self.next_stamp.base_sequence = 0;
        self.established = false;
    }

    fn take_oldest(&mut self) -> Stamped {
        self.unacknowledged
            .pop_front()
            .expect("each reply answers an unacknowledged batch")
    }

    fn fail(&self, tags: &[u64], cause: &Error) {
        self.reporter.failed(self.target.partition, tags, cause);
    }
}
