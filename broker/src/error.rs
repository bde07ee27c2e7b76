//! What the host hears when something goes wrong.

use std::io;

use crate::StorageError;

/// Why a broker could not start, flush or stop. Each variant says what the caller can do.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is wrong. Correct it.
    #[error("{setting}: {reason}")]
    Setting {
        /// The setting, by its command-line flag.
        setting: &'static str,
        /// What is wrong with it.
        reason: String,
    },
    /// A schema does not load, or does not fit its topic's table. Correct the file.
    #[error("{0}")]
    Schema(String),
    /// The listener's address cannot be had. Free it, or choose another.
    #[error("cannot listen on {address}: {cause}; choose another {setting}")]
    Listen {
        /// The setting that gave it, by its command-line flag.
        setting: &'static str,
        /// The address.
        address: String,
        /// What the system said.
        cause: std::sync::Arc<io::Error>,
    },
    /// The storage engine failed. Mend the file that it names, and start again.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// The lake is behind. The records stay in the log, so try again.
    #[error("{0}")]
    Lake(String),
    /// A part of the broker has ended when it should not have. Start the broker again.
    #[error("the broker has stopped: {0}")]
    Stopped(String),
}

impl From<crate::state::Refusal> for Error {
    fn from(refusal: crate::state::Refusal) -> Self {
        match refusal {
            crate::state::Refusal::Storage(failure) => Self::Storage(failure),
            other => Self::Stopped(other.to_string()),
        }
    }
}

impl Error {
    pub(crate) fn setting(setting: &'static str, reason: impl ToString) -> Self {
        Self::Setting {
            setting,
            reason: reason.to_string(),
        }
    }
}
