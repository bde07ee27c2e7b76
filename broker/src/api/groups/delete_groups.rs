//! DeleteGroups, versions 0 to 3.

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use crate::api::error::Verdict;
use crate::api::{Call, distinct};
use crate::state::{Guarded, Operation};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DeleteGroupsRequest,
) -> DeleteGroupsResponse {
    let mut response = DeleteGroupsResponse::default();
    for id in distinct(request.groups_names, Clone::clone) {
        let code = match call.demand(Operation::Delete, Guarded::Group(&id)).await {
            Ok(()) => call.node.groups.delete(&id).await.code(),
            Err(denied) => denied.code(),
        };
        response.results.push(
            DeletableGroupResult::default()
                .with_group_id(id)
                .with_error_code(code),
        );
    }
    response
}
