//! Heartbeat, versions 0 to 4.

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::caller;
use crate::api::Call;
use crate::api::error::Verdict;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: HeartbeatRequest,
) -> HeartbeatResponse {
    let caller = caller(
        &request.member_id,
        &request.group_instance_id,
        request.generation_id,
    );
    HeartbeatResponse::default()
        .with_error_code(call.node.groups.heartbeat(&request.group_id, caller).code())
}
