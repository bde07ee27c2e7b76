//! Creates, changes and deletes topics.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeConfigsRequest,
    IncrementalAlterConfigsRequest,
};
use kafka_protocol::protocol::{Request, StrBytes};
use serde::Serialize;

use crate::error::{check_explained, only};
use crate::protocol::{millis, text};
use crate::{Client, Result, TopicInfo};

const TOPIC_RESOURCE: i8 = 2;
const SET_ON_TOPIC: i8 = 1;
const SET: i8 = 0;
const DELETE: i8 = 1;
const BROKER_DEFAULT: i16 = -1;

/// What a topic is created with. The default leaves everything to the broker.
#[derive(Clone, Debug, Default)]
pub struct NewTopic {
    /// The number of partitions.
    pub partitions: Option<i32>,
    /// The number of copies of each.
    pub replication_factor: Option<i16>,
    /// Names and values, such as `retention.ms`.
    pub configs: Vec<(String, String)>,
}

/// One of a topic's configs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TopicConfig {
    /// Its name.
    pub name: String,
    /// Its value, unless it has none or is secret.
    pub value: Option<String>,
    /// Whether the value comes from the broker, not from the topic.
    pub is_default: bool,
}

impl Client {
    /// Creates a topic, and waits until the cluster describes it.
    pub async fn create_topic(&self, name: &str, topic: &NewTopic) -> Result<TopicInfo> {
        let configs = topic.configs.iter().map(|(name, value)| {
            CreatableTopicConfig::default()
                .with_name(text(name))
                .with_value(Some(text(value)))
        });
        let creatable = CreatableTopic::default()
            .with_name(text(name))
            .with_num_partitions(topic.partitions.unwrap_or(BROKER_DEFAULT.into()))
            .with_replication_factor(topic.replication_factor.unwrap_or(BROKER_DEFAULT))
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default()
            .with_topics(vec![creatable])
            .with_timeout_ms(millis(self.timeout()));
        let created = only(self.change(&request).await?.topics)?;
        check_explained(created.error_code, &created.error_message)?;
        self.wait_for_partitions(name, 1).await
    }

    /// Grows a topic to `total` partitions. Keys then map to other partitions than before.
    pub async fn add_partitions(&self, name: &str, total: i32) -> Result<TopicInfo> {
        let topic = CreatePartitionsTopic::default()
            .with_name(text(name))
            .with_count(total)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(millis(self.timeout()));
        let grown = only(self.change(&request).await?.results)?;
        check_topic(name, grown.error_code, &grown.error_message)?;
        self.wait_for_partitions(name, total).await
    }

    /// Deletes a topic. On lake its Parquet files stay; [`purge`](Self::purge) deletes those too.
    pub async fn delete_topic(&self, name: &str) -> Result<()> {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![text(name)])
            .with_timeout_ms(millis(self.timeout()));
        let deleted = only(self.change(&request).await?.responses)?;
        check_topic(name, deleted.error_code, &deleted.error_message)
    }

    /// Every config of a topic, by name.
    pub async fn topic_configs(&self, name: &str) -> Result<Vec<TopicConfig>> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(name))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let described = only(self.retry(|| self.ask_any(&request)).await?.results)?;
        check_topic(name, described.error_code, &described.error_message)?;
        let mut configs: Vec<_> = (described.configs.into_iter())
            .map(|config| TopicConfig {
                name: config.name.to_string(),
                value: config.value.as_deref().map(str::to_owned),
                is_default: config.config_source != SET_ON_TOPIC,
            })
            .collect();
        configs.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(configs)
    }

    /// Sets configs of a topic, all or none. One without a value goes back to its default.
    pub async fn alter_topic(&self, name: &str, changes: &[(&str, Option<&str>)]) -> Result<()> {
        let configs = changes.iter().map(|(name, value)| {
            AlterableConfig::default()
                .with_name(text(name))
                .with_config_operation(if value.is_some() { SET } else { DELETE })
                .with_value(value.map(text))
        });
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(name))
            .with_configs(configs.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        let altered = only(self.change(&request).await?.responses)?;
        check_topic(name, altered.error_code, &altered.error_message)
    }

    /// Sends a change once: a second attempt would be refused if the first had gone through.
    /// Any broker passes it on to the controller (KIP-590).
    async fn change<R: Request>(&self, request: &R) -> Result<R::Response> {
        let connection = self.retry(|| self.any_connection()).await?;
        connection.send(request, self.timeout()).await
    }

    async fn wait_for_partitions(&self, name: &str, count: i32) -> Result<TopicInfo> {
        let attempt = || async {
            let topic = self.look_up(name).await?;
            let grown = topic.filter(|topic| topic.partitions.len() as i32 >= count);
            grown.ok_or(Code::LeaderNotAvailable.into())
        };
        self.retry(attempt).await
    }
}

fn check_topic(name: &str, code: i16, message: &Option<StrBytes>) -> Result<()> {
    check_explained(code, message).map_err(|error| error.about_topic(name))
}
