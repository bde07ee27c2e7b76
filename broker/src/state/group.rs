//! What a consumer group keeps across a restart: its offsets and its settled membership.
//!
//! Joins, heartbeats and timers are soft state, and live in `crate::group`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{PartitionId, TopicId};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredGroup {
    /// Shared by both protocols.
    pub(crate) offsets: BTreeMap<PartitionId, CommittedOffset>,
    /// The offsets that open transactions have committed, in the order that they came.
    pub(crate) staged: BTreeMap<PartitionId, Vec<StagedOffset>>,
    pub(crate) membership: Membership,
    /// When the membership last changed. An empty group's offsets expire counting from here.
    pub(crate) changed_at: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CommittedOffset {
    pub(crate) offset: i64,
    pub(crate) leader_epoch: i32,
    pub(crate) metadata: String,
    pub(crate) at: i64,
    /// Set by versions 2 to 4 of OffsetCommit, in place of the broker's retention.
    pub(crate) expires_at: Option<i64>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StagedOffset {
    producer_id: i64,
    /// Gone once a later commit has taken effect: as in Kafka, the one written last wins.
    offset: Option<CommittedOffset>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Membership {
    Classic(ClassicGeneration),
    Consumer {
        epoch: i32,
        members: BTreeMap<String, ConsumerMember>,
    },
}

/// A generation of a classic group, once its leader has assigned the work or its last member left.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClassicGeneration {
    pub(crate) generation: i32,
    pub(crate) protocol_type: Option<String>,
    pub(crate) protocol_name: Option<String>,
    pub(crate) leader: Option<String>,
    pub(crate) members: BTreeMap<String, ClassicMember>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClassicMember {
    pub(crate) client: MemberClient,
    pub(crate) session_timeout: Duration,
    pub(crate) rebalance_timeout: Duration,
    /// In order of preference.
    pub(crate) protocols: Vec<Protocol>,
    pub(crate) assignment: Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Protocol {
    pub(crate) name: String,
    pub(crate) metadata: Bytes,
}

/// A member of a group on the consumer protocol (KIP-848).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ConsumerMember {
    pub(crate) client: MemberClient,
    pub(crate) rack: Option<String>,
    pub(crate) epoch: i32,
    pub(crate) previous_epoch: i32,
    pub(crate) rebalance_timeout: Duration,
    pub(crate) topics: BTreeSet<String>,
    pub(crate) pattern: Option<String>,
    pub(crate) assignor: Option<String>,
    pub(crate) assigned: Assignment,
    /// Taken from the member, which has not yet said that it let go.
    pub(crate) revoking: Assignment,
}

pub(crate) type Assignment = BTreeSet<PartitionId>;

/// Who a member is, as the describe calls show it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct MemberClient {
    /// Set for a static member (KIP-345).
    pub(crate) instance_id: Option<String>,
    pub(crate) client_id: String,
    pub(crate) host: String,
    /// Its subscription by pattern takes in only the topics that this principal may see.
    pub(crate) principal: Option<std::sync::Arc<super::Principal>>,
}

/// Variants are stored by position, so new ones go last.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum GroupChange {
    CommitOffsets(Vec<(PartitionId, CommittedOffset)>),
    DeleteOffsets(Vec<PartitionId>),
    Delete,
    Settle {
        generation: ClassicGeneration,
        at: i64,
    },
    /// Stores or removes members of a consumer-protocol group.
    SetMembers {
        epoch: i32,
        members: Vec<(String, Option<ConsumerMember>)>,
        at: i64,
    },
    /// Deletes each offset, unless it has been committed again since the time beside it.
    ExpireOffsets(Vec<(PartitionId, i64)>),
    /// Deletes the group unless it holds an offset.
    DeleteIfUnused,
}

impl StoredGroup {
    pub(crate) fn holds_offsets(&self) -> bool {
        !(self.offsets.is_empty() && self.staged.is_empty())
    }

    pub(super) fn stage_offsets(
        &mut self,
        producer_id: i64,
        offsets: Vec<(PartitionId, CommittedOffset)>,
    ) {
        for (partition, offset) in offsets {
            let staged = self.staged.entry(partition).or_default();
            staged.retain(|earlier| earlier.producer_id != producer_id);
            staged.push(StagedOffset {
                producer_id,
                offset: Some(offset),
            });
        }
    }

    /// Ends the wait of the offsets that one producer's transaction staged.
    pub(super) fn settle_offsets(&mut self, producer_id: i64, committed: bool) {
        self.staged.retain(|partition, staged| {
            if let Some(place) = staged
                .iter()
                .position(|each| each.producer_id == producer_id)
                && let Some(offset) = staged.remove(place).offset.filter(|_| committed)
            {
                staged[..place]
                    .iter_mut()
                    .for_each(|earlier| earlier.offset = None);
                self.offsets.insert(*partition, offset);
            }
            !staged.is_empty()
        });
    }

    pub(super) fn forget_topic(&mut self, topic: TopicId) {
        self.offsets.retain(|partition, _| partition.topic != topic);
        self.staged.retain(|partition, _| partition.topic != topic);
    }

    /// Says whether the group still exists.
    pub(super) fn apply(&mut self, change: GroupChange) -> bool {
        match change {
            GroupChange::CommitOffsets(offsets) => {
                for (partition, offset) in offsets {
                    let staged = self.staged.get_mut(&partition).into_iter().flatten();
                    staged.for_each(|earlier| earlier.offset = None);
                    self.offsets.insert(partition, offset);
                }
            }
            GroupChange::DeleteOffsets(partitions) => {
                for partition in partitions {
                    self.offsets.remove(&partition);
                    self.staged.remove(&partition);
                }
            }
            GroupChange::ExpireOffsets(expired) => {
                for (partition, at) in expired {
                    if self
                        .offsets
                        .get(&partition)
                        .is_some_and(|offset| offset.at == at)
                    {
                        self.offsets.remove(&partition);
                    }
                }
            }
            GroupChange::Delete => return false,
            GroupChange::DeleteIfUnused => return self.holds_offsets(),
            GroupChange::Settle { generation, at } => {
                self.membership = Membership::Classic(generation);
                self.changed_at = at;
            }
            GroupChange::SetMembers {
                epoch,
                members: changed,
                at,
            } => {
                let mut members = match std::mem::take(&mut self.membership) {
                    Membership::Consumer { members, .. } => members,
                    Membership::Classic(_) => BTreeMap::new(),
                };
                for (id, member) in changed {
                    match member {
                        Some(member) => members.insert(id, member),
                        None => members.remove(&id),
                    };
                }
                self.membership = Membership::Consumer { epoch, members };
                self.changed_at = at;
            }
        }
        true
    }
}

impl Default for Membership {
    /// A group that only stores offsets is an empty classic group, as in Kafka.
    fn default() -> Self {
        Self::Classic(ClassicGeneration::default())
    }
}

impl ClassicMember {
    /// What the member sent for a protocol, if it supports that one.
    pub(crate) fn metadata(&self, protocol: &str) -> Option<Bytes> {
        self.protocols
            .iter()
            .find(|offered| offered.name == protocol)
            .map(|offered| offered.metadata.clone())
    }
}

impl ConsumerMember {
    /// Whether the member may still be reading the partition.
    pub(crate) fn holds(&self, partition: &PartitionId) -> bool {
        self.assigned.contains(partition) || self.revoking.contains(partition)
    }
}
