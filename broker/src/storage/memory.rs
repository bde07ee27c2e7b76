//! The `memory://` engine: everything is gone when the broker stops.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::RwLock;

use super::{Appended, FileName, Payload, Result, Spot, Storage, StorageError};

#[derive(Default)]
pub(crate) struct MemoryStorage {
    files: RwLock<BTreeMap<FileName, Vec<u8>>>,
}

#[async_trait]
impl Storage for MemoryStorage {
    async fn append(&self, at: Spot, head: Bytes, payload: &Payload) -> Result<Appended> {
        let mut files = self.files.write();
        let file = files.entry(FileName::segment(at.segment)).or_default();
        assert_eq!(
            file.len() as u64,
            at.position,
            "an append starts at the segment's end"
        );
        file.extend_from_slice(&head);
        file.extend_from_slice(&payload.bytes);
        Ok(Appended::Done)
    }

    async fn truncate(&self, segment: u64, length: u64) -> Result<()> {
        self.files
            .write()
            .entry(FileName::segment(segment))
            .or_default()
            .truncate(length as usize);
        Ok(())
    }

    async fn put(&self, name: FileName, bytes: Bytes) -> Result<()> {
        self.files.write().insert(name, bytes.into());
        Ok(())
    }

    async fn read(&self, name: FileName, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let failed =
            |kind: io::ErrorKind| StorageError::new("read", self.describe(name), kind.into());
        let files = self.files.read();
        let file = files
            .get(&name)
            .ok_or_else(|| failed(io::ErrorKind::NotFound))?;
        let read = |range: Range<u64>| {
            let bytes = file.get(range.start as usize..range.end as usize);
            bytes
                .map(Bytes::copy_from_slice)
                .ok_or_else(|| failed(io::ErrorKind::UnexpectedEof))
        };
        ranges.into_iter().map(read).collect()
    }

    async fn list(&self) -> Result<Vec<(FileName, u64)>> {
        Ok(self
            .files
            .read()
            .iter()
            .map(|(name, bytes)| (*name, bytes.len() as u64))
            .collect())
    }

    async fn delete(&self, name: FileName) -> Result<()> {
        self.files.write().remove(&name);
        Ok(())
    }

    fn describe(&self, name: FileName) -> String {
        format!("memory://{name}")
    }
}
