//! DeleteAcls, versions 1 to 3. An ACL that several filters match is listed under the first.

use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::delete_acls_response::{
    DeleteAclsFilterResult, DeleteAclsMatchingAcl,
};
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};
use tracing::info;

use super::demand_acls;
use crate::api::error::Verdict;
use crate::api::{Call, text};
use crate::state::{Acl, AclFilter, Entry, Operation, Refusal};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DeleteAclsRequest,
) -> DeleteAclsResponse {
    let allowed = demand_acls(call, Operation::Alter).await;
    let mut response = DeleteAclsResponse::default();
    for filter in &request.filters {
        let deleted = match allowed.clone() {
            Ok(()) => delete(call, filter).await,
            Err(refusal) => Err(refusal),
        };
        response.filter_results.push(
            DeleteAclsFilterResult::default()
                .with_error_code(deleted.code())
                .with_error_message(deleted.message())
                .with_matching_acls(deleted.into_iter().flatten().map(describe).collect()),
        );
    }
    response
}

async fn delete(call: &Call<'_>, filter: &DeleteAclsFilter) -> Result<Vec<Acl>, Refusal> {
    let acls = call.node.journal.state().acls().matching(&AclFilter {
        resource_type: filter.resource_type_filter,
        pattern_type: filter.pattern_type_filter,
        name: filter.resource_name_filter.as_deref(),
        principal: filter.principal_filter.as_deref(),
        host: filter.host_filter.as_deref(),
        operation: filter.operation,
        permission: filter.permission_type,
    });
    let entries = Vec::from_iter(acls.iter().map(|acl| Entry::RemoveAcl(acl.clone().into())));
    for (acl, outcome) in acls.iter().zip(call.node.journal.submit(entries).await?) {
        outcome?;
        info!("{} removed an ACL: {acl}", call.sender());
    }
    Ok(acls)
}

fn describe(acl: Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(acl.resource_type)
        .with_pattern_type(acl.pattern_type)
        .with_resource_name(text(acl.name))
        .with_principal(text(acl.rule.principal))
        .with_host(text(acl.rule.host))
        .with_operation(acl.rule.operation)
        .with_permission_type(acl.rule.permission)
}
