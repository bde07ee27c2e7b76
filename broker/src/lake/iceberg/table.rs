//! A table's folder, and how its newest version is found.
//!
//! Old versions are deleted oldest first. So while a version is there, none after it has been
//! deleted: the first number missing after it has never been used.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::ObjectMeta;
use object_store::path::Path;
use parking_lot::Mutex;

use super::head::Head;
use super::names::Name;
use crate::lake::store::TableName;
use crate::lake::{LakeError, LakeStore, Shared};

/// Further behind than this, a listing is quicker than asking for each version.
const MAX_STEPS: u64 = 16;

/// The tables that this broker works on.
#[derive(Default)]
pub(in crate::lake) struct Tables(pub(super) Mutex<HashMap<TableName, Arc<Table>>>);

pub(super) struct Table {
    pub(super) store: LakeStore,
    pub(super) name: TableName,
    pub(super) grace_period: Duration,
    /// The newest version seen. A commit holds the lock, so that one broker never races itself.
    pub(super) known: tokio::sync::Mutex<Option<Arc<Head>>>,
}

impl Table {
    /// The table, with what this broker knows of it.
    pub(super) fn of(shared: &Shared, name: &TableName) -> Arc<Self> {
        let mut tables = shared.iceberg.0.lock();
        let new = || Self::new(&shared.store, name, shared.settings.grace_period).into();
        tables.entry(name.clone()).or_insert_with(new).clone()
    }

    pub(super) fn new(store: &LakeStore, name: &TableName, grace_period: Duration) -> Self {
        Self {
            store: store.clone(),
            name: name.clone(),
            grace_period,
            known: Default::default(),
        }
    }

    pub(super) fn location(&self) -> String {
        self.url_of(&self.name.path())
    }

    pub(super) fn grace_ms(&self) -> i64 {
        self.grace_period.as_millis().try_into().unwrap_or(i64::MAX)
    }

    /// The newest version, if the folder holds a table.
    pub(super) async fn head(&self) -> Result<Option<Arc<Head>>, LakeError> {
        let mut known = self.known.lock().await;
        self.refresh(&mut known).await?;
        Ok(known.clone())
    }

    pub(super) async fn refresh(&self, known: &mut Option<Arc<Head>>) -> Result<(), LakeError> {
        let followed = match known.as_deref() {
            Some(head) => self.follow(head).await?,
            None => None,
        };
        let newest = match followed {
            Some(version) if known.as_ref().is_some_and(|head| head.version == version) => {
                return Ok(());
            }
            Some(version) => Some(version),
            None => self.newest_listed().await?,
        };
        *known = None;
        if let Some(version) = newest {
            *known = Some(Head::load(self, version).await?.into());
        }
        Ok(())
    }

    /// The newest version, if it is a few steps from `head` and that is still there.
    async fn follow(&self, head: &Head) -> Result<Option<u64>, LakeError> {
        for version in head.version..head.version + MAX_STEPS {
            if !self.has_version(version + 1).await? {
                return Ok(self.still_has(head).await?.then_some(version));
            }
        }
        Ok(None)
    }

    pub(super) async fn has_version(&self, version: u64) -> Result<bool, LakeError> {
        let found = self.store.find(&self.version_path(version)).await?;
        Ok(found.is_some())
    }

    pub(super) async fn still_has(&self, head: &Head) -> Result<bool, LakeError> {
        let found = self.store.find(&self.version_path(head.version)).await?;
        Ok(found.is_some_and(|file| file.e_tag == head.e_tag))
    }

    pub(super) async fn newest_listed(&self) -> Result<Option<u64>, LakeError> {
        Ok(self.versions().await?.last().map(|(version, _)| *version))
    }

    /// In order.
    pub(super) async fn versions(&self) -> Result<Vec<(u64, ObjectMeta)>, LakeError> {
        let folder = self.metadata_folder();
        let listed = (self.store.objects())
            .list_with_offset(Some(&folder), &folder.clone().join("v"))
            .try_filter_map(async |file| match Name::of(&file.location) {
                Some(Name::Version(version)) => Ok(Some((version, file))),
                _ => Ok(None),
            })
            .try_collect();
        let mut versions: Vec<_> = listed.await.map_err(self.store.failed("list", &folder))?;
        versions.sort_unstable_by_key(|(version, _)| *version);
        Ok(versions)
    }

    /// Every file that bears a name of ours, versions first and in order.
    pub(super) async fn files(&self) -> Result<Vec<(Name, Path)>, LakeError> {
        let folder = self.name.path();
        let listed = (self.store.objects())
            .list(Some(&folder))
            .try_filter_map(async |file| Ok(Name::of(&file.location).zip(Some(file.location))))
            .try_collect();
        let mut files: Vec<_> = listed.await.map_err(self.store.failed("list", &folder))?;
        files.sort_unstable();
        Ok(files)
    }

    pub(super) fn damaged(&self, path: &Path, reason: impl Display) -> LakeError {
        LakeError::Foreign {
            path: format!("{}/{path}", self.store.location()),
            reason: reason.to_string(),
        }
    }
}
