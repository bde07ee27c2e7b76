//! The lake's files, on disk or in S3: what they are called, and how one appears whole or not at all.

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::FooterTail;
use uuid::Uuid;

use super::LakeError;
use super::parquet_file::Footer;
use crate::location::Location;
use crate::state::PartitionId;
use crate::storage::explain_s3;

/// Where a local file lies until it is whole: not in its table's folder, all of which pandas reads.
/// No topic's name holds an `@`.
const STAGING: &str = "@staging";
/// A staged file this old was left by a crash, and is not another broker's work in progress.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_FOLDER_BYTES: usize = 255;

pub(crate) struct LakeStore {
    location: Location,
    store: Arc<dyn ObjectStore>,
}

/// The folder of a table.
#[derive(Clone)]
pub(super) struct TableName(String);

/// `TABLE/PARTITION/START-TOPIC.parquet`. The topic's id keeps a recreated topic's files apart.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileKey {
    pub(super) short_topic_id: String,
    pub(super) partition: i32,
    pub(super) start_offset: i64,
}

/// The outcome of creating a file.
pub(super) enum Created {
    Yes,
    AlreadyThere,
}

impl LakeStore {
    pub(crate) fn open(location: &OsStr, s3_options: &[(String, String)]) -> Result<Self, String> {
        let location = Location::parse(location)?;
        if let Location::Folder(path) = &location {
            if path.is_file() {
                return Err(format!(
                    "{location} is a file, so the lake needs another folder"
                ));
            }
            fs::create_dir_all(path)
                .map_err(|error| format!("cannot create {location}: {error}"))?;
            // Leftovers only take space, so failing to remove them stops nothing.
            let _ = remove_abandoned(&path.join(STAGING));
        }
        Ok(Self {
            store: location.object_store(s3_options)?,
            location,
        })
    }

    /// Refuses a bucket that is missing or forbidden. One that is down may come back, and producers
    /// need not wait for it.
    pub(crate) async fn check(&self) -> Result<(), String> {
        if !matches!(self.location, Location::S3 { .. }) {
            return Ok(());
        }
        let staging = STAGING.into();
        let listed = tokio::time::timeout(
            CHECK_TIMEOUT,
            self.store.list_with_delimiter(Some(&staging)),
        );
        match listed.await.map(|listed| listed.map_err(explain_s3)) {
            Ok(Ok(_)) => {}
            Ok(Err(cause)) if cause.kind() == io::ErrorKind::InvalidInput => {
                return Err(format!("{}: {cause}", self.location));
            }
            _ => tracing::warn!(
                "{} cannot be reached; records wait in the log until it can",
                self.location
            ),
        }
        Ok(())
    }

    #[cfg(test)]
    pub(crate) fn in_memory(store: Arc<object_store::memory::InMemory>) -> Self {
        let location = Location::Memory;
        Self { location, store }
    }

    pub(super) fn absolute_location(&self) -> String {
        match &self.location {
            Location::Folder(path) if let Ok(path) = path.canonicalize() => {
                path.display().to_string()
            }
            other => other.to_string(),
        }
    }

    pub(super) fn location(&self) -> String {
        self.location.to_string()
    }

    pub(super) fn describe(&self, table: &TableName, key: &FileKey) -> String {
        format!("{}/{}", self.location, key.path(table))
    }

    /// Makes the file, durably, unless one of its name is there. No reader ever sees part of it.
    pub(super) async fn create(
        &self,
        table: &TableName,
        key: &FileKey,
        payload: PutPayload,
    ) -> Result<Created, LakeError> {
        let path = key.path(table);
        let created = match self.location {
            Location::Folder(_) => self.create_by_link(&path, payload).await,
            _ => self
                .store
                .put_opts(&path, payload, PutMode::Create.into())
                .await
                .map(drop),
        };
        match created {
            Ok(()) => Ok(Created::Yes),
            Err(Error::AlreadyExists { .. }) => Ok(Created::AlreadyThere),
            Err(cause) => Err(self.failed("write", &path)(cause)),
        }
    }

    pub(super) async fn exists(&self, table: &TableName, key: &FileKey) -> Result<bool, LakeError> {
        let path = key.path(table);
        match self.store.head(&path).await {
            Ok(_) => Ok(true),
            Err(Error::NotFound { .. }) => Ok(false),
            Err(cause) => Err(self.failed("read", &path)(cause)),
        }
    }

    pub(super) async fn read(
        &self,
        table: &TableName,
        key: &FileKey,
    ) -> Result<bytes::Bytes, LakeError> {
        let path = key.path(table);
        let read = async { self.store.get(&path).await?.bytes().await };
        read.await.map_err(self.failed("read", &path))
    }

    pub(super) async fn footer(
        &self,
        table: &TableName,
        key: &FileKey,
    ) -> Result<Footer, LakeError> {
        let path = key.path(table);
        let foreign = |reason: String| LakeError::Foreign {
            path: self.describe(table, key),
            reason,
        };
        let size = self
            .store
            .head(&path)
            .await
            .map_err(self.failed("read", &path))?
            .size;
        let read_before = async |end: u64, length: usize| {
            let start = end
                .checked_sub(length as u64)
                .ok_or_else(|| foreign("it is too short".into()))?;
            self.store
                .get_range(&path, start..end)
                .await
                .map_err(self.failed("read", &path))
        };
        let tail = read_before(size, FOOTER_SIZE).await?;
        let tail = FooterTail::try_from(&tail[..]).map_err(|error| foreign(error.to_string()))?;
        Footer::decode(&read_before(size - FOOTER_SIZE as u64, tail.metadata_length()).await?)
            .map_err(foreign)
    }

    /// The files of a table, or of one of its partitions, that bear a name of ours. In order.
    pub(super) async fn list(
        &self,
        table: &TableName,
        partition: Option<i32>,
    ) -> Result<Vec<FileKey>, LakeError> {
        let folder = match partition {
            Some(partition) => table.path().join(FileKey::folder(partition)),
            None => table.path(),
        };
        let mut keys: Vec<_> = self
            .paths(&folder)
            .await?
            .iter()
            .filter_map(FileKey::parse)
            .collect();
        keys.sort_unstable();
        Ok(keys)
    }

    /// Gives the number of files deleted.
    pub(super) async fn delete_table(&self, table: &TableName) -> Result<u64, LakeError> {
        let paths = self.paths(&table.path()).await?;
        let count = paths.len() as u64;
        let deletions = self
            .store
            .delete_stream(futures_util::stream::iter(paths).map(Ok).boxed());
        deletions
            .try_for_each(async |_| Ok(()))
            .await
            .map_err(self.failed("delete", &table.path()))?;
        self.remove_empty_folders(table);
        Ok(count)
    }

    /// Moves a table's files to a folder of its name and `suffix`, which it names if there were any.
    pub(super) async fn set_aside(
        &self,
        table: &TableName,
        suffix: &str,
    ) -> Result<Option<String>, LakeError> {
        let aside = TableName::suffixed(&table.0, suffix).path();
        let mut paths = self.paths(&table.path()).await?;
        // Newest first, so that a move that is cut short leaves each partition's files unbroken.
        paths.sort_unstable_by(|a, b| b.cmp(a));
        for path in &paths {
            let moved = aside.parts().chain(path.parts().skip(1)).collect();
            self.store
                .rename(path, &moved)
                .await
                .map_err(self.failed("move", path))?;
        }
        self.remove_empty_folders(table);
        Ok((!paths.is_empty()).then(|| format!("{}/{aside}", self.location)))
    }

    async fn create_by_link(&self, path: &Path, payload: PutPayload) -> object_store::Result<()> {
        let staged = Path::from_iter([STAGING, &Uuid::new_v4().simple().to_string()]);
        self.store.put(&staged, payload).await?;
        let linked = self.store.copy_if_not_exists(&staged, path).await;
        let _ = self.store.delete(&staged).await;
        linked
    }

    /// Other people's files may lie in the same folder, and are left alone.
    async fn paths(&self, folder: &Path) -> Result<Vec<Path>, LakeError> {
        let paths = self
            .store
            .list(Some(folder))
            .map_ok(|file| file.location)
            .try_filter(|path| std::future::ready(FileKey::parse(path).is_some()))
            .try_collect();
        paths.await.map_err(self.failed("list", folder))
    }

    /// An object store has no folders to leave behind, and a folder that is not empty stays.
    fn remove_empty_folders(&self, table: &TableName) {
        let Location::Folder(root) = &self.location else {
            return;
        };
        let folder = root.join(&table.0);
        let partitions = fs::read_dir(&folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        partitions
            .chain([folder.clone()])
            .for_each(|folder| drop(fs::remove_dir(folder)));
    }

    fn failed(&self, action: &'static str, path: &Path) -> impl FnOnce(Error) -> LakeError + use<> {
        let path = format!("{}/{path}", self.location);
        move |cause| LakeError::Store {
            action,
            path,
            cause,
        }
    }
}

impl TableName {
    /// A topic's table, and its table of rejects.
    pub(super) fn both(topic: &str) -> [Self; 2] {
        [Self(topic.into()), Self::suffixed(topic, "@rejected")]
    }

    /// A name that would be too long for a folder loses its end, and gains its checksum.
    fn suffixed(name: &str, suffix: &str) -> Self {
        let room = MAX_FOLDER_BYTES - suffix.len();
        Self(match name.len() <= room {
            true => format!("{name}{suffix}"),
            false => format!(
                "{}@{:08x}{suffix}",
                &name[..room - 9],
                crc_fast::crc32_iscsi(name.as_bytes())
            ),
        })
    }

    fn path(&self) -> Path {
        Path::from(&*self.0)
    }
}

impl FileKey {
    pub(super) fn new(partition: PartitionId, start_offset: i64) -> Self {
        let mut short_topic_id = partition.topic.0.simple().to_string();
        short_topic_id.truncate(12);
        Self {
            short_topic_id,
            partition: partition.index,
            start_offset,
        }
    }

    fn folder(partition: i32) -> String {
        format!("{partition:06}")
    }

    fn path(&self, table: &TableName) -> Path {
        let name = format!("{:020}-{}.parquet", self.start_offset, self.short_topic_id);
        table.path().join(Self::folder(self.partition)).join(name)
    }

    fn parse(path: &Path) -> Option<Self> {
        let parts: Vec<_> = path.as_ref().split('/').collect();
        let [table, partition, name] = parts[..] else {
            return None;
        };
        let (start_offset, short_topic_id) = name.strip_suffix(".parquet")?.split_once('-')?;
        let key = Self {
            short_topic_id: short_topic_id.into(),
            partition: partition.parse().ok()?,
            start_offset: start_offset.parse().ok()?,
        };
        (key.path(&TableName(table.into())) == *path).then_some(key)
    }
}

fn remove_abandoned(staging: &std::path::Path) -> io::Result<()> {
    for entry in fs::read_dir(staging)? {
        let entry = entry?;
        if entry
            .metadata()?
            .modified()?
            .elapsed()
            .is_ok_and(|age| age > ABANDONED_AFTER)
        {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
