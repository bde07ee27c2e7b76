//! DeleteGroups, versions 0 to 3.

use std::collections::HashSet;

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use crate::api::Call;
use crate::api::error::Verdict;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DeleteGroupsRequest,
) -> DeleteGroupsResponse {
    let mut response = DeleteGroupsResponse::default();
    let mut seen = HashSet::new();
    for id in request.groups_names {
        if seen.insert(id.clone()) {
            let deleted = call.node.groups.delete(&id).await;
            response.results.push(
                DeletableGroupResult::default()
                    .with_group_id(id)
                    .with_error_code(deleted.code()),
            );
        }
    }
    response
}
