//! The names of the files in a store.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FileName {
    Log(LogFile),
    /// Where each batch of a finished log file lies.
    Index(LogFile),
    /// The state as it stood before the segment of this number.
    Checkpoint(u64),
}

/// A file that holds record batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum LogFile {
    /// A stretch of the journal.
    Segment(u64),
    /// Batches that the cleaner moved out of other files.
    Pack(u64),
}

impl FileName {
    pub(crate) fn segment(number: u64) -> Self {
        Self::Log(LogFile::Segment(number))
    }

    /// The name that displays as `text`, if it is one of ours.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let number = text.split(['-', '.']).nth(1)?.parse().ok()?;
        [LogFile::Segment(number), LogFile::Pack(number)]
            .into_iter()
            .flat_map(|file| [Self::Log(file), Self::Index(file)])
            .chain([Self::Checkpoint(number)])
            .find(|name| name.to_string() == text)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, extension) = match self {
            Self::Log(file) => (file, "log"),
            Self::Index(file) => (file, "index"),
            Self::Checkpoint(number) => return write!(formatter, "checkpoint-{number:012}.state"),
        };
        match file {
            LogFile::Segment(number) => write!(formatter, "segment-{number:012}.{extension}"),
            LogFile::Pack(number) => write!(formatter, "pack-{number:012}.{extension}"),
        }
    }
}
