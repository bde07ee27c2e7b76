//! The one task that writes the journal: it gathers what is queued into commits, and answers.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use tracing::{error, info};

use super::end::End;
use super::frame::Body;
use super::unwritten::Unwritten;
use super::{Change, Command, Outcomes, Shared, Submission};
use crate::state::Refusal;
use crate::storage::{Appended, Payload, Result, StorageError};

/// A beat shares a commit that is no larger, and so costs no write of its own.
const SHARED_WITH_BEAT_BYTES: usize = 256 << 10;
const COMMIT_ENTRIES: usize = 16_384;

pub(crate) struct Writer {
    shared: Arc<Shared>,
    commands: UnboundedReceiver<Command>,
    beats: UnboundedReceiver<Submission>,
    /// The next group, if its upload has begun, and then the command that ended the last group.
    ahead: Option<Group>,
    next: Option<Command>,
    end: End,
    unwritten: Unwritten,
}

/// Submissions that share a commit.
struct Group {
    submissions: Vec<Submission>,
    upload: Option<AbortOnDropHandle<Result<Staged>>>,
}

type Staged = (Body, Payload);

impl Writer {
    pub(super) fn new(
        shared: Arc<Shared>,
        commands: UnboundedReceiver<Command>,
        beats: UnboundedReceiver<Submission>,
        end: End,
    ) -> Self {
        Self {
            shared,
            commands,
            beats,
            ahead: None,
            next: None,
            end,
            unwritten: Unwritten::default(),
        }
    }

    /// Runs until the journal is closed, then leaves it with nothing to replay.
    pub(crate) async fn run(mut self) -> Result<()> {
        loop {
            let group = match self.ahead.take() {
                Some(group) => group,
                None => match self.next_command().await {
                    Command::Commit(first) => self.group_with(first).await,
                    Command::Seal(reply) => {
                        self.shared.vitals.note_busy(true);
                        let _ = reply.send(self.end.seal().await);
                        continue;
                    }
                    Command::Close if self.end.is_at_segment_start() => return Ok(()),
                    Command::Close => return self.end.seal().await,
                },
            };
            self.commit(group).await;
        }
    }

    /// Follows the other brokers while it waits.
    async fn next_command(&mut self) -> Command {
        loop {
            if let Some(command) = self.next.take() {
                return command;
            }
            let next_look = self.end.next_look();
            self.shared.vitals.note_busy(false);
            tokio::select! {
                biased;
                () = async { sleep_until(next_look.expect("the branch is off without one")).await }, if next_look.is_some() => {
                    self.shared.vitals.note_busy(true);
                    let followed = self.end.catch_up().await;
                    followed.unwrap_or_else(|failure| self.report(&failure));
                }
                command = self.commands.recv() => return command.unwrap_or(Command::Close),
                Some(beat) = self.beats.recv() => self.beat(beat).await,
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

    async fn group_with(&mut self, first: Submission) -> Group {
        let mut submissions = vec![first];
        let mut size_bytes = self.gather(&mut submissions);
        if self.shared.sharing.is_some()
            && has_changes(&submissions)
            && let Some(at) = self.reserve(size_bytes)
        {
            sleep_until(at).await;
            size_bytes = self.gather(&mut submissions);
        }
        if size_bytes <= SHARED_WITH_BEAT_BYTES {
            submissions.extend(self.beats.try_recv());
        }
        Group {
            submissions,
            upload: None,
        }
    }

    async fn commit(&mut self, mut group: Group) {
        self.shared.vitals.note_busy(true);
        let written = self.write(&mut group).await;
        self.answer(group.submissions, written);
    }

    /// It counts against the pace of writes, but does not wait for it.
    async fn beat(&mut self, beat: Submission) {
        self.shared.vitals.note_busy(true);
        self.reserve(0);
        let mut group = vec![beat];
        let written = self.write_alone(&mut group).await;
        self.answer(group, written);
    }

    fn reserve(&self, payload_bytes: usize) -> Option<Instant> {
        let writers = self.shared.view.read().state.roster().len();
        self.shared.storage.reserve(payload_bytes, writers)
    }

    fn answer(&mut self, mut group: Vec<Submission>, written: Result<Vec<Outcomes>>) {
        let mut replies: Vec<_> = match written {
            Ok(outcomes) => outcomes.into_iter().map(Ok).collect(),
            Err(failure) => {
                self.report(&failure);
                group.iter().for_each(|submission| self.hold(submission));
                vec![Err(failure.into()); group.len()]
            }
        };
        // Last first: a connection wakes for its oldest reply, and then finds all the others ready.
        let now = std::time::Instant::now();
        while let (Some(submission), Some(reply)) = (group.pop(), replies.pop()) {
            if let Some(room) = &submission.room {
                self.shared
                    .vitals
                    .produce_seconds
                    .observe(now - room.asked_at);
            }
            let _ = submission.reply.send(reply);
        }
    }

    /// Makes the group's entries durable and applies them. On failure none is applied, though a
    /// shared store may turn out to hold them after all.
    async fn write(&mut self, group: &mut Group) -> Result<Vec<Outcomes>> {
        let Group {
            submissions,
            upload,
        } = group;
        while has_changes(submissions) {
            let staged = match self.shared.sharing {
                Some(_) => self.upload(submissions, upload.take()).await?,
                None => self.stage(submissions).await?,
            };
            self.write_holds().await?;
            if let Some(outcomes) = self.append(submissions, &staged).await? {
                return Ok(outcomes);
            }
        }
        if submissions.iter().any(|submission| submission.catches_up) {
            self.end.catch_up().await?;
        }
        self.dismiss(submissions);
        Ok(vec![Vec::new(); submissions.len()])
    }

    fn stage(&self, group: &[Submission]) -> impl Future<Output = Result<Staged>> + use<> {
        let body = Body::of(group.iter().flat_map(|each| &each.changes));
        let (storage, segment) = (self.shared.storage.clone(), self.end.segment());
        async move {
            storage
                .stage(segment, body.payload.clone())
                .await
                .map(|payload| (body, payload))
        }
    }

    /// Stages a group, beating meanwhile. Under load, it then sets the next group going.
    async fn upload(
        &mut self,
        group: &[Submission],
        begun: Option<AbortOnDropHandle<Result<Staged>>>,
    ) -> Result<Staged> {
        let mut upload =
            begun.unwrap_or_else(|| AbortOnDropHandle::new(tokio::spawn(self.stage(group))));
        let staged = loop {
            tokio::select! {
                biased;
                Some(beat) = self.beats.recv() => self.beat(beat).await,
                staged = &mut upload => break staged.expect("staging does not panic")?,
            }
        };
        if self.ahead.is_none() && self.next.is_none() && self.shared.is_under_load() {
            let mut submissions = Vec::new();
            self.gather(&mut submissions);
            let upload = has_changes(&submissions)
                .then(|| AbortOnDropHandle::new(tokio::spawn(self.stage(&submissions))));
            self.ahead = Some(Group {
                submissions,
                upload,
            });
        }
        Ok(staged)
    }

    async fn write_holds(&mut self) -> Result<()> {
        if !self.unwritten.holds.is_empty() {
            let holds = self.unwritten.holds.values().cloned().map(Change::from);
            let (holds, _) = Submission::of(&self.shared, holds.collect());
            let mut group = vec![holds];
            self.write_alone(&mut group).await?;
            // They wait while this broker is off the roster, and so do all records.
            if !group.is_empty() {
                self.unwritten.holds.clear();
            }
        }
        Ok(())
    }

    /// Writes entries that have no payload.
    async fn write_alone(&mut self, group: &mut Vec<Submission>) -> Result<Vec<Outcomes>> {
        let staged = self.stage(group).await?;
        Ok(self.append(group, &staged).await?.unwrap_or_default())
    }

    /// Gives None if what is left of the group must be staged again.
    async fn append(
        &mut self,
        group: &mut Vec<Submission>,
        (body, payload): &Staged,
    ) -> Result<Option<Vec<Outcomes>>> {
        let began = Instant::now();
        let position = loop {
            if self.end.may_be_behind() {
                self.end.catch_up().await?;
            }
            self.end.repair().await?;
            if self.end.is_full() {
                self.end.seal().await?;
            }
            // The append succeeds only at the journal's end, so this is the state that it meets.
            if self.dismiss(group) {
                return Ok(None);
            }
            match self.end.append(body, payload).await? {
                (Appended::Done, position) => break position,
                (Appended::Taken, _) => {}
                (Appended::StageAgain, _) => return Ok(None),
            }
        };
        if self
            .shared
            .vitals
            .note_commit(body.payload.len(), began.elapsed())
        {
            info!("the journal is writable again");
        }
        let counts: Vec<_> = group.iter().map(|each| each.changes.len()).collect();
        let changes = group.iter_mut().flat_map(|each| each.changes.drain(..));
        let entries: Vec<_> = changes.map(|change| change.entry).collect();
        let doubted = self.unwritten.doubted(&entries);
        let mut outcomes = self.end.apply(entries, position);
        if let Some(seat) = self.shared.sharing.and_then(|_| self.shared.seat()) {
            self.shared.joined_at.store(seat.since, Ordering::Release);
        }
        for (at, sender) in doubted {
            self.unwritten.soften(sender, &mut outcomes[at]);
        }
        let mut outcomes = outcomes.into_iter();
        Ok(Some(
            counts
                .into_iter()
                .map(|count| outcomes.by_ref().take(count).collect())
                .collect(),
        ))
    }

    /// Refuses the submissions that were made on grounds that no longer hold. Says if there were any.
    fn dismiss(&mut self, group: &mut Vec<Submission>) -> bool {
        if self.shared.sharing.is_none() {
            return false;
        }
        let dismissed: Vec<_> = {
            let view = self.shared.view.read();
            let seat = view.state.roster().seat(self.shared.instance);
            let is_stale = |submission: &mut Submission| {
                submission
                    .premise
                    .is_some_and(|premise| !premise.holds(&view.state))
                    || seat.is_none_or(|seat| seat.since != submission.joined_at)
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

    fn report(&self, failure: &StorageError) {
        if !self.shared.vitals.note_write_error() {
            error!("{failure}; writes are refused until it succeeds");
        }
    }

    fn hold(&mut self, unwritten: &Submission) {
        unwritten
            .changes
            .iter()
            .for_each(|change| self.unwritten.note(&change.entry));
    }
}

fn has_changes(group: &[Submission]) -> bool {
    group
        .iter()
        .any(|submission| !submission.changes.is_empty())
}
