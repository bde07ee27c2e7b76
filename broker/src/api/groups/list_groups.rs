//! ListGroups, versions 0 to 5. The lake's progress is listed as an empty group.

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{GroupId, ListGroupsRequest, ListGroupsResponse};
use kafka_protocol::protocol::StrBytes;

use super::lake_group_exists;
use crate::api::{Call, text};
use crate::lake::LAKE_GROUP;
use crate::state::{Guarded, Operation};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: ListGroupsRequest,
) -> ListGroupsResponse {
    let passes = |filter: &[StrBytes], value: &str| {
        filter.is_empty()
            || filter
                .iter()
                .any(|wanted| wanted.trim().eq_ignore_ascii_case(value))
    };
    let groups = call.node.groups.inspect(|groups_here, state| {
        let sees_all = call.may(state, Operation::Describe, Guarded::Cluster);
        let groups = groups_here.by_id.iter().map(|(id, group)| {
            (
                id.as_str(),
                group.protocol_type(),
                group.state_name(),
                group.kind(),
            )
        });
        groups
            .chain(
                (lake_group_exists(state) && groups_here.coordinates(LAKE_GROUP))
                    .then_some((LAKE_GROUP, "consumer", "Empty", "classic")),
            )
            .filter(|(id, ..)| sees_all || call.may(state, Operation::Describe, Guarded::Group(id)))
            .filter(|(_, _, state, kind)| {
                passes(&request.states_filter, state) && passes(&request.types_filter, kind)
            })
            .map(|(id, protocol_type, state, kind)| {
                ListedGroup::default()
                    .with_group_id(GroupId(text(id)))
                    .with_protocol_type(text(protocol_type))
                    .with_group_state(state.into())
                    .with_group_type(kind.into())
            })
            .collect()
    });
    ListGroupsResponse::default().with_groups(groups)
}
