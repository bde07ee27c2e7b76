//! The APIs of idempotent and transactional producers. Their rules are in `state::transaction`.

pub(super) mod add_offsets_to_txn;
pub(super) mod add_partitions_to_txn;
pub(super) mod describe_producers;
pub(super) mod describe_transactions;
pub(super) mod end_txn;
pub(super) mod init_producer_id;
pub(super) mod list_transactions;
pub(super) mod txn_offset_commit;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProducerId;

use super::Call;
use crate::clock::now_ms;
use crate::journal::Premise;
use crate::state::{
    Duty, Entry, Outcome, ProducerSession, Refusal, TransactionChange, TransactionVersion,
};

impl Call<'_> {
    /// Which protocol a request follows, given the version from which its API has the second.
    pub(super) fn transaction_version(&self, v2_since: i16) -> TransactionVersion {
        self.since(
            v2_since,
            TransactionVersion::V2,
            TransactionVersion::Classic,
        )
    }

    /// The code for the coordinator's answer, given the version from which its API has
    /// PRODUCER_FENCED (KIP-588).
    fn coordinator_code<T>(&self, answer: &Result<T, Refusal>, fenced_since: i16) -> i16 {
        match answer {
            Ok(_) => 0,
            Err(Refusal::Fenced) if self.version < fenced_since => {
                ResponseError::InvalidProducerEpoch.code()
            }
            Err(Refusal::Storage(_) | Refusal::Stopped | Refusal::Overtaken) => {
                ResponseError::CoordinatorNotAvailable.code()
            }
            Err(refusal) => refusal.code(),
        }
    }

    /// Stores changes to one transactional id together, and gives the outcome of the last.
    async fn change_transaction(
        &self,
        id: &str,
        changes: impl IntoIterator<Item = TransactionChange>,
    ) -> Result<ProducerSession, Refusal> {
        // The oldest versions cannot carry a longer one.
        if !(1..=i16::MAX as usize).contains(&id.len()) {
            return Err(Refusal::InvalidRequest(
                "a transactional id takes 1 to 32,767 bytes".into(),
            ));
        }
        let at = now_ms();
        let entries = changes.into_iter().map(|change| Entry::Transaction {
            id: id.into(),
            change,
            at,
        });
        // One broker's queue keeps an id's requests in order, so a late one cannot end a later transaction.
        let journal = &self.node.journal;
        let seat = journal.seat().filter(|seat| seat.has(Duty::named(id)));
        let journal = journal.given(Premise::roster(seat.ok_or(Refusal::Overtaken)?.epoch));
        let mut outcomes = journal.submit(entries).await?;
        outcomes.pop().expect("there is a change").map(session_of)
    }
}

/// The code for a refused Produce or TxnOffsetCommit. Neither ever says PRODUCER_FENCED, and only
/// their later versions know TRANSACTION_ABORTABLE (KIP-890).
pub(super) fn write_code(refusal: &Refusal, knows_abortable: bool) -> i16 {
    match refusal {
        Refusal::Fenced => ResponseError::InvalidProducerEpoch.code(),
        Refusal::NotInTransaction if !knows_abortable => ResponseError::InvalidTxnState.code(),
        _ => refusal.code(),
    }
}

fn session(producer_id: ProducerId, epoch: i16) -> ProducerSession {
    ProducerSession {
        producer_id: *producer_id,
        epoch,
    }
}

fn session_of(outcome: Outcome) -> ProducerSession {
    match outcome {
        Outcome::Session(session) => session,
        _ => unreachable!("an entry about a producer gives its session"),
    }
}

/// What a response says of the producer when it has none to give.
const NO_SESSION: ProducerSession = ProducerSession {
    producer_id: -1,
    epoch: -1,
};
