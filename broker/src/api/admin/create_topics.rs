//! CreateTopics, versions 2 to 7.
//!
//! A replication factor above 1 is accepted, since durability comes from the store. The topic is
//! then described with its one replica.

use futures_util::future::join_all;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::resource::{Resource, Setting};
use super::{check_replicas, named_twice};
use crate::api::error::Verdict;
use crate::api::{Call, distinct, repeated, text};
use crate::state::config_specs::TOPIC_CONFIGS;
use crate::state::{Configs, Guarded, Operation, Refusal, TopicId};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: CreateTopicsRequest,
) -> CreateTopicsResponse {
    let repeated = repeated(request.topics.iter().map(|topic| &topic.name));
    let topics = distinct(&request.topics, |topic| topic.name.clone()).map(async |topic| {
        let created = match repeated.contains(&topic.name) {
            true => Err(named_twice("topic name")),
            false => create(call, topic, request.validate_only).await,
        };
        let (code, message) = (created.code(), created.message());
        created
            .unwrap_or_default()
            .with_name(topic.name.clone())
            .with_error_code(code)
            .with_error_message(message)
    });
    let topics: Vec<_> = topics.collect();
    CreateTopicsResponse::default().with_topics(join_all(topics).await)
}

async fn create(
    call: &Call<'_>,
    topic: &CreatableTopic,
    validate_only: bool,
) -> Result<CreatableTopicResult, Refusal> {
    call.check_creation(&call.node.journal.state(), &topic.name)?;
    let partition_count = match (topic.assignments.len(), topic.num_partitions) {
        (0, -1) => call.node.default_partitions,
        (0, count) => count,
        (assigned, _) => assigned as i32,
    };
    call.node
        .journal
        .state()
        .check_new_topic(&topic.name, partition_count)?;
    let configs = configs(topic)?;
    check_placement(call.node.journal.state().roster(), topic)?;
    let id = match validate_only {
        true => TopicId::random(),
        false => {
            call.node
                .create_topic(&topic.name, partition_count, configs.clone())
                .await?
        }
    };
    let readable = call
        .demand(Operation::DescribeConfigs, Guarded::Topic(&topic.name))
        .await;
    if let Err(denied) = readable {
        let result = CreatableTopicResult::default().with_topic_id(id.0);
        return Ok(result.with_topic_config_error_code(call.since(5, denied.code(), 0)));
    }
    let describe = |setting: Setting| {
        CreatableTopicConfigs::default()
            .with_name(text(setting.name))
            .with_value(Some(text(setting.value)))
            .with_config_source(setting.source)
    };
    let described = Resource::Topic(id)
        .settings_from(&configs)
        .into_iter()
        .map(describe)
        .collect();
    let result = CreatableTopicResult::default()
        .with_topic_id(id.0)
        .with_num_partitions(partition_count)
        .with_replication_factor(1);
    Ok(result.with_configs(Some(call.since(5, described, Vec::new()))))
}

fn configs(topic: &CreatableTopic) -> Result<Configs, Refusal> {
    let mut configs = Configs::new();
    for config in &topic.configs {
        let null = || {
            Refusal::InvalidConfig(format!(
                "Null value not supported for topic configs: {}",
                config.name
            ))
        };
        configs.insert(
            config.name.to_string(),
            config.value.as_ref().ok_or_else(null)?.to_string(),
        );
    }
    TOPIC_CONFIGS.check(&configs).map(|()| configs)
}

fn check_placement(roster: &crate::state::Roster, topic: &CreatableTopic) -> Result<(), Refusal> {
    if topic.assignments.is_empty() {
        let valid = topic.replication_factor == -1 || topic.replication_factor > 0;
        return if valid {
            Ok(())
        } else {
            Err(Refusal::InvalidReplicationFactor)
        };
    }
    if (topic.num_partitions, topic.replication_factor) != (-1, -1) {
        return Err(Refusal::InvalidRequest(
            "with an assignment, the partition count and replication factor must be -1".into(),
        ));
    }
    let mut indexes: Vec<_> = topic
        .assignments
        .iter()
        .map(|assignment| assignment.partition_index)
        .collect();
    indexes.sort_unstable();
    if !indexes.into_iter().eq(0..topic.assignments.len() as i32) {
        return Err(Refusal::InvalidAssignment(
            "the assigned partitions must count from 0 without gaps",
        ));
    }
    topic
        .assignments
        .iter()
        .try_for_each(|assignment| check_replicas(roster, &assignment.broker_ids))
}
