//! The idempotent, batching [`Producer`].

mod partitioner;
mod queue;
mod reports;
mod sender;
mod stamped;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lake_wire::batch::{Compression, HEADER_BYTES, ProducerStamp};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

pub use reports::{Report, Undelivered};

use crate::{Client, Error, NewRecord, Result, TopicPartition};
use queue::Queue;
use reports::{Callback, Reporter};
use sender::Sender;

/// The most that lengths and deltas add to a record, or to a header.
const RECORD_OVERHEAD_BYTES: usize = 32;
/// How often to look for partitions that were added.
const PARTITION_CHECK_MILLIS: u64 = 60_000;

/// Writes records to one topic.
///
/// Each partition gets its records in the order of the calls, once each, through retries and
/// changes of leader. A record that the broker refuses is reported with the reason, and the rest of
/// its batch is sent again without it. Dropping the producer abandons what is not yet delivered, so
/// [`flush`](Self::flush) first.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/example_broker.rs"));
/// # fn main() { with_broker(async |client| {
/// use lake_client::{NewRecord, Producer, ProducerConfig, Report};
///
/// let print = |report: Report| println!("line {}: {:?}", report.tag, report.outcome);
/// let mut producer = Producer::with_reports(&client, "log", ProducerConfig::default(), print).await?;
/// for (number, line) in (1..).zip(["started", "stopped"]) {
///     producer.send(NewRecord::new(line).with_tag(number)).await?;
/// }
/// producer.flush().await?;
/// assert_eq!(producer.delivered(), 2);
/// # Ok(()) }) }
/// ```
#[derive(Debug)]
pub struct Producer {
    client: Client,
    topic: Arc<str>,
    config: ProducerConfig,
    first_stamp: ProducerStamp,
    queues: Vec<Arc<Queue>>,
    senders: JoinSet<()>,
    memory: Arc<Semaphore>,
    reporter: Reporter,
    accepted: u64,
    /// Takes records without a key until its batch leaves (KIP-480).
    sticky_partition: usize,
    partitions_checked_at: i64,
}

/// The settings of a [`Producer`].
#[derive(Clone, Debug)]
pub struct ProducerConfig {
    /// The codec of each batch. The default is none.
    pub compression: Compression,
    /// The size at which a batch is sent, before compression. The default is 512 KiB.
    pub batch_bytes: usize,
    /// How long a batch that is not full waits for more records. The default is 5 ms.
    pub linger: Duration,
    /// The memory for records that are not yet acknowledged. The default is 16 MiB.
    pub buffer_bytes: u32,
}

impl Default for ProducerConfig {
    fn default() -> Self {
        Self {
            compression: Compression::None,
            batch_bytes: 512 << 10,
            linger: Duration::from_millis(5),
            buffer_bytes: 16 << 20,
        }
    }
}

impl Producer {
    /// A producer for `topic`, which is created if the broker makes topics on first use.
    pub async fn new(client: &Client, topic: &str, config: ProducerConfig) -> Result<Self> {
        Self::start(client, topic, config, None).await
    }

    /// Like [`new`](Self::new), and calls `on_report` with the fate of each record.
    /// It runs on the producer's own tasks, so it should be quick.
    pub async fn with_reports(
        client: &Client,
        topic: &str,
        config: ProducerConfig,
        on_report: impl Fn(Report) + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::start(client, topic, config, Some(Arc::new(on_report))).await
    }

    async fn start(
        client: &Client,
        topic: &str,
        config: ProducerConfig,
        callback: Option<Callback>,
    ) -> Result<Self> {
        let partition_count = client.topic_or_create(topic).await?.partitions.len();
        let mut producer = Self {
            first_stamp: sender::first_stamp(client).await?,
            client: client.with_own_connections(),
            topic: topic.into(),
            memory: Arc::new(Semaphore::new(config.buffer_bytes.max(1) as usize)),
            config,
            queues: Vec::new(),
            senders: JoinSet::new(),
            reporter: Reporter {
                tally: watch::Sender::default(),
                callback,
            },
            accepted: 0,
            sticky_partition: rand::random_range(0..partition_count),
            partitions_checked_at: now_millis(),
        };
        producer.grow_to(partition_count);
        Ok(producer)
    }

    /// Queues a record, waiting only while the buffer is full. If cancelled, it queues nothing.
    ///
    /// This fails only for a partition that does not exist. Delivery is reported later.
    pub async fn send(&mut self, record: NewRecord<'_>) -> Result<()> {
        let now = now_millis();
        if now.abs_diff(self.partitions_checked_at) > PARTITION_CHECK_MILLIS {
            self.partitions_checked_at = now;
            // If the cluster cannot say, the partitions known so far still serve.
            if let Ok(Some(topic)) = self.client.look_up(&self.topic).await {
                self.grow_to(topic.partitions.len());
            }
        }
        let timestamp = record.timestamp.unwrap_or(now);
        let size_bytes = size_bytes(&record);
        let chosen = self.choose_partition(&record)?;
        let mut partition = chosen.unwrap_or(self.sticky_partition);
        if !self.queues[partition].append(&record, timestamp, size_bytes) {
            if chosen.is_none() {
                partition = (partition + 1) % self.queues.len();
                self.sticky_partition = partition;
                self.queues[partition].hurry();
            }
            self.start_batch(partition, &record, timestamp, size_bytes)
                .await;
        }
        self.accepted += 1;
        Ok(())
    }

    /// Waits until every record sent so far is delivered or has failed.
    /// The error covers the failures since the last flush.
    pub async fn flush(&mut self) -> Result<(), Undelivered> {
        self.queues.iter().for_each(|queue| queue.hurry());
        let mut tally = self.reporter.tally.subscribe();
        let settled = async { drop(tally.wait_for(|tally| tally.settled >= self.accepted).await) };
        tokio::select! {
            () = settled => {}
            Some(Err(failure)) = self.senders.join_next() => panic!("a sender stopped: {failure}"),
        }
        let mut undelivered = None;
        self.reporter
            .tally
            .send_modify(|tally| undelivered = tally.undelivered.take());
        undelivered.map_or(Ok(()), Err)
    }

    /// How many records the broker has acknowledged.
    pub fn delivered(&self) -> u64 {
        self.reporter.tally.borrow().delivered
    }

    /// Whether a record has failed since the last flush.
    pub fn has_failures(&self) -> bool {
        self.reporter.tally.borrow().undelivered.is_some()
    }

    /// The partition that the record or its key asks for.
    fn choose_partition(&self, record: &NewRecord<'_>) -> Result<Option<usize>> {
        let count = self.queues.len();
        match record.partition {
            None => Ok(record.key.map(|key| partitioner::partition_for(key, count))),
            Some(number) => match usize::try_from(number) {
                Ok(partition) if partition < count => Ok(Some(partition)),
                _ => Err(Error::UnknownPartition(TopicPartition::new(
                    &*self.topic,
                    number,
                ))),
            },
        }
    }

    async fn start_batch(
        &self,
        partition: usize,
        record: &NewRecord<'_>,
        timestamp: i64,
        size_bytes: usize,
    ) {
        // Every partition can have a batch open with half of the buffer to spare.
        let buffer_bytes = self.config.buffer_bytes.max(1) as usize;
        let share = self
            .config
            .batch_bytes
            .min(buffer_bytes / 2 / self.queues.len());
        let room_bytes = self.queues[partition]
            .room_bytes(share)
            .max(HEADER_BYTES + size_bytes);
        let memory =
            Arc::clone(&self.memory).acquire_many_owned(room_bytes.min(buffer_bytes) as u32);
        let memory = memory.await.expect("the semaphore is never closed");
        self.queues[partition].start(record, timestamp, room_bytes, memory, self.config.linger);
    }

    fn grow_to(&mut self, partition_count: usize) {
        for partition in self.queues.len()..partition_count {
            let queue = Arc::<Queue>::default();
            let sender = Sender::new(
                self.client.clone(),
                TopicPartition::new(Arc::clone(&self.topic), partition as i32),
                Arc::clone(&queue),
                self.reporter.clone(),
                self.config.compression,
                self.first_stamp,
            );
            self.senders.spawn(sender.run());
            self.queues.push(queue);
        }
    }
}

/// At least the size of the record in a batch.
fn size_bytes(record: &NewRecord<'_>) -> usize {
    let pair = |key: Option<&[u8]>, value: Option<&[u8]>| {
        RECORD_OVERHEAD_BYTES + key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len)
    };
    let headers = record
        .headers
        .iter()
        .map(|header| pair(Some(header.key), header.value));
    pair(record.key, record.value) + headers.sum::<usize>()
}

fn now_millis() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |elapsed| elapsed.as_millis() as i64)
}
