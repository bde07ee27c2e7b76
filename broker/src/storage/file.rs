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

use super::{Appended, FileName, Payload, Result, Spot, Storage, StorageError};
use crate::task::blocking;

/// Ends the name of a blob until all of it is on disk.
const UNFINISHED: &str = ".unfinished";
/// A sync costs a third less if the file does not grow. So a commit up to the first size that would
/// grow it writes the second size of zeros after itself, for the next ones to overwrite.
const PADDING_BYTES: (usize, usize) = (16 << 10, 256 << 10);

pub(crate) struct FileStorage(Arc<Folder>);

struct Folder {
    path: PathBuf,
    /// The segment that was written last, kept open.
    segment: Mutex<Option<OpenSegment>>,
    /// The system releases the lock when the process ends, however it ends.
    _lock: File,
}

struct OpenSegment {
    number: u64,
    file: File,
    /// Where its commits end, and where the zeros after them do.
    length: u64,
    padded_length: u64,
}

impl OpenSegment {
    fn append(&mut self, position: u64, head: &[u8], payload: &[u8]) -> io::Result<()> {
        let size_bytes = head.len() + payload.len();
        self.length = position + size_bytes as u64;
        if size_bytes > PADDING_BYTES.0 {
            self.file.write_all_at(head, position)?;
            return self
                .file
                .write_all_at(payload, position + head.len() as u64);
        }
        let mut bytes = [head, payload].concat();
        if self.length > self.padded_length {
            bytes.resize(size_bytes + PADDING_BYTES.1, 0);
            self.padded_length = position + bytes.len() as u64;
        }
        self.file.write_all_at(&bytes, position)
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        (self.length, self.padded_length) = (length, length);
        self.file.set_len(length)
    }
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
        write: impl FnOnce(&mut OpenSegment) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut slot = self.segment.lock();
        // Before the next exists, since only the last segment may end in anything but a commit.
        if let Some(ended) = slot.as_mut().filter(|open| open.number != number) {
            ended.truncate(ended.length)?;
            ended.file.sync_data()?;
            *slot = None;
        }
        let mut open = match slot.take() {
            Some(open) => open,
            None => {
                let path = self.path_of(FileName::segment(number));
                let file = File::options()
                    .write(true)
                    .create(true)
                    .truncate(false)
                    .open(path)?;
                sync_folder(&self.path)?;
                OpenSegment {
                    number,
                    file,
                    length: 0,
                    padded_length: 0,
                }
            }
        };
        write(&mut open)?;
        open.file.sync_data()?;
        *slot = Some(open);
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
    async fn append(&self, at: Spot, head: Bytes, payload: &Payload) -> Result<Appended> {
        let payload = payload.bytes.clone();
        let write = move |open: &mut OpenSegment| open.append(at.position, &head, &payload);
        self.run("write", FileName::segment(at.segment), move |folder| {
            folder
                .with_segment(at.segment, write)
                .map(|()| Appended::Done)
        })
        .await
    }

    async fn truncate(&self, segment: u64, length: u64) -> Result<()> {
        self.run("write", FileName::segment(segment), move |folder| {
            folder.with_segment(segment, |open| open.truncate(length))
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
