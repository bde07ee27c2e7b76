//! The one place where a refusal becomes one of Kafka's error codes.

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use super::text;
use crate::state::Refusal;

/// A message may quote a client's text, and older versions cannot carry a string over 32 KiB.
const MAX_MESSAGE_BYTES: usize = 2000;

impl Refusal {
    pub(super) fn code(&self) -> i16 {
        let error = match self {
            Self::UnknownTopic => ResponseError::UnknownTopicOrPartition,
            Self::UnknownTopicId => ResponseError::UnknownTopicId,
            Self::TopicExists(_) => ResponseError::TopicAlreadyExists,
            Self::InvalidTopic(_) => ResponseError::InvalidTopicException,
            Self::InvalidPartitions(_) => ResponseError::InvalidPartitions,
            Self::TooManyPartitions | Self::PolicyViolation(_) => ResponseError::PolicyViolation,
            Self::InvalidReplicationFactor => ResponseError::InvalidReplicationFactor,
            Self::InvalidAssignment(_) => ResponseError::InvalidReplicaAssignment,
            Self::InvalidConfig(_) => ResponseError::InvalidConfig,
            Self::InvalidRequest(_) => ResponseError::InvalidRequest,
            Self::OffsetOutOfRange => ResponseError::OffsetOutOfRange,
            Self::FencedLeaderEpoch => ResponseError::FencedLeaderEpoch,
            Self::UnknownLeaderEpoch => ResponseError::UnknownLeaderEpoch,
            Self::Unsupported(_) => ResponseError::UnsupportedVersion,
            Self::InvalidAcks => ResponseError::InvalidRequiredAcks,
            Self::TooLarge(_) => ResponseError::MessageTooLarge,
            Self::CorruptBatch(_) => ResponseError::CorruptMessage,
            Self::InvalidBatch(_)
            | Self::InvalidRecords(_)
            | Self::BrokenSchema(_)
            | Self::NewMessage(..) => ResponseError::InvalidRecord,
            Self::ZstdTooEarly => ResponseError::UnsupportedCompressionType,
            Self::InvalidTimestamps(_) => ResponseError::InvalidTimestamp,
            Self::StaleEpoch { .. } => ResponseError::InvalidProducerEpoch,
            Self::OutOfOrderSequence { .. } => ResponseError::OutOfOrderSequenceNumber,
            Self::NoTransactionalId => ResponseError::TransactionalIdAuthorizationFailed,
            Self::UnknownTransactor => ResponseError::InvalidProducerIdMapping,
            Self::Fenced => ResponseError::ProducerFenced,
            Self::NotInTransaction => ResponseError::TransactionAbortable,
            Self::WrongTransactionState => ResponseError::InvalidTxnState,
            Self::ConcurrentTransaction => ResponseError::ConcurrentTransactions,
            Self::InvalidTransactionTimeout => ResponseError::InvalidTransactionTimeout,
            Self::TopicDenied(_) => ResponseError::TopicAuthorizationFailed,
            Self::GroupDenied(_) => ResponseError::GroupAuthorizationFailed,
            Self::TransactionalIdDenied(_) => ResponseError::TransactionalIdAuthorizationFailed,
            Self::ClusterDenied(_) => ResponseError::ClusterAuthorizationFailed,
            Self::SecurityDisabled => ResponseError::SecurityDisabled,
            Self::UnknownCredential => ResponseError::ResourceNotFound,
            Self::RepeatedUser => ResponseError::DuplicateResource,
            Self::BadCredential(_) => ResponseError::UnacceptableCredential,
            Self::UnknownMechanism => ResponseError::UnsupportedSaslMechanism,
            Self::Storage(_) => ResponseError::KafkaStorageError,
            Self::Stopped | Self::Overtaken => ResponseError::NotLeaderOrFollower,
            Self::ExtentsChanged => ResponseError::UnknownServerError,
        };
        error.code()
    }

    pub(super) fn message(&self) -> Option<StrBytes> {
        let mut message = self.to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Some(text(message))
    }
}

/// The error fields of a response, for a result of either kind.
pub(super) trait Verdict {
    fn code(&self) -> i16;
    fn message(&self) -> Option<StrBytes>;
}

impl<T> Verdict for Result<T, Refusal> {
    fn code(&self) -> i16 {
        self.as_ref().err().map_or(0, Refusal::code)
    }

    fn message(&self) -> Option<StrBytes> {
        self.as_ref().err().and_then(Refusal::message)
    }
}

impl<T> Verdict for Result<T, ResponseError> {
    fn code(&self) -> i16 {
        self.as_ref().err().map_or(0, ResponseError::code)
    }

    fn message(&self) -> Option<StrBytes> {
        self.as_ref().err().map(|error| text(error.to_string()))
    }
}
