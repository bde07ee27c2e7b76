//! Keeps each topic's schema in step with the schema files, the registry and the topic's configs.
//!
//! The journal holds the schema that is in force; the files only propose one. So a broken,
//! missing or unreachable file never leaves a running broker's topic unvalidated.

mod location;
mod proposal;
pub(crate) mod subjects;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lake_schema::{Part, SchemaSource, TopicSchema};
use parking_lot::{Mutex, RwLock};
use tracing::{error, info, warn};

pub use location::read_schema_folder;
pub(crate) use location::{SchemaFiles, SchemaLocation};
use proposal::{Moment, Standing, compile};
use subjects::FileSubjects;

use crate::Error;
use crate::journal::{Journal, Premise};
use crate::state::{
    Configs, Entry, NewSchema, Refusal, Registry, RegistryChange, SchemaVersion, State, Table,
    Topic, TopicId, TopicSettings, check_topic_name,
};
use crate::task::blocking;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How many compiled schemas are kept.
const COMPILED: usize = 4096;
/// How many of a topic's earlier schemas a client is given to read old records with.
const EARLIER_SCHEMAS: usize = 16;
/// How many Protobuf messages a topic's keys or values may be, besides each schema's main one.
const MAX_MESSAGES: usize = 64;

pub(crate) struct Schemas {
    journal: Journal,
    location: SchemaLocation,
    /// The files as they last loaded.
    files: RwLock<Arc<SchemaFiles>>,
    /// Until all of them have been put in force.
    files_are_new: AtomicBool,
    broken: RwLock<Option<Broken>>,
    /// By topic name, why its wanted schema is not the one in force.
    not_applied: Mutex<BTreeMap<String, String>>,
    compiled: quick_cache::sync::Cache<(TopicId, SchemaVersion), Arc<TopicSchema>>,
    /// The files that the registry shows. Whoever changes a schema holds this alone, from reading
    /// the state until the change is applied; those who create topics share it.
    turn: tokio::sync::RwLock<Option<FileSubjects>>,
}

/// Why the files do not load now.
struct Broken {
    reason: String,
    /// The files' names without their extensions. A topic among these is meant to have a schema.
    stems: Vec<String>,
}

/// The entries that put the wanted schemas in force, and by topic why some cannot be.
#[derive(Default)]
struct Plan {
    entries: Vec<Entry>,
    problems: BTreeMap<String, String>,
}

/// The sole right to change schemas and the registry.
pub(crate) struct Turn<'a> {
    /// The lock keeps out this broker's other changes, and this those of other brokers.
    premise: Mutex<Premise>,
    schemas: &'a Schemas,
    shown: tokio::sync::RwLockWriteGuard<'a, Option<FileSubjects>>,
}

impl Schemas {
    pub(crate) fn new(journal: Journal, location: SchemaLocation, files: SchemaFiles) -> Self {
        warn_of_unused(&files);
        Self {
            journal,
            location,
            files: RwLock::new(files.into()),
            files_are_new: true.into(),
            broken: RwLock::default(),
            not_applied: Mutex::default(),
            compiled: quick_cache::sync::Cache::new(COMPILED),
            turn: Default::default(),
        }
    }

    pub(crate) fn location(&self) -> String {
        self.location.describe()
    }

    /// The topics that the files describe, each with its schema.
    pub(crate) fn described(&self) -> Vec<(String, SchemaSource)> {
        let topics = self.files.read().folder.topics();
        let state = self.journal.state();
        let with_schema =
            |topic: String| Some((topic.clone(), self.on_file(&state, &topic).ok()??));
        topics.into_iter().filter_map(with_schema).collect()
    }

    /// The schema that records sent to this name must fit, whether or not the topic exists yet.
    pub(crate) fn source_for(&self, name: &str) -> Result<Option<SchemaSource>, String> {
        let state = self.journal.state();
        let Ok(topic) = state.topic_named(name) else {
            return self.standing(&state, name).wanted(state.registry());
        };
        let with_earlier = |table: &Table| {
            let earlier = table.earlier().take(EARLIER_SCHEMAS).collect();
            SchemaSource::clone(table.latest()).with_earlier(earlier)
        };
        let table = topic.table.as_ref().filter(|table| table.in_force());
        Ok(table.map(with_earlier))
    }

    /// The schema of a topic that is about to be created, and a guard to hold until it is.
    pub(crate) async fn for_new_topic(
        &self,
        name: &str,
        configs: &Configs,
    ) -> (Option<Box<NewSchema>>, impl Send + use<'_>) {
        let guard = self.turn.read().await;
        let on_file = self.on_file(&self.journal.state(), name);
        let standing = Standing::of_new_topic(name, &configs.clone().into(), on_file);
        let registry = self.registry();
        let schema = blocking(move || standing.fresh(&registry)).await;
        let schema = schema.unwrap_or_else(|reason| {
            self.not_applied.lock().insert(name.into(), reason);
            None
        });
        if let (None, Some(file)) = (&schema, self.near_miss(name)) {
            warn!("topic {name} has no schema, though its name is close to {file}");
        }
        (schema, guard)
    }

    /// A file that looks meant for a topic which has none.
    pub(crate) fn near_miss(&self, name: &str) -> Option<String> {
        check_topic_name(name).ok()?;
        self.files.read().folder.near_miss(name)
    }

    /// The schema that a topic should have, with no columns but its own.
    pub(crate) async fn fresh(&self, name: &str) -> Result<Option<Box<NewSchema>>, String> {
        let (standing, registry) = (self.standing(&self.journal.state(), name), self.registry());
        blocking(move || standing.fresh(&registry)).await
    }

    /// The schema that a topic's new records must fit.
    pub(crate) fn in_force(
        &self,
        topic: &Topic,
    ) -> Result<(SchemaVersion, Option<Arc<TopicSchema>>), Refusal> {
        if topic.schema().is_none_or(|source| source.is_empty())
            && let Some(reason) = self.problem(&topic.name)
        {
            return Err(Refusal::BrokenSchema(reason));
        }
        let Some(table) = topic.table.as_ref().filter(|table| table.in_force()) else {
            return Ok((SchemaVersion::NONE, None));
        };
        let version = table.latest_version();
        let schema = self.compiled(topic.id, table, version);
        Ok((version, Some(schema.map_err(Refusal::BrokenSchema)?)))
    }

    /// One of the schemas that `table` has.
    pub(crate) fn compiled(
        &self,
        topic: TopicId,
        table: &Table,
        version: SchemaVersion,
    ) -> Result<Arc<TopicSchema>, String> {
        let compile = || compile(&table.schema(version)).map(Arc::new);
        self.compiled.get_or_insert_with(&(topic, version), compile)
    }

    pub(crate) fn registry(&self) -> Arc<Registry> {
        self.journal.state().registry().clone()
    }

    /// Why the files as a whole do not load.
    pub(crate) fn folder_problem(&self) -> Option<String> {
        self.broken
            .read()
            .as_ref()
            .map(|broken| broken.reason.clone())
    }

    /// Why the file of this topic is not the schema in force.
    pub(crate) fn problem(&self, name: &str) -> Option<String> {
        let names_topic = |stem: &String| {
            stem.strip_prefix(name)
                .is_some_and(|rest| ["", "-key", "-value"].contains(&rest))
        };
        match &*self.broken.read() {
            Some(broken) if broken.stems.iter().any(names_topic) => Some(broken.reason.clone()),
            _ => self.not_applied.lock().get(name).cloned(),
        }
    }

    /// Puts the files in force as the broker starts.
    pub(crate) async fn start(&self) -> Result<(), Error> {
        let has_file = |(name, _): &(String, String)| {
            !matches!(self.on_file(&self.journal.state(), name), Ok(None))
        };
        loop {
            let mut turn = self.turn().await;
            let (plan, files) = self.plan_all(&turn.shown, Moment::Start).await;
            if let Some((_, reason)) = plan.problems.into_iter().find(has_file) {
                return Err(Error::Schema(reason));
            }
            match turn.commit(plan.entries).await {
                Err(Refusal::Overtaken) if self.journal.seat().is_some() => continue,
                committed => committed?,
            }
            *turn.shown = Some(files);
            self.files_are_new.store(false, Ordering::Relaxed);
            return Ok(());
        }
    }

    /// Applies each change to the files, for as long as the broker runs.
    pub(crate) async fn follow(self: Arc<Self>) {
        let mut seen = self.files.read().listing.clone();
        let mut settled_epoch = None;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let listing = self.location.list().await;
            if listing.as_ref().ok() != Some(&seen) || self.broken.read().is_some() {
                seen = listing.clone().unwrap_or(seen);
                self.reload(listing.map(|_| ()), &seen).await;
                settled_epoch = None;
            }
            let epoch = self.journal.state().topics_epoch();
            if settled_epoch != Some(epoch) || !self.not_applied.lock().is_empty() {
                settled_epoch = self.turn().await.settle_all().await.ok().map(|()| epoch);
            }
        }
    }

    /// Waits for the right to change schemas.
    pub(crate) async fn turn(&self) -> Turn<'_> {
        let shown = self.turn.write().await;
        // A holder that was cancelled may have left its entries in the queue.
        let _ = self.journal.submit([]).await;
        // If this fails, so does the commit.
        let _ = self.journal.catch_up().await;
        Turn {
            premise: Premise::schemas(&self.journal.state()).into(),
            schemas: self,
            shown,
        }
    }

    /// The entry that a change to the registry needs for its subject's topic, or why that topic
    /// could not take it.
    pub(crate) async fn consequence(
        &self,
        change: RegistryChange,
    ) -> Result<Option<Entry>, String> {
        let Some(topic) = change.subject().and_then(subjects::topic_of) else {
            return Ok(None);
        };
        let (standing, registry) = (self.standing(&self.journal.state(), topic), self.registry());
        blocking(move || {
            let mut registry = Registry::clone(&registry);
            registry.apply(change);
            standing.change(&registry, Moment::Running)
        })
        .await
    }

    async fn reload(&self, listed: Result<(), Error>, listing: &[object_store::ObjectMeta]) {
        let loaded = async {
            listed?;
            self.location.read(listing.to_vec()).await
        };
        match loaded.await {
            Ok(files) => {
                warn_of_unused(&files);
                let mut turn = self.turn().await;
                *self.files.write() = files.into();
                self.files_are_new.store(true, Ordering::Relaxed);
                // A topic with no schema yet refuses writes until the mended file is in force.
                if turn.settle_all().await.is_ok() {
                    *self.broken.write() = None;
                }
            }
            Err(failure) => {
                let reason = failure.to_string();
                if self.folder_problem().as_ref() != Some(&reason) {
                    error!("{reason}; the last good schemas stay in force");
                }
                let stems = listing
                    .iter()
                    .filter_map(|file| file.location.as_ref().rsplit_once('.'));
                let stems = stems.map(|(stem, _)| stem.to_owned()).collect();
                *self.broken.write() = Some(Broken { reason, stems });
            }
        }
    }

    /// A plan for every topic and subject, and the files that the registry shows after it.
    async fn plan_all(&self, shown: &Option<FileSubjects>, at: Moment) -> (Plan, FileSubjects) {
        let files = subjects::of_files(self.described());
        let are_shown;
        let standings: Vec<_> = {
            let state = self.journal.state();
            are_shown = match self.journal.is_shared() {
                true => {
                    !self.files_prevail(&state)
                        || files.is_empty() && self.keeps_stored_files(&state)
                }
                false => shown.as_ref() == Some(&files),
            };
            let topics = state.topics();
            topics
                .map(|topic| self.standing(&state, &topic.name))
                .collect()
        };
        let mut registry = self.registry();
        blocking(move || {
            let mut plan = Plan::default();
            if !are_shown {
                let changes = subjects::show(&files, Arc::make_mut(&mut registry));
                plan.entries
                    .extend(changes.into_iter().map(Entry::Registry));
            }
            for standing in standings {
                plan.add(&standing, &registry, at);
            }
            (plan, files)
        })
        .await
    }

    fn standing(&self, state: &State, name: &str) -> Standing {
        let on_file = self.on_file(state, name);
        match state.topic_named(name) {
            Ok(topic) => Standing::of(topic, on_file),
            Err(_) => Standing::of_new_topic(name, &TopicSettings::from(Configs::new()), on_file),
        }
    }

    /// Whether this broker's files are the cluster's. Beside other brokers they are so only as they
    /// load, or one with older files would keep putting those back.
    fn files_prevail(&self, state: &State) -> bool {
        state.roster().len() <= 1 || self.files_are_new.load(Ordering::Relaxed)
    }

    /// Whether a topic that has no file here keeps the one that it was given. This broker may be on
    /// an empty disk, or the others may still have the file.
    fn keeps_stored_files(&self, state: &State) -> bool {
        self.journal.is_shared() && (state.roster().len() > 1 || self.location.is_absent())
    }

    fn on_file(&self, state: &State, name: &str) -> Result<Option<SchemaSource>, String> {
        let exists = |other: &str| other == name || state.topic_named(other).is_ok();
        let own = self.files.read().folder.schema_for(name, exists);
        let own = own.map_err(|error| error.to_string())?;
        let defers = match own {
            Some(_) => !self.files_prevail(state),
            None => self.keeps_stored_files(state),
        };
        let stored = state.topic_named(name).ok().and_then(Topic::schema);
        let stored = stored.filter(|source| defers && proposal::has_file(source));
        Ok(stored.map(|source| SchemaSource::clone(source)).or(own))
    }
}

impl Turn<'_> {
    /// Gives one topic the schema that it should have. Why it cannot shows in its status.
    pub(crate) async fn settle(&self, topic: TopicId) -> Result<(), Refusal> {
        let (name, plan) = self.plan(topic, None).await?;
        self.commit(plan.entries).await?;
        let mut not_applied = self.schemas.not_applied.lock();
        report(&plan.problems, &not_applied);
        not_applied.remove(&name);
        not_applied.extend(plan.problems);
        Ok(())
    }

    /// Gives a topic's table the columns of one more Protobuf message, if it can take them.
    pub(crate) async fn adopt_message(&self, topic: TopicId, part: Part, name: &str) {
        let messages = || {
            let state = self.schemas.journal.state();
            Some(state.topic(topic).ok()?.schema()?.part(part).messages.len())
        };
        if messages().is_some_and(|count| count < MAX_MESSAGES)
            && let Ok((_, plan)) = self.plan(topic, Some((part, name.into()))).await
        {
            // If this fails, the record is refused as it was.
            let _ = self.commit(plan.entries).await;
        }
    }

    /// Stores entries together, and gives the first refusal among them.
    pub(crate) async fn commit(&self, entries: Vec<Entry>) -> Result<(), Refusal> {
        let journal = self.schemas.journal.given(*self.premise.lock());
        let outcomes = journal.submit(entries).await?;
        *self.premise.lock() = Premise::schemas(&journal.state());
        outcomes
            .into_iter()
            .try_for_each(|outcome| outcome.map(drop))
    }

    async fn plan(
        &self,
        topic: TopicId,
        new_message: Option<(Part, String)>,
    ) -> Result<(String, Plan), Refusal> {
        let mut standing = {
            let state = self.schemas.journal.state();
            self.schemas.standing(&state, &state.topic(topic)?.name)
        };
        standing.new_message = new_message;
        let registry = self.schemas.registry();
        let planned = blocking(move || {
            let mut plan = Plan::default();
            plan.add(&standing, &registry, Moment::Running);
            (standing.name, plan)
        });
        Ok(planned.await)
    }

    async fn settle_all(&mut self) -> Result<(), Refusal> {
        let (plan, files) = self.schemas.plan_all(&self.shown, Moment::Running).await;
        self.commit(plan.entries).await?;
        *self.shown = Some(files);
        self.schemas
            .files_are_new
            .fetch_and(!plan.problems.is_empty(), Ordering::Relaxed);
        // Only now: until its schema is applied, a topic that has a problem must refuse writes.
        let mut not_applied = self.schemas.not_applied.lock();
        report(&plan.problems, &not_applied);
        *not_applied = plan.problems;
        Ok(())
    }
}

impl Plan {
    fn add(&mut self, standing: &Standing, registry: &Registry, at: Moment) {
        let name = &standing.name;
        match standing.change(registry, at) {
            Ok(None) => {}
            Ok(Some(entry)) => {
                match &entry {
                    Entry::SetSchema {
                        schema: Some(schema),
                        ..
                    }
                    | Entry::ReplaceUnusedTable { schema, .. } => {
                        info!("topic {name} now has {}", schema.source.describe());
                    }
                    _ => warn!(
                        "topic {name} has no schema now: its new records are neither validated \
                         nor written to the lake"
                    ),
                }
                self.entries.push(entry);
            }
            Err(reason) => drop(self.problems.insert(name.clone(), reason)),
        }
    }
}

/// Logs the problems that are new.
fn report(problems: &BTreeMap<String, String>, known: &BTreeMap<String, String>) {
    for (name, reason) in problems {
        if known.get(name) != Some(reason) {
            error!("{reason}");
        }
    }
}

fn warn_of_unused(files: &SchemaFiles) {
    for file in files.folder.unused_files() {
        warn!("{file} lies among the schema files, but is not used as a schema");
    }
}
