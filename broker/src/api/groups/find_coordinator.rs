//! FindCoordinator, versions 0 to 6. The one broker coordinates every group and transaction.

use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use crate::api::error::Verdict;
use crate::api::{Call, text};
use crate::node::NODE_ID;
use crate::state::Refusal;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let found = match request.key_type {
        GROUP | TRANSACTION => Ok((
            NODE_ID,
            text(&call.client.broker.host),
            i32::from(call.client.broker.port),
        )),
        _ => Err(Refusal::InvalidRequest(
            "only groups and transactions have a coordinator".into(),
        )),
    };
    let (code, message) = (found.code(), found.message());
    let (node_id, host, port) = found.unwrap_or((-1, text(""), -1));
    if call.version < 4 {
        let response = FindCoordinatorResponse::default()
            .with_error_code(code)
            .with_error_message(message);
        return response
            .with_node_id(node_id.into())
            .with_host(host)
            .with_port(port);
    }
    let coordinator = Coordinator::default()
        .with_node_id(node_id.into())
        .with_host(host)
        .with_port(port)
        .with_error_code(code)
        .with_error_message(message);
    let coordinators = request
        .coordinator_keys
        .into_iter()
        .map(|key| coordinator.clone().with_key(key));
    FindCoordinatorResponse::default().with_coordinators(coordinators.collect())
}
