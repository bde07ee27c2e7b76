//! The one task that writes the journal: it gathers what is queued into commits, and answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep_until, timeout_at};
use tracing::{error, info};

use super::end::End;
use super::frame::Body;
use super::{Change, Command, Outcomes, Shared, Submission};
use crate::state::{Entry, PartitionId, Refusal};
use crate::storage::{Appended, Result, StorageError};

const COMMIT_ENTRIES: usize = 16_384;

pub(crate) struct Writer {
    shared: Arc<Shared>,
    commands: UnboundedReceiver<Command>,
    /// The command that ended the last group.
    next: Option<Command>,
    end: End,
    /// For each producer whose batch was not written, the entry that keeps its later batches from
    /// overtaking that one. They open the next commit.
    holds: BTreeMap<(PartitionId, i64), Entry>,
    failing: bool,
}

impl Writer {
    pub(super) fn new(shared: Arc<Shared>, commands: UnboundedReceiver<Command>, end: End) -> Self {
        Self {
            shared,
            commands,
            next: None,
            end,
            holds: BTreeMap::new(),
            failing: false,
        }
    }

    /// Runs until the journal is closed, then leaves it with nothing to replay.
    pub(crate) async fn run(mut self) -> Result<()> {
        loop {
            match self.next_command().await {
                Command::Commit(first) => self.commit(first).await,
                Command::Seal(reply) => drop(reply.send(self.end.seal().await)),
                Command::Close if self.end.is_at_segment_start() => return Ok(()),
                Command::Close => return self.end.seal().await,
            }
        }
    }

    /// Follows the other brokers while it waits.
    async fn next_command(&mut self) -> Command {
        loop {
            let next_look = self.end.next_look();
            if next_look.is_some_and(|at| at <= tokio::time::Instant::now()) {
                let followed = self.end.catch_up().await;
                followed.unwrap_or_else(|failure| self.report(&failure));
            }
            if let Some(command) = self.next.take() {
                return command;
            }
            let received = match self.end.next_look() {
                Some(at) => timeout_at(at, self.commands.recv()).await.ok(),
                None => Some(self.commands.recv().await),
            };
            if let Some(command) = received {
                return command.unwrap_or(Command::Close);
            }
        }
    }

    /// Adds the submissions that are waiting, and gives the size of the group's payload.
    fn gather(&mut self, group: &mut Vec<Submission>) -> usize {
        let mut size_bytes: usize = group.iter().map(Submission::payload_bytes).sum();
        let mut entry_count: usize = group.iter().map(|each| each.changes.len()).sum();
        while self.next.is_none()
            && size_bytes < self.shared.commit_bytes()
            && entry_count < COMMIT_ENTRIES
        {
            match self.commands.try_recv() {
                Ok(Command::Commit(submission)) => {
                    size_bytes += submission.payload_bytes();
                    entry_count += submission.changes.len();
                    group.push(submission);
                }
                Ok(other) => self.next = Some(other),
                Err(_) => break,
            }
        }
        size_bytes
    }

    async fn commit(&mut self, first: Submission) {
        let mut group = vec![first];
        let size_bytes = self.gather(&mut group);
        if has_changes(&group) {
            let writers = self.shared.view.read().state.roster().len();
            if let Some(at) = self.shared.storage.reserve(size_bytes, writers) {
                sleep_until(at).await;
                self.gather(&mut group);
            }
        }
        let mut replies: Vec<_> = match self.write(&mut group).await {
            Ok(outcomes) => outcomes.into_iter().map(Ok).collect(),
            Err(failure) => {
                self.report(&failure);
                group.iter().for_each(|submission| self.hold(submission));
                vec![Err(failure.into()); group.len()]
            }
        };
        // Last first: a connection wakes for its oldest reply, and then finds all the others ready.
        while let (Some(submission), Some(reply)) = (group.pop(), replies.pop()) {
            let _ = submission.reply.send(reply);
        }
    }

    /// Makes the group's entries durable and applies them. On failure none is applied, though a
    /// shared store may turn out to hold them after all.
    async fn write(&mut self, group: &mut Vec<Submission>) -> Result<Vec<Outcomes>> {
        let mut staged = None;
        let position = loop {
            if !has_changes(group) {
                if group.iter().any(|submission| submission.catches_up) {
                    self.end.catch_up().await?;
                }
                self.dismiss(group);
                return Ok(vec![Vec::new(); group.len()]);
            }
            let (body, payload) = match &mut staged {
                Some(staged) => staged,
                unstaged => {
                    let holds: Vec<_> = self.holds.values().cloned().map(Change::from).collect();
                    let body = Body::of(
                        holds
                            .iter()
                            .chain(group.iter().flat_map(|each| &each.changes)),
                    );
                    let payload = self
                        .shared
                        .storage
                        .stage(self.end.segment(), body.payload.clone())
                        .await?;
                    unstaged.insert((body, payload))
                }
            };
            if self.end.may_be_behind() {
                self.end.catch_up().await?;
            }
            self.end.repair().await?;
            if self.end.is_full() {
                self.end.seal().await?;
            }
            // The append succeeds only at the journal's end, so this is the state that it meets.
            if self.dismiss(group) {
                staged = None;
                continue;
            }
            match self.end.append(body, payload).await? {
                (Appended::Done, position) => break position,
                (Appended::Taken, _) => {}
                (Appended::StageAgain, _) => staged = None,
            }
        };
        if std::mem::take(&mut self.failing) {
            info!("the journal is writable again");
        }
        let mut entries: Vec<_> = std::mem::take(&mut self.holds).into_values().collect();
        let hold_count = entries.len();
        let counts: Vec<_> = group.iter().map(|each| each.changes.len()).collect();
        entries.extend(
            group
                .iter_mut()
                .flat_map(|each| each.changes.drain(..))
                .map(|change| change.entry),
        );
        let mut outcomes = self
            .end
            .apply(entries, position)
            .into_iter()
            .skip(hold_count);
        Ok(counts
            .into_iter()
            .map(|count| outcomes.by_ref().take(count).collect())
            .collect())
    }

    /// Refuses the submissions that were made on grounds that no longer hold. Says if there were any.
    fn dismiss(&mut self, group: &mut Vec<Submission>) -> bool {
        if self.shared.sharing.is_none() {
            return false;
        }
        let dismissed: Vec<_> = {
            let view = self.shared.view.read();
            let is_member = view.state.roster().seat(self.shared.instance).is_some();
            let is_stale = |submission: &mut Submission| {
                submission
                    .premise
                    .is_some_and(|premise| !premise.holds(&view.state))
                    || !is_member
                        && submission
                            .changes
                            .iter()
                            .any(|change| change.entry.needs_member())
            };
            group.extract_if(.., is_stale).collect()
        };
        let any = !dismissed.is_empty();
        for submission in dismissed {
            self.hold(&submission);
            let _ = submission.reply.send(Err(Refusal::Overtaken));
        }
        any
    }

    fn report(&mut self, failure: &StorageError) {
        if !std::mem::replace(&mut self.failing, true) {
            error!("{failure}; writes are refused until it succeeds");
        }
    }

    fn hold(&mut self, unwritten: &Submission) {
        for change in &unwritten.changes {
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
}

fn has_changes(group: &[Submission]) -> bool {
    group
        .iter()
        .any(|submission| !submission.changes.is_empty())
}
