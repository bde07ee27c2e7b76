//! DescribeConfigs, versions 1 to 4, for topics, groups and the broker. No config has documentation.

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::resource::{DEFAULT, Resource, Setting};
use crate::api::error::Verdict;
use crate::api::{Call, distinct, text};
use crate::state::Operation;
use crate::state::config_specs::ConfigKind;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let state = call.node.journal.state();
    let answer = |wanted: &DescribeConfigsResource| {
        let resource = Resource::find(
            call,
            &state,
            Operation::DescribeConfigs,
            wanted.resource_type,
            &wanted.resource_name,
        );
        let keys = wanted.configuration_keys.as_deref().unwrap_or_default();
        let configs = resource.iter().flat_map(|resource| {
            let settings = resource.settings(call, &state).into_iter();
            let settings = settings
                .filter(|setting| keys.is_empty() || keys.iter().any(|key| key == setting.name));
            settings.map(|setting| {
                describe(setting, request.include_synonyms).with_read_only(resource.is_read_only())
            })
        });
        DescribeConfigsResult::default()
            .with_error_code(resource.code())
            .with_error_message(resource.message())
            .with_resource_type(wanted.resource_type)
            .with_resource_name(wanted.resource_name.clone())
            .with_configs(configs.collect())
    };
    let resources = distinct(&request.resources, |wanted| {
        (wanted.resource_type, wanted.resource_name.clone())
    });
    DescribeConfigsResponse::default().with_results(resources.map(answer).collect())
}

fn describe(setting: Setting, with_synonyms: bool) -> DescribeConfigsResourceResult {
    let own = (setting.source != DEFAULT).then_some((
        setting.name,
        setting.value.as_str(),
        setting.source,
    ));
    let synonyms = own
        .into_iter()
        .chain(setting.fallback.map(|(name, value)| (name, value, DEFAULT)));
    let synonyms = synonyms
        .filter(|_| with_synonyms)
        .map(|(name, value, source)| {
            DescribeConfigsSynonym::default()
                .with_name(name.into())
                .with_value(Some(text(value)))
                .with_source(source)
        });
    let config_type = match setting.kind {
        ConfigKind::Boolean => 1,
        ConfigKind::BooleanOrAuto | ConfigKind::OneOf(_) | ConfigKind::Partitioning => 2,
        ConfigKind::Int { .. } => 3,
        ConfigKind::Long { .. } => 5,
        ConfigKind::Ratio => 6,
        ConfigKind::List | ConfigKind::ListOf(_) => 7,
    };
    DescribeConfigsResourceResult::default()
        .with_name(setting.name.into())
        .with_value(Some(text(&setting.value)))
        .with_config_source(setting.source)
        .with_synonyms(synonyms.collect())
        .with_config_type(config_type)
        .with_documentation(None)
}
