//! One Fetch request to one leader.

use std::{collections::HashMap, time::Duration};

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use rand::seq::SliceRandom;

use super::chunk::Chunk;
use crate::error::{check, only};
use crate::protocol::{by_topic, millis};
use crate::{Client, Error, Isolation, Result, TopicPartition};

/// How long a broker holds a fetch that finds nothing.
pub(super) const MAX_WAIT: Duration = Duration::from_millis(500);
const MAX_BYTES: i32 = 8 << 20;
const PARTITION_MAX_BYTES: i32 = 2 << 20;

/// What a fetch brought for one partition.
#[derive(Debug)]
pub(super) struct Fetched {
    pub(super) source: TopicPartition,
    /// The offset that was asked for.
    pub(super) offset: i64,
    pub(super) outcome: Result<Option<Chunk>>,
}

/// Fetches each of `wanted` from its offset.
pub(super) async fn fetch(
    client: &Client,
    leader: &str,
    wanted: Vec<(TopicPartition, i64)>,
    isolation: Isolation,
) -> Vec<Fetched> {
    let mut answers = ask(client, leader, &wanted, isolation).await;
    let fetched = wanted.into_iter().map(|(source, offset)| {
        let outcome = match &mut answers {
            Ok(answers) => only(answers.remove(&source)).and_then(|data| chunk(&source, data)),
            Err(error) => Err(error.clone()),
        };
        Fetched {
            source,
            offset,
            outcome,
        }
    });
    fetched.collect()
}

async fn ask(
    client: &Client,
    leader: &str,
    wanted: &[(TopicPartition, i64)],
    isolation: Isolation,
) -> Result<HashMap<TopicPartition, PartitionData>> {
    let partitions = wanted.iter().map(|(source, offset)| {
        let partition = FetchPartition::default()
            .with_partition(source.partition)
            .with_fetch_offset(*offset)
            .with_partition_max_bytes(PARTITION_MAX_BYTES);
        (source, partition)
    });
    let mut topics: Vec<_> = by_topic(partitions)
        .map(|(name, partitions)| {
            FetchTopic::default()
                .with_topic(name)
                .with_partitions(partitions)
        })
        .collect();
    // A broker fills its reply in the order asked, so a fixed order would starve the last.
    topics.shuffle(&mut rand::rng());
    for topic in &mut topics {
        topic.partitions.shuffle(&mut rand::rng());
    }
    let request = FetchRequest::default()
        .with_max_wait_ms(millis(MAX_WAIT))
        .with_min_bytes(1)
        .with_max_bytes(MAX_BYTES)
        .with_isolation_level(isolation as i8)
        .with_topics(topics);
    let connection = client.connection(leader).await?;
    let response = connection
        .send(&request, client.timeout() + MAX_WAIT)
        .await?;
    check(response.error_code)?;
    let mut answers = HashMap::new();
    for topic in response.responses {
        for data in topic.partitions {
            answers.insert(
                TopicPartition::new(topic.topic.as_str(), data.partition_index),
                data,
            );
        }
    }
    Ok(answers)
}

fn chunk(source: &TopicPartition, data: PartitionData) -> Result<Option<Chunk>> {
    check(data.error_code)?;
    let aborted = data.aborted_transactions.iter().flatten();
    let aborted = aborted.map(|aborted| (aborted.first_offset, *aborted.producer_id));
    Chunk::new(
        source.clone(),
        data.records.unwrap_or_default(),
        aborted.collect(),
    )
    .map_err(|error| Error::Protocol(format!("cannot read {source}: {error}")))
}
