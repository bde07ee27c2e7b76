//! EndTxn, versions 0 to 5. It is answered once every partition and group shows the verdict, so the
//! next transaction never meets CONCURRENT_TRANSACTIONS.

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::{NO_SESSION, session};
use crate::api::Call;
use crate::state::{Guarded, Operation, TransactionChange};

pub(in crate::api) async fn handle(call: &Call<'_>, request: EndTxnRequest) -> EndTxnResponse {
    if let Err(denied) = call
        .demand(
            Operation::Write,
            Guarded::TransactionalId(&request.transactional_id),
        )
        .await
    {
        return EndTxnResponse::default().with_error_code(denied.code());
    }
    let end = TransactionChange::End {
        session: session(request.producer_id, request.producer_epoch),
        version: call.transaction_version(5),
        committed: request.committed,
    };
    let ended = call
        .change_transaction(&request.transactional_id, [end])
        .await;
    let code = call.coordinator_code(&ended, 2);
    let next = call.since(5, ended.unwrap_or(NO_SESSION), NO_SESSION);
    EndTxnResponse::default()
        .with_error_code(code)
        .with_producer_id(next.producer_id.into())
        .with_producer_epoch(next.epoch)
}
