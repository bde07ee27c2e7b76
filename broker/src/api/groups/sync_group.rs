//! SyncGroup, versions 0 to 5.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::caller;
use crate::api::{Call, text};
use crate::state::{Guarded, Operation};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: SyncGroupRequest,
) -> SyncGroupResponse {
    if let Err(denied) = call
        .demand(Operation::Read, Guarded::Group(&request.group_id))
        .await
    {
        return SyncGroupResponse::default().with_error_code(denied.code());
    }
    let caller = caller(
        &request.member_id,
        &request.group_instance_id,
        request.generation_id,
    );
    let protocol = (
        request.protocol_type.as_deref(),
        request.protocol_name.as_deref(),
    );
    let assignments = request.assignments.iter().map(|each| {
        (
            each.member_id.to_string(),
            Bytes::copy_from_slice(&each.assignment),
        )
    });
    let synced = match protocol {
        // From version 5 a member must name the protocol (KIP-559).
        (None, _) | (_, None) if call.version >= 5 => Err(ResponseError::InconsistentGroupProtocol),
        _ => {
            call.node
                .groups
                .sync(&request.group_id, caller, protocol, assignments.collect())
                .await
        }
    };
    match synced {
        Ok(synced) => SyncGroupResponse::default()
            .with_protocol_type(synced.protocol_type.map(text))
            .with_protocol_name(synced.protocol_name.map(text))
            .with_assignment(synced.assignment),
        Err(error) => SyncGroupResponse::default().with_error_code(error.code()),
    }
}
