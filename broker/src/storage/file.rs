//! The `file://` engine: one folder, locked to one process.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::disk::{Disk, LocalDisk};
use super::{Appended, FileName, Payload, Result, Spot, Storage, StorageError};
use crate::task::blocking;

/// Ends the name of a blob until all of it is on disk.
const UNFINISHED: &str = ".unfinished";

pub(crate) struct FileStorage<D: Disk = LocalDisk>(Arc<Folder<D>>);

struct Folder<D: Disk> {
    disk: D,
    /// The segment that was written last, kept open.
    segment: Mutex<Option<OpenSegment<D>>>,
}

struct OpenSegment<D: Disk> {
    number: u64,
    file: D::File,
    /// Where its commits end, and where the zeros after them do.
    length: u64,
    padded_length: u64,
}

impl<D: Disk> OpenSegment<D> {
    fn append(&mut self, disk: &D, position: u64, head: &[u8], payload: &[u8]) -> io::Result<()> {
        let size_bytes = head.len() + payload.len();
        self.length = position + size_bytes as u64;
        if size_bytes > D::PADDING_BYTES.0 {
            disk.write_at(&self.file, head, position)?;
            return disk.write_at(&self.file, payload, position + head.len() as u64);
        }
        let mut bytes = [head, payload].concat();
        if self.length > self.padded_length {
            bytes.resize(size_bytes + D::PADDING_BYTES.1, 0);
            self.padded_length = position + bytes.len() as u64;
        }
        disk.write_at(&self.file, &bytes, position)
    }

    fn truncate(&mut self, disk: &D, length: u64) -> io::Result<()> {
        (self.length, self.padded_length) = (length, length);
        disk.set_len(&self.file, length)
    }
}

impl FileStorage {
    /// Opens the folder, making it if need be. Fails if another broker has it open.
    pub(crate) async fn open(path: &Path) -> Result<Self> {
        let owned = path.to_owned();
        let opened = blocking(move || Self::on(LocalDisk::lock(owned)?)).await;
        opened.map_err(|cause| StorageError::new("open", path.display().to_string(), cause))
    }
}

impl<D: Disk> FileStorage<D> {
    pub(crate) fn on(disk: D) -> io::Result<Self> {
        for (name, _) in disk.list()? {
            if name
                .strip_suffix(UNFINISHED)
                .and_then(FileName::parse)
                .is_some()
            {
                disk.remove(&name)?;
            }
        }
        let segment = Mutex::default();
        Ok(Self(Arc::new(Folder { disk, segment })))
    }

    async fn run<T: Send + 'static>(
        &self,
        action: &'static str,
        name: FileName,
        work: impl FnOnce(&Folder<D>) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let folder = self.0.clone();
        let result = blocking(move || work(&folder)).await;
        result.map_err(|cause| StorageError::new(action, self.describe(name), cause))
    }
}

impl<D: Disk> Folder<D> {
    fn with_segment(
        &self,
        number: u64,
        write: impl FnOnce(&mut OpenSegment<D>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (disk, mut slot) = (&self.disk, self.segment.lock());
        // Before the next exists, since only the last segment may end in anything but a commit.
        if let Some(ended) = slot.as_mut().filter(|open| open.number != number) {
            ended.truncate(disk, ended.length)?;
            disk.sync_file(&ended.file)?;
            *slot = None;
        }
        let mut open = match slot.take() {
            Some(open) => open,
            None => {
                let file = disk.create(&FileName::segment(number).to_string())?;
                disk.sync_names()?;
                OpenSegment {
                    number,
                    file,
                    length: 0,
                    padded_length: 0,
                }
            }
        };
        write(&mut open)?;
        disk.sync_file(&open.file)?;
        *slot = Some(open);
        Ok(())
    }

    fn put(&self, name: FileName, bytes: &[u8]) -> io::Result<()> {
        let (disk, unfinished) = (&self.disk, format!("{name}{UNFINISHED}"));
        let write = || {
            let file = disk.create(&unfinished)?;
            disk.set_len(&file, 0)?;
            disk.write_at(&file, bytes, 0)?;
            disk.sync_file(&file)?;
            disk.rename(&unfinished, &name.to_string())?;
            disk.sync_names()
        };
        // On a full disk the part that was written is space that the journal needs.
        write().inspect_err(|_| drop(disk.remove(&unfinished)))
    }

    fn list(&self) -> io::Result<Vec<(FileName, u64)>> {
        let ours = |(name, size): (String, u64)| Some((FileName::parse(&name)?, size));
        let mut files = Vec::from_iter(self.disk.list()?.into_iter().filter_map(ours));
        files.sort_unstable();
        Ok(files)
    }
}

#[async_trait]
impl<D: Disk> Storage for FileStorage<D> {
    async fn append(&self, at: Spot, head: Bytes, payload: &Payload) -> Result<Appended> {
        let payload = payload.bytes.clone();
        self.run("write", FileName::segment(at.segment), move |folder| {
            folder
                .with_segment(at.segment, |open| {
                    open.append(&folder.disk, at.position, &head, &payload)
                })
                .map(|()| Appended::Done)
        })
        .await
    }

    async fn truncate(&self, segment: u64, length: u64) -> Result<()> {
        self.run("write", FileName::segment(segment), move |folder| {
            folder.with_segment(segment, |open| open.truncate(&folder.disk, length))
        })
        .await
    }

    async fn put(&self, name: FileName, bytes: Bytes) -> Result<()> {
        self.run("write", name, move |folder| folder.put(name, &bytes))
            .await
    }

    async fn read(&self, name: FileName, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        self.run("read", name, move |folder| {
            let file = folder.disk.open(&name.to_string())?;
            let read = |range: Range<u64>| {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                folder.disk.read_at(&file, &mut bytes, range.start)?;
                Ok(bytes.into())
            };
            ranges.into_iter().map(read).collect()
        })
        .await
    }

    async fn list(&self) -> Result<Vec<(FileName, u64)>> {
        let folder = self.0.clone();
        let failed =
            |cause| StorageError::new("list", self.0.disk.path().display().to_string(), cause);
        blocking(move || folder.list()).await.map_err(failed)
    }

    async fn delete(&self, name: FileName) -> Result<()> {
        self.run("delete", name, move |folder| {
            match folder.disk.remove(&name.to_string()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                result => result,
            }
        })
        .await
    }

    fn describe(&self, name: FileName) -> String {
        self.0
            .disk
            .path()
            .join(name.to_string())
            .display()
            .to_string()
    }
}
