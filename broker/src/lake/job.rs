//! Takes the next stretch of a partition's log to the lake, in either format.
//!
//! The lake itself says how far each partition has landed, and the journal only follows it. So a
//! job first checks the one against the other, and stores its progress once its rows are durable.

use std::sync::Arc;

use crc_fast::crc32_iscsi;
use futures_util::future::try_join_all;

use super::encoder::{Encoder, Input, Sink};
use super::store::TableName;
use super::{LakeError, LakeFormat, Partitioning, Shared, iceberg};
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
pub(super) struct Start {
    topic: String,
    pub(super) names: [TableName; 2],
    pub(super) table: Table,
    wanted_format: LakeFormat,
    pub(super) partitioning: Partitioning,
    pub(super) progress: LakeProgress,
    /// The first offset that the log still holds.
    retained_from: i64,
    end_offset: i64,
}

/// Runs jobs of one topic. In an Iceberg table they share their files and their commit.
///
/// Cancelling it loses only the work done.
pub(super) async fn run(shared: &Shared, jobs: Vec<Job>) -> Result<(), LakeError> {
    let _files = shared.files.read().await;
    let with_start = |job: Job| job.start().map(|start| (job, start));
    let jobs: Vec<_> = jobs.into_iter().filter_map(with_start).collect();
    let Some((first, start)) = jobs.first() else {
        return Ok(());
    };
    let topic = first.partition.topic;
    let format = || shared.format(topic, &start.topic, start.wanted_format);
    let landed = async {
        match format().await? {
            LakeFormat::Parquet => {
                for (job, start) in &jobs {
                    job.record(start, job.land_plain(start).await?).await?;
                }
            }
            LakeFormat::Iceberg => {
                let reached = jobs.iter().zip(iceberg::land(shared, &jobs).await?);
                try_join_all(reached.map(|((job, start), to)| job.record(start, to))).await?;
            }
        }
        // Of two writers that began the table in two formats, the later finds out here.
        format().await.map(drop)
    };
    landed.await.inspect_err(|_| {
        shared.formats.lock().remove(&topic);
    })
}

impl Job {
    pub(super) fn has_work(&self, start: &Start) -> bool {
        start.progress.next_offset < self.goal.min(start.end_offset)
    }

    /// Feeds the log to `encoder` until it is full, and gives the offset reached.
    pub(super) async fn encode<S: Sink>(
        &self,
        start: &Start,
        mut encoder: Encoder<S>,
    ) -> Result<(Encoder<S>, i64), LakeError> {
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
        Ok((encoder, end_offset))
    }

    /// Goes back to write again what a table lacks after `held`, as far as the log still has it.
    pub(super) fn fall_back(&self, start: &Start, progress: &mut LakeProgress, held: FileChain) {
        let resume = held.end_offset.max(start.retained_from);
        progress.next_offset = progress.next_offset.min(resume);
        // The folder may be empty now, or hold a table of the other format.
        self.shared.formats.lock().remove(&self.partition.topic);
        self.shared.doubted.lock().insert(self.partition.topic);
    }

    /// Whether rows that this job did not write, up to `end_offset`, can have come from this log.
    pub(super) async fn bears_out(
        &self,
        end_offset: i64,
        last_batch: Option<u32>,
    ) -> Result<bool, LakeError> {
        let journal = &self.shared.journal;
        journal.catch_up().await?;
        let fingerprint = self.fingerprint_before(end_offset).await?;
        let state = journal.state();
        let is_intact = state
            .stored_partition(self.partition)
            .is_some_and(|stored| {
                let retained_from = state.retained_from(self.partition);
                end_offset > retained_from.max(stored.log.compaction.clean_offset)
            });
        Ok(!is_intact || fingerprint == last_batch)
    }

    /// The CRC of the batch that holds the offset before `end_offset`.
    pub(super) async fn fingerprint_before(
        &self,
        end_offset: i64,
    ) -> Result<Option<u32>, LakeError> {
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

    async fn record(&self, start: &Start, progress: LakeProgress) -> Result<(), LakeError> {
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
            topic: topic.name.clone(),
            names: TableName::both(&topic.name),
            wanted_format: self.shared.settings.wanted(topic.settings.configs()),
            partitioning: Partitioning::of(topic.settings.configs()),
            table: topic.table.clone()?,
            progress: partition.lake,
            retained_from: topic.retained_from(partition),
            end_offset: topic.lake_end(partition),
        })
    }
}
