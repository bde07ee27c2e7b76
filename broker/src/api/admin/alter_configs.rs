//! AlterConfigs, versions 0 to 2: the configs that are not named go back to their defaults.

use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::incremental_alter_configs::{Alteration, SET, Unnamed, alter_all};
use crate::api::Call;
use crate::api::error::Verdict;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: AlterConfigsRequest,
) -> AlterConfigsResponse {
    let alterations = request.resources.iter().map(|resource| Alteration {
        resource_type: resource.resource_type,
        name: &resource.resource_name,
        configs: resource
            .configs
            .iter()
            .map(|config| (&config.name, SET, config.value.as_ref()))
            .collect(),
    });
    let outcomes = alter_all(
        call,
        alterations.collect(),
        Unnamed::Reset,
        request.validate_only,
    )
    .await;
    let answers = request
        .resources
        .iter()
        .zip(outcomes)
        .map(|(resource, outcome)| {
            AlterConfigsResourceResponse::default()
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name.clone())
                .with_error_code(outcome.code())
                .with_error_message(outcome.message())
        });
    AlterConfigsResponse::default().with_responses(answers.collect())
}
