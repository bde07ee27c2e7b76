//! Wakes those who wait for records, and only for the partitions that they wait on.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::state::PartitionId;

#[derive(Default)]
pub(crate) struct Watchers {
    by_partition: Mutex<HashMap<PartitionId, Vec<Arc<Notify>>>>,
    any: Notify,
}

/// An interest in some partitions, until it is dropped.
pub(crate) struct Watch<'a> {
    watchers: &'a Watchers,
    partitions: Vec<PartitionId>,
    signal: Arc<Notify>,
}

impl Watchers {
    pub(crate) fn watch(&self, partitions: Vec<PartitionId>) -> Watch<'_> {
        let signal = Arc::new(Notify::new());
        let mut by_partition = self.by_partition.lock();
        for partition in &partitions {
            by_partition
                .entry(*partition)
                .or_default()
                .push(signal.clone());
        }
        Watch {
            watchers: self,
            partitions,
            signal,
        }
    }

    /// Resolves once any partition has grown since it last did. It serves one waiter: the lake.
    pub(crate) async fn any_appended(&self) {
        self.any.notified().await;
    }

    pub(super) fn wake(&self, partitions: &[PartitionId]) {
        if partitions.is_empty() {
            return;
        }
        self.any.notify_one();
        let by_partition = self.by_partition.lock();
        let waiting = partitions
            .iter()
            .filter_map(|partition| by_partition.get(partition));
        waiting.flatten().for_each(|signal| signal.notify_one());
    }
}

impl Watch<'_> {
    /// Resolves once a watched partition has grown since the watch began, or this last resolved.
    pub(crate) async fn appended(&self) {
        self.signal.notified().await;
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut by_partition = self.watchers.by_partition.lock();
        for partition in &self.partitions {
            let Some(waiting) = by_partition.get_mut(partition) else {
                continue;
            };
            waiting.retain(|signal| !Arc::ptr_eq(signal, &self.signal));
            if waiting.is_empty() {
                by_partition.remove(partition);
            }
        }
    }
}
