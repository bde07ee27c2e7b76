//! DescribeAcls, versions 1 to 3.

use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::demand_acls;
use crate::api::{Call, text};
use crate::state::{Acl, AclFilter, Operation};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DescribeAclsRequest,
) -> DescribeAclsResponse {
    let response = DescribeAclsResponse::default();
    if let Err(refusal) = demand_acls(call, Operation::Describe).await {
        return response
            .with_error_code(refusal.code())
            .with_error_message(refusal.message());
    }
    let acls = call.node.journal.state().acls().matching(&AclFilter {
        resource_type: request.resource_type_filter,
        pattern_type: request.pattern_type_filter,
        name: request.resource_name_filter.as_deref(),
        principal: request.principal_filter.as_deref(),
        host: request.host_filter.as_deref(),
        operation: request.operation,
        permission: request.permission_type,
    });
    let same_resource = |a: &Acl, b: &Acl| {
        (a.resource_type, a.pattern_type, &a.name) == (b.resource_type, b.pattern_type, &b.name)
    };
    let resources = acls.chunk_by(same_resource).map(|acls| {
        let rules = acls.iter().map(|Acl { rule, .. }| {
            AclDescription::default()
                .with_principal(text(&rule.principal))
                .with_host(text(&rule.host))
                .with_operation(rule.operation)
                .with_permission_type(rule.permission)
        });
        DescribeAclsResource::default()
            .with_resource_type(acls[0].resource_type)
            .with_pattern_type(acls[0].pattern_type)
            .with_resource_name(text(&acls[0].name))
            .with_acls(rules.collect())
    });
    response
        .with_error_message(None)
        .with_resources(resources.collect())
}
