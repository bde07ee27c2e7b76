//! A transactional producer that is driven one request at a time.

use std::collections::HashMap;

use kafka_protocol::ResponseError::TransactionalIdNotFound;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest,
    FindCoordinatorRequest, InitProducerIdRequest, ProduceRequest, TxnOffsetCommitRequest,
};
use lake_wire::batch::{BatchBuilder, Compression, ProducerStamp, set_transactional};

use super::{Cluster, Connection, records, requests, text, wait_for, wait_until};

/// The versions of EndTxn in the classic protocol, and in that of KIP-890.
pub(crate) const END_CLASSIC: i16 = 4;
pub(crate) const END_V2: i16 = 5;
/// The last version of Produce in the classic protocol.
const PRODUCE_CLASSIC: i16 = 11;

impl Cluster {
    /// Waits until the coordinator of a transactional id serves.
    pub(crate) fn wait_for_transaction_coordinator(&self, id: &str) {
        let mut connection = self.connect();
        let find = FindCoordinatorRequest::default()
            .with_key_type(1)
            .with_key(text(id));
        wait_until("the coordinator", || {
            connection.call(3, &find).error_code == 0
                && [0, TransactionalIdNotFound.code()]
                    .contains(&connection.describe_transaction(id).error_code)
        });
    }
}

impl Connection {
    /// The state of a transactional id.
    pub(crate) fn describe_transaction(&mut self, id: &str) -> TransactionState {
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![text(id)]);
        self.call(0, &request).transaction_states.remove(0)
    }
}

/// InitProducerId for a transactional id.
pub(crate) fn init(id: &str) -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(Some(text(id)))
        .with_transaction_timeout_ms(600_000)
}

/// The holder of a transactional id, on its own connection.
pub(crate) struct Transactor {
    pub id: String,
    pub producer_id: i64,
    pub epoch: i16,
    /// The timestamp of its records.
    pub time: i64,
    /// The next sequence number for each epoch, topic and partition.
    sequences: HashMap<(i16, String, i32), i32>,
    pub connection: Connection,
}

impl Transactor {
    /// Takes the id over from whoever has it.
    pub(crate) fn new(cluster: &Cluster, id: &str) -> Self {
        cluster.wait_for_transaction_coordinator(id);
        let mut connection = cluster.connect();
        let granted = wait_for("a producer id", || {
            Some(connection.call(4, &init(id))).filter(|response| response.error_code == 0)
        });
        Self {
            id: id.into(),
            producer_id: granted.producer_id.0,
            epoch: granted.producer_epoch,
            time: records::now(),
            sequences: HashMap::new(),
            connection,
        }
    }

    /// Adds a partition to its transaction, and stores one record there.
    #[track_caller]
    pub(crate) fn write(&mut self, topic: &str, partition: i32, value: &str) {
        let added = self
            .connection
            .call(3, &self.add_request(topic, &[partition]));
        let result = &added.results_by_topic_v3_and_below[0].results_by_partition[0];
        assert_eq!(result.partition_error_code, 0);
        let request = self.produce_request(topic, partition, value);
        let stored = self.connection.call(PRODUCE_CLASSIC, &request);
        assert_eq!(stored.responses[0].partition_responses[0].error_code, 0);
    }

    /// Adds a group to its transaction, and commits an offset for partition 0 there.
    #[track_caller]
    pub(crate) fn stage(&mut self, group: &str, topic: &str, offset: i64) {
        assert_eq!(
            self.connection
                .call(3, &self.add_offsets_request(group))
                .error_code,
            0
        );
        let staged = self
            .connection
            .call(3, &self.commit_request(group, topic, &[(0, offset)]));
        assert_eq!(staged.topics[0].partitions[0].error_code, 0);
    }

    /// Ends its transaction at [`END_CLASSIC`] or [`END_V2`], and waits until that shows.
    #[track_caller]
    pub(crate) fn end(&mut self, version: i16, committed: bool) {
        let ended = self.connection.call(version, &self.end_request(committed));
        assert_eq!(ended.error_code, 0);
        self.settle();
    }

    /// Waits until no transaction is ending, which on Kafka is a moment after the answer, and
    /// takes up the id's present epoch.
    pub(crate) fn settle(&mut self) {
        self.epoch = wait_for("the transaction to end", || {
            let state = self.connection.describe_transaction(&self.id);
            (!state.transaction_state.starts_with("Prepare")).then_some(state.producer_epoch)
        });
    }

    /// Its AddPartitionsToTxn, for versions up to 3.
    pub(crate) fn add_request(&self, topic: &str, partitions: &[i32]) -> AddPartitionsToTxnRequest {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(text(topic))
            .with_partitions(partitions.to_vec());
        AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(&self.id))
            .with_v3_and_below_producer_id(self.producer_id.into())
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(vec![topic])
    }

    /// Its Produce of one record, which uses up a sequence number.
    pub(crate) fn produce_request(
        &mut self,
        topic: &str,
        partition: i32,
        value: &str,
    ) -> ProduceRequest {
        let next = self
            .sequences
            .entry((self.epoch, topic.into(), partition))
            .or_default();
        let stamp = ProducerStamp {
            producer_id: self.producer_id,
            producer_epoch: self.epoch,
            base_sequence: *next,
        };
        *next += 1;
        let mut builder = BatchBuilder::new();
        builder.push(self.time, None, Some(value.as_bytes()), []);
        let mut batch = Vec::from(builder.finish(Compression::None, Some(stamp)).unwrap());
        set_transactional(&mut batch);
        requests::produce(topic, &[(partition, batch.into())])
            .with_transactional_id(Some(text(&self.id)))
    }

    /// Its AddOffsetsToTxn.
    pub(crate) fn add_offsets_request(&self, group: &str) -> AddOffsetsToTxnRequest {
        AddOffsetsToTxnRequest::default()
            .with_transactional_id(text(&self.id))
            .with_producer_id(self.producer_id.into())
            .with_producer_epoch(self.epoch)
            .with_group_id(text(group))
    }

    /// Its TxnOffsetCommit, which names no member.
    pub(crate) fn commit_request(
        &self,
        group: &str,
        topic: &str,
        offsets: &[(i32, i64)],
    ) -> TxnOffsetCommitRequest {
        let partitions = offsets.iter().map(|&(partition, offset)| {
            TxnOffsetCommitRequestPartition::default()
                .with_partition_index(partition)
                .with_committed_offset(offset)
        });
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(text(topic))
            .with_partitions(partitions.collect());
        TxnOffsetCommitRequest::default()
            .with_transactional_id(text(&self.id))
            .with_producer_id(self.producer_id.into())
            .with_producer_epoch(self.epoch)
            .with_group_id(text(group))
            .with_topics(vec![topic])
    }

    /// Its EndTxn.
    pub(crate) fn end_request(&self, committed: bool) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(text(&self.id))
            .with_producer_id(self.producer_id.into())
            .with_producer_epoch(self.epoch)
            .with_committed(committed)
    }
}
