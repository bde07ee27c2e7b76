//! ListConfigResources, versions 0 and 1 (KIP-1142). Version 0 lists client metrics, of which there are none.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_config_resources_response::ConfigResource;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::resource::{BROKER, GROUP, TOPIC};
use crate::api::{Call, text};
use crate::state::{Guarded, Operation};

const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: ListConfigResourcesRequest,
) -> ListConfigResourcesResponse {
    if let Err(denied) = call
        .demand(Operation::DescribeConfigs, Guarded::Cluster)
        .await
    {
        return ListConfigResourcesResponse::default().with_error_code(denied.code());
    }
    let types = &request.resource_types;
    if !types
        .iter()
        .all(|each| [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP].contains(each))
    {
        return ListConfigResourcesResponse::default()
            .with_error_code(ResponseError::UnsupportedVersion.code());
    }
    let state = call.node.journal.state();
    let groups = state.group_configs().keys().map(|id| (GROUP, id.clone()));
    let topics = state.topics().map(|topic| (TOPIC, topic.name.clone()));
    let resources = groups
        .chain(state.roster().ids().map(|id| (BROKER, id.to_string())))
        .chain(topics)
        .filter(|(resource_type, _)| {
            call.version > 0 && (types.is_empty() || types.contains(resource_type))
        })
        .map(|(resource_type, name)| {
            ConfigResource::default()
                .with_resource_type(resource_type)
                .with_resource_name(text(name))
        });
    ListConfigResourcesResponse::default().with_config_resources(resources.collect())
}
