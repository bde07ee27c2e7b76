//! An engine that fails when it is told to, for tests.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use bytes::Bytes;

use super::{Appended, FileName, MemoryStorage, Payload, Result, Spot, Storage, StorageError};

pub(crate) struct FaultyStorage {
    pub(crate) files: MemoryStorage,
    /// Writes fail once this has counted down.
    writes_left: AtomicI64,
}

impl FaultyStorage {
    pub(crate) fn new() -> Self {
        Self {
            files: MemoryStorage::default(),
            writes_left: AtomicI64::new(i64::MAX),
        }
    }

    /// Lets `count` more writes through. The one after is torn, and later ones do nothing.
    pub(crate) fn fail_after(&self, count: i64) {
        self.writes_left.store(count, Ordering::SeqCst);
    }

    pub(crate) fn heal(&self) {
        self.fail_after(i64::MAX);
    }

    /// Changes a file behind the journal's back.
    pub(crate) async fn tamper(&self, name: FileName, change: impl FnOnce(&mut Vec<u8>)) {
        let files = self.list().await.unwrap();
        let (_, size) = files.into_iter().find(|(other, _)| *other == name).unwrap();
        let mut bytes = (&self.files as &dyn Storage)
            .read_range(name, 0..size)
            .await
            .unwrap()
            .to_vec();
        change(&mut bytes);
        self.files.put(name, bytes.into()).await.unwrap();
    }

    fn permit(&self, name: FileName) -> Result<()> {
        match self.writes_left.fetch_sub(1, Ordering::SeqCst) {
            1.. => Ok(()),
            _ => Err(StorageError::new(
                "write",
                self.describe(name),
                io::ErrorKind::StorageFull.into(),
            )),
        }
    }
}

#[async_trait]
impl Storage for FaultyStorage {
    async fn append(&self, at: Spot, head: Bytes, payload: &Payload) -> Result<Appended> {
        if self.writes_left.load(Ordering::SeqCst) == 0 {
            let mut torn = [&head[..], &payload.bytes].concat();
            torn.truncate(torn.len() / 2);
            self.files
                .append(at, torn.into(), &Payload::default())
                .await?;
        }
        self.permit(FileName::segment(at.segment))?;
        self.files.append(at, head, payload).await
    }

    async fn truncate(&self, segment: u64, length: u64) -> Result<()> {
        if self.writes_left.load(Ordering::SeqCst) == 0 {
            self.files.truncate(segment, length).await?;
        }
        self.permit(FileName::segment(segment))?;
        self.files.truncate(segment, length).await
    }

    async fn put(&self, name: FileName, bytes: Bytes) -> Result<()> {
        self.permit(name)?;
        self.files.put(name, bytes).await
    }

    async fn read(&self, name: FileName, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        self.files.read(name, ranges).await
    }

    async fn list(&self) -> Result<Vec<(FileName, u64)>> {
        self.files.list().await
    }

    async fn delete(&self, name: FileName) -> Result<()> {
        self.permit(name)?;
        self.files.delete(name).await
    }

    fn describe(&self, name: FileName) -> String {
        self.files.describe(name)
    }
}
