//! How many connections each listener takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};
use tracing::info;

const MAX_HTTP_CONNECTIONS: usize = 1000;
/// File descriptors that no connection may take, since the journal and the lake need them.
const RESERVED_FILES: usize = 256;

/// One listener's count of connections.
#[derive(Default)]
pub(crate) struct Admission {
    pub(crate) limit: usize,
    pub(crate) open: AtomicUsize,
    pub(crate) refused: AtomicU64,
}

impl Admission {
    /// For Kafka's port and for the HTTP port, so that neither can crowd out the other.
    pub(crate) fn both(max_connections: usize) -> [Arc<Self>; 2] {
        let files = getrlimit(Resource::Nofile).current;
        let files = files.map_or(usize::MAX, |files| files as usize);
        let spare = files - RESERVED_FILES.min(files / 2);
        let http = MAX_HTTP_CONNECTIONS.min(spare / 8);
        let kafka = max_connections.min(spare - http);
        if kafka < max_connections {
            info!("the limit of {files} open files leaves room for {kafka} connections");
        }
        [kafka, http].map(|limit| {
            Arc::new(Self {
                limit,
                ..Self::default()
            })
        })
    }

    /// Whether one more may join those that are open.
    pub(super) fn admits(&self) -> bool {
        let admits = self.open.load(Relaxed) < self.limit;
        self.refused.fetch_add(u64::from(!admits), Relaxed);
        admits
    }

    pub(super) fn count(&self, open: usize) {
        self.open.store(open, Relaxed);
    }
}
