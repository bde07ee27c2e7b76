//! InitProducerId, versions 0 to 5, for idempotent producers. A transactional id is refused.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use crate::api::Call;
use crate::state::{Entry, Outcome};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let refused = |error: ResponseError| {
        InitProducerIdResponse::default()
            .with_error_code(error.code())
            .with_producer_epoch(-1)
    };
    match &request.transactional_id {
        Some(id) if id.is_empty() => return refused(ResponseError::InvalidRequest),
        Some(_) => return refused(ResponseError::UnsupportedVersion),
        None if (*request.producer_id == -1) != (request.producer_epoch == -1) => {
            return refused(ResponseError::InvalidRequest);
        }
        None => {}
    }
    match call.node.journal.commit(Entry::AllocateProducerId).await {
        Ok(Outcome::ProducerId(id)) => {
            InitProducerIdResponse::default().with_producer_id(id.into())
        }
        _ => refused(ResponseError::CoordinatorLoadInProgress),
    }
}
