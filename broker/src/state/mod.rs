//! Everything durable that the broker knows, as a pure function of the journal.
//!
//! [`State::apply`] is the only way to change it, live and in recovery alike. It reads no clock,
//! setting or random source. Its rules, and the serialised form of every type here, are part of
//! the storage format.

mod acl;
pub(crate) mod config_specs;
mod entry;
mod folders;
mod group;
mod log;
mod producer;
mod refusal;
mod registry;
mod roster;
mod table;
#[cfg(test)]
pub(crate) mod tests;
mod topic;
mod topic_config;
mod transaction;
mod users;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::storage::LogFile;

pub(crate) use acl::{Acl, AclFilter, AclRule, Acls, Guarded, Operation, Principal};
pub(crate) use entry::{Append, Entry, Outcome, ProducerBatch};
use folders::Folders;
pub(crate) use group::{
    Assignment, ClassicGeneration, ClassicMember, CommittedOffset, ConsumerMember, GroupChange,
    MemberClient, Membership, Protocol, StoredGroup,
};
pub(crate) use log::{Compaction, Extent, IndexedBatch, Log, TombstoneHorizon};
pub(crate) use refusal::{RecordFault, Refusal};
pub(crate) use registry::{
    CompatibilityLevel, Reference, RegisteredSchema, Registry, RegistryChange, Version,
};
pub(crate) use roster::{Card, Duty, Roster, Seat};
pub(crate) use table::{FileChain, LakeProgress, NewSchema, SchemaVersion, Table};
use topic::unified;
pub(crate) use topic::{Partition, PartitionId, Topic, TopicId, check_topic_name};
pub(crate) use topic_config::{ConfigChange, Configs, TopicSettings, change_configs};
pub(crate) use transaction::{
    Aborted, Phase, ProducerSession, TransactionChange, TransactionVersion, Transactions,
    Transactor,
};
use users::Users;

/// The most partitions that a broker holds, over all its topics.
pub(crate) const MAX_PARTITIONS: usize = 200_000;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    cluster_id: Uuid,
    /// Includes deleted topics whose records the lake does not have yet.
    topics: BTreeMap<TopicId, Topic>,
    /// The topics that clients see.
    names: BTreeMap<String, TopicId>,
    /// The same by their [`unified`] names, and how many partitions they have in all.
    unified_names: BTreeMap<String, TopicId>,
    partition_count: usize,
    /// Rises whenever a topic or partition appears or goes, or an ACL changes who sees it.
    topics_epoch: u64,
    next_producer_id: i64,
    transactions: Transactions,
    /// Past every pack that an extent has named, so that no cache takes a new pack for an old one.
    next_pack: u64,
    groups: BTreeMap<String, StoredGroup>,
    /// Apart from the groups, because a config may come before its group and outlive it.
    group_configs: BTreeMap<String, Configs>,
    /// Shared, so that it can be read at length without holding up commits.
    registry: Arc<Registry>,
    /// Rises whenever a schema, or what bears on one, changes.
    schemas_epoch: u64,
    /// Rises whenever extents are replaced.
    rewrites: u64,
    roster: Roster,
    users: Users,
    acls: Acls,
    folders: Folders,
}

impl State {
    pub(crate) fn new(cluster_id: Uuid) -> Self {
        Self {
            cluster_id,
            topics: BTreeMap::new(),
            names: BTreeMap::new(),
            unified_names: BTreeMap::new(),
            partition_count: 0,
            topics_epoch: 0,
            next_producer_id: 0,
            transactions: Transactions::default(),
            next_pack: 0,
            schemas_epoch: 0,
            rewrites: 0,
            roster: Roster::default(),
            users: Users::default(),
            acls: Acls::default(),
            folders: Folders::default(),
            groups: BTreeMap::new(),
            group_configs: BTreeMap::new(),
            registry: Arc::default(),
        }
    }

    /// Applies a durable entry whose batch, if it has one, lies at `position` in the open segment.
    /// A refused entry changes nothing, but that a refused batch may begin its producer's
    /// transaction, and stop it from skipping ahead.
    pub(crate) fn apply(&mut self, entry: Entry, position: u32) -> Result<Outcome, Refusal> {
        self.schemas_epoch += u64::from(entry.bears_on_schemas());
        match entry {
            Entry::Beat(card) => self.roster.beat(card),
            Entry::Leave(instance) => self.roster.leave(instance),
            Entry::SetCredential { user, credential } => self.users.set(user, *credential)?,
            Entry::RemoveCredential { user, hash } => self.users.remove(&user, hash)?,
            Entry::AddAcl(acl) => {
                self.acls.add(*acl)?;
                self.topics_epoch += 1;
            }
            Entry::RemoveAcl(acl) => {
                self.acls.remove(&acl);
                self.topics_epoch += 1;
            }
            Entry::FreeFolder(name) if self.names.contains_key(&name) => {}
            Entry::FreeFolder(name) => self.folders.free(&name),
            Entry::Append(append) => {
                if let Some(batch) = append.producer_batch() {
                    self.admit(append.partition, batch, append.at)?;
                }
                return self
                    .partition_mut(append.partition)?
                    .append(&append, position);
            }
            Entry::RefuseBatch {
                partition,
                batch,
                at,
            } => {
                self.admit(partition, batch, at)?;
                return self.partition_mut(partition)?.refuse(batch, at);
            }
            Entry::AllocateProducerId => return Ok(Outcome::Session(self.allocate_producer())),
            Entry::Transaction { id, change, at } => {
                return self.change_transaction(id, change, at, position);
            }
            Entry::ExpireTransactors { idle_since } => self.transactions.expire(idle_since),
            Entry::ExpireProducers { idle_since } => {
                let partitions = self
                    .topics
                    .values_mut()
                    .flat_map(|topic| &mut topic.partitions);
                partitions.for_each(|partition| partition.producers.expire(idle_since));
            }
            Entry::CreateTopic {
                id,
                name,
                partition_count,
                configs,
                schema,
            } => {
                self.check_new_topic(&name, partition_count)?;
                self.folders.take(&name);
                self.names.insert(name.clone(), id);
                self.unified_names.insert(unified(&name), id);
                self.partition_count += partition_count as usize;
                self.topics
                    .insert(id, Topic::new(id, name, partition_count, configs, schema));
                self.topics_epoch += 1;
            }
            Entry::CreatePartitions {
                topic,
                partition_count,
            } => {
                self.check_new_partitions(topic, partition_count)?;
                let partitions = &mut self.topic_mut(topic)?.partitions;
                let added = partition_count as usize - partitions.len();
                partitions.resize_with(partition_count as usize, Partition::default);
                self.partition_count += added;
                self.topics_epoch += 1;
            }
            Entry::DeleteTopic { topic } => self.delete_topic(topic)?,
            Entry::AlterTopic { topic, change } => self.topic_mut(topic)?.configure(change),
            Entry::SetSchema { topic, schema } => self.topic_mut(topic)?.set_schema(schema),
            Entry::RestartTable { topic, schema } => self.topic_mut(topic)?.restart_table(schema),
            Entry::ReplaceUnusedTable { topic, schema } => {
                let topic = self.topic_mut(topic)?;
                if !topic.table_is_unused() {
                    return Err(Refusal::PolicyViolation(
                        "the topic's table has just taken its first records",
                    ));
                }
                topic.restart_table(schema);
            }
            Entry::Registry(change) => Arc::make_mut(&mut self.registry).apply(change),
            Entry::DropTable { topic } => {
                self.topics
                    .get_mut(&topic)
                    .ok_or(Refusal::UnknownTopic)?
                    .drop_table();
                self.release_topic(topic);
            }
            Entry::AdvanceLogStart { partition, offset } => {
                self.partition_mut(partition)?.log.advance_start(offset);
                self.release(partition);
            }
            Entry::ReplaceExtents {
                partition,
                old,
                new,
            } => {
                if let Some(LogFile::Pack(number)) = new.map(|extent| extent.file) {
                    self.next_pack = self.next_pack.max(number + 1);
                }
                self.stored_partition_mut(partition)?
                    .log
                    .replace(&old, new)?;
                self.rewrites += 1;
            }
            Entry::Compacted {
                partition,
                compaction,
            } => {
                self.partition_mut(partition)?.log.compaction = compaction;
            }
            Entry::LakeProgress {
                partition,
                from,
                progress,
            } => {
                let current = &mut self.stored_partition_mut(partition)?.lake;
                if *current != from {
                    return Err(Refusal::Overtaken);
                }
                *current = progress;
                self.release(partition);
            }
            Entry::Group { id, change } => self.change_group(id, change),
            Entry::AlterGroup { id, change } => {
                let configs = self.group_configs.entry(id.clone()).or_default();
                change_configs(configs, change);
                if configs.is_empty() {
                    self.group_configs.remove(&id);
                }
            }
        }
        Ok(Outcome::Done)
    }

    pub(crate) fn cluster_id(&self) -> Uuid {
        self.cluster_id
    }

    pub(crate) fn topics_epoch(&self) -> u64 {
        self.topics_epoch
    }

    pub(crate) fn schemas_epoch(&self) -> u64 {
        self.schemas_epoch
    }

    pub(crate) fn rewrites(&self) -> u64 {
        self.rewrites
    }

    pub(crate) fn roster(&self) -> &Roster {
        &self.roster
    }

    pub(crate) fn users(&self) -> &Users {
        &self.users
    }

    pub(crate) fn acls(&self) -> &Acls {
        &self.acls
    }

    pub(crate) fn folders(&self) -> &Folders {
        &self.folders
    }

    pub(crate) fn next_pack(&self) -> u64 {
        self.next_pack
    }

    /// The topics that clients see, by name.
    pub(crate) fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.names.values().map(|id| &self.topics[id])
    }

    /// Every topic that holds bytes, deleted ones included.
    pub(crate) fn stored_topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics.values()
    }

    pub(crate) fn stored_topic(&self, id: TopicId) -> Option<&Topic> {
        self.topics.get(&id)
    }

    pub(crate) fn stored_partition(&self, id: PartitionId) -> Option<&Partition> {
        self.stored_topic(id.topic)?.partition(id.index).ok()
    }

    /// The first offset of a partition whose bytes must be kept.
    pub(crate) fn retained_from(&self, id: PartitionId) -> i64 {
        let stored = self.stored_topic(id.topic).zip(self.stored_partition(id));
        stored.map_or(i64::MAX, |(topic, partition)| {
            topic.retained_from(partition)
        })
    }

    pub(crate) fn topic(&self, id: TopicId) -> Result<&Topic, Refusal> {
        self.stored_topic(id)
            .filter(|topic| !topic.deleted)
            .ok_or(Refusal::UnknownTopicId)
    }

    pub(crate) fn topic_named(&self, name: &str) -> Result<&Topic, Refusal> {
        self.names
            .get(name)
            .map(|id| &self.topics[id])
            .ok_or(Refusal::UnknownTopic)
    }

    pub(crate) fn groups(&self) -> &BTreeMap<String, StoredGroup> {
        &self.groups
    }

    pub(crate) fn transactions(&self) -> &Transactions {
        &self.transactions
    }

    pub(crate) fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    pub(crate) fn group_configs(&self) -> &BTreeMap<String, Configs> {
        &self.group_configs
    }

    /// Whether a topic could be created now.
    pub(crate) fn check_new_topic(&self, name: &str, partition_count: i32) -> Result<(), Refusal> {
        check_topic_name(name)?;
        if self.names.contains_key(name) {
            return Err(Refusal::TopicExists(name.to_owned()));
        }
        if let Some(other) = self.unified_names.get(&unified(name)) {
            return Err(Refusal::InvalidTopic(format!(
                "Topic '{name}' collides with existing topic: {}",
                self.topics[other].name
            )));
        }
        self.folders.check(name)?;
        if partition_count < 1 {
            return Err(Refusal::InvalidPartitions(
                "a topic needs at least 1 partition".into(),
            ));
        }
        self.check_room_for(partition_count)
    }

    /// Whether a topic could grow to `partition_count` now.
    pub(crate) fn check_new_partitions(
        &self,
        id: TopicId,
        partition_count: i32,
    ) -> Result<(), Refusal> {
        let current = self.topic(id)?.partitions.len() as i32;
        if partition_count <= current {
            return Err(Refusal::InvalidPartitions(format!(
                "the topic already has {current} partition(s), so {partition_count} is no increase"
            )));
        }
        self.check_room_for(partition_count - current)
    }

    /// The logs that have batches in the open segment.
    pub(crate) fn open_logs(&self) -> impl Iterator<Item = &Log> {
        let partitions = self.topics.values().flat_map(|topic| &topic.partitions);
        partitions
            .map(|partition| &partition.log)
            .filter(|log| !log.open_batches().is_empty())
    }

    /// Ends the open segment: one extent takes the place of the open batches of each of
    /// [`State::open_logs`].
    pub(crate) fn seal(&mut self, extents: Vec<Extent>) {
        let partitions = self
            .topics
            .values_mut()
            .flat_map(|topic| &mut topic.partitions);
        let open = partitions.filter(|partition| !partition.log.open_batches().is_empty());
        open.zip(extents)
            .for_each(|(partition, extent)| partition.log.seal(extent));
    }

    fn allocate_producer(&mut self) -> ProducerSession {
        self.next_producer_id += 1;
        ProducerSession {
            producer_id: self.next_producer_id - 1,
            epoch: 0,
        }
    }

    /// Checks a batch against its producer's transaction, or against the lack of one.
    fn admit(&mut self, id: PartitionId, batch: ProducerBatch, at: i64) -> Result<(), Refusal> {
        let open = &self.partition_mut(id)?.transactions;
        match batch.transaction {
            Some(version) => self.transactions.admit(batch.stamp.into(), version, id, at),
            None if open.first_offset_of(batch.stamp.producer_id).is_some() => {
                Err(Refusal::WrongTransactionState)
            }
            None => Ok(()),
        }
    }

    fn check_room_for(&self, added: i32) -> Result<(), Refusal> {
        if self.partition_count + added as usize > MAX_PARTITIONS {
            Err(Refusal::TooManyPartitions)
        } else {
            Ok(())
        }
    }

    fn delete_topic(&mut self, id: TopicId) -> Result<(), Refusal> {
        let topic = self.topic_mut(id)?;
        let has_files = !topic.table_is_unused();
        topic.delete();
        let (name, partition_count) = (topic.name.clone(), topic.partitions.len());
        self.folders.leave(&name, has_files);
        self.names.remove(&name);
        self.unified_names.remove(&unified(&name));
        self.partition_count -= partition_count;
        self.topics_epoch += 1;
        for group in self.groups.values_mut() {
            group.forget_topic(id);
        }
        self.release_topic(id);
        Ok(())
    }

    fn change_group(&mut self, id: String, mut change: GroupChange) {
        if let GroupChange::CommitOffsets(offsets) = &mut change {
            offsets.retain(|(partition, _)| self.topic(partition.topic).is_ok());
        }
        if !self.groups.entry(id.clone()).or_default().apply(change) {
            self.groups.remove(&id);
        }
    }

    /// Lets go of the bytes that neither clients nor the lake can ask for any more.
    fn release(&mut self, id: PartitionId) {
        let Some(topic) = self.topics.get_mut(&id.topic) else {
            return;
        };
        topic.release(id.index);
        if topic.deleted && !topic.is_held_by_lake() {
            self.topics.remove(&id.topic);
        }
    }

    fn release_topic(&mut self, id: TopicId) {
        let topic = self
            .topics
            .get_mut(&id)
            .expect("the caller has just changed this topic");
        (1..topic.partitions.len() as i32).for_each(|index| topic.release(index));
        self.release(PartitionId {
            topic: id,
            index: 0,
        });
    }

    fn topic_mut(&mut self, id: TopicId) -> Result<&mut Topic, Refusal> {
        self.topics
            .get_mut(&id)
            .filter(|topic| !topic.deleted)
            .ok_or(Refusal::UnknownTopic)
    }

    fn partition_mut(&mut self, id: PartitionId) -> Result<&mut Partition, Refusal> {
        self.topic_mut(id.topic)?.partition_mut(id.index)
    }

    fn stored_partition_mut(&mut self, id: PartitionId) -> Result<&mut Partition, Refusal> {
        self.topics
            .get_mut(&id.topic)
            .ok_or(Refusal::UnknownTopic)?
            .partition_mut(id.index)
    }
}
