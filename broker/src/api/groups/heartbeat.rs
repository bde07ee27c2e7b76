//! Heartbeat, versions 0 to 4.

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::caller;
use crate::api::Call;
use crate::api::error::Verdict;
use crate::state::{Guarded, Operation};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: HeartbeatRequest,
) -> HeartbeatResponse {
    if let Err(denied) = call
        .demand(Operation::Read, Guarded::Group(&request.group_id))
        .await
    {
        return HeartbeatResponse::default().with_error_code(denied.code());
    }
    let caller = caller(
        &request.member_id,
        &request.group_instance_id,
        request.generation_id,
    );
    HeartbeatResponse::default()
        .with_error_code(call.node.groups.heartbeat(&request.group_id, caller).code())
}
