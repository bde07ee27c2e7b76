//! The versions that this client speaks, and helpers for filling in Kafka's messages.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use kafka_protocol::messages::{ApiKey, TopicName};
use kafka_protocol::protocol::StrBytes;

use crate::TopicPartition;

/// The versions of an API that requests are written for. Each range stops before the version that
/// names topics by id or batches groups, so that one shape of request serves all of it.
pub(crate) fn versions(api_key: i16) -> RangeInclusive<i16> {
    match ApiKey::try_from(api_key) {
        Ok(ApiKey::Produce) => 3..=11,
        Ok(ApiKey::Fetch) => 4..=12,
        Ok(ApiKey::ListOffsets) => 2..=7,
        Ok(ApiKey::Metadata) => 4..=12,
        Ok(ApiKey::OffsetCommit) => 2..=8,
        Ok(ApiKey::OffsetFetch) => 2..=7,
        Ok(ApiKey::FindCoordinator) => 1..=3,
        Ok(ApiKey::JoinGroup) => 2..=7,
        Ok(ApiKey::Heartbeat | ApiKey::InitProducerId) => 0..=4,
        Ok(ApiKey::LeaveGroup | ApiKey::DeleteGroups) => 0..=2,
        // Version 5 must repeat the protocol of the join, which tells this client nothing.
        Ok(ApiKey::SyncGroup) => 0..=4,
        Ok(ApiKey::DescribeGroups | ApiKey::ListGroups) => 0..=5,
        Ok(ApiKey::CreateTopics) => 4..=7,
        Ok(ApiKey::DeleteTopics) => 1..=5,
        Ok(ApiKey::DescribeConfigs) => 1..=4,
        Ok(ApiKey::CreatePartitions) => 0..=3,
        Ok(ApiKey::IncrementalAlterConfigs) => 0..=1,
        _ => 0..=0,
    }
}

/// A string of any of the protocol's kinds: a topic name, a group id or plain text.
pub(crate) fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// A duration as the protocol's milliseconds.
pub(crate) fn millis(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}

/// Nests one item for each partition under its topic, as requests do.
pub(crate) fn by_topic<'a, T>(
    items: impl IntoIterator<Item = (&'a TopicPartition, T)>,
) -> impl Iterator<Item = (TopicName, Vec<T>)> {
    let mut topics = BTreeMap::<&str, Vec<T>>::new();
    for (source, item) in items {
        topics.entry(&source.topic).or_default().push(item);
    }
    topics.into_iter().map(|(name, items)| (text(name), items))
}
