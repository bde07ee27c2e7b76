//! Makes a table's next version. Each is one snapshot, and expires the old ones.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use iceberg::io::FileIO;
use iceberg::spec::{
    MAIN_BRANCH, ManifestFile, ManifestListWriter, Operation, Snapshot, Summary, TableMetadata,
    UNASSIGNED_SEQUENCE_NUMBER,
};
use uuid::Uuid;

use super::head::{FIRST_STAMP, FLOOR, Head, stamp};
use super::layout::{Draft, Layout, Wish};
use super::manifests::{Manifests, Tally, live_files};
use super::marks::{Advance, Marks};
use super::table::Table;
use crate::lake::LakeError;
use crate::lake::store::Created;
use crate::state::TopicId;

/// However often a table is committed to, its metadata file lists no more.
const MAX_SNAPSHOTS: usize = 50;
/// How often a change is put after other brokers' commits, before its work is begun again.
const TRIES: usize = 20;

/// Files that are stored and durable, and what they do to the table.
pub(super) struct Change {
    pub(super) snapshot_id: i64,
    /// The stamp of its files.
    pub(super) stamp: i64,
    pub(super) manifests: Vec<ManifestFile>,
    /// The manifests that leave the table. The change is refused unless all are still in it.
    pub(super) replaced: HashSet<String>,
    pub(super) added: Tally,
    pub(super) removed: Tally,
    /// Absent if the table's rows stay the same.
    pub(super) append: Option<Append>,
}

pub(super) struct Append {
    pub(super) wish: Wish,
    pub(super) layout: Layout,
    pub(super) topic: TopicId,
    pub(super) advances: Vec<Advance>,
}

impl Change {
    pub(super) fn new(head: Option<&Head>) -> Self {
        let (high, low) = Uuid::new_v4().as_u64_pair();
        Self {
            snapshot_id: ((high ^ low) >> 1) as i64,
            stamp: stamp(head),
            manifests: Vec::new(),
            replaced: HashSet::new(),
            added: Tally::default(),
            removed: Tally::default(),
            append: None,
        }
    }
}

impl Table {
    /// Says whether the change is known to be in the table, durable and visible to readers.
    ///
    /// After `false`, an error or cancellation it may be there all the same, so its files must be
    /// left for the sweep. Only the table's offsets tell.
    pub(super) async fn commit(&self, change: &Change) -> Result<bool, LakeError> {
        let mut known = self.known.lock().await;
        for _ in 0..TRIES {
            let parent = known.clone();
            let Some(draft) = self.admit(change, parent.as_deref())? else {
                return Ok(false);
            };
            let mut next = self.next_version(change, parent.as_deref(), draft).await?;
            match self.create_version(&mut next, parent.as_deref()).await? {
                true => *known = Some(next.into()),
                false => self.refresh(&mut known).await?,
            }
            let has_it =
                |head: &&Arc<Head>| head.metadata.snapshot_by_id(change.snapshot_id).is_some();
            if let Some(head) = known.as_ref().filter(has_it) {
                return self.publish(head).await.map(|()| true);
            }
        }
        Ok(false)
    }

    /// Rewrites the paths in a table whose folder has moved, as Iceberg's are absolute.
    pub(super) async fn relocate(&self, head: &Head) -> Result<(), LakeError> {
        let mut change = Change::new(Some(head));
        let mut manifests = Manifests::new(self, &head.metadata, &mut change);
        let all = head.manifests.iter().collect();
        manifests.rewrite(all, &HashSet::new()).await?;
        manifests.finish().await?;
        self.commit(&change).await.map(drop)
    }

    /// The metadata to build on, if the change still fits the table.
    fn admit(&self, change: &Change, head: Option<&Head>) -> Result<Option<Draft>, LakeError> {
        let manifests = head.iter().flat_map(|head| &head.manifests);
        let replaced = manifests.filter(|one| change.replaced.contains(&one.manifest_path));
        // Files below the floor may have been swept while this broker was paused.
        if replaced.count() < change.replaced.len()
            || head.is_some_and(|head| change.stamp < head.floor)
        {
            return Ok(None);
        }
        let Some(append) = &change.append else {
            return Ok(head.map(Draft::of));
        };
        let marks = Marks::read(self, head, append.topic)?;
        let mut draft = Draft::new(head, &append.wish, &self.location())?;
        let offsets = marks.advance(append.topic, &append.advances);
        let Some(offsets) = offsets.filter(|_| append.layout.suits(&draft.metadata)) else {
            return Ok(None);
        };
        draft.properties.extend([offsets]);
        if head.is_none_or(|head| change.stamp < head.first_stamp()) {
            (draft.properties).insert(FIRST_STAMP.into(), change.stamp.to_string());
        }
        Ok(Some(draft))
    }

    /// Stores the new snapshot's list of manifests, and gives the version that would name it.
    async fn next_version(
        &self,
        change: &Change,
        parent: Option<&Head>,
        Draft {
            metadata,
            columns,
            properties,
        }: Draft,
    ) -> Result<Head, LakeError> {
        let now = stamp(parent).max(metadata.last_updated_ms());
        let horizon = now.saturating_sub(self.grace_ms());
        let floor = (horizon.min(change.stamp)).max(parent.map_or(0, |parent| parent.floor));
        let sequence = metadata.next_sequence_number();
        let numbered = change.manifests.iter().cloned().map(|mut manifest| {
            manifest.sequence_number = sequence;
            if manifest.min_sequence_number == UNASSIGNED_SEQUENCE_NUMBER {
                manifest.min_sequence_number = sequence;
            }
            manifest
        });
        let stays = |one: &&ManifestFile| {
            live_files(one) > 0 && !change.replaced.contains(&one.manifest_path)
        };
        let kept = parent.iter().flat_map(|parent| &parent.manifests);
        let manifests: Vec<_> = numbered.chain(kept.filter(stays).cloned()).collect();

        let (list, memory) = (self.new_avro_path(now), FileIO::new_with_memory());
        let (output, parent_id) = (memory.new_output("list")?, metadata.current_snapshot_id());
        let mut writer = ManifestListWriter::v2(
            output.writer().await?,
            change.snapshot_id,
            parent_id,
            sequence,
        );
        writer.add_manifests(manifests.iter().cloned())?;
        writer.close().await?;
        let avro = memory.new_input("list")?.read().await?;
        self.store.create_at(&list, avro.into()).await?;

        let snapshot = Snapshot::builder()
            .with_snapshot_id(change.snapshot_id)
            .with_parent_snapshot_id(parent_id)
            .with_sequence_number(sequence)
            .with_timestamp_ms(now)
            .with_manifest_list(self.url_of(&list))
            .with_schema_id(metadata.current_schema_id())
            .with_summary(summary(change, &metadata, floor))
            .build();
        // The snapshots of a table that has moved name files that are not there.
        let has_moved = metadata.location() != self.location();
        let (snapshots, schemas) = expired(&metadata, if has_moved { i64::MAX } else { horizon });
        let previous = parent.map(|parent| self.url_of(&self.version_path(parent.version)));
        let built = (metadata.into_builder(previous))
            .set_location(self.location())
            .set_properties(properties)?
            .set_branch_snapshot(snapshot, MAIN_BRANCH)?
            .remove_snapshots(&snapshots)
            .remove_schemas(&schemas)?
            .build()?;
        Ok(Head {
            version: parent.map_or(1, |parent| parent.version + 1),
            e_tag: None,
            metadata: built.metadata,
            manifests,
            columns,
            floor,
            is_hinted: AtomicBool::new(false),
        })
    }

    /// Says whether `next` is known to follow `parent`.
    async fn create_version(
        &self,
        next: &mut Head,
        parent: Option<&Head>,
    ) -> Result<bool, LakeError> {
        let path = self.version_path(next.version);
        let json =
            serde_json::to_vec(&next.metadata).map_err(|error| self.damaged(&path, error))?;
        match self.store.create_at(&path, json.into()).await? {
            Created::Yes { e_tag } => next.e_tag = e_tag,
            Created::AlreadyThere => return Ok(false),
        }
        // A broker that was paused can create a number that was used and deleted. Its parent was
        // then deleted first, and later versions are there, so nobody takes it for the newest.
        if let Some(parent) = parent
            && self.still_has(parent).await?
        {
            return Ok(true);
        }
        let is_newest = self.newest_listed().await? == Some(next.version);
        if is_newest && parent.is_some() {
            // The folder was emptied meanwhile, so this version names files that are gone.
            self.store.delete(&path).await?;
        }
        Ok(is_newest && parent.is_none())
    }
}

/// The snapshots to drop beside one more, and the schemas that no other uses.
fn expired(metadata: &TableMetadata, horizon: i64) -> (Vec<i64>, Vec<i32>) {
    let first_kept = metadata.next_sequence_number() - MAX_SNAPSHOTS as i64 + 1;
    let (kept, dropped): (Vec<_>, Vec<_>) = (metadata.snapshots())
        .partition(|one| one.sequence_number() >= first_kept && one.timestamp_ms() > horizon);
    let is_unused = |id: &i32| {
        *id != metadata.current_schema_id() && kept.iter().all(|one| one.schema_id() != Some(*id))
    };
    let schemas = metadata.schemas_iter().map(|schema| schema.schema_id());
    (
        dropped.iter().map(|one| one.snapshot_id()).collect(),
        schemas.filter(is_unused).collect(),
    )
}

fn summary(change: &Change, before: &TableMetadata, floor: i64) -> Summary {
    let Change { added, removed, .. } = change;
    let before = before.current_snapshot().map(|parent| parent.summary());
    let mut counts = HashMap::from([(FLOOR.to_owned(), floor.to_string())]);
    for (name, removal, added, removed) in [
        ("data-files", "deleted", added.files, removed.files),
        ("records", "deleted", added.rows, removed.rows),
        ("files-size", "removed", added.bytes, removed.bytes),
    ] {
        let key = format!("total-{name}");
        let total = before.and_then(|before| before.additional_properties.get(&key)?.parse().ok());
        let total = (total.unwrap_or(0) + added).saturating_sub(removed);
        counts.insert(key, total.to_string());
        for (verb, count) in [("added", added), (removal, removed)] {
            counts.extend((count > 0).then(|| (format!("{verb}-{name}"), count.to_string())));
        }
    }
    for name in ["delete-files", "position-deletes", "equality-deletes"] {
        counts.insert(format!("total-{name}"), "0".into());
    }
    Summary {
        operation: match change.append {
            Some(_) => Operation::Append,
            None => Operation::Replace,
        },
        additional_properties: counts,
    }
}
