//! The `file://` engine: one folder, locked to one process.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::disk::{Disk, LocalDisk};
use super::open_files::OpenFiles;
use super::open_segment::{OpenSegment, Route};
use super::{Appended, FileName, LogFile, Payload, Result, Spot, Storage, StorageError};
use crate::task::blocking;

/// Ends the name of a blob until all of it is on disk.
const UNFINISHED: &str = ".unfinished";
/// Up to this much is read on the caller's thread, if the system has it in memory.
const INLINE_READ_BYTES: u64 = 4 << 20;

pub(crate) struct FileStorage<D: Disk = LocalDisk>(Arc<Folder<D>>);

struct Folder<D: Disk> {
    disk: D,
    /// The segment that was written last, kept open.
    segment: Mutex<Option<OpenSegment<D>>>,
    read_lately: OpenFiles<D::File>,
    /// The bytes appended since the start, and until which such count they go through the cache.
    written_bytes: AtomicU64,
    caches_until: AtomicU64,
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
        Ok(Self(Arc::new(Folder {
            disk,
            segment: Mutex::default(),
            read_lately: OpenFiles::new(),
            written_bytes: AtomicU64::new(0),
            caches_until: AtomicU64::new(0),
        })))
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
                OpenSegment::new(number, file)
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
            self.read_lately.close(name);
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
        let size_bytes = (head.len() + payload.len()) as u64;
        let written_bytes = self.0.written_bytes.fetch_add(size_bytes, Relaxed);
        let route = match written_bytes < self.0.caches_until.load(Relaxed) {
            true => Route::Cached,
            false => Route::Direct,
        };
        self.run("write", FileName::segment(at.segment), move |folder| {
            folder
                .with_segment(at.segment, |open| {
                    open.append(&folder.disk, at.position, [&head, &payload], route)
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
        let written_bytes = self.0.written_bytes.load(Relaxed);
        // Recovery reads before anything is written, and says nothing of the consumers.
        if matches!(name, FileName::Log(LogFile::Segment(_))) && written_bytes > 0 {
            let until = written_bytes + D::CACHED_BYTES;
            self.0.caches_until.store(until, Relaxed);
        }
        let room_for = |range: &Range<u64>| vec![0; (range.end - range.start) as usize];
        let size_bytes: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        let (open, generation) = self.0.read_lately.get(name);
        let mut reads = Vec::new();
        if let Some(file) = open.as_ref().filter(|_| size_bytes <= INLINE_READ_BYTES) {
            reads.extend(ranges.iter().map_while(|range| {
                let mut bytes = room_for(range);
                let is_read = self.0.disk.read_at_once(file, &mut bytes, range.start);
                is_read.then(|| Bytes::from(bytes))
            }));
            if reads.len() == ranges.len() {
                return Ok(reads);
            }
        }
        let rest = self.run("read", name, move |Folder { disk, .. }| {
            let file = open.map_or_else(|| disk.open(&name.to_string()).map(Arc::new), Ok)?;
            for range in &ranges[reads.len()..] {
                let mut bytes = room_for(range);
                disk.read_at(&file, &mut bytes, range.start)?;
                reads.push(bytes.into());
            }
            Ok((file, reads))
        });
        let (file, reads) = rest.await?;
        self.0.read_lately.keep(name, file, generation);
        Ok(reads)
    }

    fn close_files(&self) {
        self.0.read_lately.close_all();
    }

    async fn list(&self) -> Result<Vec<(FileName, u64)>> {
        let folder = self.0.clone();
        let failed =
            |cause| StorageError::new("list", self.0.disk.path().display().to_string(), cause);
        blocking(move || folder.list()).await.map_err(failed)
    }

    async fn delete(&self, name: FileName) -> Result<()> {
        self.run("delete", name, move |folder| {
            let removed = folder.disk.remove(&name.to_string());
            folder.read_lately.close(name);
            match removed {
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
