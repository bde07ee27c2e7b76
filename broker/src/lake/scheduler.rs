//! Decides which partitions are written when, and bounds how many are at once.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tracing::{error, info};

use super::job::{self, Job, Span};
use super::policy::{self, FULL_FILE_LOG_BYTES, Quiet};
use super::{LakeError, LakeFormat, Shared};
use crate::state::{PartitionId, Seat, State, Topic, TopicId};

/// How often the log is looked at while records are waiting.
const TICK: Duration = Duration::from_millis(100);
/// How often it is looked at otherwise, for a backlog that no append announces: a backfill's.
const IDLE_TICK: Duration = Duration::from_secs(1);
const MAX_JOBS: usize = 8;
/// A job's memory follows its share of the log, so that is bounded over all jobs too.
const MAX_JOB_LOG_BYTES: u64 = 2 * FULL_FILE_LOG_BYTES;
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(super) enum Command {
    /// Answered with whether every record arrived.
    Flush {
        topic: Option<String>,
        persistence: Persistence,
        reply: oneshot::Sender<bool>,
    },
    /// Progress has moved other than by a job.
    Look,
    Close,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Persistence {
    KeepTrying,
    /// Gives up on a topic at its first failure.
    TryOnce,
    /// Nor does it wait for an open transaction.
    LastTry,
}

pub(super) struct Scheduler {
    shared: Arc<Shared>,
    /// Whether each record batch is written at once, by itself.
    is_eager: bool,
    topics: HashMap<TopicId, Quiet>,
    slots: HashMap<PartitionId, Slot>,
    /// The partitions that are due, in the order they became so.
    queue: VecDeque<PartitionId>,
    jobs: JoinSet<(Vec<PartitionId>, u64, Result<(), LakeError>)>,
    job_log_bytes: u64,
    flushes: Vec<Flush>,
}

/// One partition's turn at being written.
#[derive(Default)]
struct Slot {
    waiting_since: Option<Instant>,
    /// The partition is due until its progress reaches this offset.
    goal: i64,
    /// Whether the lake was seen to hold its last file since the start, and since the last flush.
    checked: bool,
    stage: Stage,
}

#[derive(Default, PartialEq)]
enum Stage {
    #[default]
    Idle,
    Queued,
    Running {
        since: Instant,
    },
    Failed {
        retry_at: Instant,
    },
}

struct Flush {
    /// The partitions that are still short of an offset.
    goals: HashMap<PartitionId, i64>,
    began: Instant,
    persistence: Persistence,
    complete: bool,
    reply: oneshot::Sender<bool>,
}

impl Scheduler {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            is_eager: shared.settings.flush_interval == Some(Duration::ZERO),
            shared,
            topics: HashMap::new(),
            slots: HashMap::new(),
            queue: VecDeque::new(),
            jobs: JoinSet::new(),
            job_log_bytes: 0,
            flushes: Vec::new(),
        }
    }

    pub(super) async fn run(mut self, mut commands: mpsc::UnboundedReceiver<Command>) {
        let journal = self.shared.journal.clone();
        let mut next_look = Instant::now();
        let mut watching = false;
        loop {
            let now = Instant::now();
            if now >= next_look {
                let waiting = self.look(&journal.state(), now);
                // After a look that found nothing, the next append is worth a prompt one; but a
                // busy topic without a schema must not cause a look for each of its commits.
                watching = self.is_eager || (!waiting && !watching);
                next_look = now
                    + if watching && !waiting {
                        IDLE_TICK
                    } else {
                        TICK
                    };
            }
            self.start_jobs(&journal.state());
            self.answer_flushes();

            tokio::select! {
                command = commands.recv() => {
                    match command {
                        Some(Command::Flush { topic, persistence, reply }) => {
                            self.begin_flush(&journal.state(), topic.as_deref(), persistence, reply);
                        }
                        Some(Command::Look) => {}
                        Some(Command::Close) | None => return self.jobs.shutdown().await,
                    }
                    next_look = now;
                }
                Some(ended) = self.jobs.join_next() => {
                    let (partitions, log_bytes, result) =
                        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()));
                    self.job_log_bytes -= log_bytes;
                    let state = journal.state();
                    for &partition in &partitions {
                        self.end_job(&state, partition, &result);
                    }
                    if let (Ok(()), Some(partition)) = (result, partitions.first()) {
                        self.note_success(&state, partition.topic);
                    }
                }
                () = journal.watchers().any_appended(), if watching => next_look = now,
                () = tokio::time::sleep_until(next_look.into()) => {}
            }
        }
    }

    /// Queues the partitions that are due. Says whether any partition has work left.
    fn look(&mut self, state: &State, now: Instant) -> bool {
        let has_table = |id| {
            state
                .stored_topic(id)
                .is_some_and(|topic| topic.table.is_some())
        };
        self.topics.retain(|id, _| has_table(*id));
        self.slots
            .retain(|id, slot| matches!(slot.stage, Stage::Running { .. }) || has_table(id.topic));
        self.shared.failures.lock().retain(|id, _| has_table(*id));
        self.shared.formats.lock().retain(|id, _| has_table(*id));
        self.shared.inherited.lock().retain(|id, _| has_table(*id));
        for flush in &mut self.flushes {
            flush.goals.retain(|id, _| has_table(id.topic));
        }
        let doubted = std::mem::take(&mut *self.shared.doubted.lock());
        for topic in doubted.into_iter().filter_map(|id| state.stored_topic(id)) {
            for (id, partition) in topic.each_partition() {
                if let Some(slot) = self.slots.get_mut(&id) {
                    slot.checked &= !partition.lake.has_files();
                }
            }
        }
        let seat = state.roster().seat(self.shared.journal.instance());
        let tables = state.stored_topics().filter(|topic| topic.table.is_some());
        tables.fold(false, |waiting, topic| {
            self.look_at(topic, seat, now) | waiting
        })
    }

    fn look_at(&mut self, topic: &Topic, seat: Option<Seat>, now: Instant) -> bool {
        let format = self.shared.likely_format(topic);
        let interval = self.shared.settings.flush_interval(format);
        let quiet = self
            .topics
            .entry(topic.id)
            .or_insert_with(|| Quiet::new(interval, now));
        quiet.flush_interval = interval;
        let end = topic
            .partitions
            .iter()
            .map(|partition| topic.lake_end(partition))
            .sum();
        let mut waiting = topic.lake_lag() > 0;
        let mut all_due = topic.deleted || (waiting && quiet.is_due(end, now));
        // One commit serves them all, so none waits for a later one.
        if format == LakeFormat::Iceberg && waiting {
            all_due |= topic.each_partition().any(|(id, partition)| {
                self.slots.get(&id).is_some_and(|slot| {
                    let has_more =
                        topic.lake_end(partition) > slot.goal.max(partition.lake.next_offset);
                    has_more
                        && slot
                            .waiting_since
                            .is_some_and(|since| now - since >= interval)
                })
            });
        }

        for (id, partition) in topic.each_partition() {
            // A flush writes other brokers' partitions too, which is harmless.
            let is_ours = seat.is_some_and(|seat| seat.has(id));
            let unwritten = || Slot {
                checked: !partition.lake.has_files() || !is_ours,
                ..Slot::default()
            };
            let slot = self.slots.entry(id).or_insert_with(unwritten);
            let (next, end) = (partition.lake.next_offset, topic.lake_end(partition));
            // What an earlier goal covers is already on its way.
            if is_ours && end > next.max(slot.goal) {
                let waited = now - *slot.waiting_since.get_or_insert(now);
                let log_bytes = partition.log.bytes_from(next.max(slot.goal));
                if all_due || policy::is_ripe(waited, log_bytes, interval) {
                    // Whatever the next look finds has waited from now at the most.
                    (slot.goal, slot.waiting_since) = (end, Some(now));
                }
            } else {
                slot.waiting_since = None;
            }
            let free = match slot.stage {
                Stage::Idle => true,
                Stage::Failed { retry_at } => now >= retry_at,
                Stage::Queued | Stage::Running { .. } => false,
            };
            let due = next < slot.goal.min(end) || !slot.checked;
            if free && due {
                slot.stage = Stage::Queued;
                self.queue.push_back(id);
            }
            waiting |= due;
        }
        waiting
    }

    fn start_jobs(&mut self, state: &State) {
        while self.jobs.len() < MAX_JOBS
            && let Some(&id) = self.queue.front()
        {
            let backlog = |id| {
                let stored = state.stored_partition(id);
                let bytes = stored.map(|stored| stored.log.bytes_from(stored.lake.next_offset));
                bytes.unwrap_or(0).min(FULL_FILE_LOG_BYTES)
            };
            let mut log_bytes = backlog(id);
            if self.job_log_bytes + log_bytes > MAX_JOB_LOG_BYTES {
                return;
            }
            self.queue.pop_front();
            let mut partitions = vec![id];
            let topic = state.stored_topic(id.topic);
            if topic.is_some_and(|topic| self.shared.likely_format(topic) == LakeFormat::Iceberg) {
                // The topic's other partitions share the file, as far as they fit.
                let room = FULL_FILE_LOG_BYTES.min(MAX_JOB_LOG_BYTES - self.job_log_bytes);
                self.queue.retain(|&other| {
                    let joins = other.topic == id.topic && log_bytes + backlog(other) <= room;
                    if joins {
                        log_bytes += backlog(other);
                        partitions.push(other);
                    }
                    !joins
                });
            }
            let jobs: Vec<_> = partitions
                .iter()
                .filter_map(|id| self.new_job(*id))
                .collect();
            let partitions = jobs.iter().map(|job| job.partition).collect();
            let shared = self.shared.clone();
            self.job_log_bytes += log_bytes;
            self.jobs
                .spawn(async move { (partitions, log_bytes, job::run(&shared, jobs).await) });
        }
    }

    fn new_job(&mut self, partition: PartitionId) -> Option<Job> {
        let slot = self.slots.get_mut(&partition)?;
        slot.stage = Stage::Running {
            since: Instant::now(),
        };
        Some(Job {
            shared: self.shared.clone(),
            partition,
            goal: slot.goal,
            span: match self.is_eager {
                true => Span::OneBatch,
                false => Span::OneFile,
            },
            reads_footers: !std::mem::replace(&mut slot.checked, true),
        })
    }

    fn end_job(&mut self, state: &State, id: PartitionId, result: &Result<(), LakeError>) {
        let slot = self
            .slots
            .get_mut(&id)
            .expect("a running job keeps its slot");
        let Stage::Running { since: started } = std::mem::take(&mut slot.stage) else {
            unreachable!("only a job's end takes its slot out of running")
        };
        let topic = state
            .stored_topic(id.topic)
            .filter(|topic| topic.table.is_some());
        let (Some(topic), Some(partition)) = (topic, state.stored_partition(id)) else {
            return self
                .flushes
                .iter_mut()
                .for_each(|flush| flush.goals.retain(|other, _| other.topic != id.topic));
        };
        if let Err(failure) = result {
            slot.stage = Stage::Failed {
                retry_at: Instant::now() + RETRY_DELAY,
            };
            slot.checked = false;
            return self.note_failure(topic, failure);
        }

        let reached =
            |goal: i64| partition.lake.next_offset >= goal.min(topic.lake_owed(partition));
        if !reached(slot.goal.min(topic.lake_end(partition))) || !slot.checked {
            slot.stage = Stage::Queued;
            self.queue.push_back(id);
        }
        for flush in &mut self.flushes {
            // A job that began before the flush did has not checked the files for it.
            if flush
                .goals
                .get(&id)
                .is_some_and(|goal| reached(*goal) && started >= flush.began)
            {
                flush.goals.remove(&id);
            }
        }
    }

    fn note_success(&self, state: &State, topic: TopicId) {
        let Some(topic) = state.stored_topic(topic) else {
            return;
        };
        let mut failures = self.shared.failures.lock();
        let failed = |(id, _)| {
            self.slots
                .get(&id)
                .is_some_and(|slot| matches!(slot.stage, Stage::Failed { .. }))
        };
        if failures.contains_key(&topic.id) && !topic.each_partition().any(failed) {
            failures.remove(&topic.id);
            info!("the lake takes the records of {} again", topic.name);
        }
    }

    fn note_failure(&mut self, topic: &Topic, failure: &LakeError) {
        if self
            .shared
            .failures
            .lock()
            .insert(topic.id, failure.to_string())
            .is_none()
        {
            error!("the records of {} wait in the log: {failure}", topic.name);
        }
        for flush in self
            .flushes
            .iter_mut()
            .filter(|flush| flush.persistence != Persistence::KeepTrying)
        {
            let before = flush.goals.len();
            flush.goals.retain(|id, _| id.topic != topic.id);
            flush.complete &= flush.goals.len() == before;
        }
    }

    fn begin_flush(
        &mut self,
        state: &State,
        name: Option<&str>,
        persistence: Persistence,
        reply: oneshot::Sender<bool>,
    ) {
        let mut goals = HashMap::new();
        let wanted =
            |topic: &&Topic| topic.table.is_some() && name.is_none_or(|name| topic.name == name);
        for topic in state.stored_topics().filter(wanted) {
            for (id, partition) in topic.each_partition() {
                if topic.lake_hold(partition).is_none() && !partition.lake.has_files() {
                    continue;
                }
                // Even with nothing waiting it gets a job, which finds out if its files were removed.
                let slot = self.slots.entry(id).or_default();
                slot.checked = false;
                slot.goal = match persistence {
                    Persistence::LastTry => topic.lake_end(partition),
                    _ => topic.lake_owed(partition),
                };
                if let Stage::Failed { .. } = slot.stage {
                    slot.stage = Stage::Idle;
                }
                goals.insert(id, slot.goal);
            }
        }
        self.flushes.push(Flush {
            goals,
            began: Instant::now(),
            persistence,
            complete: true,
            reply,
        });
    }

    fn answer_flushes(&mut self) {
        let over = |flush: &mut Flush| flush.goals.is_empty() || flush.reply.is_closed();
        for flush in self.flushes.extract_if(.., over) {
            let _ = flush.reply.send(flush.complete);
        }
    }
}
