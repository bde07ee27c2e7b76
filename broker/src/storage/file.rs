//! The `file://` engine: one folder, locked to one process.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::{FileName, Result, Storage, StorageError};
use crate::task::blocking;

/// Ends the name of a blob until all of it is on disk.
const UNFINISHED: &str = ".unfinished";

pub(crate) struct FileStorage(Arc<Folder>);

struct Folder {
    path: PathBuf,
    /// The segment that was written last, kept open.
    segment: Mutex<Option<(u64, File)>>,
    /// The system releases the lock when the process ends, however it ends.
    _lock: File,
}

impl FileStorage {
    /// Opens the folder, making it if need be. Fails if another broker has it open.
    pub(crate) async fn open(path: &Path) -> Result<Self> {
        let owned = path.to_owned();
        let folder = blocking(move || Folder::open(owned)).await;
        let failed = |cause| StorageError::new("open", path.display().to_string(), cause);
        Ok(Self(Arc::new(folder.map_err(failed)?)))
    }

    async fn run<T: Send + 'static>(
        &self,
        action: &'static str,
        name: FileName,
        work: impl FnOnce(&Folder) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let folder = self.0.clone();
        let result = blocking(move || work(&folder)).await;
        result.map_err(|cause| StorageError::new(action, self.describe(name), cause))
    }
}

impl Folder {
    fn open(path: PathBuf) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let missing = path
            .ancestors()
            .take_while(|folder| !folder.exists())
            .count();
        fs::create_dir_all(&path)?;
        path.ancestors()
            .skip(1)
            .take(missing)
            .try_for_each(sync_folder)?;

        let lock = File::create(path.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::new(
                io::ErrorKind::ResourceBusy,
                "another broker is using it; stop that one, or choose another --storage-engine",
            ),
            TryLockError::Error(error) => error,
        })?;
        for entry in fs::read_dir(&path)? {
            let entry = entry?;
            let name = entry.file_name();
            let blob = name.to_str().and_then(|name| name.strip_suffix(UNFINISHED));
            if blob.and_then(FileName::parse).is_some() {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(Self {
            path,
            segment: Mutex::default(),
            _lock: lock,
        })
    }

    fn path_of(&self, name: FileName) -> PathBuf {
        self.path.join(name.to_string())
    }

    fn with_segment(
        &self,
        number: u64,
        write: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut slot = self.segment.lock();
        let file = match slot.take() {
            Some((open, file)) if open == number => file,
            _ => {
                let path = self.path_of(FileName::segment(number));
                let file = File::options()
                    .write(true)
                    .create(true)
                    .truncate(false)
                    .open(path)?;
                sync_folder(&self.path)?;
                file
            }
        };
        write(&file)?;
        file.sync_data()?;
        *slot = Some((number, file));
        Ok(())
    }

    fn put(&self, name: FileName, bytes: &[u8]) -> io::Result<()> {
        let unfinished = self.path.join(format!("{name}{UNFINISHED}"));
        let write = || {
            let mut file = File::create(&unfinished)?;
            file.write_all(bytes)?;
            file.sync_data()?;
            fs::rename(&unfinished, self.path_of(name))?;
            sync_folder(&self.path)
        };
        // On a full disk the part that was written is space that the journal needs.
        write().inspect_err(|_| drop(fs::remove_file(&unfinished)))
    }

    fn list(&self) -> io::Result<Vec<(FileName, u64)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if let Some(name) = entry.file_name().to_str().and_then(FileName::parse) {
                files.push((name, entry.metadata()?.len()));
            }
        }
        files.sort_unstable();
        Ok(files)
    }
}

#[async_trait]
impl Storage for FileStorage {
    async fn append(&self, segment: u64, position: u64, bytes: Bytes) -> Result<()> {
        self.run("write", FileName::segment(segment), move |folder| {
            folder.with_segment(segment, |file| file.write_all_at(&bytes, position))
        })
        .await
    }

    async fn truncate(&self, segment: u64, length: u64) -> Result<()> {
        self.run("write", FileName::segment(segment), move |folder| {
            folder.with_segment(segment, |file| file.set_len(length))
        })
        .await
    }

    async fn put(&self, name: FileName, bytes: Bytes) -> Result<()> {
        self.run("write", name, move |folder| folder.put(name, &bytes))
            .await
    }

    async fn read(&self, name: FileName, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        self.run("read", name, move |folder| {
            let file = File::open(folder.path_of(name))?;
            let read = |range: Range<u64>| {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                file.read_exact_at(&mut bytes, range.start)?;
                Ok(bytes.into())
            };
            ranges.into_iter().map(read).collect()
        })
        .await
    }

    async fn list(&self) -> Result<Vec<(FileName, u64)>> {
        let folder = self.0.clone();
        let failed = |cause| StorageError::new("list", self.0.path.display().to_string(), cause);
        blocking(move || folder.list()).await.map_err(failed)
    }

    async fn delete(&self, name: FileName) -> Result<()> {
        self.run("delete", name, move |folder| {
            match fs::remove_file(folder.path_of(name)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                result => result,
            }
        })
        .await
    }

    fn describe(&self, name: FileName) -> String {
        self.0.path_of(name).display().to_string()
    }
}

/// Makes the names in a folder durable.
fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
