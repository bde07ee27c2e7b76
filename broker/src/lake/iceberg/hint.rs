//! `version-hint.text`, by which readers find a table's newest version.
//!
//! It is replaced whole and only ever rises, however late a broker writes it. No writer relies on it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use object_store::{Error, ObjectStoreExt, PutMode, UpdateVersion};

use super::head::Head;
use super::table::Table;
use crate::lake::store::{VERSION_HINT, version_name};
use crate::lake::{LakeError, LakeStore};
use crate::task::blocking;

/// The lock is held for one rename. Waiting ends, in case its holder has been stopped.
const LOCK_TRIES: usize = 2000;
const LOCK_DELAY: Duration = Duration::from_millis(1);

impl Table {
    /// Returns once a reader of the folder would find `head`, or a later version.
    pub(super) async fn publish(&self, head: &Head) -> Result<(), LakeError> {
        if head.is_hinted.load(Relaxed) {
            return Ok(());
        }
        let version = head.version;
        match self.store.local_folder() {
            Some(root) => {
                let staged = root.join(LakeStore::new_staged_path().as_ref());
                let folder = root.join(self.metadata_folder().as_ref());
                let raised = blocking(move || raise_on_disk(&folder, staged, version)).await;
                raised.map_err(|cause| {
                    self.store.failed("write", &self.hint_path())(Error::Generic {
                        store: "the folder",
                        source: cause.into(),
                    })
                })?;
            }
            None => self.raise_in_bucket(version).await?,
        }
        head.is_hinted.store(true, Relaxed);
        Ok(())
    }

    async fn raise_in_bucket(&self, version: u64) -> Result<(), LakeError> {
        let (objects, path) = (self.store.objects(), self.hint_path());
        loop {
            let read = async {
                let file = objects.get(&path).await?;
                Ok((file.meta.e_tag.clone(), file.bytes().await?))
            };
            let mode = match read.await {
                Ok((e_tag, text)) => {
                    if let Some(hinted) = parse(&text).filter(|hinted| *hinted >= version)
                        && self.has_version(hinted).await?
                    {
                        return Ok(());
                    }
                    PutMode::Update(UpdateVersion {
                        e_tag,
                        version: None,
                    })
                }
                Err(Error::NotFound { .. }) => PutMode::Create,
                Err(cause) => return Err(self.store.failed("read", &path)(cause)),
            };
            let text = version.to_string().into();
            match objects.put_opts(&path, text, mode.into()).await {
                Ok(_) => return Ok(()),
                Err(Error::Precondition { .. } | Error::AlreadyExists { .. }) => {}
                Err(cause) => return Err(self.store.failed("write", &path)(cause)),
            }
        }
    }
}

/// A file system has no conditional write, so a lock on the folder stands in for one.
fn raise_on_disk(folder: &Path, staged: PathBuf, version: u64) -> io::Result<()> {
    let replace = || {
        fs::create_dir_all(staged.parent().unwrap_or(folder))?;
        let mut file = File::create(&staged)?;
        file.write_all(version.to_string().as_bytes())?;
        file.sync_data()?;
        let (_lock, hint) = (lock(folder)?, folder.join(VERSION_HINT));
        let exists = |hinted| folder.join(version_name(hinted)).exists();
        match fs::read(&hint).ok().and_then(|text| parse(&text)) {
            Some(hinted) if hinted >= version && exists(hinted) => Ok(()),
            _ => fs::rename(&staged, hint),
        }
    };
    let replaced = replace();
    let _ = fs::remove_file(&staged);
    replaced
}

/// A file system without locks, such as some shared with a container, goes without.
fn lock(folder: &Path) -> io::Result<File> {
    let folder = File::open(folder)?;
    for _ in 0..LOCK_TRIES {
        match folder.try_lock() {
            Ok(()) | Err(TryLockError::Error(_)) => return Ok(folder),
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_DELAY),
        }
    }
    Err(io::Error::other("another process keeps its folder locked"))
}

fn parse(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.trim().parse().ok()
}
