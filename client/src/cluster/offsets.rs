//! Finds offsets: a partition's first, its end, and the first at or after a time.

use std::{collections::BTreeMap, ops::Range};

use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{BrokerId, ListOffsetsRequest};

use super::Client;
use crate::error::{check, only};
use crate::protocol::by_topic;
use crate::{Result, TopicPartition};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

/// An offset for each of some partitions.
pub type Offsets = BTreeMap<TopicPartition, i64>;

/// A place in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// The oldest record that is kept.
    Start,
    /// After the newest record.
    End,
    /// This offset.
    Offset(i64),
    /// The first record at or after this time, in milliseconds since the Unix epoch; else the end.
    Time(i64),
}

/// Which records of transactions a reader sees. The discriminants are Kafka's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    /// All of them, aborted and open ones too.
    ReadUncommitted = 0,
    /// The committed ones. A partition ends where its oldest open transaction begins.
    #[default]
    ReadCommitted = 1,
}

impl Client {
    /// The offset that `position` stands for in each of `partitions`.
    pub async fn offsets(
        &self,
        partitions: &[TopicPartition],
        position: Position,
        isolation: Isolation,
    ) -> Result<Offsets> {
        let list = |timestamp| self.retry(move || self.list(partitions, timestamp, isolation));
        match position {
            Position::Start => list(EARLIEST).await,
            Position::End => list(LATEST).await,
            Position::Offset(offset) => Ok(partitions
                .iter()
                .map(|source| (source.clone(), offset))
                .collect()),
            Position::Time(timestamp) => {
                // The ends come first, so that a record which arrives in between is not skipped.
                let mut offsets = list(LATEST).await?;
                let found = list(timestamp.max(0)).await?;
                offsets.extend(found.into_iter().filter(|(_, offset)| *offset >= 0));
                Ok(offsets)
            }
        }
    }

    /// The offsets that each of `partitions` holds: from its first, up to its end.
    pub async fn offset_ranges(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, Range<i64>>> {
        let starts = self
            .offsets(partitions, Position::Start, Isolation::ReadUncommitted)
            .await?;
        let ends = self
            .offsets(partitions, Position::End, Isolation::ReadUncommitted)
            .await?;
        let ranges = starts.into_iter().zip(ends.into_values());
        Ok(ranges
            .map(|((source, start), end)| (source, start..end.max(start)))
            .collect())
    }

    /// The offset nearest to `position` that a reader of each of `partitions` can start from.
    pub async fn nearest_offsets(
        &self,
        partitions: &[TopicPartition],
        position: Position,
    ) -> Result<Offsets> {
        let mut offsets = self
            .offsets(partitions, position, Isolation::ReadCommitted)
            .await?;
        let ranges = self.offset_ranges(partitions).await?;
        for (offset, range) in offsets.values_mut().zip(ranges.values()) {
            *offset = (*offset).clamp(range.start, range.end);
        }
        Ok(offsets)
    }

    async fn list(
        &self,
        partitions: &[TopicPartition],
        timestamp: i64,
        isolation: Isolation,
    ) -> Result<Offsets> {
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for source in partitions {
            let leader = self.leader(source).await?;
            by_leader.entry(leader).or_default().push(source);
        }
        let mut offsets = Offsets::new();
        for (leader, led) in by_leader {
            let listed = self.list_at(&leader, &led, timestamp, isolation).await;
            let forget = |_: &_| led.iter().for_each(|source| self.forget_leader(source));
            offsets.extend(listed.inspect_err(forget)?);
        }
        let answer = |source: &TopicPartition| Ok((source.clone(), *only(offsets.get(source))?));
        partitions.iter().map(answer).collect()
    }

    async fn list_at(
        &self,
        leader: &str,
        partitions: &[&TopicPartition],
        timestamp: i64,
        isolation: Isolation,
    ) -> Result<Offsets> {
        let wanted = partitions.iter().map(|source| {
            let partition = ListOffsetsPartition::default().with_partition_index(source.partition);
            (*source, partition.with_timestamp(timestamp))
        });
        let topics = by_topic(wanted).map(|(name, partitions)| {
            ListOffsetsTopic::default()
                .with_name(name)
                .with_partitions(partitions)
        });
        let request = ListOffsetsRequest::default()
            .with_replica_id(BrokerId(-1))
            .with_isolation_level(isolation as i8)
            .with_topics(topics.collect());
        let mut offsets = Offsets::new();
        for topic in self.ask(leader, &request).await?.topics {
            for partition in topic.partitions {
                check(partition.error_code)?;
                let source = TopicPartition::new(topic.name.as_str(), partition.partition_index);
                offsets.insert(source, partition.offset);
            }
        }
        Ok(offsets)
    }
}
