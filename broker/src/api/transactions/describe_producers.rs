//! DescribeProducers, version 0.

use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};

use crate::api::error::Verdict;
use crate::api::{Call, distinct};
use crate::state::{Operation, Partition, check_topic_name};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    let state = call.node.journal.state();
    let topics = distinct(request.topics, |wanted| wanted.name.clone()).map(|wanted| {
        let topic = check_topic_name(&wanted.name)
            .and_then(|()| call.topic(&state, Operation::Read, &wanted.name, None));
        let partitions = distinct(&wanted.partition_indexes, |index| **index).map(|&index| {
            let producers = topic
                .clone()
                .and_then(|topic| topic.partition(index))
                .map(describe);
            PartitionResponse::default()
                .with_partition_index(index)
                .with_error_code(producers.code())
                .with_error_message(producers.message())
                .with_active_producers(producers.unwrap_or_default())
        });
        TopicResponse::default()
            .with_partitions(partitions.collect())
            .with_name(wanted.name)
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

fn describe(partition: &Partition) -> Vec<ProducerState> {
    let producers = partition.producers.iter().map(|(&id, producer)| {
        ProducerState::default()
            .with_producer_id(id.into())
            .with_producer_epoch(producer.epoch.into())
            .with_last_sequence(producer.next_sequence - 1)
            .with_last_timestamp(producer.last_seen_at)
            .with_coordinator_epoch(-1)
            .with_current_txn_start_offset(partition.transactions.first_offset_of(id).unwrap_or(-1))
    });
    producers.collect()
}
