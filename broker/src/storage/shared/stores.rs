//! The one or two object stores behind a shared engine, addressed by key.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::layout::{self, FILES, Key};
use crate::storage::objects::Objects;
use crate::storage::{Result, StorageError};

/// How often a write is tried. Its name makes it harmless to repeat.
const TRIES: usize = 3;
const CONFLICT_TRIES: usize = 50;
const CONFLICT_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(crate) struct Stores {
    /// Orders the commits.
    pub(crate) journal: Arc<dyn Objects>,
    /// Holds the record bytes. It may be the same place.
    pub(crate) records: Arc<dyn Objects>,
}

impl Stores {
    pub(crate) fn are_apart(&self) -> bool {
        self.journal.describe() != self.records.describe()
    }

    /// Checks that the stores answer, that a name can be created only once, and that the two belong
    /// together.
    pub(super) async fn check(&self) -> Result<()> {
        let name = Key::Identity.to_string();
        let claim = async |store: &dyn Objects, identity: &Bytes, may_create: bool| {
            let mut found = store.get(&name, None).await?;
            if found.is_none() && may_create {
                store.create(&name, identity.clone()).await?;
                found = store.get(&name, None).await?;
            }
            let found = found
                .ok_or_else(|| io::Error::other("it does not hold the records of this journal"))?;
            match store.create(&name, found.clone()).await? {
                true => Err(io::Error::other(
                    "it ignores If-None-Match, so it cannot order a journal",
                )),
                false => Ok(found),
            }
        };
        let failed =
            |store: &dyn Objects, cause| StorageError::new("open", store.describe().into(), cause);
        let (journal, records) = (&*self.journal, &*self.records);

        let placement = if self.are_apart() {
            " apart"
        } else {
            " together"
        };
        let identity = format!("{}{placement}", Uuid::new_v4()).into();
        let identity = claim(journal, &identity, true)
            .await
            .map_err(|cause| failed(journal, cause))?;
        if !identity.ends_with(placement.as_bytes()) {
            let had = if self.are_apart() { "without" } else { "with" };
            let cause = format!("it was made {had} a --segment-store, and that cannot change");
            return Err(failed(journal, io::Error::other(cause)));
        }
        if self.are_apart() {
            let is_new = journal
                .list(FILES)
                .await
                .map_err(|cause| failed(journal, cause))?
                .is_empty();
            if claim(records, &identity, is_new)
                .await
                .map_err(|cause| failed(records, cause))?
                != identity
            {
                return Err(failed(
                    records,
                    io::Error::other("it holds the records of another journal"),
                ));
            }
        }
        Ok(())
    }

    /// Says whether this call is known to have made the object.
    async fn create(&self, key: Key, bytes: Bytes) -> Result<bool> {
        let (store, name) = (self.of(key), key.to_string());
        let mut created = store.create(&name, bytes.clone()).await;
        for _ in 1..TRIES {
            if created
                .as_ref()
                .is_err_and(|error| error.kind() != io::ErrorKind::TimedOut)
            {
                created = store.create(&name, bytes.clone()).await;
            }
        }
        created.map_err(|cause| self.failed("write", key, cause))
    }

    /// Makes the object exist. Whoever else creates one of this name gives it the same bytes.
    pub(super) async fn put(&self, key: Key, bytes: Bytes) -> Result<()> {
        self.settle(key, bytes, Some(0..1)).await.map(drop)
    }

    /// Says whether the name holds these bytes, by this call or by a try whose reply was lost.
    pub(super) async fn create_or_recognise(&self, key: Key, bytes: Bytes) -> Result<bool> {
        Ok(self
            .settle(key, bytes.clone(), None)
            .await?
            .is_none_or(|found| found == bytes))
    }

    /// Creates the object, or else reads `range` of the one that has its name.
    async fn settle(
        &self,
        key: Key,
        bytes: Bytes,
        range: Option<Range<u64>>,
    ) -> Result<Option<Bytes>> {
        for _ in 0..CONFLICT_TRIES {
            if self.create(key, bytes.clone()).await? {
                return Ok(None);
            }
            if let Some(found) = self.get(key, range.clone()).await? {
                return Ok(Some(found));
            }
            // S3 also refuses a name while another put of it is under way, which may yet fail.
            tokio::time::sleep(CONFLICT_PAUSE).await;
        }
        Err(self.unconfirmed(key, "its name is taken, and yet it is not there"))
    }

    pub(super) fn unconfirmed(&self, key: Key, cause: &str) -> StorageError {
        self.failed("confirm", key, io::Error::other(cause))
    }

    pub(super) async fn get(&self, key: Key, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        let found = self.of(key).get(&key.to_string(), range).await;
        found.map_err(|cause| self.failed("read", key, cause))
    }

    /// No object is empty.
    pub(super) async fn exists(&self, key: Key) -> Result<bool> {
        Ok(self.get(key, Some(0..1)).await?.is_some())
    }

    pub(super) async fn get_decoded<T: DeserializeOwned>(&self, key: Key) -> Result<Option<T>> {
        let damaged = || {
            self.failed(
                "use",
                key,
                io::Error::new(io::ErrorKind::InvalidData, "it fails its CRC"),
            )
        };
        let found = self.get(key, None).await?;
        found
            .map(|bytes| layout::decode(&bytes).ok_or_else(damaged))
            .transpose()
    }

    pub(super) async fn list(&self, folder: &str) -> Result<Vec<(Key, u64)>> {
        let mut keys = Vec::new();
        for store in [&self.journal, &self.records]
            .into_iter()
            .take(1 + usize::from(self.are_apart()))
        {
            let failed = |cause| StorageError::new("list", store.describe().into(), cause);
            let names = store.list(folder).await.map_err(failed)?.into_iter();
            keys.extend(names.filter_map(|(name, size)| Some((Key::parse(&name)?, size))));
        }
        Ok(keys)
    }

    pub(super) async fn delete(&self, keys: impl IntoIterator<Item = Key>) -> Result<()> {
        let (of_journal, of_records) = keys
            .into_iter()
            .partition::<Vec<_>, _>(|key| key.is_of_journal());
        for keys in [of_journal, of_records] {
            if let Some(&first) = keys.first() {
                let names = keys.iter().map(Key::to_string).collect();
                let deleted = self.of(first).delete(names).await;
                deleted.map_err(|cause| self.failed("delete", first, cause))?;
            }
        }
        Ok(())
    }

    pub(super) fn describe(&self, key: Key) -> String {
        format!("{}/{key}", self.of(key).describe())
    }

    pub(super) fn unreadable(&self, key: Key, kind: io::ErrorKind) -> StorageError {
        self.failed("read", key, kind.into())
    }

    fn failed(&self, action: &'static str, key: Key, cause: io::Error) -> StorageError {
        StorageError::new(action, self.describe(key), cause)
    }

    fn of(&self, key: Key) -> &dyn Objects {
        if key.is_of_journal() {
            &*self.journal
        } else {
            &*self.records
        }
    }
}
