//! Lands the waiting records of some of a topic's partitions, in one commit.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures_util::TryStreamExt;
use tracing::{info, warn};

use super::commit::{Append, Change};
use super::head::Head;
use super::layout::{Draft, Layout, Wish};
use super::manifests::Manifests;
use super::marks::{Advance, Marks};
use super::overlapped;
use super::splitter::Splitter;
use super::table::Table;
use crate::lake::encoder::{Encoder, FULL_FILE_BYTES, Sink};
use crate::lake::job::{Job, Start};
use crate::lake::{LakeError, Shared};
use crate::state::{FileChain, LakeProgress, TopicId};
use crate::task::blocking;

/// One of a topic's two tables, as a job found it.
struct Target {
    table: Arc<Table>,
    head: Option<Arc<Head>>,
    /// Picks this table's part of a partition's progress.
    chain: fn(&mut LakeProgress) -> &mut FileChain,
}

/// What is to be committed to a [`Target`].
struct Pending {
    draft: Draft,
    append: Append,
}

/// Gives each partition's progress, which the tables bear out durably.
pub(in crate::lake) async fn land(
    shared: &Shared,
    jobs: &[(Job, Start)],
) -> Result<Vec<LakeProgress>, LakeError> {
    let targets = [
        Target::open(shared, jobs, 0, |progress| &mut progress.table).await?,
        Target::open(shared, jobs, 1, |progress| &mut progress.rejects).await?,
    ];
    let mut progress: Vec<_> = jobs.iter().map(|(_, start)| start.progress).collect();
    for target in &targets {
        target.check(jobs, &mut progress).await?;
    }
    let starts = jobs.iter().map(|(_, start)| &start.progress);
    if starts.eq(&progress) && jobs.iter().any(|(job, start)| job.has_work(start)) {
        write(&targets, jobs, &mut progress).await?;
    }
    Ok(progress)
}

async fn write(
    [table, rejects]: &[Target; 2],
    jobs: &[(Job, Start)],
    progress: &mut [LakeProgress],
) -> Result<(), LakeError> {
    let (topic, first) = (jobs[0].0.partition.topic, &jobs[0].1);
    let shared = &*jobs[0].0.shared;
    let wish = Wish {
        columns: Some(first.table.columns.clone()),
        by: first.partitioning.clone(),
    };
    let mut pending = [
        table.begin(topic, wish)?,
        rejects.begin(topic, Wish::default())?,
    ];
    let columns = pending[0].draft.columns.clone();
    let columns = columns.expect("a draft has the columns that were wished for");
    let mut sinks = (pending.each_ref()).map(|pending| Splitter::new(&pending.append.layout));
    let mut reached = progress.to_vec();
    for ((job, start), reached) in jobs.iter().zip(&mut reached) {
        if !job.has_work(start)
            || sinks.iter().map(Sink::size_bytes).sum::<usize>() >= FULL_FILE_BYTES
        {
            continue;
        }
        let encoder = Encoder::with_sinks(job.partition, columns.clone(), start.progress, sinks);
        let (encoder, end_offset) = job.encode(start, encoder).await?;
        let last_batch = job.fingerprint_before(end_offset).await?;
        let counted = blocking(move || encoder.into_sinks()).await?;
        for ((target, pending), counted) in [table, rejects].iter().zip(&mut pending).zip(&counted)
        {
            if counted.rows > 0 {
                let advance = Advance {
                    partition: job.partition.index,
                    from: *(target.chain)(reached),
                    end_offset,
                    added_rows: counted.rows,
                    last_batch,
                };
                *(target.chain)(reached) = advance.to();
                pending.append.advances.push(advance);
            }
        }
        reached.next_offset = end_offset;
        sinks = counted.map(|counted| counted.file);
    }
    // Rejects first, as for plain Parquet. If either commit is overtaken, the next job finds out
    // from the tables how far they have come.
    let ([rows, rejected], [of_table, of_rejects]) = (sinks, pending);
    if rejects.commit(shared, of_rejects, rejected).await?
        && table.commit(shared, of_table, rows).await?
    {
        progress.copy_from_slice(&reached);
    }
    Ok(())
}

impl Target {
    async fn open(
        shared: &Shared,
        jobs: &[(Job, Start)],
        which: usize,
        chain: fn(&mut LakeProgress) -> &mut FileChain,
    ) -> Result<Self, LakeError> {
        let table = Table::of(shared, &jobs[0].1.names[which]);
        let is_thorough = jobs.iter().any(|(job, _)| job.reads_footers);
        let has_rows = |(_, start): &(_, Start)| chain(&mut { start.progress }).rows > 0;
        // Most topics never have a table of rejects, and a commit finds one that was overlooked.
        let is_asked = which == 0 || is_thorough || jobs.iter().any(has_rows);
        let mut head = match is_asked || table.known.lock().await.is_some() {
            true => table.head().await?,
            false => None,
        };
        while let Some(moved) =
            (head.as_ref()).filter(|head| head.metadata.location() != table.location())
        {
            info!(
                "{} was at {}; rewriting its paths",
                table.location(),
                moved.metadata.location()
            );
            table.relocate(moved).await?;
            head = table.head().await?;
        }
        if let Some(head) = &head {
            head.is_hinted.fetch_and(!is_thorough, Relaxed);
            table.publish(head).await?;
        }
        Ok(Self { table, head, chain })
    }

    /// Brings the progress to where the table stands: ahead after a crash, a lost reply or another
    /// broker's commit, and behind if the folder was emptied.
    async fn check(
        &self,
        jobs: &[(Job, Start)],
        progress: &mut [LakeProgress],
    ) -> Result<(), LakeError> {
        let topic = jobs[0].0.partition.topic;
        let marks = Marks::read(&self.table, self.head.as_deref(), topic)?;
        for ((job, start), progress) in jobs.iter().zip(progress) {
            let index = job.partition.index;
            let (stored, journaled) = (marks.chain(index), *(self.chain)(progress));
            if stored == journaled {
                continue;
            }
            if stored.rows > 0
                && !job
                    .bears_out(stored.end_offset, marks.last_batch(index))
                    .await?
            {
                return Err(LakeError::Diverged(self.table.location()));
            }
            *(self.chain)(progress) = stored;
            if stored.end_offset < journaled.end_offset {
                job.fall_back(start, progress, stored);
                warn!(
                    "{} lacks rows of partition {index}; writing again what the log holds from offset {}",
                    self.table.location(),
                    progress.next_offset
                );
            }
        }
        Ok(())
    }

    fn begin(&self, topic: TopicId, wish: Wish) -> Result<Pending, LakeError> {
        let draft = Draft::new(self.head.as_deref(), &wish, &self.table.location())?;
        let append = Append {
            layout: Layout::of(&draft.metadata)?,
            wish,
            topic,
            advances: Vec::new(),
        };
        Ok(Pending { draft, append })
    }

    async fn commit(
        &self,
        shared: &Shared,
        Pending { draft, append }: Pending,
        rows: Splitter,
    ) -> Result<bool, LakeError> {
        if append.advances.is_empty() {
            return Ok(true);
        }
        let files = blocking(move || rows.finish()).await?;
        let began = Instant::now();
        let mut change = Change::new(self.head.as_deref());
        let (table, schema, stamp) = (&self.table, &append.layout.schema, change.stamp);
        let uploads = files
            .into_iter()
            .map(|file| table.store_data(schema, file, stamp));
        let stored: Vec<_> = overlapped(uploads).try_collect().await?;
        let mut manifests = Manifests::new(table, &draft.metadata, &mut change);
        for file in stored {
            manifests.add(file).await?;
        }
        manifests.finish().await?;
        change.append = Some(append);
        let is_committed = table.commit(&change).await?;
        if is_committed {
            shared.iceberg_commit_seconds.observe(began.elapsed());
        }
        Ok(is_committed)
    }
}
