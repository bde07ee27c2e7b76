//! One version of a table, as read from its metadata file.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use iceberg::spec::{FormatVersion, ManifestFile, ManifestList, Snapshot, TableMetadata};
use lake_schema::Columns;
use object_store::ObjectStoreExt;

use super::table::Table;
use crate::clock::now_ms;
use crate::lake::LakeError;

/// The property that holds the table's columns in lake's own types, as JSON.
pub(super) const COLUMNS: &str = "lake.columns";
/// In a snapshot's summary: no later snapshot adds a file that is stamped before this.
pub(super) const FLOOR: &str = "lake.floor-ms";
/// The property that holds the oldest stamp that the table has ever had a file of.
pub(super) const FIRST_STAMP: &str = "lake.first-stamp-ms";

pub(super) struct Head {
    pub(super) version: u64,
    /// Tells this file from another that has taken its name.
    pub(super) e_tag: Option<String>,
    pub(super) metadata: TableMetadata,
    /// Those of the current snapshot.
    pub(super) manifests: Vec<ManifestFile>,
    /// Absent in a table of rejects.
    pub(super) columns: Option<Arc<Columns>>,
    pub(super) floor: i64,
    /// Whether the version hint was seen to have reached this version.
    pub(super) is_hinted: AtomicBool,
}

impl Head {
    pub(super) async fn load(table: &Table, version: u64) -> Result<Self, LakeError> {
        let path = table.version_path(version);
        let read = async {
            let file = table.store.objects().get(&path).await?;
            Ok((file.meta.e_tag.clone(), file.bytes().await?))
        };
        let (e_tag, json) = read.await.map_err(table.store.failed("read", &path))?;
        let damaged = |error: serde_json::Error| table.damaged(&path, error);
        let metadata: TableMetadata = serde_json::from_slice(&json).map_err(damaged)?;
        // Each version of ours adds one snapshot. Another program's may add none: a changed column,
        // or a rollback.
        let current = (metadata.current_snapshot())
            .filter(|snapshot| u64::try_from(snapshot.sequence_number()) == Ok(version));
        let Some((snapshot, floor)) = current.and_then(|one| Some((one, floor_of(one)?))) else {
            let reason = "another program has committed to the table; remove the file to undo that";
            return Err(table.damaged(&path, reason));
        };
        let columns = metadata.properties().get(COLUMNS);
        let columns = columns.map(|json| serde_json::from_str(json).map_err(damaged));
        Ok(Self {
            version,
            e_tag,
            manifests: table.manifests_of(snapshot).await?,
            columns: columns.transpose()?,
            floor,
            metadata,
            is_hinted: AtomicBool::new(false),
        })
    }

    pub(super) fn first_stamp(&self) -> i64 {
        let stamp = self.metadata.properties().get(FIRST_STAMP);
        stamp.and_then(|stamp| stamp.parse().ok()).unwrap_or(0)
    }
}

/// The stamp for the files of a commit that begins now. A slow clock cannot put it below the floor.
pub(super) fn stamp(head: Option<&Head>) -> i64 {
    now_ms().max(head.map_or(0, |head| head.metadata.last_updated_ms()))
}

pub(super) fn floor_of(snapshot: &Snapshot) -> Option<i64> {
    let summary = &snapshot.summary().additional_properties;
    summary.get(FLOOR)?.parse().ok()
}

impl Table {
    pub(super) async fn manifests_of(
        &self,
        snapshot: &Snapshot,
    ) -> Result<Vec<ManifestFile>, LakeError> {
        let path = self.path_of(snapshot.manifest_list())?;
        let avro = self.store.get(&path).await?;
        let list = ManifestList::parse_with_version(&avro, FormatVersion::V2);
        let list = list.map_err(|error| self.damaged(&path, error))?;
        Ok(list.consume_entries().into_iter().collect())
    }
}
