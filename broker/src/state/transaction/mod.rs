//! Transactions: who holds each transactional id, and what its open transaction has touched.
//!
//! A transaction ends in one entry, for all its partitions and offsets at once. So there is no
//! state between open and ended, and none can hang half-committed.

mod partition;
#[cfg(test)]
mod tests;
mod transactor;

use std::collections::BTreeMap;

use lake_wire::batch::Marker;
use serde::{Deserialize, Serialize};

pub(crate) use partition::{Aborted, OpenTransactions};
pub(crate) use transactor::{Phase, ProducerSession, Transactor};

use super::{CommittedOffset, Outcome, PartitionId, Refusal, State, Topic};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Transactions {
    by_id: BTreeMap<String, Transactor>,
    /// The transactional id of each producer id in use.
    ids: BTreeMap<i64, String>,
}

/// The two generations of the protocol, which a request's version tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum TransactionVersion {
    /// The producer adds each partition and group before it writes there.
    Classic,
    /// KIP-890: a write adds its own partition or group, and each transaction has its own epoch.
    V2,
}

/// Variants are stored by position, so new ones go last.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum TransactionChange {
    /// Hands the id to a new producer, or a new epoch to the one that `resumes` (KIP-360).
    Init {
        timeout_ms: i32,
        resumes: Option<ProducerSession>,
    },
    Add {
        session: ProducerSession,
        partitions: Vec<PartitionId>,
        group: Option<String>,
    },
    CommitOffsets {
        session: ProducerSession,
        version: TransactionVersion,
        group: String,
        offsets: Vec<(PartitionId, CommittedOffset)>,
    },
    End {
        session: ProducerSession,
        version: TransactionVersion,
        committed: bool,
    },
    /// Aborts the open transaction and ends its epoch, to make way for an `Init`.
    Fence { session: ProducerSession },
    /// The same, unless the transaction that is open by now still has time.
    TimeOut { session: ProducerSession },
}

impl TransactionChange {
    /// The marker that follows the entry in the journal. Every partition serves those same bytes.
    pub(super) fn marker(&self) -> Option<Marker> {
        let (session, version, committed) = match *self {
            Self::End {
                session,
                version,
                committed,
            } => (session, version, committed),
            Self::Fence { session } | Self::TimeOut { session } => {
                (session, TransactionVersion::V2, false)
            }
            _ => return None,
        };
        let ends_epoch = version == TransactionVersion::V2;
        Some(Marker {
            producer_id: session.producer_id,
            producer_epoch: session.epoch.saturating_add(ends_epoch.into()),
            committed,
        })
    }
}

impl Transactions {
    pub(crate) fn get(&self, id: &str) -> Result<&Transactor, Refusal> {
        self.by_id.get(id).ok_or(Refusal::UnknownTransactor)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &Transactor)> {
        self.by_id.iter()
    }

    /// The oldest open transaction that has records in the topic, with its id.
    pub(crate) fn oldest_open_in(&self, topic: &Topic) -> Option<(&String, &Transactor)> {
        let producers = topic
            .partitions
            .iter()
            .flat_map(|partition| partition.transactions.producer_ids());
        producers
            .filter_map(|producer_id| self.by_id.get_key_value(self.ids.get(&producer_id)?))
            .min_by_key(|(_, transactor)| transactor.started_at)
    }

    /// Lets a transactional batch into a partition, if its producer may write there.
    pub(super) fn admit(
        &mut self,
        session: ProducerSession,
        version: TransactionVersion,
        partition: PartitionId,
        at: i64,
    ) -> Result<(), Refusal> {
        let id = self.ids.get(&session.producer_id);
        let transactor = id
            .and_then(|id| self.by_id.get_mut(id))
            .ok_or(Refusal::UnknownTransactor)?;
        let added = transactor.partitions.contains(&partition);
        transactor.admit(session, version, added, at)?;
        transactor.partitions.insert(partition);
        Ok(())
    }

    pub(super) fn expire(&mut self, idle_since: i64) {
        let idle = |_: &String, transactor: &mut Transactor| transactor.is_idle_since(idle_since);
        for (_, transactor) in self.by_id.extract_if(.., idle) {
            self.ids.remove(&transactor.session.producer_id);
        }
    }

    fn get_mut(&mut self, id: &str) -> Result<&mut Transactor, Refusal> {
        self.by_id.get_mut(id).ok_or(Refusal::UnknownTransactor)
    }
}

impl State {
    /// Applies a change whose marker, if it has one, lies at `position` in the open segment.
    pub(super) fn change_transaction(
        &mut self,
        id: String,
        change: TransactionChange,
        at: i64,
        position: u32,
    ) -> Result<Outcome, Refusal> {
        if let TransactionChange::Init {
            timeout_ms,
            resumes,
        } = change
        {
            return self.init_transactor(id, timeout_ms, resumes, at);
        }
        let marker = change.marker();
        let transactor = self.transactions.get_mut(&id)?;
        let ends = match change {
            TransactionChange::Init { .. } => unreachable!("it returned above"),
            TransactionChange::Add {
                session,
                partitions,
                group,
            } => {
                transactor.check(session)?;
                transactor.begin(at);
                transactor.partitions.extend(partitions);
                transactor.groups.extend(group);
                false
            }
            TransactionChange::CommitOffsets {
                session,
                version,
                group,
                mut offsets,
            } => {
                transactor.admit(session, version, transactor.groups.contains(&group), at)?;
                transactor.groups.insert(group.clone());
                offsets.retain(|(partition, _)| self.topic(partition.topic).is_ok());
                let group = self.groups.entry(group).or_default();
                group.stage_offsets(session.producer_id, offsets);
                false
            }
            TransactionChange::End {
                session,
                version,
                committed,
            } => transactor.check_end(session, version, committed)?,
            TransactionChange::Fence { session } => transactor.is_open_in(session),
            TransactionChange::TimeOut { session } => {
                transactor.is_open_in(session) && at >= transactor.times_out_at()
            }
        };
        if let Some(marker) = marker.filter(|_| ends) {
            self.end_transaction(&id, marker, at, position)?;
        }
        Ok(Outcome::Session(self.transactions.get(&id)?.session))
    }

    fn init_transactor(
        &mut self,
        id: String,
        timeout_ms: i32,
        resumes: Option<ProducerSession>,
        at: i64,
    ) -> Result<Outcome, Refusal> {
        let session = match self.transactions.by_id.get(&id) {
            None => self.new_session(&id, None),
            Some(transactor) if transactor.check_init(resumes)? => {
                self.next_session(&id, transactor.session)
            }
            Some(transactor) => transactor.session,
        };
        self.transactions
            .by_id
            .insert(id, Transactor::new(session, resumes, timeout_ms, at));
        Ok(Outcome::Session(session))
    }

    fn end_transaction(
        &mut self,
        id: &str,
        marker: Marker,
        at: i64,
        position: u32,
    ) -> Result<(), Refusal> {
        let transactor = self.transactions.get_mut(id)?;
        let session = transactor.session;
        let (partitions, groups) = transactor.end(marker.committed, at);
        for partition in partitions {
            // A deleted topic still counts, for as long as the lake waits for the verdict.
            if let Ok(partition) = self.stored_partition_mut(partition) {
                partition.end_transaction(marker, at, position);
            }
        }
        for group in groups {
            if let Some(group) = self.groups.get_mut(&group) {
                group.settle_offsets(marker.producer_id, marker.committed);
            }
        }
        let ends_epoch = marker.producer_epoch != session.epoch;
        let next = ends_epoch.then(|| self.next_session(id, session));
        let transactor = self.transactions.get_mut(id)?;
        transactor.previous = next.map(|next| std::mem::replace(&mut transactor.session, next));
        Ok(())
    }

    /// The last epoch is kept for the marker that ends the one before it.
    fn next_session(&mut self, id: &str, session: ProducerSession) -> ProducerSession {
        match session.epoch + 1 {
            i16::MAX => self.new_session(id, Some(session)),
            epoch => ProducerSession { epoch, ..session },
        }
    }

    fn new_session(&mut self, id: &str, exhausted: Option<ProducerSession>) -> ProducerSession {
        if let Some(exhausted) = exhausted {
            self.transactions.ids.remove(&exhausted.producer_id);
        }
        let session = self.allocate_producer();
        self.transactions.ids.insert(session.producer_id, id.into());
        session
    }
}
