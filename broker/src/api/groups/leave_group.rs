//! LeaveGroup, versions 0 to 5. From version 3 it names several members, each with its own outcome.

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::caller;
use crate::api::Call;
use crate::api::error::Verdict;
use crate::state::{Guarded, Operation};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: LeaveGroupRequest,
) -> LeaveGroupResponse {
    if let Err(denied) = call
        .demand(Operation::Read, Guarded::Group(&request.group_id))
        .await
    {
        return LeaveGroupResponse::default().with_error_code(denied.code());
    }
    let groups = &call.node.groups;
    if call.version < 3 {
        let left = groups
            .leave(&request.group_id, &[caller(&request.member_id, &None, -1)])
            .await;
        return LeaveGroupResponse::default()
            .with_error_code(left.and_then(|outcomes| outcomes[0]).code());
    }
    let callers: Vec<_> = request
        .members
        .iter()
        .map(|member| caller(&member.member_id, &member.group_instance_id, -1))
        .collect();
    let left = groups.leave(&request.group_id, &callers).await;
    let members = request
        .members
        .iter()
        .zip(left.iter().flatten())
        .map(|(member, outcome)| {
            MemberResponse::default()
                .with_member_id(member.member_id.clone())
                .with_group_instance_id(member.group_instance_id.clone())
                .with_error_code(outcome.code())
        });
    LeaveGroupResponse::default()
        .with_error_code(left.code())
        .with_members(members.collect())
}
