//! The [`Consumer`]: a member of a group, reading its share of the partitions.

use std::time::Duration;

use tokio::time::Instant;

use super::Coordinator;
use super::membership::Membership;
use crate::{Client, Offsets, Position, Reader, ReaderConfig, Record, Result, TopicPartition};

/// A member of a consumer group. It can share the group with Java's and librdkafka's consumers.
///
/// Heartbeats go on in the background, but a member that does not poll within a minute of a
/// rebalance is left out of it. End with [`close`](Self::close).
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/example_broker.rs"));
/// # fn main() { with_broker(async |client| {
/// use lake_client::{Consumer, ConsumerConfig, Event};
/// # let mut producer = lake_client::Producer::new(&client, "orders", Default::default()).await?;
/// # producer.send(lake_client::NewRecord::new("{}")).await?;
/// # producer.flush().await?;
///
/// let mut consumer = Consumer::new(&client, "billing", &["orders"], ConsumerConfig::default());
/// let mut billed = 0;
/// while billed < 1 {
///     if let Event::Records(records) = consumer.poll().await? {
///         billed += records.len();
///     }
/// }
/// consumer.close().await?;
/// assert_eq!(client.group("billing").await?.offsets[0].committed, Some(1));
/// # Ok(()) }) }
/// ```
#[derive(Debug)]
pub struct Consumer {
    client: Client,
    config: ConsumerConfig,
    membership: Membership,
    reader: Reader,
    phase: Phase,
    auto_committed: Offsets,
    auto_committed_at: Instant,
}

/// The settings of a [`Consumer`].
#[derive(Clone, Copy, Debug)]
pub struct ConsumerConfig {
    /// How often a poll commits what earlier polls returned; a rebalance and closing commit too.
    /// The default is 5 seconds. With none, only the caller commits.
    pub auto_commit: Option<Duration>,
    /// How long the group waits for a member that has gone silent. The default is 10 seconds.
    pub session_timeout: Duration,
    /// How partitions are read.
    pub reader: ReaderConfig,
}

impl Default for ConsumerConfig {
    fn default() -> Self {
        Self {
            auto_commit: Some(Duration::from_secs(5)),
            session_timeout: Duration::from_secs(10),
            reader: ReaderConfig::default(),
        }
    }
}

/// What a poll brings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The member now reads these partitions, from their committed offsets.
    Assigned(Vec<TopicPartition>),
    /// The next records of one partition. There may be none.
    Records(Vec<Record>),
    /// The next poll gives these partitions up. This is the last chance to commit.
    Revoking(Vec<TopicPartition>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Joining,
    Reading,
}

impl Consumer {
    /// A consumer of `topics`, which need not exist yet. The first poll joins the group.
    pub fn new(client: &Client, group: &str, topics: &[&str], config: ConsumerConfig) -> Self {
        let topics = topics.iter().map(|topic| (*topic).to_owned()).collect();
        Self {
            client: client.clone(),
            config,
            membership: Membership::new(
                Coordinator::new(client, group),
                topics,
                config.session_timeout,
            ),
            reader: Reader::new(client, config.reader),
            phase: Phase::Joining,
            auto_committed: Offsets::new(),
            auto_committed_at: Instant::now(),
        }
    }

    /// The next event. After a retriable error, polling may go on.
    ///
    /// A poll returns within half a second unless it is joining the group. Cancelling loses no
    /// record, but a join starts over.
    pub async fn poll(&mut self) -> Result<Event> {
        if self.phase == Phase::Joining {
            return self.rejoin().await.map(Event::Assigned);
        }
        let since = self.auto_committed_at.elapsed();
        if self
            .config
            .auto_commit
            .is_some_and(|interval| since >= interval)
        {
            self.auto_commit().await?;
        }
        tokio::select! {
            biased;
            () = self.membership.ended() => {
                self.phase = Phase::Joining;
                Ok(Event::Revoking(self.positions().into_keys().collect()))
            }
            records = self.reader.poll() => records.map(Event::Records),
        }
    }

    /// The offset after what has been polled, in each of this member's partitions.
    pub fn positions(&self) -> Offsets {
        self.reader.positions()
    }

    /// Whether each of this member's partitions has been polled up to its offset in `ends`.
    pub fn has_reached(&self, ends: &Offsets) -> bool {
        let reached = |(source, end)| self.reader.position(source).is_none_or(|at| at >= end);
        self.phase == Phase::Reading && ends.iter().map(|(source, end)| (source, *end)).all(reached)
    }

    /// Reads some of this member's partitions from `position` on. Others are left alone.
    pub async fn seek(&mut self, partitions: &[TopicPartition], position: Position) -> Result<()> {
        let mut own = partitions.to_vec();
        own.retain(|source| self.reader.position(source).is_some());
        self.reader.seek(&own, position).await
    }

    /// Commits everything that has been polled.
    ///
    /// If the error [is a rebalance](crate::Error::is_rebalance), the partitions' next owners read those
    /// records again, and polling may go on.
    pub async fn commit(&self) -> Result<()> {
        self.commit_offsets(&self.positions()).await
    }

    /// Commits the offset of the next record to read, for each of some partitions.
    pub async fn commit_offsets(&self, offsets: &Offsets) -> Result<()> {
        let Membership {
            coordinator,
            generation,
            ..
        } = &self.membership;
        coordinator.commit(generation, offsets).await
    }

    /// Leaves the group, after a last commit if commits are automatic.
    pub async fn close(mut self) -> Result<()> {
        let committed = self.auto_commit().await;
        self.membership.leave().await;
        committed
    }

    async fn auto_commit(&mut self) -> Result<()> {
        self.auto_committed_at = Instant::now();
        let positions = self.positions();
        if self.config.auto_commit.is_none() || positions == self.auto_committed {
            return Ok(());
        }
        match self.commit_offsets(&positions).await {
            Ok(()) => self.auto_committed = positions,
            Err(error) if error.is_rebalance() => {
                tracing::warn!("the group moved on before a commit, so records will be read again");
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn rejoin(&mut self) -> Result<Vec<TopicPartition>> {
        let committed = self.auto_commit().await;
        self.reader = Reader::new(&self.client, self.config.reader);
        committed?;
        let share = self.membership.join().await?;
        let mut offsets = self.membership.coordinator.committed().await?;
        offsets.retain(|source, _| share.contains(source));
        self.auto_committed = offsets.clone();
        let mut fresh = share.clone();
        fresh.retain(|source| !offsets.contains_key(source));
        self.reader.seek(&fresh, self.config.reader.reset).await?;
        self.reader.assign(offsets);
        self.phase = Phase::Reading;
        Ok(share)
    }
}
