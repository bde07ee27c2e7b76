//! The one task that writes the journal and applies it to the state.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::mpsc::UnboundedReceiver;
use tracing::{error, info};

use super::frame::Place;
use super::recovery::End;
use super::{Change, Command, IndexBuilder, Outcomes, Shared, Submission, checkpoint};
use crate::state::{Entry, PartitionId};
use crate::storage::{FileName, LogFile, Result, StorageError};

/// A commit takes no further submission once it holds this many record bytes.
const COMMIT_BYTES: usize = 4 << 20;
const COMMIT_ENTRIES: usize = 16_384;

/// When a segment is full. These bound the replay at start, and the batches listed in memory.
#[derive(Clone, Copy)]
pub(crate) struct SegmentLimits {
    pub(crate) size_bytes: u64,
    pub(crate) entry_count: usize,
}

impl Default for SegmentLimits {
    fn default() -> Self {
        Self {
            size_bytes: 64 << 20,
            entry_count: 100_000,
        }
    }
}

pub(crate) struct Writer {
    shared: Arc<Shared>,
    commands: UnboundedReceiver<Command>,
    limits: SegmentLimits,
    place: Place,
    entry_count: usize,
    checkpoint: u64,
    /// What must succeed before anything more is written.
    repair: Option<Repair>,
    /// For each producer whose batch was lost to a failed write, the entry that keeps its later
    /// batches from overtaking that one. They open the next commit.
    holds: BTreeMap<(PartitionId, i64), Entry>,
    failing: bool,
}

#[derive(Clone, Copy)]
enum Repair {
    /// An append failed, and may have left part of its frame.
    Trim,
    /// The next segment may exist already, and recovery takes only the last one for open.
    FinishSeal,
}

impl Writer {
    pub(super) fn new(
        shared: Arc<Shared>,
        commands: UnboundedReceiver<Command>,
        end: End,
        limits: SegmentLimits,
    ) -> Self {
        let End {
            place,
            entry_count,
            checkpoint,
            ..
        } = end;
        let holds = BTreeMap::new();
        Self {
            shared,
            commands,
            limits,
            place,
            entry_count,
            checkpoint,
            repair: None,
            holds,
            failing: false,
        }
    }

    /// Runs until the journal is closed, then leaves it with nothing to replay.
    pub(crate) async fn run(mut self) -> Result<()> {
        let mut next = self.commands.recv().await;
        loop {
            let mut following = None;
            match next {
                Some(Command::Commit(first)) => {
                    let group;
                    (group, following) = self.gather(first);
                    self.commit(group).await;
                }
                Some(Command::Seal(reply)) => drop(reply.send(self.seal().await)),
                Some(Command::Close) | None if self.place.position == 0 => return Ok(()),
                Some(Command::Close) | None => return self.seal().await,
            }
            next = match following {
                Some(command) => Some(command),
                None => self.commands.recv().await,
            };
        }
    }

    /// The submissions that are waiting, and the command that ended them if one did.
    fn gather(&mut self, first: Submission) -> (Vec<Submission>, Option<Command>) {
        let (mut group, mut size_bytes, mut entry_count) = (Vec::new(), 0, 0);
        let mut next = Some(Command::Commit(first));
        while size_bytes < COMMIT_BYTES && entry_count < COMMIT_ENTRIES {
            let Some(Command::Commit(submission)) = next else {
                break;
            };
            size_bytes += submission
                .changes
                .iter()
                .map(|change| change.payload.len())
                .sum::<usize>();
            entry_count += submission.changes.len();
            group.push(submission);
            next = self.commands.try_recv().ok();
        }
        (group, next)
    }

    async fn commit(&mut self, mut group: Vec<Submission>) {
        let written = self.write(&mut group).await;
        let mut replies: Vec<_> = match written {
            Ok(outcomes) => outcomes.into_iter().map(Ok).collect(),
            Err(failure) => {
                self.note_failure(&failure, &group);
                vec![Err(failure.into()); group.len()]
            }
        };
        // Last first: a connection wakes for its oldest reply, and then finds all the others ready.
        while let (Some(submission), Some(reply)) = (group.pop(), replies.pop()) {
            let _ = submission.reply.send(reply);
        }
    }

    /// Makes the group's entries durable and applies them. On failure none is applied.
    async fn write(&mut self, group: &mut [Submission]) -> Result<Vec<Outcomes>> {
        if group.iter().all(|submission| submission.changes.is_empty()) {
            return Ok(vec![Vec::new(); group.len()]);
        }
        let full = self.place.position >= self.limits.size_bytes
            || self.entry_count >= self.limits.entry_count;
        if full || matches!(self.repair, Some(Repair::FinishSeal)) {
            self.seal().await?;
        }
        self.trim().await?;

        let holds: Vec<Change> = self.holds.values().cloned().map(Change::from).collect();
        let changes = holds
            .iter()
            .chain(group.iter().flat_map(|submission| &submission.changes));
        let (frame, positions) = self.place.encode(changes);
        let Place {
            segment, position, ..
        } = self.place;
        if let Err(failure) = self
            .shared
            .storage
            .append(segment, position, frame.clone())
            .await
        {
            self.repair = Some(Repair::Trim);
            // At once if possible, lest a restart find the frame whole after its clients were refused.
            let _ = self.trim().await;
            return Err(failure);
        }
        if std::mem::take(&mut self.failing) {
            info!("the journal is writable again");
        }
        self.holds.clear();
        self.place.advance(frame.len());
        self.shared.tail.push(segment, position, frame);
        Ok(self.apply(holds, group, positions))
    }

    fn apply(
        &mut self,
        holds: Vec<Change>,
        group: &mut [Submission],
        positions: Vec<u32>,
    ) -> Vec<Outcomes> {
        let (entry_count, mut woken) = (positions.len(), Vec::new());
        let mut positions = positions.into_iter();
        let mut view = self.shared.view.write();
        let mut apply = |changes: Vec<Change>| -> Outcomes {
            let each = changes
                .into_iter()
                .zip(&mut positions)
                .map(|(change, position)| {
                    change.entry.wakes(&view.state, &mut woken);
                    view.state.apply(change.entry, position)
                });
            each.collect()
        };
        apply(holds);
        let outcomes = group
            .iter_mut()
            .map(|each| apply(std::mem::take(&mut each.changes)))
            .collect();
        drop(view);
        // One entry may put a marker in many partitions, and each takes memory until the seal.
        self.entry_count += entry_count.max(woken.len());
        woken.dedup();
        self.shared.watchers.wake(&woken);
        outcomes
    }

    fn note_failure(&mut self, failure: &StorageError, group: &[Submission]) {
        if !std::mem::replace(&mut self.failing, true) {
            error!("{failure}; writes are refused until it succeeds");
        }
        for change in group.iter().flat_map(|submission| &submission.changes) {
            let (partition, batch, at) = match change.entry {
                Entry::Append(append) => (append.partition, append.producer_batch(), append.at),
                Entry::RefuseBatch {
                    partition,
                    batch,
                    at,
                } => (partition, Some(batch), at),
                _ => continue,
            };
            if let Some(batch) = batch {
                let hold = Entry::RefuseBatch {
                    partition,
                    batch,
                    at,
                };
                self.holds
                    .entry((partition, batch.stamp.producer_id))
                    .or_insert(hold);
            }
        }
    }

    async fn trim(&mut self) -> Result<()> {
        if let Some(Repair::Trim) = self.repair {
            self.shared
                .storage
                .truncate(self.place.segment, self.place.position)
                .await?;
            self.repair = None;
        }
        Ok(())
    }

    /// Stores the open segment's index, begins the next segment, and takes a checkpoint.
    async fn seal(&mut self) -> Result<()> {
        self.trim().await?;
        let (storage, sealed) = (self.shared.storage.clone(), self.place.segment);
        let (index, extents) =
            IndexBuilder::of_open_segment(&self.shared.view.read().state, sealed);
        if !extents.is_empty() {
            storage
                .put(FileName::Index(LogFile::Segment(sealed)), index)
                .await?;
        }
        self.repair = Some(Repair::FinishSeal);
        storage.truncate(sealed + 1, 0).await?;
        self.repair = None;

        self.place = Place::start_of(self.place.cluster_id, sealed + 1);
        self.entry_count = 0;
        {
            let mut view = self.shared.view.write();
            view.state.seal(extents);
            view.open_segment = sealed + 1;
        }
        let state = checkpoint::encode(&self.shared.view.read().state);
        storage.put(FileName::Checkpoint(sealed + 1), state).await?;
        let previous = std::mem::replace(&mut self.checkpoint, sealed + 1);
        self.shared.replay_floor.store(previous, Ordering::Release);
        Ok(())
    }
}
