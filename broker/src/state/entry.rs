//! The changes that the journal records. Variants are stored by position, so new ones go last.

use bytes::Bytes;
use lake_wire::batch::{Marker, ProducerStamp};
use lake_wire::scram::{Credential, Hash};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Acl, Card, Compaction, ConfigChange, Configs, Extent, GroupChange, LakeProgress, NewSchema,
    PartitionId, ProducerSession, RegistryChange, SchemaVersion, State, Topic, TopicId,
    TransactionChange, TransactionVersion,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Entry {
    /// The batch's bytes follow this entry in the journal.
    Append(Append),
    /// An idempotent producer's batch was not stored, so its later ones must not be either.
    RefuseBatch {
        partition: PartitionId,
        batch: ProducerBatch,
        at: i64,
    },
    AllocateProducerId,
    ExpireProducers {
        idle_since: i64,
    },
    CreateTopic {
        id: TopicId,
        name: String,
        partition_count: i32,
        configs: Configs,
        schema: Option<Box<NewSchema>>,
    },
    CreatePartitions {
        topic: TopicId,
        partition_count: i32,
    },
    DeleteTopic {
        topic: TopicId,
    },
    AlterTopic {
        topic: TopicId,
        change: ConfigChange,
    },
    /// Without a schema, the topic is neither validated nor landed from here on.
    SetSchema {
        topic: TopicId,
        schema: Option<Box<NewSchema>>,
    },
    /// Forgets the table's columns and progress, so that it is written again from the log.
    RestartTable {
        topic: TopicId,
        schema: Box<NewSchema>,
    },
    /// Like `RestartTable`, and refused unless the table neither has records nor waits for any.
    ReplaceUnusedTable {
        topic: TopicId,
        schema: Box<NewSchema>,
    },
    Registry(RegistryChange),
    /// The lake no longer wants this topic's records.
    DropTable {
        topic: TopicId,
    },
    AdvanceLogStart {
        partition: PartitionId,
        offset: i64,
    },
    /// Refused unless those of `old` that are not released still stand side by side.
    ReplaceExtents {
        partition: PartitionId,
        old: Vec<Extent>,
        new: Option<Extent>,
    },
    Compacted {
        partition: PartitionId,
        compaction: Compaction,
    },
    /// Refused unless the progress is still `from`: another broker may have gone further.
    LakeProgress {
        partition: PartitionId,
        from: LakeProgress,
        progress: LakeProgress,
    },
    Group {
        id: String,
        change: GroupChange,
    },
    AlterGroup {
        id: String,
        change: ConfigChange,
    },
    /// If the change may end a transaction, its marker follows this entry in the journal.
    Transaction {
        id: String,
        change: TransactionChange,
        at: i64,
    },
    ExpireTransactors {
        idle_since: i64,
    },
    /// A broker of a shared journal is alive.
    Beat(Card),
    /// The broker with this instance id has stopped.
    Leave(Uuid),
    SetCredential {
        user: String,
        credential: Box<Credential>,
    },
    RemoveCredential {
        user: String,
        hash: Hash,
    },
    AddAcl(Box<Acl>),
    RemoveAcl(Box<Acl>),
    /// The lake holds no more files of the deleted topics of this name.
    FreeFolder(String),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Append {
    pub(crate) partition: PartitionId,
    pub(crate) size_bytes: u32,
    pub(crate) record_count: i32,
    pub(crate) max_timestamp: i64,
    pub(crate) producer: Option<ProducerStamp>,
    /// Set if the batch is part of its producer's transaction.
    pub(crate) transaction: Option<TransactionVersion>,
    /// The schema that the records passed.
    pub(crate) schema: SchemaVersion,
    pub(crate) at: i64,
}

/// What tells one batch of an idempotent producer from its others.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ProducerBatch {
    pub(crate) stamp: ProducerStamp,
    pub(crate) transaction: Option<TransactionVersion>,
    pub(crate) record_count: i32,
}

/// What an accepted entry gives back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done,
    /// Where the batch is, whether it was stored now or before.
    Stored {
        base_offset: i64,
        log_start_offset: i64,
        at: i64,
    },
    /// Who the producer is from here on.
    Session(ProducerSession),
}

impl Entry {
    /// Whether a broker that was dropped from the roster must not write it. Such a broker may have
    /// slept on its clients' requests, while they went on elsewhere.
    pub(crate) fn needs_member(&self) -> bool {
        !matches!(
            self,
            Self::Beat(_) | Self::Leave(_) | Self::LakeProgress { .. }
        )
    }

    pub(super) fn bears_on_schemas(&self) -> bool {
        matches!(
            self,
            Self::CreateTopic { .. }
                | Self::AlterTopic { .. }
                | Self::SetSchema { .. }
                | Self::RestartTable { .. }
                | Self::ReplaceUnusedTable { .. }
                | Self::Registry(_)
        )
    }

    /// How many bytes of record batch follow the entry.
    pub(crate) fn payload_bytes(&self) -> usize {
        match self {
            Self::Append(append) => append.size_bytes as usize,
            _ => self.marker().map_or(0, |_| Marker::SIZE_BYTES),
        }
    }

    /// The bytes that follow any entry but an append.
    pub(crate) fn own_payload(&self) -> Bytes {
        self.marker()
            .map(|(marker, at)| marker.encode(at))
            .unwrap_or_default()
    }

    fn marker(&self) -> Option<(Marker, i64)> {
        match self {
            Self::Transaction { change, at, .. } => Some((change.marker()?, *at)),
            _ => None,
        }
    }

    /// Adds the partitions whose waiting readers have something new to see once this is applied.
    pub(crate) fn wakes(&self, before: &State, woken: &mut Vec<PartitionId>) {
        match self {
            Self::Append(append) => woken.push(append.partition),
            Self::DeleteTopic { topic } => {
                let partitions = before
                    .topic(*topic)
                    .into_iter()
                    .flat_map(Topic::each_partition);
                woken.extend(partitions.map(|(id, _)| id));
            }
            Self::Transaction { id, .. } if self.marker().is_some() => {
                let transactor = before.transactions().get(id).into_iter();
                woken.extend(transactor.flat_map(|transactor| &transactor.partitions));
            }
            _ => {}
        }
    }
}

impl Append {
    pub(crate) fn producer_batch(&self) -> Option<ProducerBatch> {
        self.producer.map(|stamp| ProducerBatch {
            stamp,
            transaction: self.transaction,
            record_count: self.record_count,
        })
    }
}
