//! ListTransactions, versions 0 to 2.

use std::collections::HashSet;

use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{
    ListTransactionsRequest, ListTransactionsResponse, TransactionalId,
};

use crate::api::cluster::own_id;
use crate::api::{Call, text};
use crate::clock::now_ms;
use crate::group::compile_pattern;
use crate::state::{Duty, Guarded, Operation};

/// Every state that Kafka has. A transaction of ours is only ever in the first four.
const STATES: [&str; 8] = [
    "Empty",
    "Ongoing",
    "CompleteCommit",
    "CompleteAbort",
    "PrepareCommit",
    "PrepareAbort",
    "PrepareEpochFence",
    "Dead",
];

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    let response = ListTransactionsResponse::default();
    let pattern = request
        .transactional_id_pattern
        .as_deref()
        .filter(|pattern| !pattern.is_empty());
    let pattern = match pattern.map(compile_pattern).transpose() {
        Ok(pattern) => pattern,
        Err(error) => return response.with_error_code(error.code()),
    };
    let states: HashSet<_> = request
        .state_filters
        .iter()
        .map(|state| state.as_str())
        .collect();
    let producers: HashSet<_> = request.producer_id_filters.iter().map(|id| **id).collect();
    let now = now_ms();

    let state = call.node.journal.state();
    let listed = state.transactions().iter().filter_map(|(id, transactor)| {
        let (phase, producer_id) = (
            format!("{:?}", transactor.phase),
            transactor.session.producer_id,
        );
        // A client asks every broker, and adds up their answers.
        let wanted = state.roster().holder(Duty::named(id)) == own_id(call)
            && call.may(&state, Operation::Describe, Guarded::TransactionalId(id))
            && (states.is_empty() || states.contains(phase.as_str()))
            && (producers.is_empty() || producers.contains(&producer_id))
            && (request.duration_filter < 0
                || now - transactor.started_at > request.duration_filter)
            && pattern.as_ref().is_none_or(|pattern| pattern.is_match(id));
        wanted.then(|| {
            TransactionState::default()
                .with_transactional_id(TransactionalId(text(id)))
                .with_producer_id(producer_id.into())
                .with_transaction_state(text(phase))
        })
    });
    let unknown = request
        .state_filters
        .iter()
        .filter(|state| !STATES.contains(&state.as_str()));
    response
        .with_transaction_states(listed.collect())
        .with_unknown_state_filters(unknown.cloned().collect())
}
