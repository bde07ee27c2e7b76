//! Gives disk space back: empties files that are mostly dead, small or scattered, and deletes empty ones.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::packer::{Packer, Packs};
use super::scatter::Scatter;
use crate::journal::Journal;
use crate::state::{Duty, Extent, PartitionId, Refusal, Seat, State};
use crate::storage::{FileName, LogFile};

/// About what the journal adds to each batch. It counts as live, or tiny batches would look dead.
const BATCH_OVERHEAD_BYTES: u64 = 96;
/// Less waste than this is not worth ending a segment early for.
const MIN_SEALED_BYTES: u64 = 64 << 10;
/// Files under this size are merged once there are this many.
const SMALL_BYTES: u64 = 4 << 20;
const SMALL_FILES: usize = 16;
/// One round moves about this much at most.
const ROUND_BYTES: u64 = 128 << 20;
/// How long an unused file stays for the readers of other brokers, which may be a little behind.
/// One that is later still gets an error that its client retries.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Reclaimer {
    /// How things stood when a round last found nothing to do.
    settled: Option<Fingerprint>,
    /// Since when each file that waits out its grace has been unused.
    unused_since: BTreeMap<FileName, Instant>,
    pub(super) scatter: Scatter,
}

/// Changes whenever bytes may have died, and is cheaper to take than a survey of the files.
#[derive(Clone, Copy, PartialEq)]
struct Fingerprint {
    replay_floor: u64,
    /// As this broker proposed them, and as the state took them from any.
    rewrites: (u64, u64),
    roster_epoch: u64,
    topics_epoch: u64,
    stored_topics: usize,
    retained_from_sum: i128,
}

impl Reclaimer {
    pub(super) async fn reclaim(
        &mut self,
        journal: &Journal,
        seat: Seat,
        packs: &mut Packs,
    ) -> Result<(), Refusal> {
        let fingerprint = fingerprint(journal, packs);
        let has_waited = |since: &Instant| since.elapsed() >= GRACE;
        if self.settled == Some(fingerprint) && !self.unused_since.values().any(has_waited) {
            return Ok(());
        }
        // Before anything is written, so that it works on a full disk.
        let floor = journal.replay_floor();
        let (files, has_deleted) =
            delete_unused(journal, seat, packs, &mut self.unused_since).await?;
        if seat.has(Duty::COMMON) {
            journal.storage().tidy(floor).await?;
        }
        let live = live_bytes(journal);

        let is_wasteful = |file: &LogFile| live.get(file).copied().unwrap_or(0) * 2 < files[file];
        let is_pinned =
            |file: &LogFile| matches!(file, LogFile::Segment(number) if *number >= floor);
        let (pinned, free): (Vec<_>, Vec<_>) = files.keys().copied().partition(is_pinned);
        let small: Vec<_> = free
            .iter()
            .filter(|file| files[file] < SMALL_BYTES)
            .collect();
        let merged = if small.len() >= SMALL_FILES {
            small
        } else {
            Vec::new()
        };
        let mut moved_bytes = 0;
        let within_round = |file: &LogFile| {
            moved_bytes += live.get(file).copied().unwrap_or(0);
            moved_bytes <= ROUND_BYTES
        };
        let wasteful = free.iter().filter(|file| is_wasteful(file));
        let mut victims: BTreeSet<_> = wasteful
            .chain(merged)
            .copied()
            .take_while(within_round)
            .collect();
        // On a shared store it would take a request for each extent, and for each batch.
        if victims.is_empty() && !journal.is_shared() {
            victims = self.scatter.due(&journal.state(), floor);
        }

        let mut packer = Packer::new(journal, packs);
        let runs = runs_in(&journal.state(), &victims);
        for (partition, extents) in runs
            .into_iter()
            .filter(|(partition, _)| seat.has(*partition))
        {
            packer.rewrite(partition, extents, None).await?;
        }
        packer.finish().await?;

        // Each seal takes a checkpoint, and two of them free a segment from being replayed.
        if packs.in_doubt
            || seat.has(Duty::COMMON)
                && pinned
                    .iter()
                    .any(|file| is_wasteful(file) && files[file] >= MIN_SEALED_BYTES)
        {
            journal.seal().await?;
            packs.in_doubt = false;
        } else if !has_deleted {
            self.settled = Some(fingerprint);
        }
        Ok(())
    }
}

fn fingerprint(journal: &Journal, packs: &Packs) -> Fingerprint {
    let state = journal.state();
    let starts = state.stored_topics().flat_map(|topic| {
        topic
            .partitions
            .iter()
            .map(|each| topic.retained_from(each))
    });
    Fingerprint {
        replay_floor: journal.replay_floor(),
        rewrites: (packs.commits, state.rewrites()),
        roster_epoch: state.roster().epoch(),
        topics_epoch: state.topics_epoch(),
        stored_topics: state.stored_topics().count(),
        retained_from_sum: starts.map(i128::from).sum(),
    }
}

/// Deletes the files that neither the state nor a replay needs. Gives the sizes of the log files
/// left, and whether any file went.
async fn delete_unused(
    journal: &Journal,
    seat: Seat,
    packs: &Packs,
    unused_since: &mut BTreeMap<FileName, Instant>,
) -> Result<(BTreeMap<LogFile, u64>, bool), Refusal> {
    let floor = journal.replay_floor();
    let live = live_bytes(journal);
    let is_needed = |(name, _): &(FileName, u64)| match *name {
        FileName::Checkpoint(number) => number >= floor,
        FileName::Log(file) | FileName::Index(file) => match file {
            _ if live.contains_key(&file) => true,
            LogFile::Segment(number) => number >= floor,
            LogFile::Pack(number) if packs.is_own(number) => packs.in_doubt,
            LogFile::Pack(number) => !packs.is_bygone(number),
        },
    };
    let (needed, unused): (Vec<_>, Vec<_>) = journal
        .storage()
        .list()
        .await?
        .into_iter()
        .partition(is_needed);
    let is_ours_to_delete = |name: &FileName| match *name {
        FileName::Log(LogFile::Pack(number)) | FileName::Index(LogFile::Pack(number))
            if packs.is_own(number) =>
        {
            true
        }
        _ => seat.has(Duty::COMMON),
    };
    let since = |name| {
        (
            name,
            unused_since
                .get(&name)
                .copied()
                .unwrap_or_else(Instant::now),
        )
    };
    let unused = unused
        .into_iter()
        .map(|(name, _)| name)
        .filter(is_ours_to_delete)
        .map(since);
    let (unused, waiting): (Vec<_>, Vec<_>) =
        unused.partition(|(_, since)| seat.is_alone() || since.elapsed() >= GRACE);
    *unused_since = waiting.into_iter().collect();
    let has_deleted = !unused.is_empty();
    if has_deleted {
        journal.wait_for_readers().await;
    }
    // Checkpoints go first, so that none is ever left without its segments.
    for (name, _) in unused.into_iter().rev() {
        journal.storage().delete(name).await?;
    }
    let log_file = |(name, size)| {
        if let FileName::Log(file) = name {
            Some((file, size))
        } else {
            None
        }
    };
    Ok((
        needed.into_iter().filter_map(log_file).collect(),
        has_deleted,
    ))
}

/// About how many bytes are still wanted in each file that the state names.
fn live_bytes(journal: &Journal) -> BTreeMap<LogFile, u64> {
    let open = LogFile::Segment(journal.open_segment());
    let mut live = BTreeMap::new();
    for topic in journal.state().stored_topics() {
        for partition in &topic.partitions {
            let (log, from) = (&partition.log, topic.retained_from(partition));
            for extent in log.extents() {
                let overhead = u64::from(extent.batch_count) * BATCH_OVERHEAD_BYTES;
                let with_overhead = Extent {
                    size_bytes: extent.size_bytes + overhead,
                    ..*extent
                };
                *live.entry(extent.file).or_default() += with_overhead.bytes_from(from);
            }
            let overhead = log.open_batches().len() as u64 * BATCH_OVERHEAD_BYTES;
            *live.entry(open).or_default() += log.open_bytes_from(from) + overhead;
        }
    }
    live
}

/// The runs of neighbouring extents that lie in `files`.
fn runs_in(state: &State, files: &BTreeSet<LogFile>) -> Vec<(PartitionId, Vec<Extent>)> {
    let partitions = state
        .stored_topics()
        .flat_map(|topic| topic.each_partition());
    let runs = partitions.flat_map(|(id, partition)| {
        let runs = partition
            .log
            .extents()
            .split(|extent| !files.contains(&extent.file));
        runs.filter(|run| !run.is_empty())
            .map(move |run| (id, run.to_vec()))
    });
    runs.collect()
}
