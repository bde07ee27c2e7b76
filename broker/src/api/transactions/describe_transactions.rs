//! DescribeTransactions, version 0. Groups do not show among the partitions: lake has no
//! `__consumer_offsets`.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, TopicName,
};

use crate::api::groups::by_topic;
use crate::api::{Call, distinct, text};
use crate::state::{Guarded, Operation, State, Transactor};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let state = call.node.journal.state();
    let described = distinct(request.transactional_ids, Clone::clone).map(|id| {
        let refused =
            |error: ResponseError| TransactionState::default().with_error_code(error.code());
        let answer = match state.transactions().get(&id) {
            _ if !call.may(&state, Operation::Describe, Guarded::TransactionalId(&id)) => {
                refused(ResponseError::TransactionalIdAuthorizationFailed)
            }
            Ok(transactor) => describe(call, &state, transactor),
            Err(_) if id.is_empty() => refused(ResponseError::InvalidRequest),
            Err(_) => refused(ResponseError::TransactionalIdNotFound),
        };
        answer.with_transactional_id(id)
    });
    DescribeTransactionsResponse::default().with_transaction_states(described.collect())
}

fn describe(call: &Call<'_>, state: &State, transactor: &Transactor) -> TransactionState {
    let topics = by_topic(&transactor.partitions).filter_map(|(id, indexes)| {
        let name = TopicName(text(&state.topic(id).ok()?.name));
        Some(
            TopicData::default()
                .with_topic(name)
                .with_partitions(indexes),
        )
    });
    TransactionState::default()
        .with_transaction_state(text(format!("{:?}", transactor.phase)))
        .with_transaction_timeout_ms(transactor.timeout_ms)
        .with_transaction_start_time_ms(transactor.started_at)
        .with_producer_id(transactor.session.producer_id.into())
        .with_producer_epoch(transactor.session.epoch)
        .with_topics(
            topics
                .filter(|each| call.may_see(state, &each.topic))
                .collect(),
        )
}
