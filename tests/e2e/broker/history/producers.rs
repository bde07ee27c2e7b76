//! Producers that commit, abort and abandon transactions at random, and note what they were told.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest, TxnOffsetCommitRequest,
};
use rand::RngExt;
use rand::rngs::StdRng;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerGroupMetadata};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{Offset, TopicPartitionList};

use super::super::{TOPIC, event};
use super::PARTITIONS;
use super::check::{Transaction, Verdict};
use super::network::Network;
use crate::support::records::idempotent_batch;
use crate::support::{Cluster, PATIENCE, requests, text};

/// How many transactions a producer makes at least, unless a slow store takes longer than this.
const ENOUGH_TIME: Duration = Duration::from_secs(25);
const RAW_TRANSACTIONS: i64 = 100;
const LIBRDKAFKA_TRANSACTIONS: i64 = 5;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    Classic,
    V2,
}

/// A transactional producer. After any step that gives `None` it starts anew, as if it had crashed.
trait Client {
    fn dice(&mut self) -> &mut StdRng;
    /// Takes the transactional id, which aborts whatever is open under it.
    fn start(&mut self) -> Option<()>;
    /// Writes the records, and the transaction's number as its group's offset.
    fn write(&mut self, transaction: &Transaction) -> Option<()>;
    fn end(&mut self, commit: bool) -> Option<()>;
}

/// A producer's transactional id, and its group.
pub(crate) fn name(producer: i64) -> String {
    format!("producer-{producer}")
}

fn run(
    mut client: impl Client,
    producer: i64,
    at_least: i64,
    stop: &AtomicBool,
) -> Vec<Transaction> {
    let (mut transactions, mut ids) = (Vec::new(), producer << 32..);
    let mut healthy = false;
    let started = Instant::now();
    let is_owed = |number: i64| number < at_least && started.elapsed() < ENOUGH_TIME;
    for number in (0..).take_while(|number| is_owed(*number) || !stop.load(Ordering::Relaxed)) {
        while !healthy {
            healthy = client.start().is_some();
        }
        let dice = client.dice();
        let count = dice.random_range(1..6);
        let records = ids
            .by_ref()
            .take(count)
            .map(|id| (dice.random_range(0..PARTITIONS), id));
        let mut transaction = Transaction {
            producer,
            number,
            records: records.collect(),
            verdict: Verdict::Aborted,
        };
        let plan = client.dice().random_range(0..10);
        healthy = client.write(&transaction).is_some() && plan > 0;
        if healthy {
            let commit = plan > 2;
            healthy = client.end(commit).is_some();
            if commit {
                transaction.verdict = if healthy {
                    Verdict::Committed
                } else {
                    Verdict::Unknown
                };
            }
        }
        transactions.push(transaction);
    }
    while client.start().is_none() {}
    transactions
}

pub(crate) fn run_raw(
    cluster: &Cluster,
    producer: i64,
    protocol: Protocol,
    dice: StdRng,
    stop: &AtomicBool,
) -> Vec<Transaction> {
    let network = Network::new(cluster.bootstrap(), dice);
    let client = Raw {
        network,
        name: name(producer),
        protocol,
        session: (-1, -1),
        sequences: HashMap::new(),
    };
    run(client, producer, RAW_TRANSACTIONS, stop)
}

pub(crate) fn run_librdkafka(
    cluster: &Cluster,
    producer: i64,
    dice: StdRng,
    stop: &AtomicBool,
) -> Vec<Transaction> {
    let name = name(producer);
    let consumer: BaseConsumer = cluster
        .consumer_config(&[("group.id", &name)])
        .create()
        .unwrap();
    let group = consumer.group_metadata().unwrap();
    run(
        Librdkafka {
            cluster,
            name,
            group,
            dice,
            producer: None,
        },
        producer,
        LIBRDKAFKA_TRANSACTIONS,
        stop,
    )
}

/// Sends each request itself, over a [`Network`].
struct Raw<'a> {
    network: Network<'a>,
    name: String,
    protocol: Protocol,
    session: (i64, i16),
    sequences: HashMap<i32, i32>,
}

impl Raw<'_> {
    fn add(&mut self, partition: i32) -> Option<()> {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(text(TOPIC))
            .with_partitions(vec![partition]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(&self.name))
            .with_v3_and_below_producer_id(self.session.0.into())
            .with_v3_and_below_producer_epoch(self.session.1)
            .with_v3_and_below_topics(vec![topic]);
        let response = self.network.call(3, &request)?;
        accepted(
            response.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code,
        )
    }

    fn produce(&mut self, version: i16, (partition, id): (i32, i64)) -> Option<()> {
        let sequence = self.sequences.entry(partition).or_default();
        let mut batch = idempotent_batch(self.session, *sequence, &[event(id)]).to_vec();
        lake_wire::batch::set_transactional(&mut batch);
        *sequence += 1;
        let request = requests::produce(TOPIC, &[(partition, batch.into())])
            .with_transactional_id(Some(text(&self.name)));
        accepted(
            self.network.call(version, &request)?.responses[0].partition_responses[0].error_code,
        )
    }

    fn commit_offset(&mut self, offset: i64) -> Option<()> {
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(text(TOPIC))
            .with_partitions(vec![partition]);
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(text(&self.name))
            .with_group_id(text(&self.name))
            .with_producer_id(self.session.0.into())
            .with_producer_epoch(self.session.1)
            .with_topics(vec![topic]);
        accepted(self.network.call(5, &request)?.topics[0].partitions[0].error_code)
    }
}

impl Client for Raw<'_> {
    fn dice(&mut self) -> &mut StdRng {
        &mut self.network.dice
    }

    fn start(&mut self) -> Option<()> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(text(&self.name)))
            .with_transaction_timeout_ms(60_000);
        let response = self.network.call(5, &request)?;
        self.session = (*response.producer_id, response.producer_epoch);
        self.sequences.clear();
        accepted(response.error_code)
    }

    fn write(&mut self, transaction: &Transaction) -> Option<()> {
        let mut records = transaction.records.iter();
        match self.protocol {
            Protocol::Classic => records.try_for_each(|record| {
                self.add(record.0)?;
                self.produce(11, *record)
            }),
            Protocol::V2 => {
                records.try_for_each(|record| self.produce(12, *record))?;
                self.commit_offset(transaction.number)
            }
        }
    }

    fn end(&mut self, commit: bool) -> Option<()> {
        let request = EndTxnRequest::default()
            .with_transactional_id(text(&self.name))
            .with_producer_id(self.session.0.into())
            .with_producer_epoch(self.session.1)
            .with_committed(commit);
        if self.protocol == Protocol::Classic {
            return accepted(self.network.call(4, &request)?.error_code);
        }
        let response = self.network.call(5, &request)?;
        self.session = (*response.producer_id, response.producer_epoch);
        self.sequences.clear();
        accepted(response.error_code)
    }
}

fn accepted(error_code: i16) -> Option<()> {
    (error_code == 0).then_some(())
}

struct Librdkafka<'a> {
    cluster: &'a Cluster,
    name: String,
    group: ConsumerGroupMetadata,
    dice: StdRng,
    producer: Option<ThreadedProducer<DefaultProducerContext>>,
}

impl Client for Librdkafka<'_> {
    fn dice(&mut self) -> &mut StdRng {
        &mut self.dice
    }

    fn start(&mut self) -> Option<()> {
        let config = self.cluster.config(&[
            ("transactional.id", &self.name),
            ("linger.ms", "0"),
            // If librdkafka bootstraps again after a kill, sending offsets can wait for ever.
            ("metadata.recovery.strategy", "none"),
        ]);
        self.producer
            .insert(config.create().unwrap())
            .init_transactions(PATIENCE)
            .ok()
    }

    fn write(&mut self, transaction: &Transaction) -> Option<()> {
        let producer = self.producer.as_ref()?;
        producer.begin_transaction().ok()?;
        for (partition, id) in &transaction.records {
            let value = event(*id);
            producer
                .send(
                    BaseRecord::<(), _>::to(TOPIC)
                        .partition(*partition)
                        .payload(&value),
                )
                .ok()?;
        }
        let mut offsets = TopicPartitionList::new();
        offsets
            .add_partition_offset(TOPIC, 0, Offset::Offset(transaction.number))
            .unwrap();
        producer
            .send_offsets_to_transaction(&offsets, &self.group, PATIENCE)
            .ok()?;
        producer.flush(PATIENCE).ok()
    }

    fn end(&mut self, commit: bool) -> Option<()> {
        let producer = self.producer.as_ref()?;
        match commit {
            true => producer.commit_transaction(PATIENCE).ok(),
            false => producer.abort_transaction(PATIENCE).ok(),
        }
    }
}
