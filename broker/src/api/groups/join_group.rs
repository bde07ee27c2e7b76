//! JoinGroup, versions 0 to 9.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use uuid::Uuid;

use super::{member_client, timeout};
use crate::api::{Call, text};
use crate::group::{Join, Joined};
use crate::state::{ClassicMember, Guarded, Operation, Protocol};

/// How much of a client id or instance id opens a member id.
const MAX_PREFIX_BYTES: usize = 255;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: JoinGroupRequest,
) -> JoinGroupResponse {
    if let Err(denied) = call
        .demand(Operation::Read, Guarded::Group(&request.group_id))
        .await
    {
        return JoinGroupResponse::default()
            .with_protocol_name(call.since(7, None, Some(text(""))))
            .with_error_code(denied.code());
    }
    let prefix = request
        .group_instance_id
        .as_ref()
        .unwrap_or(&call.client_id);
    let fresh_id = format!(
        "{}-{}",
        &prefix[..prefix.floor_char_boundary(MAX_PREFIX_BYTES)],
        Uuid::new_v4()
    );
    let protocols = request.protocols.iter().map(|protocol| Protocol {
        name: protocol.name.to_string(),
        // A copy, or the member would keep the connection's whole read buffer alive.
        metadata: Bytes::copy_from_slice(&protocol.metadata),
    });
    let member = ClassicMember {
        client: member_client(call, request.group_instance_id.as_ref()),
        session_timeout: timeout(request.session_timeout_ms),
        rebalance_timeout: timeout(call.since(
            1,
            request.rebalance_timeout_ms,
            request.session_timeout_ms,
        )),
        protocols: protocols.collect(),
        assignment: Bytes::new(),
    };
    let join = Join {
        member_id: request.member_id.to_string(),
        fresh_id: fresh_id.clone(),
        protocol_type: request.protocol_type.to_string(),
        member,
        takes_id_first: call.version >= 4,
        can_skip_assignment: call.version >= 9,
        initial_delay: call.node.initial_rebalance_delay,
    };
    match call.node.groups.join(&request.group_id, join).await {
        Ok(joined) => respond(joined),
        Err(error) => JoinGroupResponse::default()
            .with_error_code(error.code())
            .with_protocol_name(call.since(7, None, Some(text(""))))
            .with_member_id(if error == ResponseError::MemberIdRequired {
                text(fresh_id)
            } else {
                request.member_id
            }),
    }
}

fn respond(joined: Joined) -> JoinGroupResponse {
    let members = joined
        .members
        .into_iter()
        .map(|(id, instance_id, metadata)| {
            JoinGroupResponseMember::default()
                .with_member_id(text(id))
                .with_group_instance_id(instance_id.map(text))
                .with_metadata(metadata)
        });
    JoinGroupResponse::default()
        .with_generation_id(joined.generation)
        .with_protocol_type(joined.protocol_type.map(text))
        .with_protocol_name(Some(text(joined.protocol_name.unwrap_or_default())))
        .with_leader(text(joined.leader))
        .with_skip_assignment(joined.skip_assignment)
        .with_member_id(text(joined.member_id))
        .with_members(members.collect())
}
