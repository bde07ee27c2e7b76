//! Objects in memory, whose replies go missing when a test wants them to.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::memory::InMemory;
use parking_lot::Mutex;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{Bucket, Objects};
use crate::storage::Storage;
use crate::storage::shared::{SharedStorage, Stores};

pub(crate) struct Unreliable {
    objects: Bucket,
    /// Of a hundred writes, how many fail. Half of those have taken effect.
    failures: Mutex<(u32, TestRng)>,
}

impl Unreliable {
    pub(crate) fn new(seed: u8) -> Arc<Self> {
        Arc::new(Self {
            objects: Bucket::new(Arc::new(InMemory::new()), "s3://test".into()),
            failures: Mutex::new((0, TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))),
        })
    }

    /// One more broker's engine on these objects.
    pub(crate) async fn open(self: &Arc<Self>) -> Arc<dyn Storage> {
        let stores = Stores {
            journal: self.clone(),
            records: self.clone(),
        };
        Arc::new(SharedStorage::open(stores).await.unwrap())
    }

    pub(crate) fn fail(&self, percent: u32) {
        self.failures.lock().0 = percent;
    }

    /// The bytes of all that holds records or commits.
    pub(crate) async fn segment_bytes(&self) -> u64 {
        self.objects
            .list("segments")
            .await
            .unwrap()
            .iter()
            .map(|(_, size)| size)
            .sum()
    }

    async fn write<T>(&self, write: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        tokio::task::yield_now().await;
        let (percent, roll) = {
            let (percent, dice) = &mut *self.failures.lock();
            (*percent, dice.next_u32() % 200)
        };
        if roll < percent {
            return Err(io::Error::other("the request was lost"));
        }
        let written = write.await;
        tokio::task::yield_now().await;
        if roll < percent * 2 {
            Err(io::Error::other("the reply was lost"))
        } else {
            written
        }
    }
}

#[async_trait]
impl Objects for Unreliable {
    async fn create(&self, name: &str, bytes: Bytes) -> io::Result<bool> {
        self.write(self.objects.create(name, bytes)).await
    }

    async fn get(&self, name: &str, range: Option<Range<u64>>) -> io::Result<Option<Bytes>> {
        tokio::task::yield_now().await;
        self.objects.get(name, range).await
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<(String, u64)>> {
        self.objects.list(folder).await
    }

    async fn delete(&self, names: Vec<String>) -> io::Result<()> {
        self.write(self.objects.delete(names)).await
    }

    fn is_metered(&self) -> bool {
        false
    }

    fn describe(&self) -> &str {
        self.objects.describe()
    }
}
