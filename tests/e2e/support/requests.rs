//! Common requests with sensible fields, and shorthands on [`Connection`] that send them.

use bytes::Bytes;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteRecordsRequest, DeleteTopicsRequest,
    DescribeConfigsRequest, FetchRequest, IncrementalAlterConfigsRequest, InitProducerIdRequest,
    ListOffsetsRequest, MetadataRequest, ProduceRequest,
};

use super::records::{self, Received};
use super::{Connection, text, wait_for};

/// The last version of Produce that names topics; later ones use ids.
pub(crate) const PRODUCE: i16 = 12;
/// The last version of Fetch that names topics.
pub(crate) const FETCH: i16 = 12;
/// The timestamp with which ListOffsets asks for the end offset.
pub(crate) const LATEST: i64 = -1;
/// The timestamp with which ListOffsets asks for the log start offset.
pub(crate) const EARLIEST: i64 = -2;
/// The `timeout_ms` of requests that have one.
pub(crate) const TIMEOUT_MS: i32 = 30_000;

/// Produce with `acks=all`, one batch for each of these partitions.
pub(crate) fn produce(topic: &str, batches: &[(i32, Bytes)]) -> ProduceRequest {
    let partitions = batches.iter().map(|(index, batch)| {
        PartitionProduceData::default()
            .with_index(*index)
            .with_records(Some(batch.clone()))
    });
    let topic = TopicProduceData::default()
        .with_name(text(topic))
        .with_partition_data(partitions.collect());
    ProduceRequest::default()
        .with_acks(-1)
        .with_timeout_ms(TIMEOUT_MS)
        .with_topic_data(vec![topic])
}

/// Fetch that does not wait, from these partitions and offsets.
pub(crate) fn fetch(topic: &str, positions: &[(i32, i64)]) -> FetchRequest {
    let partitions = positions.iter().map(|&(partition, offset)| {
        FetchPartition::default()
            .with_partition(partition)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(1 << 20)
    });
    let topic = FetchTopic::default()
        .with_topic(text(topic))
        .with_partitions(partitions.collect());
    FetchRequest::default()
        .with_min_bytes(1)
        .with_topics(vec![topic])
}

/// ListOffsets for these partitions and timestamps.
pub(crate) fn list_offsets(topic: &str, queries: &[(i32, i64)]) -> ListOffsetsRequest {
    let partitions = queries.iter().map(|&(partition, timestamp)| {
        ListOffsetsPartition::default()
            .with_partition_index(partition)
            .with_timestamp(timestamp)
    });
    let topic = ListOffsetsTopic::default()
        .with_name(text(topic))
        .with_partitions(partitions.collect());
    ListOffsetsRequest::default()
        .with_replica_id((-1).into())
        .with_topics(vec![topic])
}

/// Metadata for these topics, which creates those that are missing.
pub(crate) fn metadata(topics: &[&str]) -> MetadataRequest {
    let topics = topics
        .iter()
        .map(|name| MetadataRequestTopic::default().with_name(Some(text(name))));
    MetadataRequest::default().with_topics(Some(topics.collect()))
}

/// One topic of CreateTopics.
pub(crate) fn new_topic(name: &str, partitions: i32, configs: &[(&str, &str)]) -> CreatableTopic {
    let configs = configs.iter().map(|(name, value)| {
        CreatableTopicConfig::default()
            .with_name(text(name))
            .with_value(Some(text(value)))
    });
    CreatableTopic::default()
        .with_name(text(name))
        .with_num_partitions(partitions)
        .with_replication_factor(1)
        .with_configs(configs.collect())
}

/// CreateTopics.
pub(crate) fn create_topics(topics: Vec<CreatableTopic>) -> CreateTopicsRequest {
    CreateTopicsRequest::default()
        .with_timeout_ms(TIMEOUT_MS)
        .with_topics(topics)
}

/// DeleteTopics by name, in the shape that `version` has.
pub(crate) fn delete_topics(version: i16, names: &[&str]) -> DeleteTopicsRequest {
    let request = DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS);
    let names = names.iter().map(|name| text(name));
    if version < 6 {
        return request.with_topic_names(names.collect());
    }
    request.with_topics(
        names
            .map(|name| DeleteTopicState::default().with_name(Some(name)))
            .collect(),
    )
}

/// DeleteRecords before these partitions' offsets.
pub(crate) fn delete_records(topic: &str, positions: &[(i32, i64)]) -> DeleteRecordsRequest {
    let partitions = positions.iter().map(|&(partition, offset)| {
        DeleteRecordsPartition::default()
            .with_partition_index(partition)
            .with_offset(offset)
    });
    let topic = DeleteRecordsTopic::default()
        .with_name(text(topic))
        .with_partitions(partitions.collect());
    DeleteRecordsRequest::default()
        .with_timeout_ms(TIMEOUT_MS)
        .with_topics(vec![topic])
}

/// The resource type of topics in the config requests.
pub(crate) const TOPIC_RESOURCE: i8 = 2;

/// The operations of IncrementalAlterConfigs.
pub(crate) mod operation {
    pub(crate) const SET: i8 = 0;
    pub(crate) const DELETE: i8 = 1;
    pub(crate) const APPEND: i8 = 2;
    pub(crate) const SUBTRACT: i8 = 3;
}

/// DescribeConfigs for these configs of a topic.
pub(crate) fn describe_configs(topic: &str, names: &[&str]) -> DescribeConfigsRequest {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(TOPIC_RESOURCE)
        .with_resource_name(text(topic))
        .with_configuration_keys(Some(names.iter().map(|name| text(name)).collect()));
    DescribeConfigsRequest::default().with_resources(vec![resource])
}

/// IncrementalAlterConfigs of a topic; each change is an [`operation`], a name and a value.
pub(crate) fn alter_configs(
    topic: &str,
    changes: &[(i8, &str, &str)],
) -> IncrementalAlterConfigsRequest {
    let configs = changes.iter().map(|&(operation, name, value)| {
        AlterableConfig::default()
            .with_config_operation(operation)
            .with_name(text(name))
            .with_value(Some(text(value)))
    });
    let resource = AlterConfigsResource::default()
        .with_resource_type(TOPIC_RESOURCE)
        .with_resource_name(text(topic))
        .with_configs(configs.collect());
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

/// CreatePartitions, up to `count`.
pub(crate) fn create_partitions(topic: &str, count: i32) -> CreatePartitionsRequest {
    let topic = CreatePartitionsTopic::default()
        .with_name(text(topic))
        .with_count(count)
        .with_assignments(None);
    CreatePartitionsRequest::default()
        .with_timeout_ms(TIMEOUT_MS)
        .with_topics(vec![topic])
}

impl Connection {
    /// Sends one batch, and gives the broker's answer whatever it is.
    pub(crate) fn produce(
        &mut self,
        topic: &str,
        partition: i32,
        batch: Bytes,
    ) -> PartitionProduceResponse {
        let mut response = self.call(PRODUCE, &produce(topic, &[(partition, batch)]));
        response.responses[0].partition_responses.remove(0)
    }

    /// Stores these values as one batch, and gives its base offset.
    #[track_caller]
    pub(crate) fn append(
        &mut self,
        topic: &str,
        partition: i32,
        values: &[impl AsRef<[u8]>],
    ) -> i64 {
        let response = self.produce(topic, partition, records::batch(values));
        assert_eq!(response.error_code, 0, "{response:?}");
        response.base_offset
    }

    /// Fetches from one partition without waiting.
    pub(crate) fn fetch(&mut self, topic: &str, partition: i32, offset: i64) -> PartitionData {
        let mut response = self.call(FETCH, &fetch(topic, &[(partition, offset)]));
        response.responses[0].partitions.remove(0)
    }

    /// Every record that a partition holds.
    pub(crate) fn read_all(&mut self, topic: &str, partition: i32) -> Vec<Received> {
        let start = self.list_offset(topic, partition, EARLIEST).offset;
        let end = self.end_offset(topic, partition);
        let mut received = Vec::new();
        let mut offset = start;
        while offset < end {
            let fetched = self.fetch(topic, partition, offset);
            assert_eq!(fetched.error_code, 0, "{fetched:?}");
            let bytes = fetched.records.unwrap();
            received.extend(records::decode(partition, &bytes));
            let last = lake_wire::batch::batches(&bytes).last();
            offset = last
                .expect("a fetch below the end gave no batch")
                .unwrap()
                .end_offset();
        }
        received.retain(|record| record.offset >= start);
        received
    }

    /// Looks up one timestamp, or [`EARLIEST`] or [`LATEST`].
    pub(crate) fn list_offset(
        &mut self,
        topic: &str,
        partition: i32,
        timestamp: i64,
    ) -> ListOffsetsPartitionResponse {
        let mut response = self.call(7, &list_offsets(topic, &[(partition, timestamp)]));
        response.topics[0].partitions.remove(0)
    }

    /// The offset that the partition's next record will get.
    #[track_caller]
    pub(crate) fn end_offset(&mut self, topic: &str, partition: i32) -> i64 {
        let response = self.list_offset(topic, partition, LATEST);
        assert_eq!(response.error_code, 0, "{response:?}");
        response.offset
    }

    /// Asks for one topic, and gives the broker's answer whatever it is.
    pub(crate) fn create_topic(
        &mut self,
        name: &str,
        partitions: i32,
        configs: &[(&str, &str)],
    ) -> CreatableTopicResult {
        let request = create_topics(vec![new_topic(name, partitions, configs)]);
        self.call(7, &request).topics.remove(0)
    }

    /// Deletes a topic, and waits until Metadata no longer shows it.
    pub(crate) fn delete_topic(&mut self, name: &str) {
        let response = self.call(6, &delete_topics(6, &[name]));
        assert_eq!(response.responses[0].error_code, 0, "{response:?}");
        super::wait_until("the topic to go", || {
            self.describe_topic(name).error_code != 0
        });
    }

    /// A topic's metadata, without creating it.
    pub(crate) fn describe_topic(&mut self, name: &str) -> MetadataResponseTopic {
        let request = metadata(&[name]).with_allow_auto_topic_creation(false);
        self.call(12, &request).topics.remove(0)
    }

    /// A new idempotent producer's id and epoch. A Kafka that has just started needs a retry.
    pub(crate) fn init_producer(&mut self) -> (i64, i16) {
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        wait_for("a producer id", || {
            let response = self.call(4, &request);
            (response.error_code == 0).then_some((response.producer_id.0, response.producer_epoch))
        })
    }
}
