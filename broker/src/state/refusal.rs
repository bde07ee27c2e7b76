//! Why a request, or one item of it, is turned down. `api::error` maps these to Kafka's codes.

use lake_schema::Part;
use lake_wire::batch::BatchError;

use super::MAX_PARTITIONS;
use crate::storage::StorageError;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("This server does not host this topic-partition.")]
    UnknownTopic,
    #[error("This server does not host this topic ID.")]
    UnknownTopicId,
    #[error("Topic '{0}' already exists.")]
    TopicExists(String),
    #[error("{0}")]
    InvalidTopic(String),
    #[error("{0}")]
    InvalidPartitions(String),
    #[error("a broker holds at most {MAX_PARTITIONS} partitions")]
    TooManyPartitions,
    #[error("the replication factor must be above 0, or -1 for the default")]
    InvalidReplicationFactor,
    #[error("{0}")]
    InvalidAssignment(&'static str),
    #[error("{0}")]
    InvalidConfig(String),
    #[error("{0}")]
    InvalidRequest(String),
    #[error("{0}")]
    PolicyViolation(&'static str),
    #[error("the offset is outside the range that the partition holds")]
    OffsetOutOfRange,
    #[error("the leader epoch is older than the broker's")]
    FencedLeaderEpoch,
    #[error("the leader epoch is newer than the broker's")]
    UnknownLeaderEpoch,
    #[error("{0}")]
    Unsupported(&'static str),

    #[error("acks must be 0, 1 or -1")]
    InvalidAcks,
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    CorruptBatch(String),
    #[error("{0}")]
    InvalidBatch(String),
    #[error("zstd needs version 7 of Produce or later")]
    ZstdTooEarly,
    #[error("{}", summarise(.0))]
    InvalidRecords(Vec<RecordFault>),
    #[error("{}", summarise(.0))]
    InvalidTimestamps(Vec<RecordFault>),
    #[error("the producer's epoch is {current}, not {received}")]
    StaleEpoch { current: i16, received: i16 },
    #[error("the producer's next sequence number is {expected}, not {received}")]
    OutOfOrderSequence { expected: i32, received: i32 },
    #[error("{0}")]
    BrokenSchema(String),
    /// The batch may pass once the topic's schema has this Protobuf message.
    #[error("the topic's table has no columns for the message {1}")]
    NewMessage(Part, String),

    #[error("a transactional batch needs a transactional id in its request")]
    NoTransactionalId,
    #[error("the transactional id is unknown, or belongs to another producer id")]
    UnknownTransactor,
    #[error("a newer producer has this transactional id, or the transaction timed out")]
    Fenced,
    #[error("the partition or group was not added to the transaction")]
    NotInTransaction,
    #[error("the request does not fit the state of the producer's transaction")]
    WrongTransactionState,
    #[error("the transactional id has just begun another transaction")]
    ConcurrentTransaction,
    #[error("a transaction's timeout must be from 1 ms to 15 minutes")]
    InvalidTransactionTimeout,

    #[error("{0}")]
    TopicDenied(String),
    #[error("{0}")]
    GroupDenied(String),
    #[error("{0}")]
    TransactionalIdDenied(String),
    #[error("{0}")]
    ClusterDenied(String),
    #[error("the broker has no ACLs, as it runs without --authenticate")]
    SecurityDisabled,
    #[error("there is no such user, or it has no credential for this mechanism")]
    UnknownCredential,
    #[error("a request may name a user only once")]
    RepeatedUser,
    #[error("{0}")]
    BadCredential(&'static str),
    #[error("a credential is for SCRAM-SHA-256 or SCRAM-SHA-512")]
    UnknownMechanism,

    #[error("the extents changed while they were being rewritten")]
    ExtentsChanged,
    #[error("something that this rested on has changed or failed meanwhile; try again")]
    Overtaken,
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("the broker is shutting down")]
    Stopped,
}

/// One record that keeps its batch out.
#[derive(Clone, Debug)]
pub(crate) struct RecordFault {
    pub(crate) record_index: i32,
    pub(crate) reason: String,
    /// The field and the rule of its schema that it broke; empty for a rule of Kafka's.
    pub(crate) path: String,
    pub(crate) rule: String,
}

fn summarise(faults: &[RecordFault]) -> String {
    let first = faults
        .first()
        .map(|fault| format!("record {}: {}", fault.record_index, fault.reason));
    let others = if faults.len() > 1 {
        " (and others in its batch)"
    } else {
        ""
    };
    first.unwrap_or_default() + others
}

impl From<BatchError> for Refusal {
    fn from(error: BatchError) -> Self {
        let message = error.to_string();
        match error {
            BatchError::TooLarge { .. } => Self::TooLarge(message),
            BatchError::Crc { .. } | BatchError::UnknownCompression(_) => {
                Self::CorruptBatch(message)
            }
            BatchError::Truncated
            | BatchError::Magic(_)
            | BatchError::Codec { .. }
            | BatchError::Record(_) => Self::InvalidBatch(message),
        }
    }
}
