//! The journal: every durable change, in one order, and the state that follows from it.
//!
//! An entry is applied only once it is durable, so whatever a reader finds in the state survives a
//! power cut. Entries that queue while one write is in flight share the next.

mod checkpoint;
mod end;
mod frame;
mod index;
mod reader;
mod recovery;
#[cfg(test)]
mod shared_tests;
mod tail;
#[cfg(test)]
pub(crate) mod tests;
mod unwritten;
mod verify;
mod vitals;
mod watch;
mod writer;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use uuid::Uuid;

pub(crate) use index::IndexBuilder;
pub(crate) use reader::{Located, Reader, StoredBatch};
pub(crate) use vitals::{Condition, Vitals};
pub(crate) use watch::Watchers;
pub(crate) use writer::Writer;

use crate::state::{Card, Entry, Outcome, Refusal, Seat, State};
use crate::storage::{self, Sharing, Storage};

/// A commit takes no further submission once it holds the first number of record bytes. Once the
/// second wait for a write, producers' connections are not read.
const LOCAL_BYTES: (usize, usize) = (4 << 20, 32 << 20);
/// A commit to a shared store takes round trips, so more must go into each.
const SHARED_BYTES: (usize, usize) = (32 << 20, 64 << 20);
/// What a queued batch costs besides its bytes, so that tiny ones are bounded too.
const CHANGE_OVERHEAD_BYTES: usize = 512;

#[derive(Clone)]
pub(crate) struct Journal {
    shared: Arc<Shared>,
    queue: mpsc::UnboundedSender<Command>,
    /// Beats have a queue of their own, so that a slow upload does not get its broker dropped.
    beats: mpsc::UnboundedSender<Submission>,
    premise: Option<Premise>,
}

/// A count in the state that must not have moved, or else what was submitted is refused. It keeps
/// a broker from acting on what it read before another changed it.
#[derive(Clone, Copy)]
pub(crate) struct Premise {
    count: fn(&State) -> u64,
    value: u64,
}

/// When a segment is full. These bound the replay at start, and the batches listed in memory.
#[derive(Clone, Copy)]
pub(crate) struct SegmentLimits {
    pub(crate) size_bytes: u64,
    pub(crate) entry_count: usize,
}

/// What the one writer and the many readers both use.
struct Shared {
    storage: Arc<dyn Storage>,
    sharing: Option<Sharing>,
    /// Tells this run of this broker from every other on the roster.
    instance: Uuid,
    /// The roster's epoch when this broker last joined.
    joined_at: AtomicU64,
    view: RwLock<View>,
    tail: tail::Tail,
    indexes: index::IndexCache,
    watchers: Watchers,
    vitals: Vitals,
    room: Arc<Semaphore>,
    /// The older of the two checkpoints that are kept. Recovery may need every segment from it on.
    replay_floor: AtomicU64,
    /// Held by each reader, so that the cleaner can wait for those that may still name a file.
    readers: tokio::sync::RwLock<()>,
}

/// The state, and the segment that its open batches lie in.
struct View {
    state: State,
    open_segment: u64,
    /// Where its durable commits end.
    open_bytes: u64,
}

enum Command {
    Commit(Submission),
    /// Ends the open segment and takes a checkpoint.
    Seal(oneshot::Sender<storage::Result<()>>),
    Close,
}

struct Submission {
    changes: Vec<Change>,
    premise: Option<Premise>,
    /// Which of this broker's stays on the roster it was made in.
    joined_at: u64,
    /// Whether the state must first take in all that other brokers have committed.
    catches_up: bool,
    reply: oneshot::Sender<Result<Outcomes, Refusal>>,
    room: Option<Room>,
}

/// A Produce request's share of the queue, and when it asked for it.
struct Room {
    _permit: Option<OwnedSemaphorePermit>,
    asked_at: Instant,
}

/// An entry, with its record batch if it has one.
pub(crate) struct Change {
    pub(crate) entry: Entry,
    pub(crate) payload: Bytes,
}

/// What became of each entry of a submission.
pub(crate) type Outcomes = Vec<Result<Outcome, Refusal>>;

/// Resolves once the submitted entries are durable and applied. Dropping it withdraws nothing.
pub(crate) struct Ticket(oneshot::Receiver<Result<Outcomes, Refusal>>);

impl Journal {
    /// Recovers the journal in `storage`, or starts one. Nothing commits until the writer runs.
    pub(crate) async fn open(
        storage: Arc<dyn Storage>,
        limits: SegmentLimits,
    ) -> storage::Result<(Self, Writer)> {
        let (view, recovered) = recovery::recover(&*storage).await?;
        let sharing = storage.sharing();
        let shared = Arc::new(Shared {
            sharing,
            instance: Uuid::new_v4(),
            joined_at: AtomicU64::new(0),
            storage,
            view: RwLock::new(view),
            tail: tail::Tail::default(),
            indexes: index::IndexCache::new(),
            watchers: Watchers::default(),
            vitals: Vitals::default(),
            room: Arc::new(Semaphore::new(budgets(sharing).1)),
            replay_floor: AtomicU64::new(recovered.older_checkpoint),
            readers: tokio::sync::RwLock::default(),
        });
        let (queue, commands) = mpsc::unbounded_channel();
        let (beats, beat_queue) = mpsc::unbounded_channel();
        let mut end = end::End::new(shared.clone(), recovered, limits);
        end.catch_up().await?;
        let writer = Writer::new(shared.clone(), commands, beat_queue, end);
        Ok((
            Self {
                shared,
                queue,
                beats,
                premise: None,
            },
            writer,
        ))
    }

    /// Whether other brokers can write to it.
    pub(crate) fn is_shared(&self) -> bool {
        self.shared.sharing.is_some()
    }

    pub(crate) fn instance(&self) -> Uuid {
        self.shared.instance
    }

    /// This broker's place on the roster. It must not be asked for while the state is held.
    pub(crate) fn seat(&self) -> Option<Seat> {
        self.shared.seat()
    }

    /// The same journal, but for refusing what is submitted once `premise` fails.
    pub(crate) fn given(&self, premise: Premise) -> Self {
        Self {
            premise: Some(premise),
            ..self.clone()
        }
    }

    /// Returns once the state holds all that any broker had committed before the call.
    pub(crate) async fn catch_up(&self) -> Result<(), Refusal> {
        if self.is_shared() {
            self.enqueue(Vec::new(), None, true).await?;
        }
        Ok(())
    }

    /// The state as of the last durable entry. Commits wait while it is held.
    pub(crate) fn state(&self) -> impl std::ops::Deref<Target = State> + '_ {
        RwLockReadGuard::map(self.shared.view.read(), |view| &view.state)
    }

    /// Stores one entry durably, applies it, and gives its outcome.
    pub(crate) async fn commit(&self, entry: Entry) -> Result<Outcome, Refusal> {
        self.submit([entry]).await?.swap_remove(0)
    }

    /// Commits a beat, if need be ahead of what is queued.
    pub(crate) async fn beat(&self, card: Card) -> Result<(), Refusal> {
        let (beat, ticket) = Submission::of(&self.shared, vec![Entry::Beat(card).into()]);
        let _ = self.beats.send(beat);
        ticket.await.map(drop)
    }

    /// Queues entries behind everything submitted before, to be written together. With none, the
    /// ticket only waits for those earlier ones.
    pub(crate) fn submit(&self, entries: impl IntoIterator<Item = Entry>) -> Ticket {
        self.enqueue(entries.into_iter().map(Change::from).collect(), None, false)
    }

    /// Like [`Journal::submit`], for changes that carry records: it first waits for room.
    pub(crate) async fn submit_batches(&self, changes: Vec<Change>) -> Ticket {
        let size_bytes: usize = changes.iter().map(|change| change.payload.len()).sum();
        let size_bytes = size_bytes + changes.len().max(1) * CHANGE_OVERHEAD_BYTES;
        let permits = size_bytes.min(budgets(self.shared.sharing).1) as u32;
        let asked_at = Instant::now();
        let permit = self.shared.room.clone().acquire_many_owned(permits).await;
        let room = Room {
            _permit: permit.ok(),
            asked_at,
        };
        self.enqueue(changes, Some(room), false)
    }

    /// Ends the open segment, so that the cleaner may rewrite its batches.
    pub(crate) async fn seal(&self) -> Result<(), Refusal> {
        let (reply, sealed) = oneshot::channel();
        let _ = self.queue.send(Command::Seal(reply));
        Ok(sealed.await.map_err(|_| Refusal::Stopped)??)
    }

    /// Has the writer finish what is queued, take a checkpoint and end.
    pub(crate) fn close(&self) {
        let _ = self.queue.send(Command::Close);
    }

    /// Access to stored batches. No file is deleted from under it.
    pub(crate) async fn reader(&self) -> Reader<'_> {
        Reader::new(&self.shared).await
    }

    /// Waits for every reader that could still use a file that the state no longer names.
    pub(crate) async fn wait_for_readers(&self) {
        drop(self.shared.readers.write().await);
    }

    pub(crate) fn watchers(&self) -> &Watchers {
        &self.shared.watchers
    }

    pub(crate) fn vitals(&self) -> &Vitals {
        &self.shared.vitals
    }

    pub(crate) fn storage(&self) -> &dyn Storage {
        &*self.shared.storage
    }

    pub(crate) fn open_segment(&self) -> u64 {
        self.shared.view.read().open_segment
    }

    /// Checkpoints and segments from this number on must stay, whatever the state names.
    pub(crate) fn replay_floor(&self) -> u64 {
        self.shared.replay_floor.load(Ordering::Acquire)
    }

    fn enqueue(&self, changes: Vec<Change>, room: Option<Room>, catches_up: bool) -> Ticket {
        let (plain, ticket) = Submission::of(&self.shared, changes);
        // If the writer has ended, the dropped sender tells the ticket.
        let _ = self.queue.send(Command::Commit(Submission {
            premise: self.premise,
            catches_up,
            room,
            ..plain
        }));
        ticket
    }
}

fn budgets(sharing: Option<Sharing>) -> (usize, usize) {
    sharing.map_or(LOCAL_BYTES, |_| SHARED_BYTES)
}

impl Shared {
    fn seat(&self) -> Option<Seat> {
        self.view.read().state.roster().seat(self.instance)
    }

    /// Whether the records that are not yet committed take more than one commit.
    fn is_under_load(&self) -> bool {
        let (commit_bytes, queue_bytes) = budgets(self.sharing);
        queue_bytes - self.room.available_permits() > commit_bytes
    }

    fn commit_bytes(&self) -> usize {
        budgets(self.sharing).0
    }
}

impl Submission {
    /// One that rests on no premise, and holds no room.
    fn of(shared: &Shared, changes: Vec<Change>) -> (Self, Ticket) {
        let (reply, ticket) = oneshot::channel();
        let submission = Self {
            changes,
            premise: None,
            joined_at: shared.joined_at.load(Ordering::Acquire),
            catches_up: false,
            reply,
            room: None,
        };
        (submission, Ticket(ticket))
    }

    fn payload_bytes(&self) -> usize {
        self.changes.iter().map(|change| change.payload.len()).sum()
    }
}

impl Premise {
    /// That no broker has joined or gone since the roster had this epoch.
    pub(crate) fn roster(epoch: u64) -> Self {
        Self {
            count: |state| state.roster().epoch(),
            value: epoch,
        }
    }

    /// That nothing which bears on a schema has changed since `state`.
    pub(crate) fn schemas(state: &State) -> Self {
        Self {
            count: State::schemas_epoch,
            value: state.schemas_epoch(),
        }
    }

    fn holds(self, state: &State) -> bool {
        (self.count)(state) == self.value
    }
}

impl Default for SegmentLimits {
    fn default() -> Self {
        Self {
            size_bytes: 64 << 20,
            entry_count: 100_000,
        }
    }
}

impl From<Entry> for Change {
    fn from(entry: Entry) -> Self {
        Self {
            payload: entry.own_payload(),
            entry,
        }
    }
}

impl Future for Ticket {
    type Output = Result<Outcomes, Refusal>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0)
            .poll(context)
            .map(|reply| reply.unwrap_or(Err(Refusal::Stopped)))
    }
}
