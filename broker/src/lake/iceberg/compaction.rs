//! One round of merging a table's small files and manifests, and of expiring its snapshots.
//!
//! It is one commit that replaces manifests, so of two brokers that merge the same files one is refused.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures_util::TryStreamExt;
use iceberg::spec::{ManifestFile, Struct};
use object_store::path::Path;
use tokio::sync::Semaphore;

use super::commit::Change;
use super::head::{Head, stamp};
use super::layout::Layout;
use super::manifests::{FULL_ENTRIES, Manifests, live_files};
use super::merge::Merger;
use super::names::Name;
use super::overlapped;
use super::partition::{Place, UNPARTITIONED};
use super::table::Table;
use super::tiers::{self, FAN_IN, FULL_BYTES, MERGE_BYTES, Size};
use crate::lake::LakeError;
use crate::lake::verify::guarded;
use crate::task::blocking;

/// A partition with no new file for this long, or for the grace period, is merged further.
pub(super) const COLD_AFTER: Duration = Duration::from_secs(60);
/// A round takes no further partition past this many files, so that it ends soon.
const ROUND_FILES: usize = 500;
/// With more partitions than this of under [`TINY_ROWS`], as by a column of ids, the oldest are
/// merged into files that have no partition.
const MAX_TINY_PARTITIONS: usize = 2000;
const TINY_ROWS: u64 = 100;

/// Remembers what each manifest holds, as manifests never change.
#[derive(Default)]
pub(super) struct Compactor {
    small_files: HashMap<String, Vec<SmallFile>>,
}

/// A data file that is not full.
struct SmallFile {
    path: Path,
    partition: Struct,
    size: Size,
    stamp: i64,
}

/// Files that become one.
struct Group<'a> {
    place: Place,
    files: Vec<&'a SmallFile>,
}

impl Compactor {
    /// Says whether it found anything to do. `room` has a permit for each of [`MERGE_BYTES`], which
    /// bounds the memory of rounds that run at once.
    pub(super) async fn round(
        &mut self,
        table: &Table,
        head: &Head,
        room: &Semaphore,
    ) -> Result<bool, LakeError> {
        self.read_manifests(table, head).await?;
        let now = stamp(Some(head));
        let cold_before = now - table.grace_ms().min(COLD_AFTER.as_millis() as i64);
        let groups = self.groups(head, cold_before);
        let merged = groups.iter().flat_map(|group| &group.files);
        let removed: HashSet<_> = merged.map(|file| file.path.clone()).collect();
        let rewritten = self.manifests_to_rewrite(head, &removed);
        // An idle table gets one last commit, or its old snapshots would keep their files for ever.
        let is_stale = head.metadata.snapshots().len() > 1
            && now - head.metadata.last_updated_ms() > table.grace_ms();
        if rewritten.is_empty() && !is_stale {
            return Ok(false);
        }

        let layout = Layout::of(&head.metadata)?;
        let sizes = groups
            .iter()
            .flat_map(|group| &group.files)
            .map(|file| file.size.bytes);
        let share = sizes.sum::<u64>().min(MERGE_BYTES) as u32;
        let _room = room.acquire_many(share).await;
        let mut outputs = Vec::new();
        let mut reads = overlapped(
            groups
                .iter()
                .flat_map(|group| &group.files)
                .map(|file| table.store.get(&file.path)),
        );
        for Group { place, files } in &groups {
            let mut merger = Merger::new(&layout.arrow)?;
            for file in files {
                let bytes = reads.try_next().await?.unwrap_or_default();
                merger = push(merger, bytes, file.size.rows)
                    .await
                    .map_err(|reason| table.damaged(&file.path, reason))?;
            }
            outputs.push((place.clone(), blocking(move || merger.finish()).await?));
        }
        // Stamped only now, so that a long merge does not fall below the floor.
        let mut change = Change::new(Some(head));
        let stamp = change.stamp;
        let mut manifests = Manifests::new(table, &head.metadata, &mut change);
        let upload = |output| table.store_data(&layout.schema, output, stamp);
        let stored: Vec<_> = overlapped(outputs.into_iter().map(upload))
            .try_collect()
            .await?;
        for file in stored {
            manifests.add(file).await?;
        }
        manifests.rewrite(rewritten, &removed).await?;
        manifests.finish().await?;
        if change.added.rows != change.removed.rows {
            let path = table.version_path(head.version);
            return Err(table.damaged(&path, "a merge would change its number of rows"));
        }
        table.commit(&change).await.map(|_| true)
    }

    async fn read_manifests(&mut self, table: &Table, head: &Head) -> Result<(), LakeError> {
        let live: HashSet<_> = head
            .manifests
            .iter()
            .map(|one| &one.manifest_path)
            .collect();
        self.small_files.retain(|url, _| live.contains(url));
        let is_new = |one: &&ManifestFile| !self.small_files.contains_key(&one.manifest_path);
        let new: Vec<_> = head.manifests.iter().filter(is_new).collect();
        let mut read = overlapped(new.iter().map(|one| table.entries(one)));
        for manifest in &new {
            let entries = read.try_next().await?.unwrap_or_default().into_iter();
            let small = entries.filter_map(|(path, entry)| {
                let (rows, bytes) = (entry.record_count(), entry.file_size_in_bytes());
                let Some(Name::Stamped(stamp)) = Name::of(&path).filter(|_| bytes < FULL_BYTES)
                else {
                    return None;
                };
                Some(SmallFile {
                    path,
                    partition: entry.data_file.partition().clone(),
                    size: Size { rows, bytes },
                    stamp,
                })
            });
            (self.small_files).insert(manifest.manifest_path.clone(), small.collect());
        }
        Ok(())
    }

    fn groups(&self, head: &Head, cold_before: i64) -> Vec<Group<'_>> {
        let mut partitions = HashMap::<_, Vec<_>>::new();
        for manifest in &head.manifests {
            for file in &self.small_files[&manifest.manifest_path] {
                let key = (manifest.partition_spec_id, &file.partition);
                partitions.entry(key).or_default().push(file);
            }
        }
        let (mut groups, mut tiny) = (Vec::new(), Vec::new());
        for ((spec_id, partition), mut files) in partitions {
            files.sort_unstable_by_key(|file| file.size.rows);
            let sizes: Vec<_> = files.iter().map(|file| file.size).collect();
            let is_cold = files.iter().all(|file| file.stamp < cold_before);
            let count = tiers::pick(&sizes, is_cold);
            if count > 1 {
                files.truncate(count);
                let folder = files[0].path.parts().nth(2);
                let place = Place {
                    spec_id,
                    partition: partition.clone(),
                    label: folder.map_or_else(String::new, |label| label.as_ref().into()),
                };
                groups.push(Group { place, files });
            } else if spec_id != UNPARTITIONED && files.len() == 1 && sizes[0].rows < TINY_ROWS {
                tiny.push(files[0]);
            }
        }
        groups.sort_unstable_by_key(|group| std::cmp::Reverse(group.files.len()));
        if tiny.len() > MAX_TINY_PARTITIONS {
            tiny.sort_unstable_by_key(|file| file.stamp);
            let (place, files) = (Place::unpartitioned(), tiny);
            groups.insert(0, Group { place, files });
        }
        let (mut count, mut bytes) = (0, 0);
        groups.retain_mut(|group| {
            if count >= ROUND_FILES || bytes >= MERGE_BYTES {
                return false;
            }
            let fitting = tiers::fitting(group.files.iter().map(|file| file.size));
            group.files.truncate(fitting.min(ROUND_FILES));
            group.files.sort_unstable_by_key(|file| file.stamp);
            count += group.files.len();
            bytes += group.files.iter().map(|file| file.size.bytes).sum::<u64>();
            true
        });
        groups
    }

    /// Those that name a removed file, and with them the small ones of about one size.
    fn manifests_to_rewrite<'a>(
        &self,
        head: &'a Head,
        removed: &HashSet<Path>,
    ) -> Vec<&'a ManifestFile> {
        let is_touched = |manifest: &ManifestFile| {
            let files = &self.small_files[&manifest.manifest_path];
            !removed.is_empty() && files.iter().any(|file| removed.contains(&file.path))
        };
        let mut manifests: Vec<_> = head.manifests.iter().collect();
        manifests.sort_by_key(|one| (one.partition_spec_id, live_files(one)));
        let mut chosen = Vec::new();
        for alike in manifests.chunk_by(|a, b| a.partition_spec_id == b.partition_spec_id) {
            let counts = alike.iter().map(|one| live_files(one));
            let small = counts.take_while(|count| *count < FULL_ENTRIES as u64 / 2);
            let count = match small.clone().count() >= 2 * FAN_IN || !removed.is_empty() {
                true => tiers::comparable(small).min(ROUND_FILES),
                false => 0,
            };
            chosen.extend(&alike[..count]);
            chosen.extend(alike[count..].iter().filter(|one| is_touched(one)));
        }
        chosen
    }
}

async fn push(mut merger: Merger, file: bytes::Bytes, rows: u64) -> Result<Merger, String> {
    guarded(move || match merger.push(file) {
        Ok(found) if found == rows => Ok(merger),
        Ok(found) => Err(format!("it has {found} rows, and the table counts {rows}")),
        Err(failure) => Err(failure.to_string()),
    })
    .await
}
