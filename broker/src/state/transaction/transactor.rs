//! One transactional id, and which requests its producers may make of it.

use std::collections::BTreeSet;

use lake_wire::batch::ProducerStamp;
use serde::{Deserialize, Serialize};

use super::TransactionVersion;
use crate::state::{PartitionId, Refusal};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Transactor {
    pub(crate) session: ProducerSession,
    /// The session whose own request or timeout led to this one. It may ask again, and go on.
    pub(super) previous: Option<ProducerSession>,
    pub(crate) timeout_ms: i32,
    pub(crate) phase: Phase,
    /// When the latest transaction began, or -1.
    pub(crate) started_at: i64,
    ended_at: i64,
    pub(crate) partitions: BTreeSet<PartitionId>,
    pub(super) groups: BTreeSet<String>,
}

/// A producer id at one epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ProducerSession {
    pub(crate) producer_id: i64,
    pub(crate) epoch: i16,
}

/// Named as Kafka's tools show them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Phase {
    Empty,
    Ongoing,
    CompleteCommit,
    CompleteAbort,
}

impl Transactor {
    pub(super) fn new(
        session: ProducerSession,
        previous: Option<ProducerSession>,
        timeout_ms: i32,
        at: i64,
    ) -> Self {
        Self {
            session,
            previous,
            timeout_ms,
            phase: Phase::Empty,
            started_at: -1,
            ended_at: at,
            partitions: BTreeSet::new(),
            groups: BTreeSet::new(),
        }
    }

    pub(crate) fn times_out_at(&self) -> i64 {
        self.started_at + i64::from(self.timeout_ms)
    }

    pub(crate) fn is_open_in(&self, session: ProducerSession) -> bool {
        self.phase == Phase::Ongoing && session == self.session
    }

    pub(crate) fn is_idle_since(&self, since: i64) -> bool {
        self.phase != Phase::Ongoing && self.ended_at < since
    }

    /// Whether `session` is the one that holds the id.
    pub(crate) fn check(&self, session: ProducerSession) -> Result<(), Refusal> {
        if session.producer_id != self.session.producer_id {
            Err(Refusal::UnknownTransactor)
        } else if session.epoch != self.session.epoch {
            Err(Refusal::Fenced)
        } else {
            Ok(())
        }
    }

    /// Says whether an `Init` takes a new epoch. One that is asked again does not.
    pub(super) fn check_init(&self, resumes: Option<ProducerSession>) -> Result<bool, Refusal> {
        let open = self.phase == Phase::Ongoing;
        match resumes {
            Some(_) if resumes == self.previous && !open => Ok(false),
            Some(session) if session != self.session => Err(Refusal::Fenced),
            _ if open => Err(Refusal::ConcurrentTransaction),
            _ => Ok(true),
        }
    }

    /// Says whether the request ends a transaction. One that is asked again does not.
    pub(super) fn check_end(
        &self,
        session: ProducerSession,
        version: TransactionVersion,
        committed: bool,
    ) -> Result<bool, Refusal> {
        let v2 = version == TransactionVersion::V2;
        let ended = matches!(self.phase, Phase::CompleteCommit | Phase::CompleteAbort);
        let from_before = v2 && ended && Some(session) == self.previous;
        if !from_before {
            self.check(session)?;
        }
        let asks_again = from_before || !v2;
        match (self.phase, committed) {
            (Phase::Ongoing, _) => Ok(true),
            (Phase::CompleteCommit, true) | (Phase::CompleteAbort, false) if asks_again => {
                Ok(false)
            }
            // A producer cannot know whether a write that failed began the transaction.
            (_, false) if !asks_again => Ok(true),
            _ => Err(Refusal::WrongTransactionState),
        }
    }

    /// Lets in a write to a partition or group, which was or was not `added` before.
    pub(super) fn admit(
        &mut self,
        session: ProducerSession,
        version: TransactionVersion,
        added: bool,
        at: i64,
    ) -> Result<(), Refusal> {
        self.check(session)?;
        if !added && version == TransactionVersion::Classic {
            return Err(Refusal::NotInTransaction);
        }
        self.begin(at);
        Ok(())
    }

    pub(super) fn begin(&mut self, at: i64) {
        if self.phase != Phase::Ongoing {
            (self.phase, self.started_at) = (Phase::Ongoing, at);
        }
    }

    /// Gives the partitions and groups that must hear of it.
    pub(super) fn end(
        &mut self,
        committed: bool,
        at: i64,
    ) -> (BTreeSet<PartitionId>, BTreeSet<String>) {
        self.begin(at);
        self.phase = if committed {
            Phase::CompleteCommit
        } else {
            Phase::CompleteAbort
        };
        self.ended_at = at;
        (
            std::mem::take(&mut self.partitions),
            std::mem::take(&mut self.groups),
        )
    }
}

impl From<ProducerStamp> for ProducerSession {
    fn from(stamp: ProducerStamp) -> Self {
        Self {
            producer_id: stamp.producer_id,
            epoch: stamp.producer_epoch,
        }
    }
}
