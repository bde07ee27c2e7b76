//! Storage engines. They deal in bytes and positions, and know no Kafka rule.
//!
//! An engine holds two kinds of file: segments, which only grow and make up the journal, and
//! blobs, which never change. Whatever a write has returned from survives a power cut.

#[cfg(test)]
mod faulty;
mod file;
mod memory;
mod name;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

#[cfg(test)]
pub(crate) use faulty::FaultyStorage;
pub(crate) use file::FileStorage;
pub(crate) use memory::MemoryStorage;
pub(crate) use name::{FileName, LogFile};

#[async_trait]
pub(crate) trait Storage: Send + Sync + 'static {
    /// Adds `bytes` at `position`, which is the segment's length. After a failure any part of them
    /// may be there, until [`Storage::truncate`] succeeds.
    async fn append(&self, segment: u64, position: u64, bytes: Bytes) -> Result<()>;

    /// Makes the segment exist, durably, with its first `length` bytes and no more.
    async fn truncate(&self, segment: u64, length: u64) -> Result<()>;

    /// Stores a blob, whole or not at all.
    async fn put(&self, name: FileName, bytes: Bytes) -> Result<()>;

    /// Reads each range in full.
    async fn read(&self, name: FileName, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>>;

    /// Every file and its size, in order of name.
    async fn list(&self) -> Result<Vec<(FileName, u64)>>;

    /// Removes a file if it is there. A power cut may bring it back.
    async fn delete(&self, name: FileName) -> Result<()>;

    /// How a message to the user names the file.
    fn describe(&self, name: FileName) -> String;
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
