//! AddOffsetsToTxn, versions 0 to 4.

use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::session;
use crate::api::Call;
use crate::state::{Guarded, Operation, TransactionChange};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    if let Err(denied) = call
        .demand(
            Operation::Write,
            Guarded::TransactionalId(&request.transactional_id),
        )
        .await
    {
        return AddOffsetsToTxnResponse::default().with_error_code(denied.code());
    }
    if let Err(denied) = call
        .demand(Operation::Read, Guarded::Group(&request.group_id))
        .await
    {
        return AddOffsetsToTxnResponse::default().with_error_code(denied.code());
    }
    let add = TransactionChange::Add {
        session: session(request.producer_id, request.producer_epoch),
        partitions: Vec::new(),
        group: Some(request.group_id.to_string()),
    };
    let added = call
        .change_transaction(&request.transactional_id, [add])
        .await;
    AddOffsetsToTxnResponse::default().with_error_code(call.coordinator_code(&added, 2))
}
