//! CreateAcls, versions 1 to 3. A principal or a host that could match nobody is refused.

use futures_util::future::join_all;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};
use tracing::info;

use super::demand_acls;
use crate::api::Call;
use crate::api::error::Verdict;
use crate::state::{Acl, AclRule, Entry, Operation, Refusal};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: CreateAclsRequest,
) -> CreateAclsResponse {
    let allowed = demand_acls(call, Operation::Alter).await;
    let creations: Vec<_> = request
        .creations
        .iter()
        .map(|wanted| create(call, allowed.clone(), wanted))
        .collect();
    let results = join_all(creations).await.into_iter().map(|created| {
        AclCreationResult::default()
            .with_error_code(created.code())
            .with_error_message(created.message())
    });
    CreateAclsResponse::default().with_results(results.collect())
}

async fn create(
    call: &Call<'_>,
    allowed: Result<(), Refusal>,
    wanted: &AclCreation,
) -> Result<(), Refusal> {
    allowed?;
    let acl = Acl {
        resource_type: wanted.resource_type,
        pattern_type: wanted.resource_pattern_type,
        name: wanted.resource_name.to_string(),
        rule: AclRule {
            principal: wanted.principal.to_string(),
            host: wanted.host.to_string(),
            operation: wanted.operation,
            permission: wanted.permission_type,
        },
    };
    acl.check()?;
    call.node
        .journal
        .commit(Entry::AddAcl(acl.clone().into()))
        .await?;
    info!("{} added an ACL: {acl}", call.sender());
    Ok(())
}
