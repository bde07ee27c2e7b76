//! Reads and writes manifests, the lists of a table's data files.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures_util::TryStreamExt;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataFile, Manifest, ManifestEntry, ManifestFile, ManifestStatus, ManifestWriterBuilder,
    PartitionSpec, TableMetadata, UNASSIGNED_SEQUENCE_NUMBER,
};
use object_store::path::Path;

use super::commit::Change;
use super::data_file::{NewFile, moved};
use super::overlapped;
use super::table::Table;
use crate::lake::LakeError;
use crate::task::blocking;

/// A manifest takes no more entries than this, which bounds the cost of removing one of them.
pub(super) const FULL_ENTRIES: usize = 500;

/// Writes the manifests of one change.
pub(super) struct Manifests<'a> {
    table: &'a Table,
    metadata: &'a TableMetadata,
    change: &'a mut Change,
    /// By spec, as a manifest has only one.
    waiting: BTreeMap<i32, Vec<ManifestEntry>>,
}

impl<'a> Manifests<'a> {
    pub(super) fn new(
        table: &'a Table,
        metadata: &'a TableMetadata,
        change: &'a mut Change,
    ) -> Self {
        Self {
            table,
            metadata,
            change,
            waiting: BTreeMap::new(),
        }
    }

    pub(super) async fn add(&mut self, new: NewFile) -> Result<(), LakeError> {
        self.change.added.count(&new.file);
        let entry = ManifestEntry::builder().status(ManifestStatus::Added);
        self.push(new.spec_id, entry.data_file(new.file).build())
            .await
    }

    /// Replaces manifests: their files stay in the table, but for those in `removed`.
    pub(super) async fn rewrite(
        &mut self,
        manifests: Vec<&ManifestFile>,
        removed: &HashSet<Path>,
    ) -> Result<(), LakeError> {
        let table = self.table;
        let mut read = overlapped(manifests.iter().map(|one| table.entries(one)));
        for manifest in &manifests {
            let entries = read.try_next().await?.unwrap_or_default();
            self.carry_over(manifest, entries, removed).await?;
        }
        Ok(())
    }

    async fn carry_over(
        &mut self,
        manifest: &ManifestFile,
        entries: Vec<(Path, ManifestEntry)>,
        removed: &HashSet<Path>,
    ) -> Result<(), LakeError> {
        self.change.replaced.insert(manifest.manifest_path.clone());
        for (path, mut entry) in entries {
            entry.status = ManifestStatus::Existing;
            if removed.contains(&path) {
                entry.status = ManifestStatus::Deleted;
                self.change.removed.count(&entry.data_file);
            }
            let url = self.table.url_of(&path);
            if entry.file_path() != url {
                entry.data_file = moved(&entry.data_file, url);
            }
            entry.snapshot_id.get_or_insert(manifest.added_snapshot_id);
            entry
                .sequence_number
                .get_or_insert(manifest.sequence_number);
            (entry.file_sequence_number).get_or_insert(manifest.sequence_number);
            self.push(manifest.partition_spec_id, entry).await?;
        }
        Ok(())
    }

    /// Every manifest is durable once this returns.
    pub(super) async fn finish(mut self) -> Result<(), LakeError> {
        while let Some((spec_id, entries)) = self.waiting.pop_first() {
            self.write(spec_id, entries).await?;
        }
        Ok(())
    }

    async fn push(&mut self, spec_id: i32, entry: ManifestEntry) -> Result<(), LakeError> {
        let waiting = self.waiting.entry(spec_id).or_default();
        waiting.push(entry);
        if waiting.len() >= FULL_ENTRIES
            && let Some(entries) = self.waiting.remove(&spec_id)
        {
            self.write(spec_id, entries).await?;
        }
        Ok(())
    }

    async fn write(&mut self, spec_id: i32, entries: Vec<ManifestEntry>) -> Result<(), LakeError> {
        let path = self.table.new_avro_path(self.change.stamp);
        let spec = self.metadata.partition_spec_by_id(spec_id);
        let spec = spec.ok_or_else(|| self.table.damaged(&path, "its spec is unknown"))?;
        // The crate's own stores do not sync, so it writes to memory.
        let memory = FileIO::new_with_memory();
        let mut writer = ManifestWriterBuilder::new(
            memory.new_output("manifest")?,
            Some(self.change.snapshot_id),
            self.metadata.current_schema().clone(),
            PartitionSpec::clone(spec),
        )
        .build_v2_data();
        for entry in entries {
            let sequence = entry.sequence_number.unwrap_or(UNASSIGNED_SEQUENCE_NUMBER);
            let (file, file_sequence) = (entry.data_file, entry.file_sequence_number);
            match (entry.status, entry.snapshot_id) {
                (ManifestStatus::Existing, Some(added_by)) => {
                    writer.add_existing_file(file, added_by, sequence, file_sequence)
                }
                (ManifestStatus::Deleted, _) => {
                    writer.add_delete_file(file, sequence, file_sequence)
                }
                _ => writer.add_file(file, sequence),
            }?;
        }
        let runtime = tokio::runtime::Handle::current();
        let mut manifest = blocking(move || runtime.block_on(writer.write_manifest_file())).await?;
        manifest.manifest_path = self.table.url_of(&path);
        let avro = memory.new_input("manifest")?.read().await?;
        self.table.store.create_at(&path, avro.into()).await?;
        self.change.manifests.push(manifest);
        Ok(())
    }
}

impl Table {
    /// The data files that a manifest keeps in the table.
    pub(super) async fn entries(
        &self,
        manifest: &ManifestFile,
    ) -> Result<Vec<(Path, ManifestEntry)>, LakeError> {
        let path = self.path_of(&manifest.manifest_path)?;
        let avro = self.store.get(&path).await?;
        let parsed = blocking(move || Manifest::parse_avro(&avro)).await;
        let (entries, _) = (parsed.map_err(|error| self.damaged(&path, error))?).into_parts();
        let alive = entries.into_iter().filter(|entry| entry.is_alive());
        alive
            .map(|entry| {
                Ok((
                    self.path_of(entry.file_path())?,
                    Arc::unwrap_or_clone(entry),
                ))
            })
            .collect()
    }
}

/// How many data files a manifest keeps in the table.
pub(super) fn live_files(manifest: &ManifestFile) -> u64 {
    let counts = [manifest.added_files_count, manifest.existing_files_count];
    counts.into_iter().flatten().map(u64::from).sum()
}

/// Data files, counted for a snapshot's summary.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) files: u64,
    pub(super) rows: u64,
    pub(super) bytes: u64,
}

impl Tally {
    fn count(&mut self, file: &DataFile) {
        self.files += 1;
        self.rows += file.record_count();
        self.bytes += file.file_size_in_bytes();
    }
}
