//! Writes one partition's next plain Parquet file, exactly once.
//!
//! A file is named for the offset where the one before it ended, and is created only if absent.
//! So whoever writes it again, after a crash or a lost reply, finds it there, reads from its
//! footer how far it reaches, and goes on after it.

use std::sync::Arc;

use lake_schema::Columns;
use tracing::warn;

use super::LakeError;
use super::encoder::{Encoder, Output};
use super::job::{Job, Start};
use super::store::{Created, FileKey, TableName};
use crate::state::{FileChain, LakeProgress};
use crate::task::blocking;

impl Job {
    /// Gives the partition's progress, which the files bear out durably.
    pub(super) async fn land_plain(&self, start: &Start) -> Result<LakeProgress, LakeError> {
        match self.check_files(start).await? {
            same if same == start.progress && self.has_work(start) => self.write(start).await,
            progress => Ok(progress),
        }
    }

    /// The progress that the lake bears out. It falls back if the folder was emptied or moved.
    async fn check_files(&self, start: &Start) -> Result<LakeProgress, LakeError> {
        let store = &self.shared.store;
        let mut progress = start.progress;
        let mut missing = None;
        let mut chains = [progress.table, progress.rejects];
        for (name, chain) in start.names.iter().zip(&mut chains) {
            let Some(last) = chain
                .last_start
                .map(|last| FileKey::new(self.partition, last))
            else {
                continue;
            };
            let is_there = store.exists(name, &last).await?;
            if is_there
                && (!self.reads_footers || store.footer(name, &last).await?.chain() == *chain)
            {
                continue;
            }
            let files = store.list(name, Some(self.partition.index)).await?;
            *chain = match files
                .iter()
                .rfind(|key| key.short_topic_id == last.short_topic_id)
            {
                Some(newest) => self.adopt(name, newest).await?,
                None => FileChain::default(),
            };
            missing = missing.or(Some(store.describe(name, &last)));
            self.fall_back(start, &mut progress, *chain);
        }
        [progress.table, progress.rejects] = chains;
        if let Some(missing) = missing {
            warn!(
                "{missing} is gone or has changed; writing again what the log holds from offset {}",
                progress.next_offset
            );
        }
        Ok(progress)
    }

    async fn write(&self, start: &Start) -> Result<LakeProgress, LakeError> {
        let encoder = Encoder::new(self.partition, self.columns(start).await?, start.progress);
        let (encoder, end_offset) = self.encode(start, encoder).await?;
        let last_batch = self.fingerprint_before(end_offset).await?;
        let [table, rejects] = blocking(move || encoder.finish(end_offset, last_batch)).await?;

        // Rejects first: a file of the table is taken to mean that all of its range has landed.
        let mut progress = start.progress;
        let [table_name, rejects_name] = &start.names;
        if let Some(output) = rejects {
            progress.rejects = self.create(rejects_name, progress.rejects, output).await?;
            if progress.rejects.end_offset < end_offset {
                return Ok(progress);
            }
        }
        progress.next_offset = end_offset;
        if let Some(output) = table {
            progress.table = self.create(table_name, progress.table, output).await?;
            progress.next_offset = progress
                .table
                .end_offset
                .clamp(start.progress.next_offset, end_offset);
        }
        Ok(progress)
    }

    /// Adds a file to a chain: this one, or the one that already has its name.
    async fn create(
        &self,
        name: &TableName,
        chain: FileChain,
        output: Output,
    ) -> Result<FileChain, LakeError> {
        let (store, key) = (
            &self.shared.store,
            FileKey::new(self.partition, chain.end_offset),
        );
        match store.create(name, &key, output.bytes).await? {
            Created::Yes { .. } => Ok(output.chain),
            Created::AlreadyThere => self.adopt(name, &key).await,
        }
    }

    /// The chain that ends in a file which this job did not write, if the log bears that file out.
    async fn adopt(&self, name: &TableName, key: &FileKey) -> Result<FileChain, LakeError> {
        let footer = self.shared.store.footer(name, key).await?;
        match self.bears_out(footer.end_offset, footer.last_batch).await? {
            true => Ok(footer.chain()),
            false => Err(LakeError::Diverged(self.shared.store.describe(name, key))),
        }
    }

    /// The table's columns, with those of any files that earlier topics left in its folder. Over a
    /// glob, a reader would silently cast a column whose type differs between files.
    async fn columns(&self, start: &Start) -> Result<Arc<Columns>, LakeError> {
        let (store, name) = (&self.shared.store, &start.names[0]);
        let known = self
            .shared
            .inherited
            .lock()
            .get(&self.partition.topic)
            .cloned();
        let inherited = match known {
            Some(inherited) => inherited,
            None => {
                let own = FileKey::new(self.partition, 0).short_topic_id;
                let files = store.list(name, None).await?;
                let mut inherited = Vec::new();
                for chain in files.chunk_by(|a, b| {
                    (&a.short_topic_id, a.partition) == (&b.short_topic_id, b.partition)
                }) {
                    let Some(newest) = chain.last().filter(|key| key.short_topic_id != own) else {
                        continue;
                    };
                    let columns = store
                        .footer(name, newest)
                        .await?
                        .columns
                        .map(Arc::unwrap_or_clone);
                    inherited.extend(columns.filter(|columns| !inherited.contains(columns)));
                }
                inherited.into()
            }
        };
        let mut columns = Columns::clone(&start.table.columns);
        for older in inherited.iter() {
            columns = older.evolve(&columns).map_err(LakeError::Inherited)?;
        }
        self.shared
            .inherited
            .lock()
            .insert(self.partition.topic, inherited);
        Ok(columns.into())
    }
}
