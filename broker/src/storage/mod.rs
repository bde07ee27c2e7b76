//! Storage engines. They deal in bytes and positions, and know no Kafka rule.
//!
//! An engine holds two kinds of file: segments, which only grow and make up the journal, and
//! blobs, which never change. Whatever a write has returned from survives a power cut.
//!
//! The methods with a default body concern only an engine that several brokers share.

mod disk;
#[cfg(test)]
mod faulty;
mod file;
mod memory;
mod name;
mod objects;
mod open;
mod open_files;
mod open_segment;
mod shared;
#[cfg(test)]
mod simulated;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::time::Instant;

#[cfg(test)]
pub(crate) use faulty::FaultyStorage;
pub(crate) use file::FileStorage;
pub(crate) use memory::MemoryStorage;
pub(crate) use name::{FileName, LogFile};
pub(crate) use objects::explain_s3;
#[cfg(test)]
pub(crate) use objects::{Objects, Unreliable};
pub(crate) use open::Engine;
#[cfg(test)]
pub(crate) use simulated::SimulatedDisk;

#[async_trait]
pub(crate) trait Storage: Send + Sync + 'static {
    /// None if no other broker can write here.
    fn sharing(&self) -> Option<Sharing> {
        None
    }

    /// Books a commit, and says when it may begin if requests must be spared.
    fn reserve(&self, _payload_bytes: usize, _writers: usize) -> Option<Instant> {
        None
    }

    /// Does the part of a commit's work that does not depend on its spot in `segment`.
    async fn stage(&self, _segment: u64, bytes: Bytes) -> Result<Payload> {
        Ok(bytes.into())
    }

    /// Adds `head` and then `payload` at a segment's end. After a failure any part of them may be
    /// there, until [`Storage::truncate`] succeeds; in a shared engine, all or none, now or later.
    async fn append(&self, at: Spot, head: Bytes, payload: &Payload) -> Result<Appended>;

    /// The heads of the commits from a spot to its segment's end. None once the segment is trimmed.
    async fn follow(&self, _from: Spot) -> Result<Option<Vec<Bytes>>> {
        Ok(Some(Vec::new()))
    }

    /// Makes the segment exist, durably, with its first `length` bytes and no more.
    async fn truncate(&self, segment: u64, length: u64) -> Result<()>;

    /// Stores a blob, whole or not at all. A shared engine keeps the first that has the name.
    async fn put(&self, name: FileName, bytes: Bytes) -> Result<()>;

    /// Reads each range in full. Of a shared engine's segment, only the payloads can be read.
    async fn read(&self, name: FileName, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>>;

    /// Makes the next read of each file look it up by name, in case it was lost or replaced.
    fn close_files(&self) {}

    /// Every file and its size, in order of name.
    async fn list(&self) -> Result<Vec<(FileName, u64)>>;

    /// Removes a file if it is there. A power cut may bring it back.
    async fn delete(&self, name: FileName) -> Result<()>;

    /// Gives back the space of what is deleted or orphaned, and may trim the segments before
    /// `replay_floor`, which stay readable.
    async fn tidy(&self, _replay_floor: u64) -> Result<()> {
        Ok(())
    }

    /// How a message to the user names the file.
    fn describe(&self, name: FileName) -> String;
}

/// What a shared engine asks of its journal.
#[derive(Clone, Copy)]
pub(crate) struct Sharing {
    pub(crate) poll_interval: Duration,
    /// A segment takes no more commits than this.
    pub(crate) segment_commits: u64,
}

/// Where a commit goes: its segment, how many commits come before it there, and how many bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spot {
    pub(crate) segment: u64,
    pub(crate) number: u64,
    pub(crate) position: u64,
}

/// A commit's record bytes, staged.
#[derive(Default)]
pub(crate) struct Payload {
    bytes: Bytes,
    uploads: Vec<(shared::UploadId, u64)>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Appended {
    Done,
    /// Another commit has the spot.
    Taken,
    /// The payload was staged too many segments ago.
    StageAgain,
}

impl From<Bytes> for Payload {
    fn from(bytes: Bytes) -> Self {
        Self {
            bytes,
            uploads: Vec::new(),
        }
    }
}

impl dyn Storage {
    pub(crate) async fn read_range(&self, name: FileName, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read(name, vec![range]).await?.swap_remove(0))
    }

    /// The error for bytes that were read without trouble but are not the ones written.
    pub(crate) fn damaged(&self, name: FileName, what: impl Into<String>) -> StorageError {
        let source = io::Error::new(io::ErrorKind::InvalidData, what.into());
        StorageError::new("use", self.describe(name), source)
    }
}

/// A file of the storage engine could not be read or written.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action} {file}: {cause}")]
pub struct StorageError {
    action: &'static str,
    file: String,
    cause: std::sync::Arc<io::Error>,
}

impl StorageError {
    pub(crate) fn new(action: &'static str, file: String, cause: io::Error) -> Self {
        Self {
            action,
            file,
            cause: cause.into(),
        }
    }

    /// The kind of the underlying failure; damage is [`io::ErrorKind::InvalidData`].
    pub fn kind(&self) -> io::ErrorKind {
        self.cause.kind()
    }
}

pub(crate) type Result<T> = std::result::Result<T, StorageError>;
