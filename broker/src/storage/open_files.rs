//! The files that the `file://` engine keeps open for reading.
//!
//! An open file outlives its name: it keeps its space on the disk, and reads as it did before it was
//! deleted or replaced. So none is kept that may have been opened before such a change.

use std::sync::Arc;

use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use rustix::process::{Resource, getrlimit};

use super::FileName;

const MAX_FILES: u64 = 96;
/// They take no more than one in this many of the process's file descriptors.
const SHARE_OF_LIMIT: u64 = 8;

pub(super) struct OpenFiles<F>(Mutex<Kept<F>>);

struct Kept<F> {
    files: Cache<FileName, Arc<F>>,
    generation: Generation,
}

/// Moves on whenever a name may have lost its file.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Generation(u64);

impl<F> OpenFiles<F> {
    pub(super) fn new() -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self(Mutex::new(Kept {
            files: Cache::new(MAX_FILES.min(limit / SHARE_OF_LIMIT) as usize),
            generation: Generation(0),
        }))
    }

    /// The file if it is open, and what [`OpenFiles::keep`] needs for one that is opened from now on.
    pub(super) fn get(&self, name: FileName) -> (Option<Arc<F>>, Generation) {
        let kept = self.0.lock();
        (kept.files.get(&name).cloned(), kept.generation)
    }

    pub(super) fn keep(&self, name: FileName, file: Arc<F>, opened_in: Generation) {
        let mut kept = self.0.lock();
        if kept.generation == opened_in {
            kept.files.insert(name, file);
        }
    }

    /// To be called after the file is deleted or replaced.
    pub(super) fn close(&self, name: FileName) {
        let mut kept = self.0.lock();
        kept.generation.0 += 1;
        let file = kept.files.remove(&name);
        // Closing a deleted file frees its blocks, which readers should not wait for.
        drop(kept);
        drop(file);
    }

    pub(super) fn close_all(&self) {
        let mut kept = self.0.lock();
        kept.generation.0 += 1;
        kept.files.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_that_was_deleted_during_its_first_read_is_not_kept() {
        let (files, name) = (OpenFiles::new(), FileName::segment(7));
        let (_, before) = files.get(name);
        files.close(name);
        files.keep(name, Arc::new("deleted"), before);
        let (open, after) = files.get(name);
        assert_eq!(open, None);

        files.keep(name, Arc::new("new"), after);
        assert_eq!(files.get(name).0, Some(Arc::new("new")));
    }
}
