//! IncrementalAlterConfigs, versions 0 and 1, for topics and groups. The broker's are refused.

use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};
use kafka_protocol::protocol::StrBytes;

use super::named_twice;
use super::resource::{Operation, Resource};
use crate::api::error::Verdict;
use crate::api::{Call, repeated};
use crate::state::{self, Entry, Refusal, State};

pub(super) const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// What a request asks of one resource.
pub(super) struct Alteration<'a> {
    pub(super) resource_type: i8,
    pub(super) name: &'a StrBytes,
    /// Each config's name, operation and value.
    pub(super) configs: Vec<(&'a StrBytes, i8, Option<&'a StrBytes>)>,
}

/// What becomes of the configs that a request does not name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unnamed {
    Keep,
    Reset,
}

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let alterations = request.resources.iter().map(|resource| Alteration {
        resource_type: resource.resource_type,
        name: &resource.resource_name,
        configs: resource
            .configs
            .iter()
            .map(|config| (&config.name, config.config_operation, config.value.as_ref()))
            .collect(),
    });
    let outcomes = alter_all(
        call,
        alterations.collect(),
        Unnamed::Keep,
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
    IncrementalAlterConfigsResponse::default().with_responses(answers.collect())
}

/// Carries out each alteration, whole or not at all.
pub(super) async fn alter_all(
    call: &Call<'_>,
    alterations: Vec<Alteration<'_>>,
    unnamed: Unnamed,
    validate_only: bool,
) -> Vec<Result<(), Refusal>> {
    let repeated = repeated(
        alterations
            .iter()
            .map(|each| (each.resource_type, each.name)),
    );
    let mut outcomes = Vec::new();
    for alteration in &alterations {
        let entry = match repeated.contains(&(alteration.resource_type, alteration.name)) {
            true => Err(named_twice("resource")),
            false => alteration.entry(call, &call.node.journal.state(), unnamed),
        };
        outcomes.push(match entry {
            Ok(entry) if !validate_only => call.node.alter(entry).await,
            checked => checked.map(drop),
        });
    }
    outcomes
}

impl Alteration<'_> {
    fn entry(&self, call: &Call<'_>, state: &State, unnamed: Unnamed) -> Result<Entry, Refusal> {
        if !repeated(self.configs.iter().map(|(name, ..)| name)).is_empty() {
            return Err(named_twice("config name"));
        }
        let mut operations = Vec::new();
        for (name, operation, value) in &self.configs {
            let operation = match (*operation, value.map(StrBytes::to_string)) {
                (DELETE, _) => Operation::Delete,
                (SET, Some(value)) => Operation::Set(value),
                (APPEND, Some(items)) => Operation::Append(items),
                (SUBTRACT, Some(items)) => Operation::Subtract(items),
                _ => {
                    return Err(Refusal::InvalidRequest(format!(
                        "{name} needs a value and a known operation"
                    )));
                }
            };
            operations.push((name.to_string(), operation));
        }
        let resource = Resource::find(
            call,
            state,
            state::Operation::AlterConfigs,
            self.resource_type,
            self.name,
        )?;
        if unnamed == Unnamed::Reset {
            operations.splice(
                ..0,
                resource
                    .configs(state)
                    .into_keys()
                    .map(|name| (name, Operation::Delete)),
            );
        }
        resource.alter(state, operations)
    }
}
