//! AddPartitionsToTxn, versions 0 to 5. From version 4 it takes several transactions, and may only
//! ask whether partitions were added: that is how Kafka's brokers speak to each other.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::session;
use crate::api::Call;
use crate::state::{Guarded, Operation, PartitionId, Refusal, TransactionChange};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let mut response = AddPartitionsToTxnResponse::default();
    if call.version >= 4
        && let Err(denied) = call
            .demand(Operation::ClusterAction, Guarded::Cluster)
            .await
    {
        return response.with_error_code(denied.code());
    }
    if call.version < 4 {
        let transaction = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(request.v3_and_below_transactional_id)
            .with_producer_id(request.v3_and_below_producer_id)
            .with_producer_epoch(request.v3_and_below_producer_epoch)
            .with_topics(request.v3_and_below_topics);
        response.results_by_topic_v3_and_below = answer(call, &transaction).await;
    }
    for transaction in request.transactions {
        let result = AddPartitionsToTxnResult::default()
            .with_topic_results(answer(call, &transaction).await);
        response
            .results_by_transaction
            .push(result.with_transactional_id(transaction.transactional_id));
    }
    response
}

async fn answer(
    call: &Call<'_>,
    transaction: &AddPartitionsToTxnTransaction,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let mut codes = codes(call, transaction).await.into_iter();
    let topics = transaction.topics.iter().map(|topic| {
        let results = topic
            .partitions
            .iter()
            .zip(&mut codes)
            .map(|(index, code)| {
                AddPartitionsToTxnPartitionResult::default()
                    .with_partition_index(*index)
                    .with_partition_error_code(code)
            });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(results.collect())
    });
    topics.collect()
}

/// The error code of each partition, in order.
async fn codes(call: &Call<'_>, transaction: &AddPartitionsToTxnTransaction) -> Vec<i16> {
    let found = find_partitions(call, transaction);
    let Ok(partitions) = found.iter().cloned().collect::<Result<Vec<_>, _>>() else {
        let not_attempted = ResponseError::OperationNotAttempted.code();
        return found
            .iter()
            .map(|each| each.as_ref().map_or_else(Refusal::code, |_| not_attempted))
            .collect();
    };
    let id = &transaction.transactional_id;
    let session = session(transaction.producer_id, transaction.producer_epoch);
    if transaction.verify_only {
        let state = call.node.journal.state();
        let verify = |partition| {
            let transactor = state.transactions().get(id)?;
            transactor.check(session)?;
            transactor
                .partitions
                .get(partition)
                .ok_or(Refusal::NotInTransaction)
        };
        return partitions
            .iter()
            .map(|partition| call.coordinator_code(&verify(partition), 2))
            .collect();
    }
    let add = TransactionChange::Add {
        session,
        partitions,
        group: None,
    };
    vec![call.coordinator_code(&call.change_transaction(id, [add]).await, 2); found.len()]
}

fn find_partitions(
    call: &Call<'_>,
    transaction: &AddPartitionsToTxnTransaction,
) -> Vec<Result<PartitionId, Refusal>> {
    let state = call.node.journal.state();
    let allowed = call.check(
        &state,
        Operation::Write,
        Guarded::TransactionalId(&transaction.transactional_id),
    );
    let mut found = Vec::new();
    for wanted in &transaction.topics {
        let topic = allowed
            .clone()
            .and(call.topic(&state, Operation::Write, &wanted.name, None));
        found.extend(
            wanted
                .partitions
                .iter()
                .map(|&index| topic.clone()?.existing_partition_id(index)),
        );
    }
    found
}
