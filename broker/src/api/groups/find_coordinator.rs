//! FindCoordinator, versions 0 to 6.

use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use crate::api::cluster::brokers;
use crate::api::error::Verdict;
use crate::api::{Call, text};
use crate::state::{Duty, Guarded, Operation, Refusal};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let state = call.node.journal.state();
    let brokers = brokers(call, &state);
    let find = |key: StrBytes| {
        let id = state.roster().holder(Duty::named(&key));
        let found = brokers
            .iter()
            .find(|broker| broker.id == id && matches!(request.key_type, GROUP | TRANSACTION))
            .map(|broker| (id, broker.host.clone(), broker.port))
            .ok_or_else(|| {
                Refusal::InvalidRequest("only groups and transactions have a coordinator".into())
            });
        let guarded = match request.key_type {
            TRANSACTION => Guarded::TransactionalId(&key),
            _ => Guarded::Group(&key),
        };
        let found = call.check(&state, Operation::Describe, guarded).and(found);
        let answer = Coordinator::default()
            .with_error_code(found.code())
            .with_error_message(found.message());
        let (id, host, port) = found.unwrap_or((-1, text(""), -1));
        answer
            .with_key(key)
            .with_node_id(id.into())
            .with_host(host)
            .with_port(port)
    };
    if call.version >= 4 {
        let coordinators = request.coordinator_keys.into_iter().map(find);
        return FindCoordinatorResponse::default().with_coordinators(coordinators.collect());
    }
    let found = find(request.key);
    FindCoordinatorResponse::default()
        .with_error_code(found.error_code)
        .with_error_message(found.error_message)
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}
