//! InitProducerId, versions 0 to 5.
//!
//! If the id's last producer left a transaction open, it is aborted within this request. Kafka
//! answers CONCURRENT_TRANSACTIONS meanwhile, and has the client ask again.

use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::{NO_SESSION, session, session_of};
use crate::api::Call;
use crate::state::{Entry, Guarded, Operation, ProducerSession, Refusal, TransactionChange};

/// Kafka's `transaction.max.timeout.ms`.
const MAX_TIMEOUT_MS: i32 = 15 * 60 * 1000;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let granted = grant(call, request).await;
    let code = call.coordinator_code(&granted, 4);
    let ProducerSession { producer_id, epoch } = granted.unwrap_or(NO_SESSION);
    InitProducerIdResponse::default()
        .with_error_code(code)
        .with_producer_id(producer_id.into())
        .with_producer_epoch(epoch)
}

async fn grant(
    call: &Call<'_>,
    request: InitProducerIdRequest,
) -> Result<ProducerSession, Refusal> {
    let claimed = session(request.producer_id, request.producer_epoch);
    if (claimed.producer_id == -1) != (claimed.epoch == -1) {
        return Err(Refusal::InvalidRequest(
            "a producer id and its epoch go together".into(),
        ));
    }
    let journal = &call.node.journal;
    let Some(id) = request.transactional_id else {
        let writes = |who| journal.state().acls().allows_writing_some_topic(who);
        if !call.principal.as_deref().is_none_or(writes) {
            call.demand(Operation::IdempotentWrite, Guarded::Cluster)
                .await?;
        }
        return journal
            .commit(Entry::AllocateProducerId)
            .await
            .map(session_of);
    };
    call.demand(Operation::Write, Guarded::TransactionalId(&id))
        .await?;
    let timeout_ms = request.transaction_timeout_ms;
    if !id.is_empty() && !(1..=MAX_TIMEOUT_MS).contains(&timeout_ms) {
        return Err(Refusal::InvalidTransactionTimeout);
    }
    let resumes = Some(claimed).filter(|claimed| *claimed != NO_SESSION);
    let holder = || {
        journal
            .state()
            .transactions()
            .get(&id)
            .ok()
            .map(|transactor| transactor.session)
    };
    let fence = resumes
        .or_else(holder)
        .map(|session| TransactionChange::Fence { session });
    let init = TransactionChange::Init {
        timeout_ms,
        resumes,
    };
    call.change_transaction(&id, fence.into_iter().chain([init]))
        .await
}
