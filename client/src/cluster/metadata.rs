//! Topics, partitions and their leaders.

use std::collections::{BTreeMap, HashMap};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{BrokerId, MetadataRequest};
use serde::Serialize;

use super::{Client, address};
use crate::error::{check, only};
use crate::protocol::text;
use crate::{Error, Result, TopicPartition};

/// A cluster, as it describes itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ClusterInfo {
    /// The cluster's id.
    pub cluster_id: Option<String>,
    /// The address of each live broker, by its id.
    pub brokers: BTreeMap<i32, String>,
}

/// A topic, as the cluster describes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TopicInfo {
    /// The topic's name.
    pub name: String,
    /// Whether the cluster keeps it for its own use.
    pub internal: bool,
    /// Its partitions, in order.
    pub partitions: Vec<PartitionInfo>,
}

/// Where a partition lives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PartitionInfo {
    /// The partition's number.
    pub partition: i32,
    /// The broker that serves it, if one does.
    pub leader: Option<i32>,
    /// The brokers that hold it.
    pub replicas: Vec<i32>,
    /// Those of them that are up to date.
    pub in_sync_replicas: Vec<i32>,
}

impl TopicInfo {
    /// The name of each partition.
    pub fn topic_partitions(&self) -> Vec<TopicPartition> {
        let name = |info: &PartitionInfo| TopicPartition::new(&*self.name, info.partition);
        self.partitions.iter().map(name).collect()
    }

    /// The partitions with these numbers, or all of them if none is given.
    pub fn select(&self, numbers: &[i32]) -> Result<Vec<TopicPartition>> {
        let mut partitions = self.topic_partitions();
        if let Some(number) = numbers
            .iter()
            .find(|it| !(0..partitions.len() as i32).contains(it))
        {
            return Err(Error::UnknownPartition(TopicPartition::new(
                &*self.name,
                *number,
            )));
        }
        partitions.retain(|source| numbers.is_empty() || numbers.contains(&source.partition));
        Ok(partitions)
    }
}

/// What the cluster last said of itself.
#[derive(Debug, Default)]
pub(super) struct Layout {
    cluster: ClusterInfo,
    leaders: HashMap<TopicPartition, i32>,
}

impl Layout {
    pub(super) fn broker_addresses(&self) -> Vec<String> {
        self.cluster.brokers.values().cloned().collect()
    }

    fn leader(&self, source: &TopicPartition) -> Option<String> {
        self.cluster.brokers.get(self.leaders.get(source)?).cloned()
    }
}

impl Client {
    /// The cluster's id and brokers.
    pub async fn cluster(&self) -> Result<ClusterInfo> {
        self.retry(|| self.describe_cluster()).await
    }

    /// Asks once about the cluster.
    pub(crate) async fn describe_cluster(&self) -> Result<ClusterInfo> {
        self.metadata(&MetadataRequest::default().with_topics(Some(Vec::new())))
            .await?;
        Ok(self.shared.layout.lock().cluster.clone())
    }

    /// Every topic, by name.
    pub async fn topics(&self) -> Result<Vec<TopicInfo>> {
        let request = MetadataRequest::default().with_topics(None);
        let topics = self.retry(|| self.metadata(&request)).await?;
        let mut topics: Vec<_> = topics.into_iter().flatten().collect();
        topics.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(topics)
    }

    /// One topic. Asking does not create it.
    pub async fn topic(&self, name: &str) -> Result<TopicInfo> {
        match self.retry(|| self.look_up(name)).await? {
            Some(topic) => Ok(topic),
            None => Err(Error::UnknownTopic(name.to_owned())),
        }
    }

    /// One topic, which the broker creates first if it makes topics on first use.
    pub(crate) async fn topic_or_create(&self, name: &str) -> Result<TopicInfo> {
        let request = request_for(name).with_allow_auto_topic_creation(true);
        // Kafka answers "unknown" both while it creates the topic and when it never will.
        let found = self.retry(|| async { only(self.metadata(&request).await?)? });
        found.await.map_err(|error| error.about_topic(name))
    }

    /// Asks once about a topic.
    pub(crate) async fn look_up(&self, name: &str) -> Result<Option<TopicInfo>> {
        match only(self.metadata(&request_for(name)).await?)? {
            Err(error) if error.code() == Some(ResponseError::UnknownTopicOrPartition) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The address of a partition's leader, as last heard.
    pub(crate) fn known_leader(&self, source: &TopicPartition) -> Option<String> {
        self.shared.layout.lock().leader(source)
    }

    /// The address of a partition's leader. The cluster is asked once if it is not known.
    pub(crate) async fn leader(&self, source: &TopicPartition) -> Result<String> {
        if let Some(address) = self.known_leader(source) {
            return Ok(address);
        }
        let code = match self.look_up(&source.topic).await? {
            Some(_) => ResponseError::LeaderNotAvailable,
            None => ResponseError::UnknownTopicOrPartition,
        };
        self.known_leader(source).ok_or_else(|| Error::Broker {
            code,
            message: Some(format!("no broker serves {source}")),
        })
    }

    /// Makes the next use of a partition ask who leads it.
    pub(crate) fn forget_leader(&self, source: &TopicPartition) {
        self.shared.layout.lock().leaders.remove(source);
    }

    async fn metadata(&self, request: &MetadataRequest) -> Result<Vec<Result<TopicInfo>>> {
        let response = self.ask_any(request).await?;
        let topics: Vec<_> = response.topics.iter().map(topic_info).collect();
        let mut layout = self.shared.layout.lock();
        let brokers = response.brokers.iter();
        layout.cluster.cluster_id = response.cluster_id.as_deref().map(str::to_owned);
        layout.cluster.brokers = brokers
            .map(|broker| (*broker.node_id, address::join(&broker.host, broker.port)))
            .collect();
        for topic in topics.iter().flatten() {
            for (source, info) in topic.topic_partitions().into_iter().zip(&topic.partitions) {
                match info.leader {
                    Some(leader) => layout.leaders.insert(source, leader),
                    None => layout.leaders.remove(&source),
                };
            }
        }
        Ok(topics)
    }
}

fn request_for(name: &str) -> MetadataRequest {
    let topic = MetadataRequestTopic::default().with_name(Some(text(name)));
    MetadataRequest::default()
        .with_topics(Some(vec![topic]))
        .with_allow_auto_topic_creation(false)
}

fn topic_info(topic: &MetadataResponseTopic) -> Result<TopicInfo> {
    let name = topic.name.as_ref().map_or("", |name| name.as_str());
    if topic.error_code == ResponseError::InvalidTopicException.code() {
        return Err(Error::Broker {
            code: ResponseError::InvalidTopicException,
            message: Some(format!(
                "{name:?} is not a topic name: use 1 to 249 letters, digits, '.', '_' and '-'"
            )),
        });
    }
    check(topic.error_code)?;
    let ids = |brokers: &[BrokerId]| brokers.iter().map(|id| id.0).collect();
    let mut partitions: Vec<_> = (topic.partitions.iter())
        .map(|partition| PartitionInfo {
            partition: partition.partition_index,
            leader: Some(*partition.leader_id).filter(|id| *id >= 0),
            replicas: ids(&partition.replica_nodes),
            in_sync_replicas: ids(&partition.isr_nodes),
        })
        .collect();
    if partitions.is_empty() {
        return Err(ResponseError::LeaderNotAvailable.into());
    }
    partitions.sort_by_key(|info| info.partition);
    Ok(TopicInfo {
        name: name.to_owned(),
        internal: topic.is_internal,
        partitions,
    })
}
