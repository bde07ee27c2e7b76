//! The lake writer: follows the log, and lands each committed record of a topic with a schema exactly once.
//!
//! Producers never wait for it. What it has not written yet stays in the log, not in memory.

mod download;
mod encoder;
mod format;
#[cfg_attr(not(feature = "iceberg"), path = "iceberg/absent.rs")]
mod iceberg;
mod job;
mod metadata_column;
mod parquet_file;
mod plain;
mod policy;
mod rejects;
mod scheduler;
mod store;
mod verify;

pub use download::download_table;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use lake_schema::Columns;
use parking_lot::Mutex;
use tokio::sync::{RwLock, mpsc, oneshot};

pub use format::LakeFormat;
pub(crate) use format::{LakeSettings, Partitioning, check_configs};
pub(crate) use metadata_column::check_metadata;
use scheduler::{Command, Persistence, Scheduler};
use store::TableName;
pub(crate) use store::{LakeStore, topic_of_table};

use crate::clock::now_ms;
use crate::journal::Journal;
use crate::monitoring::metrics::Histogram;
use crate::schemas::Schemas;
use crate::state::{Entry, Refusal, Topic, TopicId, check_topic_name};
use crate::storage::StorageError;

/// The read-only consumer group whose offsets are the lake's progress.
pub(crate) const LAKE_GROUP: &str = "__lake";

pub(crate) struct Lake {
    shared: Arc<Shared>,
    commands: mpsc::UnboundedSender<Command>,
}

/// What the scheduler, its jobs and the operator's commands all use.
struct Shared {
    journal: Journal,
    schemas: Arc<Schemas>,
    store: LakeStore,
    settings: LakeSettings,
    /// The format that each topic's table was found to have, or was begun in.
    formats: Mutex<HashMap<TopicId, format::Choice>>,
    /// The topics of which a partition has missed rows in the lake, until the others are queued too.
    doubted: Mutex<HashSet<TopicId>>,
    iceberg: iceberg::Tables,
    iceberg_commit_seconds: Histogram,
    /// Jobs share it; moving or deleting a table's files takes it alone.
    files: RwLock<()>,
    /// The columns of the files that earlier topics of the same name left in each topic's folder.
    inherited: Mutex<HashMap<TopicId, Arc<[Columns]>>>,
    /// Why each failing topic's last write failed.
    failures: Mutex<HashMap<TopicId, String>>,
    /// The same for compaction, and for the sweep.
    upkeep_failures: Mutex<[HashMap<TopicId, String>; 2]>,
}

/// Why a write to the lake failed. Every one is worth trying again.
#[derive(Debug, thiserror::Error)]
enum LakeError {
    #[error("cannot {action} {path}: {cause}")]
    Store {
        action: &'static str,
        path: String,
        cause: object_store::Error,
    },
    #[error("{path} was not written by lake, or is damaged: {reason}")]
    Foreign { path: String, reason: String },
    #[error(
        "{0} holds other records than the log does, as after the log is restored from a backup; \
         `lake rebuild` sets the table aside and writes it from the log"
    )]
    Diverged(String),
    #[error(
        "the schema does not fit the files that an earlier topic left in its folder: {0}; \
         `lake rebuild` sets them aside"
    )]
    Inherited(lake_schema::ColumnConflict),
    #[error("{0}")]
    Schema(String),
    #[error("{0}")]
    Mismatch(String),
    #[error("cannot encode Parquet: {0}")]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error("cannot build a column: {0}")]
    Arrow(#[from] arrow_schema::ArrowError),
    #[error("a stored batch is unreadable: {0}")]
    Batch(#[from] lake_wire::batch::BatchError),
    #[error(transparent)]
    Log(#[from] StorageError),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// What [`Lake::rebuild`] did.
pub(crate) struct Rebuilding {
    pub(crate) set_aside: Option<String>,
    pub(crate) dropped_offsets: i64,
    pub(crate) compacted: bool,
}

impl Lake {
    /// The lake, and the task that does its writing.
    pub(crate) fn new(
        journal: Journal,
        schemas: Arc<Schemas>,
        store: LakeStore,
        settings: LakeSettings,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let shared = Arc::new(Shared {
            journal,
            schemas,
            store,
            settings,
            formats: Mutex::default(),
            doubted: Mutex::default(),
            iceberg: Default::default(),
            iceberg_commit_seconds: Histogram::default(),
            upkeep_failures: Mutex::default(),
            files: RwLock::default(),
            inherited: Default::default(),
            failures: Mutex::default(),
        });
        let (commands, inbox) = mpsc::unbounded_channel();
        let scheduler = Scheduler::new(shared.clone());
        (Self { shared, commands }, scheduler.run(inbox))
    }

    /// The task that merges the small files of Iceberg tables, and deletes what they no longer need.
    pub(crate) fn upkeep(&self) -> impl Future<Output = ()> + use<> {
        iceberg::keep_up(self.shared.clone())
    }

    /// The format that a topic's table is known to have, and the one that its settings ask for.
    pub(crate) fn formats(&self, topic: &Topic) -> (LakeFormat, LakeFormat) {
        let wanted = self.shared.settings.wanted(topic.settings.configs());
        (self.shared.likely_format(topic), wanted)
    }

    /// The format of the table of this name, which need not exist. Waits little for the lake.
    pub(crate) async fn format_of(&self, name: &str) -> LakeFormat {
        let found = tokio::time::timeout(store::CHECK_TIMEOUT, self.shared.find_format(name)).await;
        let state = self.shared.journal.state();
        match (found, state.topic_named(name)) {
            (Ok(Ok(Some(format))), _) => format,
            (_, Ok(topic)) => self.shared.likely_format(topic),
            _ => self.shared.settings.format,
        }
    }

    /// How long new rows took from their encoded files to being visible in an Iceberg table.
    pub(crate) fn iceberg_commit_seconds(&self) -> &Histogram {
        &self.shared.iceberg_commit_seconds
    }

    pub(crate) fn location(&self) -> String {
        self.shared.store.location()
    }

    /// The same, as it reads from any working directory.
    pub(crate) fn absolute_location(&self) -> String {
        self.shared.store.absolute_location()
    }

    pub(crate) fn failure(&self, topic: TopicId) -> Option<String> {
        let of_writing = self.shared.failures.lock().get(&topic).cloned();
        of_writing.or_else(|| {
            let of_upkeep = self.shared.upkeep_failures.lock();
            of_upkeep.iter().find_map(|all| all.get(&topic).cloned())
        })
    }

    /// Waits until what is stored now is in the lake, through any failures, for up to `timeout`.
    pub(crate) async fn flush(
        &self,
        topic: Option<String>,
        timeout: Duration,
    ) -> Result<(), String> {
        let flushed = self.request_flush(topic.clone(), Persistence::KeepTrying);
        match tokio::time::timeout(timeout, flushed).await {
            Ok(true) => Ok(()),
            _ => Err(self.explain_lag(topic.as_deref())),
        }
    }

    /// Writes everything that is stored now, giving up on a topic at its first failure.
    pub(crate) async fn flush_once(&self) -> Result<(), String> {
        self.flush_all(Persistence::TryOnce).await
    }

    /// The same, but for what lies behind an open transaction, which stays for the next start.
    pub(crate) async fn flush_last(&self) -> Result<(), String> {
        self.flush_all(Persistence::LastTry).await
    }

    /// Ends the writing task, abandoning the files that it has not finished.
    pub(crate) fn close(&self) {
        let _ = self.commands.send(Command::Close);
    }

    /// Deletes the topic of this name, and every file of its table. Gives the number of files.
    pub(crate) async fn purge(&self, name: &str) -> Result<u64, String> {
        let Shared {
            journal,
            store,
            files,
            ..
        } = &*self.shared;
        let own_folder =
            check_topic_name(name).and_then(|()| journal.state().folders().check(name));
        own_folder.map_err(|refusal| refusal.to_string())?;
        self.check_alone()?;
        let _alone = files.write().await;
        let named = |topic: &&Topic| topic.name == name;
        let topics: Vec<_> = journal
            .state()
            .stored_topics()
            .filter(named)
            .map(|topic| topic.id)
            .collect();
        let entries = topics
            .iter()
            .flat_map(|&topic| [Entry::DeleteTopic { topic }, Entry::DropTable { topic }]);
        journal
            .submit(entries)
            .await
            .map_err(|refusal| refusal.to_string())?;
        let mut deleted = 0;
        for table in TableName::both(name) {
            let both = async {
                let plain = store.delete_table(&table).await?;
                Ok(plain + iceberg::delete_table(&self.shared, &table).await?)
            };
            deleted += both.await.map_err(|error: LakeError| error.to_string())?;
        }
        let freed = journal.commit(Entry::FreeFolder(name.into())).await;
        freed.map_err(|refusal| refusal.to_string())?;
        match (deleted, topics.len()) {
            (0, 0) => Err(format!(
                "there is no topic {name}, and the lake holds no files of one"
            )),
            _ => Ok(deleted),
        }
    }

    /// Moves a topic's files aside and starts its table again, under the schema that it should have.
    pub(crate) async fn rebuild(&self, name: &str) -> Result<Rebuilding, String> {
        let Shared {
            journal,
            schemas,
            store,
            files,
            inherited,
            ..
        } = &*self.shared;
        self.check_alone()?;
        let _alone = files.write().await;
        let topic = journal
            .state()
            .topic_named(name)
            .map_err(|_| format!("there is no topic {name}"))?
            .id;
        if let Some(problem) = schemas.folder_problem() {
            return Err(problem);
        }
        let schema = schemas
            .fresh(name)
            .await?
            .ok_or_else(|| format!("topic {name} has no schema"))?;

        let suffix = format!("@before-{}", now_ms());
        let mut set_aside = None;
        for table in TableName::both(name) {
            let both = async {
                let plain = store.set_aside(&table, &suffix).await?;
                Ok(plain.or(iceberg::set_aside(&self.shared, &table, &suffix).await?))
            };
            let moved = both.await.map_err(|error: LakeError| error.to_string())?;
            set_aside = set_aside.or(moved);
        }
        inherited.lock().remove(&topic);
        // A deleted topic of the same name may still be landing in this folder.
        self.shared.formats.lock().clear();
        let restarted = journal.commit(Entry::RestartTable { topic, schema }).await;
        restarted.map_err(|refusal| refusal.to_string())?;
        let _ = self.commands.send(Command::Look);
        // Its subjects or its files may have changed while the old table was moved.
        let settled = schemas.turn().await.settle(topic).await;
        settled.map_err(|refusal| refusal.to_string())?;

        let state = journal.state();
        let partitions = state
            .stored_topic(topic)
            .into_iter()
            .flat_map(|topic| &topic.partitions);
        Ok(Rebuilding {
            set_aside,
            compacted: partitions
                .clone()
                .any(|each| each.log.compaction.clean_offset > 0),
            dropped_offsets: partitions.map(|each| each.lake.next_offset).sum(),
        })
    }

    /// Writes a partition's next file at once, with no scheduler.
    #[cfg(test)]
    pub(crate) async fn write_next(
        &self,
        partition: crate::state::PartitionId,
        one_batch: bool,
    ) -> Result<(), String> {
        let job = job::Job {
            shared: self.shared.clone(),
            partition,
            goal: i64::MAX,
            span: if one_batch {
                job::Span::OneBatch
            } else {
                job::Span::OneFile
            },
            reads_footers: false,
        };
        let done = job::run(&self.shared, vec![job]).await;
        done.map_err(|failure| failure.to_string())
    }

    /// Nothing here can keep another broker from adding a file to a table that is being moved.
    fn check_alone(&self) -> Result<(), String> {
        match self
            .shared
            .journal
            .seat()
            .is_some_and(|seat| seat.is_alone())
        {
            true => Ok(()),
            false => Err(
                "other brokers may be writing this table: stop all but one, and try again".into(),
            ),
        }
    }

    async fn flush_all(&self, persistence: Persistence) -> Result<(), String> {
        match self.request_flush(None, persistence).await {
            true => Ok(()),
            false => Err(self.explain_lag(None)),
        }
    }

    async fn request_flush(&self, topic: Option<String>, persistence: Persistence) -> bool {
        let (reply, flushed) = oneshot::channel();
        let _ = self.commands.send(Command::Flush {
            topic,
            persistence,
            reply,
        });
        flushed.await.unwrap_or(false)
    }

    fn explain_lag(&self, name: Option<&str>) -> String {
        let state = self.shared.journal.state();
        let topics = || {
            state
                .stored_topics()
                .filter(|topic| name.is_none_or(|name| topic.name == name))
        };
        let lag: i64 = topics().map(Topic::lake_lag).sum();
        let held_back = |topic: &Topic| {
            let waits = |partition| topic.lake_owed(partition) > topic.lake_end(partition);
            let (id, open) = state
                .transactions()
                .oldest_open_in(topic)
                .filter(|_| topic.partitions.iter().any(waits))?;
            let seconds = (open.times_out_at() - now_ms()).max(0) / 1000;
            Some(format!(
                "they lie behind the open transaction of {id:?}, which times out in {seconds} s"
            ))
        };
        let cause = topics()
            .find_map(|topic| self.failure(topic.id))
            .or_else(|| topics().find_map(held_back));
        format!(
            "{lag} record(s) are stored, but not yet in the lake: {}",
            cause.as_deref().unwrap_or("it is still writing")
        )
    }
}
