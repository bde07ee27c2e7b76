//! The [`Scan`]: a pass over part of a topic, chosen by partition, offset, time or group.

use std::time::{Duration, Instant};

use crate::{
    Client, Consumer, ConsumerConfig, Error, Event, Isolation, Offsets, Position, Reader,
    ReaderConfig, Record, Result, TopicPartition,
};

/// How often a scan that follows a whole topic looks for partitions that were added.
const PARTITION_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// Reads the selected records of a topic, and ends where the topic ended when the scan began.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/example_broker.rs"));
/// # fn main() { with_broker(async |client| {
/// use lake_client::{Origin, Scan, Selection};
/// # let mut producer = lake_client::Producer::new(&client, "log", Default::default()).await?;
/// # for _ in 0..5 { producer.send(lake_client::NewRecord::new("line")).await?; }
/// # producer.flush().await?;
///
/// let last_two = Selection { from: Origin::Last(2), ..Selection::default() };
/// let mut scan = Scan::start(&client, "log", last_two).await?;
/// let mut offsets = Vec::new();
/// while let Some(records) = scan.next().await? {
///     offsets.extend(records.iter().map(|record| record.offset));
/// }
/// assert_eq!(offsets, [3, 4]);
/// # Ok(()) }) }
/// ```
#[derive(Debug)]
pub struct Scan {
    client: Client,
    topic: String,
    partitions_checked_at: Instant,
    source: Source,
    selection: Selection,
    ends: Offsets,
    offsets_to_read: u64,
}

#[derive(Debug)]
enum Source {
    Alone(Box<Reader>),
    InGroup(Box<Consumer>),
}

/// Which records a [`Scan`] reads. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The partitions; all of them if none is named.
    pub partitions: Vec<i32>,
    /// Where each partition begins.
    pub from: Origin,
    /// The earliest timestamp to keep, in milliseconds since the Unix epoch.
    pub since: Option<i64>,
    /// The timestamp from which records are left out. Timestamps need not be in order, so the
    /// scan still reads to the end.
    pub until: Option<i64>,
    /// The most records to give.
    pub limit: Option<u64>,
    /// Whether to wait for new records instead of ending.
    pub follow: bool,
    /// Which records of transactions to read.
    pub isolation: Isolation,
}

/// Where a [`Scan`] begins in each partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// At this position, or the nearest that the partition has.
    At(Position),
    /// This many offsets before the end.
    Last(i64),
    /// Where this group left off. The scan joins the group, which chooses the partitions, and
    /// commits what it gives.
    Group(String),
}

impl Default for Origin {
    fn default() -> Self {
        Self::At(Position::Start)
    }
}

impl Scan {
    /// Finds where the selection begins and ends.
    pub async fn start(client: &Client, topic: &str, selection: Selection) -> Result<Self> {
        let Selection {
            isolation, since, ..
        } = selection;
        let partitions = client.topic(topic).await?.select(&selection.partitions)?;
        let ends = client
            .offsets(&partitions, Position::End, isolation)
            .await?;
        let first = since.map_or(Position::Start, Position::Time);
        let mut starts = client.offsets(&partitions, first, isolation).await?;
        let wanted = match &selection.from {
            Origin::At(Position::Start) => Offsets::new(),
            Origin::At(Position::End) => ends.clone(),
            Origin::At(position) => client.offsets(&partitions, *position, isolation).await?,
            Origin::Last(count) => ends
                .iter()
                .map(|(source, end)| (source.clone(), end - count))
                .collect(),
            Origin::Group(group) => client.committed(group).await?,
        };
        for (source, start) in &mut starts {
            *start = wanted
                .get(source)
                .map_or(*start, |wanted| *wanted.max(start))
                .min(ends[source]);
        }
        let offsets_to_read = starts
            .iter()
            .map(|(source, start)| ends[source].abs_diff(*start))
            .sum();
        let reader = ReaderConfig {
            isolation,
            ..ReaderConfig::default()
        };
        let source = if let Origin::Group(group) = &selection.from {
            let config = ConsumerConfig {
                reader,
                ..ConsumerConfig::default()
            };
            Source::InGroup(Box::new(Consumer::new(client, group, &[topic], config)))
        } else {
            starts.retain(|source, start| selection.follow || *start < ends[source]);
            let mut reader = Reader::new(client, reader);
            reader.assign(starts);
            Source::Alone(Box::new(reader))
        };
        Ok(Self {
            client: client.clone(),
            topic: topic.to_owned(),
            partitions_checked_at: Instant::now(),
            source,
            selection,
            ends,
            offsets_to_read,
        })
    }

    /// At most how many records lay ahead at the start.
    pub fn expected_records(&self) -> u64 {
        self.offsets_to_read
            .min(self.selection.limit.unwrap_or(u64::MAX))
    }

    /// The next records, which may be none for now, or `None` at the end. Cancelling loses none.
    ///
    /// A scan that follows waits out a broker's absence, however long.
    pub async fn next(&mut self) -> Result<Option<Vec<Record>>> {
        if self.is_finished() {
            return Ok(None);
        }
        let mut records = match self.poll().await {
            Err(error) if self.selection.follow && error.is_retriable() && !is_deleted(&error) => {
                tracing::warn!("{error}; still trying");
                Vec::new()
            }
            polled => polled?,
        };
        let Selection { since, until, .. } = self.selection;
        records.retain(|record| {
            since.is_none_or(|since| record.timestamp >= since)
                && until.is_none_or(|until| record.timestamp < until)
        });
        if let Some(limit) = self.selection.limit {
            let surplus =
                records.split_off(records.len().min(limit.try_into().unwrap_or(usize::MAX)));
            self.selection.limit = Some(limit - records.len() as u64);
            self.give_back(&surplus).await?;
        }
        Ok(Some(records))
    }

    /// Says that the latest records were not dealt with, so that a group does not commit them.
    pub async fn give_back(&mut self, records: &[Record]) -> Result<()> {
        let (Source::InGroup(consumer), Some(first)) = (&mut self.source, records.first()) else {
            return Ok(());
        };
        consumer
            .seek(
                std::slice::from_ref(&first.source),
                Position::Offset(first.offset),
            )
            .await
    }

    /// Commits and leaves the group, if there is one.
    pub async fn close(self) -> Result<()> {
        match self.source {
            Source::Alone(_) => Ok(()),
            Source::InGroup(consumer) => consumer.close().await,
        }
    }

    fn is_finished(&self) -> bool {
        let at_end = || match &self.source {
            Source::Alone(reader) => reader.is_idle(),
            Source::InGroup(consumer) => consumer.has_reached(&self.ends),
        };
        self.selection.limit == Some(0) || !self.selection.follow && at_end()
    }

    async fn poll(&mut self) -> Result<Vec<Record>> {
        let reader = match &mut self.source {
            Source::Alone(reader) => reader,
            Source::InGroup(consumer) => {
                return match consumer.poll().await? {
                    Event::Records(records) => Ok(records),
                    Event::Assigned(_) | Event::Revoking(_) => Ok(Vec::new()),
                };
            }
        };
        if self.selection.follow {
            let is_due = self.partitions_checked_at.elapsed() >= PARTITION_CHECK_INTERVAL;
            if is_due && self.selection.partitions.is_empty() {
                self.partitions_checked_at = Instant::now();
                // If the cluster cannot say, the next check asks again.
                if let Ok(Some(topic)) = self.client.look_up(&self.topic).await {
                    let mut added = topic.topic_partitions();
                    added.retain(|source| reader.position(source).is_none());
                    reader.seek(&added, Position::Start).await?;
                }
            }
            return reader.poll().await;
        }
        let mut records = reader.poll().await?;
        let ended = |source: &TopicPartition| reader.position(source) >= Some(self.ends[source]);
        let ended: Vec<_> = match records.first() {
            Some(first) => [&first.source]
                .into_iter()
                .filter(|it| ended(it))
                .cloned()
                .collect(),
            None => self.ends.keys().filter(|it| ended(it)).cloned().collect(),
        };
        for source in ended {
            reader.unassign(&source);
            records.retain(|record| record.offset < self.ends[&source]);
        }
        Ok(records)
    }
}

fn is_deleted(error: &Error) -> bool {
    error.code() == Some(crate::ErrorCode::UnknownTopicOrPartition)
}
