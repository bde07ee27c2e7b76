//! What the `file://` engine asks of a file system. Tests put one here that can lose power.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

/// One folder. Until it is synced, a power cut may undo any change to a file, or to a name.
pub(crate) trait Disk: Send + Sync + 'static {
    type File: Send + Sync;

    /// A sync costs a third less if the file does not grow. So a commit up to the first size that
    /// would grow it writes at least the second size of zeros after itself, for the next to overwrite.
    const PADDING_BYTES: (usize, usize) = (96 << 10, 256 << 10);
    /// What a write past the system's cache is aligned to, in the file and in memory.
    const BLOCK_BYTES: usize = 4 << 10;
    /// After a segment is read, this much of the journal is written through the system's cache.
    const CACHED_BYTES: u64 = 1 << 30;

    fn path(&self) -> &Path;
    fn list(&self) -> io::Result<Vec<(String, u64)>>;
    fn open(&self, name: &str) -> io::Result<Self::File>;
    /// Opens a file for writing, and makes it if it is absent.
    fn create(&self, name: &str) -> io::Result<Self::File>;
    fn read_at(&self, file: &Self::File, bytes: &mut [u8], position: u64) -> io::Result<()>;
    /// Says whether it filled `bytes`, which it does only if that takes no waiting for the device.
    fn read_at_once(&self, _file: &Self::File, _bytes: &mut [u8], _position: u64) -> bool {
        false
    }
    fn write_at(&self, file: &Self::File, bytes: &[u8], position: u64) -> io::Result<()>;
    /// Writes whole blocks, past the system's cache if it can.
    fn write_blocks_at(&self, file: &Self::File, bytes: &[u8], position: u64) -> io::Result<()> {
        self.write_at(file, bytes, position)
    }
    fn set_len(&self, file: &Self::File, length: u64) -> io::Result<()>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync_file(&self, file: &Self::File) -> io::Result<()>;
    fn sync_names(&self) -> io::Result<()>;
}

/// A folder of this machine, locked to one process.
pub(crate) struct LocalDisk {
    path: PathBuf,
    /// The system releases the lock when the process ends, however it ends.
    _lock: File,
}

impl LocalDisk {
    pub(super) fn lock(path: PathBuf) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let missing = path
            .ancestors()
            .take_while(|folder| !folder.exists())
            .count();
        // The log holds every record, and the users' keys.
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)?;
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
        Ok(Self { path, _lock: lock })
    }
}

impl Disk for LocalDisk {
    type File = File;

    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            match (entry.file_name().into_string(), entry.metadata()) {
                (Ok(name), Ok(metadata)) => files.push((name, metadata.len())),
                // A file may be renamed or deleted meanwhile.
                (Ok(_), Err(error)) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(files)
    }

    fn open(&self, name: &str) -> io::Result<File> {
        File::open(self.path.join(name))
    }

    fn create(&self, name: &str) -> io::Result<File> {
        let mut options = File::options();
        options.write(true).create(true).truncate(false);
        options.open(self.path.join(name))
    }

    fn read_at(&self, file: &File, bytes: &mut [u8], position: u64) -> io::Result<()> {
        file.read_exact_at(bytes, position)
    }

    #[cfg(target_os = "linux")]
    fn read_at_once(&self, file: &File, bytes: &mut [u8], position: u64) -> bool {
        let (length, flags) = (bytes.len(), rustix::io::ReadWriteFlags::NOWAIT);
        rustix::io::preadv2(file, &mut [io::IoSliceMut::new(bytes)], position, flags) == Ok(length)
    }

    fn write_at(&self, file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
        file.write_all_at(bytes, position)
    }

    #[cfg(target_os = "linux")]
    fn write_blocks_at(&self, file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
        use rustix::fs::{OFlags, fcntl_setfl};
        let direct = fcntl_setfl(file, OFlags::DIRECT).map_err(io::Error::from);
        let written = direct.and_then(|()| file.write_all_at(bytes, position));
        fcntl_setfl(file, OFlags::empty())?;
        match written {
            // The file system has no such writes, or larger blocks.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                file.write_all_at(bytes, position)
            }
            written => written,
        }
    }

    fn set_len(&self, file: &File, length: u64) -> io::Result<()> {
        file.set_len(length)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync_file(&self, file: &File) -> io::Result<()> {
        file.sync_data()
    }

    fn sync_names(&self) -> io::Result<()> {
        sync_folder(&self.path)
    }
}

fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
