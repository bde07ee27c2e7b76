//! Writes one partition's next file, exactly once.
//!
//! A file is named for the offset where the one before it ended, and is created only if absent.
//! So whoever writes it again, after a crash or a lost reply, finds it there, reads from its
//! footer how far it reaches, and goes on after it.

use std::sync::Arc;

use crc_fast::crc32_iscsi;
use lake_schema::Columns;
use tracing::warn;

use super::encoder::{Encoder, Input, Output};
use super::store::{Created, FileKey, TableName};
use super::{LakeError, Shared};
use crate::state::{Entry, FileChain, LakeProgress, PartitionId, Refusal, Table};
use crate::task::blocking;

/// The log is read in pieces of this size.
pub(super) const READ_BYTES: usize = 2 << 20;

pub(super) struct Job {
    pub(super) shared: Arc<Shared>,
    pub(super) partition: PartitionId,
    /// With progress at this offset or beyond, the job only checks that the last files are there.
    pub(super) goal: i64,
    pub(super) span: Span,
    /// Whether to check what the last files say of themselves, and not only that they are there.
    pub(super) reads_footers: bool,
}

/// How much of the log goes into a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Span {
    OneBatch,
    OneFile,
}

/// The partition as the job found it.
struct Start {
    names: [TableName; 2],
    table: Table,
    progress: LakeProgress,
    /// The first offset that the log still holds.
    retained_from: i64,
    end_offset: i64,
}

impl Job {
    /// Cancelling it loses only the work done: progress is stored after the file is durable.
    pub(super) async fn run(self) -> Result<(), LakeError> {
        let _files = self.shared.files.read().await;
        let Some(start) = self.start() else {
            return Ok(());
        };
        let mut progress = self.check_files(&start).await?;
        if progress == start.progress && progress.next_offset < self.goal.min(start.end_offset) {
            progress = self.write(&start).await?;
        }
        if progress == start.progress {
            return Ok(());
        }
        let entry = Entry::LakeProgress {
            partition: self.partition,
            from: start.progress,
            progress,
        };
        match self.shared.journal.commit(entry).await {
            // The next job starts from the other broker's progress.
            Ok(_) | Err(Refusal::Overtaken) => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }

    fn start(&self) -> Option<Start> {
        let state = self.shared.journal.state();
        let topic = state.stored_topic(self.partition.topic)?;
        let partition = topic.partition(self.partition.index).ok()?;
        Some(Start {
            names: TableName::both(&topic.name),
            table: topic.table.clone()?,
            progress: partition.lake,
            retained_from: topic.retained_from(partition),
            end_offset: topic.lake_end(partition),
        })
    }

    /// The progress that the lake bears out. It falls back if the folder was emptied or moved.
    async fn check_files(&self, start: &Start) -> Result<LakeProgress, LakeError> {
        let store = &self.shared.store;
        let mut progress = start.progress;
        let mut missing = None;
        for (name, chain) in start
            .names
            .iter()
            .zip([&mut progress.table, &mut progress.rejects])
        {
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
            let resume = chain.end_offset.max(start.retained_from);
            missing = missing.or(Some(store.describe(name, &last)));
            progress.next_offset = progress.next_offset.min(resume);
        }
        if let Some(missing) = missing {
            warn!(
                "{missing} is gone or has changed; writing again what the log holds from offset {}",
                progress.next_offset
            );
        }
        Ok(progress)
    }

    async fn write(&self, start: &Start) -> Result<LakeProgress, LakeError> {
        let mut encoder = Encoder::new(self.partition, self.columns(start).await?, start.progress);
        let read_bytes = if self.span == Span::OneBatch {
            0
        } else {
            READ_BYTES
        };
        let end_offset = loop {
            let offsets = encoder.next_offset()..start.end_offset;
            let batches = self
                .shared
                .journal
                .reader()
                .await
                .read(self.partition, offsets, read_bytes)
                .await?;
            if batches.is_empty() {
                break start.end_offset;
            }
            let inputs = batches
                .into_iter()
                .map(|stored| Input::of(&self.shared, self.partition, &start.table, stored));
            let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
            encoder = blocking(move || encoder.push(&inputs).map(|()| encoder)).await?;
            let ends_here = self.span == Span::OneBatch || encoder.is_full();
            if ends_here || encoder.next_offset() >= start.end_offset {
                break encoder.next_offset();
            }
        };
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
            Created::Yes => Ok(output.chain),
            Created::AlreadyThere => self.adopt(name, &key).await,
        }
    }

    /// The chain that ends in a file which this job did not write, if the log bears that file out.
    async fn adopt(&self, name: &TableName, key: &FileKey) -> Result<FileChain, LakeError> {
        let Shared { store, journal, .. } = &*self.shared;
        let footer = store.footer(name, key).await?;
        journal.catch_up().await?;
        let last_batch = self.fingerprint_before(footer.end_offset).await?;
        let state = journal.state();
        let log = state
            .stored_partition(self.partition)
            .map(|stored| &stored.log);
        let is_intact = log.is_some_and(|log| {
            footer.end_offset
                > state
                    .retained_from(self.partition)
                    .max(log.compaction.clean_offset)
        });
        match is_intact && last_batch != footer.last_batch {
            true => Err(LakeError::Diverged(store.describe(name, key))),
            false => Ok(footer.chain()),
        }
    }

    /// The CRC of the batch that holds the offset before `end_offset`.
    async fn fingerprint_before(&self, end_offset: i64) -> Result<Option<u32>, LakeError> {
        let reader = self.shared.journal.reader().await;
        let located = reader
            .locate(self.partition, end_offset - 1..end_offset, 0)
            .await?;
        Ok(reader
            .load(&located)
            .await?
            .first()
            .map(|stored| crc32_iscsi(&stored.bytes)))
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
            columns = older.evolve(&columns).map_err(|conflict| {
                LakeError::Schema(format!(
                    "the schema does not fit the files that an earlier topic left in its folder: \
                     {conflict}; `lake rebuild` sets them aside"
                ))
            })?;
        }
        self.shared
            .inherited
            .lock()
            .insert(self.partition.topic, inherited);
        Ok(columns.into())
    }
}
