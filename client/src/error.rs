//! What can go wrong, and whether trying again may help.

use std::{io, sync::Arc};

use kafka_protocol::{ResponseError, protocol::StrBytes};

use crate::TopicPartition;

/// The result of a call to a broker.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message is complete, and written for the user.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not a broker's address.
    #[error("{0:?} is not a broker address: give host:port or tcp://host:port")]
    Address(String),
    /// No connection could be made.
    #[error("no broker is listening at {address}: {cause}")]
    Unreachable {
        /// The host and port.
        address: String,
        /// The system's error.
        cause: Arc<io::Error>,
    },
    /// The connection broke or fell silent. The request may or may not have taken effect.
    #[error("lost the broker at {address}: {cause}")]
    Disconnected {
        /// The host and port.
        address: String,
        /// What happened.
        cause: String,
    },
    /// TLS or the login failed, and would again with the same settings.
    #[error("{0}")]
    Access(String),
    /// The user does not exist.
    #[error("there is no user {0:?}")]
    UnknownUser(String),
    /// The peer does not speak the protocol as this client needs it.
    #[error("{0}")]
    Protocol(String),
    /// The broker answered with one of Kafka's error codes.
    #[error("{}", describe(*code, message.as_deref()))]
    Broker {
        /// Kafka's code.
        code: ResponseError,
        /// The broker's own explanation, if it gave one.
        message: Option<String>,
    },
    /// The topic does not exist.
    #[error("there is no topic {0:?}")]
    UnknownTopic(String),
    /// The topic has fewer partitions.
    #[error("topic {:?} has no partition {}", .0.topic, .0.partition)]
    UnknownPartition(TopicPartition),
    /// The group does not exist.
    #[error("there is no group {0:?}")]
    UnknownGroup(String),
    /// The group cannot be changed from outside while it has members.
    #[error("group {0:?} has members: stop them first")]
    GroupInUse(String),
    /// The broker is not lake, so it has no lake to ask about.
    #[error("the broker at {0} is not lake, and only lake can do this")]
    NotLake(String),
    /// lake could not do what was asked.
    #[error("{0}")]
    Lake(String),
}

impl Error {
    /// Whether the same call may succeed later, once a broker is back or a leader is elected.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Disconnected { .. } => true,
            // Kafka calls a corrupt batch retriable, but the same bytes would be sent again.
            Self::Broker { code, .. } => {
                code.is_retriable() && *code != ResponseError::CorruptMessage
            }
            _ => false,
        }
    }

    /// Whether a consumer's group has moved on to another generation, or is about to.
    pub fn is_rebalance(&self) -> bool {
        use ResponseError::{IllegalGeneration, RebalanceInProgress, UnknownMemberId};
        matches!(
            self.code(),
            Some(IllegalGeneration | RebalanceInProgress | UnknownMemberId)
        )
    }

    /// This error, naming `topic` if it says that there is no such topic.
    pub(crate) fn about_topic(self, topic: &str) -> Self {
        match self.code() {
            Some(ResponseError::UnknownTopicOrPartition) => Self::UnknownTopic(topic.to_owned()),
            _ => self,
        }
    }

    /// Kafka's error code, if the broker answered with one.
    pub fn code(&self) -> Option<ResponseError> {
        match self {
            Self::Broker { code, .. } => Some(*code),
            _ => None,
        }
    }
}

impl From<ResponseError> for Error {
    fn from(code: ResponseError) -> Self {
        Self::Broker {
            code,
            message: None,
        }
    }
}

/// Turns a response's error code into a result.
pub(crate) fn check(code: i16) -> Result<()> {
    check_explained(code, &None)
}

/// Turns a response's error code and message into a result.
pub(crate) fn check_explained(code: i16, message: &Option<StrBytes>) -> Result<()> {
    let Some(code) = ResponseError::try_from_code(code) else {
        return Ok(());
    };
    let message = message.as_deref().filter(|message| !message.is_empty());
    Err(Error::Broker {
        code,
        message: message.map(str::to_owned),
    })
}

/// The answer about the one thing that a request asked about.
pub(crate) fn only<T>(answers: impl IntoIterator<Item = T>) -> Result<T> {
    let first = answers.into_iter().next();
    first.ok_or_else(|| Error::Protocol("the broker's reply leaves out what was asked".into()))
}

/// The message, then the code as Kafka's documentation spells it.
fn describe(code: ResponseError, message: Option<&str>) -> String {
    let mut name = String::new();
    for letter in format!("{code:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    match message {
        Some(message) => format!("{message} ({name})"),
        None => format!("the broker answered {name}"),
    }
}
