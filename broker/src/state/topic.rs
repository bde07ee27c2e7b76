//! Topics and their partitions.

use std::fmt;
use std::sync::Arc;

use lake_schema::SchemaSource;
use lake_wire::batch::Marker;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::producer::{Producers, Sequenced};
use super::transaction::OpenTransactions;
use super::{
    Append, ConfigChange, Configs, LakeProgress, Log, NewSchema, Outcome, ProducerBatch, Refusal,
    Table, TopicSettings, change_configs,
};

const MAX_NAME_BYTES: usize = 249;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Topic {
    pub(crate) id: TopicId,
    pub(crate) name: String,
    pub(crate) partitions: Vec<Partition>,
    pub(crate) settings: TopicSettings,
    /// Present once the topic has had a schema.
    pub(crate) table: Option<Table>,
    /// Gone for clients, and kept only until the lake has its records.
    pub(crate) deleted: bool,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Partition {
    pub(crate) log: Log,
    pub(crate) producers: Producers,
    pub(crate) transactions: OpenTransactions,
    pub(crate) lake: LakeProgress,
    /// Where the lake stops. It counts only while the topic does not land.
    lake_stop: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct TopicId(pub(crate) Uuid);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct PartitionId {
    pub(crate) topic: TopicId,
    pub(crate) index: i32,
}

impl Topic {
    pub(super) fn new(
        id: TopicId,
        name: String,
        partition_count: i32,
        configs: Configs,
        schema: Option<Box<NewSchema>>,
    ) -> Self {
        let partitions = (0..partition_count).map(|_| Partition::default()).collect();
        let table = schema.map(|schema| Table::new(*schema));
        Self {
            id,
            name,
            partitions,
            settings: configs.into(),
            table,
            deleted: false,
        }
    }

    pub(crate) fn partition(&self, index: i32) -> Result<&Partition, Refusal> {
        self.partitions
            .get(index as usize)
            .ok_or(Refusal::UnknownTopic)
    }

    pub(crate) fn partition_id(&self, index: i32) -> PartitionId {
        PartitionId {
            topic: self.id,
            index,
        }
    }

    pub(crate) fn existing_partition_id(&self, index: i32) -> Result<PartitionId, Refusal> {
        self.partition(index).map(|_| self.partition_id(index))
    }

    /// Each partition with its id.
    pub(crate) fn each_partition(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        (0..)
            .map(|index| self.partition_id(index))
            .zip(&self.partitions)
    }

    /// The schema that new records must fit.
    pub(crate) fn schema(&self) -> Option<&Arc<SchemaSource>> {
        self.table
            .as_ref()
            .filter(|table| table.in_force())
            .map(Table::latest)
    }

    /// Whether new records are meant for the lake.
    pub(crate) fn lands(&self) -> bool {
        self.schema().is_some() && self.settings.lake_enabled != Some(false)
    }

    /// Whether the lake neither has any of the topic's records nor waits for any.
    pub(crate) fn table_is_unused(&self) -> bool {
        !self.is_held_by_lake() && !self.partitions.iter().any(|one| one.lake.has_files())
    }

    /// The offset up to which the lake can take this partition's records now.
    pub(crate) fn lake_end(&self, partition: &Partition) -> i64 {
        self.lake_limit(partition).min(partition.decided_end())
    }

    /// The offset up to which the lake is owed records, of which some may wait for a transaction.
    pub(crate) fn lake_owed(&self, partition: &Partition) -> i64 {
        let owed = partition
            .decided_end()
            .max(partition.transactions.committed_end());
        self.lake_limit(partition).min(owed)
    }

    /// The offset up to which records are meant for the lake, should they be committed.
    fn lake_limit(&self, partition: &Partition) -> i64 {
        match &self.table {
            Some(_) if self.lands() => partition.log.high_watermark(),
            Some(_) => partition.lake_stop.unwrap_or(0),
            None => 0,
        }
    }

    pub(crate) fn lake_lag(&self) -> i64 {
        let lag = |partition: &Partition| self.lake_owed(partition) - partition.lake.next_offset;
        self.partitions
            .iter()
            .map(|partition| lag(partition).max(0))
            .sum()
    }

    /// The first offset whose record the lake still needs, if it needs any.
    pub(crate) fn lake_hold(&self, partition: &Partition) -> Option<i64> {
        Some(partition.lake.next_offset).filter(|next| *next < self.lake_limit(partition))
    }

    pub(crate) fn is_held_by_lake(&self) -> bool {
        self.partitions
            .iter()
            .any(|partition| self.lake_hold(partition).is_some())
    }

    /// The first offset whose bytes must be kept, for clients or for the lake.
    pub(crate) fn retained_from(&self, partition: &Partition) -> i64 {
        partition
            .log
            .start_offset()
            .min(self.lake_hold(partition).unwrap_or(i64::MAX))
    }

    pub(super) fn partition_mut(&mut self, index: i32) -> Result<&mut Partition, Refusal> {
        self.partitions
            .get_mut(index as usize)
            .ok_or(Refusal::UnknownTopic)
    }

    pub(super) fn configure(&mut self, change: ConfigChange) {
        let mut configs = self.settings.configs().clone();
        change_configs(&mut configs, change);
        self.switch(|topic| topic.settings = configs.into());
    }

    pub(super) fn set_schema(&mut self, schema: Option<Box<NewSchema>>) {
        self.switch(|topic| match (&mut topic.table, schema) {
            (Some(table), Some(schema)) => table.add(*schema),
            (Some(table), None) => table.retire(),
            (None, schema) => topic.table = schema.map(|schema| Table::new(*schema)),
        });
    }

    /// Makes a change after which the topic may begin to land, or cease to.
    fn switch(&mut self, change: impl FnOnce(&mut Self)) {
        let is_held = |partition| self.lake_hold(partition).is_some();
        let held: Vec<_> = self.partitions.iter().map(is_held).collect();
        let landed = self.lands();
        change(self);
        let lands = self.lands();
        for (partition, is_held) in self.partitions.iter_mut().zip(held) {
            if landed && !lands {
                partition.lake_stop = Some(partition.log.high_watermark());
            } else if lands && !is_held {
                // A backfill leaves out what clients could no longer read.
                partition.lake.skip_to(partition.log.start_offset());
            }
        }
    }

    pub(super) fn restart_table(&mut self, schema: Box<NewSchema>) {
        let starts: Vec<_> = self
            .partitions
            .iter()
            .map(|p| self.retained_from(p))
            .collect();
        for (partition, start) in self.partitions.iter_mut().zip(starts) {
            partition.lake = LakeProgress {
                next_offset: start,
                ..Default::default()
            };
            partition.lake_stop = None;
        }
        match &mut self.table {
            Some(table) => table.restart(*schema),
            None => self.table = Some(Table::new(*schema)),
        }
    }

    pub(super) fn drop_table(&mut self) {
        self.table = None;
    }

    pub(super) fn delete(&mut self) {
        self.deleted = true;
        for partition in &mut self.partitions {
            partition.log.advance_start(i64::MAX);
            partition.producers = Producers::default();
        }
    }

    pub(super) fn release(&mut self, index: i32) {
        let retained_from = self.retained_from(&self.partitions[index as usize]);
        self.partitions[index as usize].log.release(retained_from);
    }
}

impl Partition {
    /// The offset before which every transaction has ended.
    pub(crate) fn decided_end(&self) -> i64 {
        self.transactions
            .first_open_offset()
            .unwrap_or(self.log.high_watermark())
    }

    /// Where a `read_committed` consumer stops.
    pub(crate) fn last_stable_offset(&self) -> i64 {
        self.decided_end().max(self.log.start_offset())
    }

    pub(super) fn end_transaction(&mut self, marker: Marker, at: i64, position: u32) {
        let aborted = self
            .transactions
            .note_marker(marker, self.log.high_watermark());
        self.producers.note_marker(marker, at);
        self.log.append_marker(aborted, at, position);
    }

    pub(super) fn append(&mut self, append: &Append, position: u32) -> Result<Outcome, Refusal> {
        let base_offset = self.log.high_watermark();
        if let Some(batch) = append.producer_batch() {
            if let Sequenced::Repeat { base_offset, at } = self.producers.check(batch)? {
                return Ok(self.stored(base_offset, at));
            }
            self.producers.record(batch, base_offset, append.at);
        }
        self.log.append(append, position);
        let in_transaction = append
            .transaction
            .and(append.producer)
            .map(|stamp| stamp.producer_id);
        self.transactions
            .note_batch(base_offset..self.log.high_watermark(), in_transaction);
        Ok(self.stored(base_offset, append.at))
    }

    /// A batch that was stored before stays a success, whatever is held against it now.
    pub(super) fn refuse(&mut self, batch: ProducerBatch, at: i64) -> Result<Outcome, Refusal> {
        match self.producers.check(batch) {
            Ok(Sequenced::Repeat { base_offset, at }) => return Ok(self.stored(base_offset, at)),
            Ok(Sequenced::Next) => self.producers.hold_at(batch.stamp, at),
            Err(_) => {}
        }
        Ok(Outcome::Done)
    }

    fn stored(&self, base_offset: i64, at: i64) -> Outcome {
        Outcome::Stored {
            base_offset,
            log_start_offset: self.log.start_offset(),
            at,
        }
    }
}

/// Kafka keeps apart names that differ only by `.` and `_`, which its metrics confuse.
pub(super) fn unified(name: &str) -> String {
    name.replace('.', "_")
}

/// Kafka's rule, which also makes every name a safe name for a folder.
pub(crate) fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let fault = match name {
        "" => "it is empty",
        "." | ".." => "'.' and '..' are not allowed",
        _ if name.len() > MAX_NAME_BYTES => "it is longer than 249 characters",
        _ if !name.bytes().all(legal) => "it may hold only ASCII letters, digits, '.', '_' and '-'",
        _ => return Ok(()),
    };
    Err(Refusal::InvalidTopic(format!(
        "Topic name is invalid: {fault}"
    )))
}

impl TopicId {
    pub(crate) fn random() -> Self {
        // Kafka's tools take ids as base64 arguments, where a leading `-` would read as a flag.
        let dashed = |id: &Uuid| id.as_bytes()[0] >> 2 == 62;
        Self(
            std::iter::repeat_with(Uuid::new_v4)
                .find(|id| !dashed(id))
                .expect("endless"),
        )
    }
}

impl fmt::Display for TopicId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
