//! The [`Reader`]: fetches chosen partitions from their leaders, with no group.

use std::collections::{BTreeMap, HashSet, VecDeque};

use kafka_protocol::ResponseError;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::chunk::Chunk;
use super::fetch::{Fetched, MAX_WAIT, fetch};
use crate::cluster::Backoff;
use crate::{Client, Error, Isolation, Offsets, Position, Record, Result, TopicPartition};

/// Fetching runs ahead of the caller until this much waits.
const PREFETCH_BYTES: usize = 8 << 20;
/// A poll unpacks batches until it has this much.
const POLL_BYTES: usize = 128 << 10;

/// Reads the partitions that it is given, each in order, and follows their leaders.
#[derive(Debug)]
pub struct Reader {
    client: Client,
    fetcher: Client,
    config: ReaderConfig,
    cursors: BTreeMap<TopicPartition, Cursor>,
    chunks: VecDeque<Chunk>,
    fetches: JoinSet<(String, Vec<Fetched>)>,
    /// The leaders that have a fetch in flight.
    busy: HashSet<String>,
    /// Whether a fetch has ended since the last were started. Starting them visits every cursor,
    /// which is too slow to do for each chunk of a thousand partitions.
    has_idle_leader: bool,
}

/// The settings of a [`Reader`].
#[derive(Clone, Copy, Debug)]
pub struct ReaderConfig {
    /// Which records of transactions to read. The default is the committed ones.
    pub isolation: Isolation,
    /// Where to go on when an offset is not in the log, and where a new group begins.
    /// The default is the start.
    pub reset: Position,
}

impl Default for ReaderConfig {
    fn default() -> Self {
        Self {
            isolation: Isolation::default(),
            reset: Position::Start,
        }
    }
}

/// How far one partition has been read.
#[derive(Debug)]
struct Cursor {
    /// The next offset to hand to the caller.
    position: i64,
    /// The next offset to ask the broker for.
    fetch_offset: i64,
    /// Why the last fetch failed, until that is dealt with.
    failure: Option<Error>,
    not_before: Instant,
    backoff: Backoff,
}

impl Reader {
    /// A reader with no partitions yet.
    pub fn new(client: &Client, config: ReaderConfig) -> Self {
        Self {
            client: client.clone(),
            fetcher: client.with_own_connections(),
            config,
            cursors: BTreeMap::new(),
            chunks: VecDeque::new(),
            fetches: JoinSet::new(),
            busy: HashSet::new(),
            has_idle_leader: false,
        }
    }

    /// A reader of every partition of `topic`, from its start.
    pub async fn of_topic(client: &Client, topic: &str) -> Result<Self> {
        let mut reader = Self::new(client, ReaderConfig::default());
        let partitions = client.topic(topic).await?.topic_partitions();
        reader.seek(&partitions, Position::Start).await?;
        Ok(reader)
    }

    /// Reads `partitions` from `position` on, adding those that were not being read.
    pub async fn seek(&mut self, partitions: &[TopicPartition], position: Position) -> Result<()> {
        let offsets = self
            .client
            .offsets(partitions, position, self.config.isolation)
            .await?;
        self.assign(offsets);
        Ok(())
    }

    /// Reads each partition from its offset on, adding those that were not being read.
    pub fn assign(&mut self, offsets: Offsets) {
        self.chunks
            .retain(|chunk| !offsets.contains_key(&chunk.source));
        for (source, offset) in offsets {
            let cursor = Cursor {
                position: offset,
                fetch_offset: offset,
                failure: None,
                not_before: Instant::now(),
                backoff: self.client.backoff(),
            };
            self.cursors.insert(source, cursor);
        }
    }

    /// Stops reading a partition.
    pub fn unassign(&mut self, source: &TopicPartition) {
        self.chunks.retain(|chunk| chunk.source != *source);
        self.cursors.remove(source);
    }

    /// Whether no partition is being read.
    pub(super) fn is_idle(&self) -> bool {
        self.cursors.is_empty()
    }

    /// The offset after what has been polled from a partition, if it is being read.
    pub fn position(&self, source: &TopicPartition) -> Option<i64> {
        self.cursors.get(source).map(|cursor| cursor.position)
    }

    /// The position in each partition that is being read.
    pub fn positions(&self) -> Offsets {
        let cursors = self.cursors.iter();
        cursors
            .map(|(source, cursor)| (source.clone(), cursor.position))
            .collect()
    }

    /// The next records, all of one partition. Cancelling loses none.
    ///
    /// There are none if nothing arrives within half a second, or if the position moved only past
    /// transaction markers and aborted records. After a retriable error, polling may go on.
    pub async fn poll(&mut self) -> Result<Vec<Record>> {
        let deadline = Instant::now() + MAX_WAIT;
        loop {
            while let Some(done) = self.fetches.try_join_next() {
                self.absorb(done.expect("a fetch does not panic"));
            }
            let has_room =
                || self.chunks.iter().map(Chunk::size_bytes).sum::<usize>() < PREFETCH_BYTES;
            if self.chunks.is_empty() || self.has_idle_leader && has_room() {
                self.recover().await?;
                self.start_fetches();
                self.has_idle_leader = false;
            }
            if !self.chunks.is_empty() || Instant::now() >= deadline {
                return self.unpack();
            }
            let retries = self.cursors.values().map(|cursor| cursor.not_before);
            let wake = retries
                .filter(|time| *time > Instant::now())
                .fold(deadline, Instant::min);
            match timeout_at(wake, self.fetches.join_next()).await {
                Ok(Some(done)) => self.absorb(done.expect("a fetch does not panic")),
                Ok(None) => tokio::time::sleep_until(wake).await,
                Err(_) => {}
            }
        }
    }

    fn absorb(&mut self, (leader, fetched): (String, Vec<Fetched>)) {
        self.busy.remove(&leader);
        self.has_idle_leader = true;
        for Fetched {
            source,
            offset,
            outcome,
        } in fetched
        {
            let cursor = self.cursors.get_mut(&source);
            let Some(cursor) = cursor.filter(|cursor| cursor.fetch_offset == offset) else {
                continue; // The caller has moved since.
            };
            match outcome {
                Ok(chunk) => {
                    cursor.backoff.reset();
                    cursor.fetch_offset =
                        chunk.as_ref().map_or(offset, |c| c.end_offset.max(offset));
                    self.chunks.extend(chunk);
                }
                Err(error) => cursor.failure = Some(error),
            }
        }
    }

    /// Finds the leaders that are not known, and deals with failed fetches.
    async fn recover(&mut self) -> Result<()> {
        let mut out_of_range = Vec::new();
        let now = Instant::now();
        for (source, cursor) in &mut self.cursors {
            if cursor.failure.is_none() && cursor.not_before <= now {
                cursor.failure = self.client.leader(source).await.err();
            }
            let Some(error) = cursor.failure.take() else {
                continue;
            };
            if error.code() == Some(ResponseError::OffsetOutOfRange) {
                // What was fetched before the log moved on is still to be read.
                if cursor.position >= cursor.fetch_offset {
                    tracing::warn!("{source} does not have offset {}", cursor.position);
                    out_of_range.push(source.clone());
                }
                continue;
            }
            self.client.forget_leader(source);
            match cursor.backoff.next_attempt() {
                Some(time) if error.is_retriable() => cursor.not_before = time,
                _ => return Err(error),
            }
        }
        if out_of_range.is_empty() {
            return Ok(());
        }
        self.seek(&out_of_range, self.config.reset).await
    }

    fn start_fetches(&mut self) {
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        let now = Instant::now();
        for (source, cursor) in self
            .cursors
            .iter()
            .filter(|(_, cursor)| cursor.not_before <= now)
        {
            if let Some(leader) = self
                .client
                .known_leader(source)
                .filter(|it| !self.busy.contains(it))
            {
                by_leader
                    .entry(leader)
                    .or_default()
                    .push((source.clone(), cursor.fetch_offset));
            }
        }
        for (leader, wanted) in by_leader {
            let (fetcher, isolation) = (self.fetcher.clone(), self.config.isolation);
            self.busy.insert(leader.clone());
            self.fetches.spawn(async move {
                let fetched = fetch(&fetcher, &leader, wanted, isolation).await;
                (leader, fetched)
            });
        }
    }

    fn unpack(&mut self) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let Some(chunk) = self.chunks.front_mut() else {
            return Ok(records);
        };
        let cursor = self.cursors.get_mut(&chunk.source);
        let position = &mut cursor.expect("chunks go with their cursor").position;
        let mut size_bytes = 0;
        while chunk.size_bytes() > 0 && size_bytes < POLL_BYTES {
            match chunk.read_batch(position, &mut records) {
                Ok(batch_bytes) => size_bytes += batch_bytes,
                Err(_) if !records.is_empty() => break, // The next poll reports it.
                Err(error) => {
                    let source = &chunk.source;
                    let message = format!("cannot read {source} at offset {position}: {error}");
                    return Err(Error::Protocol(message));
                }
            }
        }
        self.chunks.pop_front_if(|chunk| chunk.size_bytes() == 0);
        Ok(records)
    }
}
