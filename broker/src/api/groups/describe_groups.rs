//! DescribeGroups, versions 0 to 6, for classic groups.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse, GroupId};

use super::lake_group_exists;
use crate::api::{Call, distinct, text};
use crate::group::{ClassicGroup, Group};
use crate::lake::LAKE_GROUP;
use crate::state::{Guarded, Operation};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    let groups = call.node.groups.inspect(|groups, state| {
        let describe = |id: GroupId| {
            let described = DescribedGroup::default().with_group_id(id.clone());
            if let Err(denied) = call.check(state, Operation::Describe, Guarded::Group(&id)) {
                return described.with_error_code(denied.code());
            }
            let operations = call.operations_if(
                request.include_authorized_operations,
                state,
                Guarded::Group(&id),
            );
            let known = |state: &'static str, protocol_type: &str| {
                described
                    .clone()
                    .with_group_state(state.into())
                    .with_protocol_type(text(protocol_type))
                    .with_authorized_operations(operations)
            };
            match groups.by_id.get(id.as_str()) {
                _ if !groups.coordinates(&id) => {
                    described.with_error_code(ResponseError::NotCoordinator.code())
                }
                Some(group @ Group::Classic(classic)) => {
                    known(group.state_name(), group.protocol_type())
                        .with_protocol_data(text(classic.settled_protocol().unwrap_or_default()))
                        .with_members(members(classic))
                }
                None if id.as_str() == LAKE_GROUP && lake_group_exists(state) => {
                    known("Empty", "consumer")
                }
                // Only from version 6 is a missing group an error (KIP-1043).
                _ if call.version < 6 => known("Dead", ""),
                _ => described
                    .with_group_state("Dead".into())
                    .with_error_code(ResponseError::GroupIdNotFound.code())
                    .with_error_message(Some(text(format!("Group {} not found.", id.as_str())))),
            }
        };
        distinct(request.groups, Clone::clone)
            .map(describe)
            .collect()
    });
    DescribeGroupsResponse::default().with_groups(groups)
}

/// What members subscribe to is shown only while the group is stable.
fn members(group: &ClassicGroup) -> Vec<DescribedGroupMember> {
    let members = group.members().map(|(id, member)| {
        let metadata = group
            .settled_protocol()
            .and_then(|protocol| member.metadata(protocol));
        DescribedGroupMember::default()
            .with_member_id(text(id))
            .with_group_instance_id(member.client.instance_id.as_ref().map(text))
            .with_client_id(text(&member.client.client_id))
            .with_client_host(text(&member.client.host))
            .with_member_metadata(metadata.unwrap_or_default())
            .with_member_assignment(member.assignment.clone())
    });
    members.collect()
}
