//! The commit protocol, with two handles on one table for two brokers, on disk and in a bucket.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{RecordBatch, new_null_array};
use object_store::ObjectStoreExt;
use tempfile::TempDir;
use tokio::sync::Semaphore;

use super::commit::{Append, Change};
use super::compaction::Compactor;
use super::layout::{Draft, Layout, Wish};
use super::manifests::Manifests;
use super::marks::{Advance, Marks};
use super::splitter::Splitter;
use super::table::Table;
use crate::lake::LakeStore;
use crate::lake::encoder::Sink;
use crate::lake::store::TableName;
use crate::state::tests::TOPIC;

/// Two brokers for each kind of store. Their grace period has always just passed.
fn brokers(folder: &TempDir) -> [[Table; 2]; 2] {
    let on_disk = LakeStore::open(folder.path().as_os_str(), &[]).unwrap();
    let [name, _] = TableName::both("t");
    [on_disk, LakeStore::in_memory(Arc::default())]
        .map(|store| [(); 2].map(|()| Table::new(&store, &name, Duration::ZERO)))
}

impl Table {
    /// Stores a file with the partition's next row, and does not commit it.
    async fn prepare(&self, partition: i32) -> Change {
        let (head, wish) = (self.head().await.unwrap(), Wish::default());
        let draft = Draft::new(head.as_deref(), &wish, &self.location()).unwrap();
        let layout = Layout::of(&draft.metadata).unwrap();
        let fields = layout.arrow.fields().iter();
        let nulls = fields.map(|field| new_null_array(field.data_type(), 1));
        let row = RecordBatch::try_new(layout.arrow.clone(), nulls.collect()).unwrap();
        let mut splitter = Splitter::new(&layout);
        splitter.write(row).unwrap();
        let mut change = Change::new(head.as_deref());
        let file = splitter.finish().unwrap().remove(0);
        let file = self.store_data(&layout.schema, file, change.stamp).await;
        let mut manifests = Manifests::new(self, &draft.metadata, &mut change);
        manifests.add(file.unwrap()).await.unwrap();
        manifests.finish().await.unwrap();
        let marks = Marks::read(self, head.as_deref(), TOPIC).unwrap();
        let from = marks.chain(partition);
        let advances = vec![Advance {
            partition,
            from,
            end_offset: from.end_offset + 1,
            added_rows: 1,
            last_batch: None,
        }];
        change.append = Some(Append {
            wish,
            layout,
            topic: TOPIC,
            advances,
        });
        change
    }

    async fn append(&self, partition: i32, count: usize) {
        for _ in 0..count {
            assert!(self.commit(&self.prepare(partition).await).await.unwrap());
        }
    }

    async fn sweep_later(&self) {
        tokio::time::sleep(Duration::from_millis(20)).await;
        self.sweep().await.unwrap();
    }

    async fn hint(&self) -> u64 {
        let text = self.store.get(&self.hint_path()).await.unwrap();
        str::from_utf8(&text).unwrap().parse().unwrap()
    }

    /// The files and the rows of the hinted version, which must be the newest and be whole.
    async fn contents(&self) -> (usize, u64) {
        let reader = Self::new(&self.store, &self.name, self.grace_period);
        let head = reader.head().await.unwrap().unwrap();
        assert_eq!(self.hint().await, head.version);
        let (mut files, mut rows) = (0, 0);
        for manifest in &head.manifests {
            for (path, entry) in self.entries(manifest).await.unwrap() {
                self.store.get(&path).await.unwrap();
                (files, rows) = (files + 1, rows + entry.record_count());
            }
        }
        (files, rows)
    }
}

#[tokio::test]
async fn of_two_commits_of_one_range_one_wins_and_other_partitions_follow() {
    for [ana, bo] in brokers(&TempDir::new().unwrap()) {
        let (same, other) = (bo.prepare(0).await, bo.prepare(1).await);
        let mut first = ana.prepare(0).await;
        first.stamp = same.stamp;
        assert!(ana.commit(&first).await.unwrap());
        assert!(!bo.commit(&same).await.unwrap());
        assert!(bo.commit(&other).await.unwrap());
        assert_eq!(ana.contents().await, (2, 2));
    }
}

#[tokio::test]
async fn paused_broker_that_creates_a_deleted_version_has_not_committed() {
    for [ana, bo] in brokers(&TempDir::new().unwrap()) {
        ana.append(0, 1).await;
        let late = bo.prepare(0).await;
        ana.append(0, 5).await;
        ana.sweep_later().await;
        assert!(!ana.has_version(2).await.unwrap());

        assert!(!bo.commit(&late).await.unwrap());
        assert!(ana.has_version(2).await.unwrap());
        assert_eq!(ana.contents().await, (6, 6));
        bo.append(0, 1).await;
        ana.sweep_later().await;
        assert!(!ana.has_version(2).await.unwrap());
        assert_eq!(ana.contents().await, (7, 7));
    }
}

#[tokio::test]
async fn paused_broker_that_saw_no_table_does_not_start_it_again() {
    for [ana, bo] in brokers(&TempDir::new().unwrap()) {
        let late = bo.prepare(0).await;
        ana.append(0, 4).await;
        ana.sweep_later().await;
        assert!(!bo.commit(&late).await.unwrap());
        assert_eq!(ana.contents().await, (4, 4));
    }
}

#[tokio::test]
async fn files_that_were_swept_as_orphans_cannot_be_committed() {
    for [ana, bo] in brokers(&TempDir::new().unwrap()) {
        ana.append(0, 1).await;
        let late = bo.prepare(1).await;
        tokio::time::sleep(Duration::from_millis(5)).await;
        ana.append(0, 1).await;
        ana.sweep_later().await;
        assert!(ana.entries(&late.manifests[0]).await.is_err());
        assert!(!bo.commit(&late).await.unwrap());
        assert_eq!(ana.contents().await, (2, 2));
    }
}

#[tokio::test]
async fn files_of_a_commit_in_flight_survive_a_sweep() {
    for [ana, bo] in brokers(&TempDir::new().unwrap()) {
        ana.append(0, 3).await;
        let pending = bo.prepare(1).await;
        ana.sweep_later().await;
        assert!(bo.commit(&pending).await.unwrap());
        assert_eq!(ana.contents().await, (4, 4));
    }
}

#[tokio::test]
async fn late_broker_does_not_lower_the_hint() {
    for [ana, bo] in brokers(&TempDir::new().unwrap()) {
        ana.append(0, 1).await;
        let old = bo.head().await.unwrap().unwrap();
        ana.append(0, 2).await;
        bo.publish(&old).await.unwrap();
        assert_eq!(ana.hint().await, 3);
    }
}

#[tokio::test]
async fn of_two_merges_of_the_same_files_one_is_refused_and_an_append_between_stays() {
    for [ana, bo] in brokers(&TempDir::new().unwrap()) {
        ana.append(0, 10).await;
        let before = bo.head().await.unwrap().unwrap();
        ana.append(0, 1).await;
        for broker in [&ana, &bo] {
            let (mut compactor, room) = (Compactor::default(), Semaphore::new(1 << 20));
            assert!(compactor.round(broker, &before, &room).await.unwrap());
        }
        assert_eq!(ana.contents().await, (2, 11));
    }
}

#[tokio::test]
async fn commit_into_an_emptied_folder_leaves_no_table() {
    for [ana, _] in brokers(&TempDir::new().unwrap()) {
        ana.append(0, 2).await;
        let pending = ana.prepare(0).await;
        for (_, path) in ana.files().await.unwrap() {
            ana.store.objects().delete(&path).await.unwrap();
        }
        assert!(!ana.commit(&pending).await.unwrap());
        assert!(ana.head().await.unwrap().is_none());
        ana.append(0, 1).await;
        assert_eq!(ana.contents().await, (1, 1));
    }
}
