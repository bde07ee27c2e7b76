//! The lake's files, on disk or in S3: what they are called, and how one appears whole or not at all.

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::FooterTail;
use uuid::Uuid;

use super::LakeError;
use super::parquet_file::Footer;
use crate::location::Location;
use crate::state::{PartitionId, check_topic_name};
use crate::storage::explain_s3;

/// Where a local file lies until it is whole: not in its table's folder, all of which pandas reads.
/// No topic's name holds an `@`.
const STAGING: &str = "@staging";
/// A staged file this old was left by a crash, and is not another broker's work in progress.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
pub(super) const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_FOLDER_BYTES: usize = 255;
/// How many files one task reads, sends or copies at once.
const TRANSFERS: usize = 16;

/// The names by which an Iceberg table is known, also in a build that cannot write one.
pub(super) const METADATA: &str = "metadata";
pub(super) const VERSION_HINT: &str = "version-hint.text";
const VERSION_SUFFIX: &str = ".metadata.json";

#[derive(Clone)]
pub(crate) struct LakeStore {
    location: Location,
    /// The same, as it reads from any working directory.
    absolute: Location,
    store: Arc<dyn ObjectStore>,
}

/// The folder of a table.
#[derive(Clone, PartialEq, Eq, Hash)]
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
    Yes { e_tag: Option<String> },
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
        let absolute = match &location {
            Location::Folder(path) if let Ok(path) = path.canonicalize() => Location::Folder(path),
            other => other.clone(),
        };
        Ok(Self {
            absolute,
            store: location.object_store(s3_options)?,
            location: location.for_readers(),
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
        Self {
            location: Location::Memory,
            absolute: Location::Memory,
            store,
        }
    }

    pub(super) fn absolute_location(&self) -> String {
        self.absolute.to_string()
    }

    /// As readers are told it, from any working directory.
    #[cfg(feature = "iceberg")]
    pub(super) fn url_of(&self, path: &Path) -> String {
        format!("{}/{path}", self.absolute.for_readers())
    }

    pub(super) fn local_folder(&self) -> Option<&std::path::Path> {
        match &self.absolute {
            Location::Folder(path) => Some(path),
            _ => None,
        }
    }

    pub(super) fn objects(&self) -> &dyn ObjectStore {
        &*self.store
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
        self.create_at(&key.path(table), payload).await
    }

    /// The same, at any path.
    pub(super) async fn create_at(
        &self,
        path: &Path,
        payload: PutPayload,
    ) -> Result<Created, LakeError> {
        let created = match self.location {
            Location::Folder(_) => self.create_by_link(path, payload).await,
            _ => self
                .store
                .put_opts(path, payload, PutMode::Create.into())
                .await
                .map(|put| put.e_tag),
        };
        match created {
            Ok(e_tag) => Ok(Created::Yes { e_tag }),
            Err(Error::AlreadyExists { .. }) => Ok(Created::AlreadyThere),
            Err(cause) => Err(self.failed("write", path)(cause)),
        }
    }

    pub(super) async fn exists(&self, table: &TableName, key: &FileKey) -> Result<bool, LakeError> {
        Ok(self.find(&key.path(table)).await?.is_some())
    }

    pub(super) async fn find(&self, path: &Path) -> Result<Option<ObjectMeta>, LakeError> {
        match self.store.head(path).await {
            Ok(file) => Ok(Some(file)),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(self.failed("read", path)(cause)),
        }
    }

    pub(super) async fn read(
        &self,
        table: &TableName,
        key: &FileKey,
    ) -> Result<bytes::Bytes, LakeError> {
        self.get(&key.path(table)).await
    }

    pub(super) async fn get(&self, path: &Path) -> Result<bytes::Bytes, LakeError> {
        let read = async { self.store.get(path).await?.bytes().await };
        read.await.map_err(self.failed("read", path))
    }

    /// The names of the folders in a table's folder, or in the lake's. In order.
    pub(super) async fn folders(
        &self,
        table: Option<&TableName>,
    ) -> Result<Vec<String>, LakeError> {
        let folder = table.map(TableName::path).unwrap_or_default();
        let listed = self.store.list_with_delimiter(Some(&folder)).await;
        let folders = listed
            .map_err(self.failed("list", &folder))?
            .common_prefixes;
        let names = folders.iter().filter_map(Path::filename).map(String::from);
        let mut names: Vec<_> = names.collect();
        names.sort_unstable();
        Ok(names)
    }

    pub(super) async fn holds_parquet(&self, table: &TableName) -> Result<bool, LakeError> {
        let is_ours = |path: &Path| FileKey::parse(path).is_some();
        for folder in self.folders(Some(table)).await? {
            if folder.parse::<i32>().is_ok()
                && self.holds(table.path().join(folder), is_ours).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn holds_iceberg(&self, table: &TableName) -> Result<bool, LakeError> {
        let folder = table.path().join(METADATA);
        let is_version = |path: &Path| path.filename().and_then(version_of).is_some();
        let hint = self.find(&folder.clone().join(VERSION_HINT)).await?;
        Ok(hint.is_some() || self.holds(folder, is_version).await?)
    }

    async fn holds(&self, folder: Path, is_it: impl Fn(&Path) -> bool) -> Result<bool, LakeError> {
        let files = self.store.list(Some(&folder));
        let found = files.try_any(|file| std::future::ready(is_it(&file.location)));
        found.await.map_err(self.failed("list", &folder))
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
        self.delete_all(table, paths).await?;
        self.remove_empty_folders(&table.path());
        Ok(count)
    }

    /// A file that is gone already is no failure.
    pub(super) async fn delete(&self, path: &Path) -> Result<(), LakeError> {
        gone(self.store.delete(path).await).map_err(self.failed("delete", path))
    }

    /// The same for many of a table's files, in any order.
    pub(super) async fn delete_all(
        &self,
        table: &TableName,
        paths: Vec<Path>,
    ) -> Result<(), LakeError> {
        let deletions = self
            .store
            .delete_stream(stream::iter(paths).map(Ok).boxed());
        deletions
            .map(gone)
            .try_collect()
            .await
            .map_err(self.failed("delete", &table.path()))
    }

    /// Moves a table's files to a folder of its name and `suffix`, which it names if there were any.
    pub(super) async fn set_aside(
        &self,
        table: &TableName,
        suffix: &str,
    ) -> Result<Option<String>, LakeError> {
        let aside = table.with_suffix(suffix).path();
        let mut paths = self.paths(&table.path()).await?;
        // Newest first, so that a move that is cut short leaves each partition's files unbroken.
        paths.sort_unstable_by(|a, b| b.cmp(a));
        let partitions = paths.chunk_by(|a, b| a.parts().nth(1) == b.parts().nth(1));
        let moves = overlapped(partitions.map(|paths| self.move_in_order(paths, &aside)));
        moves.try_collect::<()>().await?;
        self.remove_empty_folders(&table.path());
        Ok((!paths.is_empty()).then(|| format!("{}/{aside}", self.location)))
    }

    async fn move_in_order(&self, paths: &[Path], aside: &Path) -> Result<(), LakeError> {
        for path in paths {
            let moved = aside.parts().chain(path.parts().skip(1)).collect();
            self.store
                .rename(path, &moved)
                .await
                .map_err(self.failed("move", path))?;
        }
        Ok(())
    }

    async fn create_by_link(
        &self,
        path: &Path,
        payload: PutPayload,
    ) -> object_store::Result<Option<String>> {
        let staged = Self::new_staged_path();
        let put = self.store.put(&staged, payload).await?;
        let linked = self.store.copy_if_not_exists(&staged, path).await;
        let _ = self.store.delete(&staged).await;
        linked.map(|()| put.e_tag)
    }

    pub(super) fn new_staged_path() -> Path {
        Path::from_iter([STAGING, &Uuid::new_v4().simple().to_string()])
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
    pub(super) fn remove_empty_folders(&self, folder: &Path) {
        let Some(root) = self.local_folder() else {
            return;
        };
        let folder = root.join(folder.as_ref());
        let partitions = fs::read_dir(&folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        partitions
            .chain([folder.clone()])
            .for_each(|folder| drop(fs::remove_dir(folder)));
    }

    pub(super) fn failed(
        &self,
        action: &'static str,
        path: &Path,
    ) -> impl FnOnce(Error) -> LakeError + use<> {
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

    /// None for a name that lake gives no folder.
    pub(super) fn of_folder(name: &str) -> Option<Self> {
        let is_legal = |part| check_topic_name(part).is_ok();
        (name.len() <= MAX_FOLDER_BYTES && name.split('@').all(is_legal)).then(|| Self(name.into()))
    }

    pub(super) fn with_suffix(&self, suffix: &str) -> Self {
        Self::suffixed(&self.0, suffix)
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

    pub(super) fn path(&self) -> Path {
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

/// The topic that a table's folder is named for, unless its name may have been cut to fit.
pub(crate) fn topic_of_table(folder: &str) -> Option<&str> {
    let topic = folder.split('@').next();
    topic.filter(|_| folder.len() < MAX_FOLDER_BYTES)
}

/// The name of an Iceberg table's metadata file.
pub(super) fn version_name(version: u64) -> String {
    format!("v{version}{VERSION_SUFFIX}")
}

/// None for any other name, such as those that catalogs give.
pub(super) fn version_of(name: &str) -> Option<u64> {
    let number = name.strip_prefix('v')?.strip_suffix(VERSION_SUFFIX)?;
    (number.parse().ok()).filter(|version| version_name(*version) == name)
}

/// Runs a few transfers at a time, and gives their outcomes in order.
pub(super) fn overlapped<F: Future>(
    transfers: impl IntoIterator<Item = F>,
) -> stream::Buffered<stream::Iter<std::vec::IntoIter<F>>> {
    stream::iter(Vec::from_iter(transfers)).buffered(TRANSFERS)
}

fn gone<T>(deleted: object_store::Result<T>) -> object_store::Result<()> {
    match deleted {
        Ok(_) | Err(Error::NotFound { .. }) => Ok(()),
        Err(cause) => Err(cause),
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
