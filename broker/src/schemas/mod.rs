//! Keeps each topic's schema in step with the schema files.
//!
//! The journal holds the schema that is in force; the files only propose one. So a broken,
//! missing or unreachable file never leaves a running broker's topic unvalidated.

mod location;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lake_schema::{SchemaSource, TopicSchema};
use parking_lot::{Mutex, RwLock};
use tracing::{error, info, warn};

pub use location::read_schema_folder;
pub(crate) use location::{SchemaFiles, SchemaLocation};

use crate::Error;
use crate::journal::Journal;
use crate::state::{Entry, NewSchema, Refusal, SchemaVersion, State, Topic, TopicId};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How many compiled schemas are kept.
const COMPILED: usize = 4096;

pub(crate) struct Schemas {
    journal: Journal,
    location: SchemaLocation,
    /// The files as they last loaded.
    files: RwLock<Arc<SchemaFiles>>,
    broken: RwLock<Option<Broken>>,
    /// By topic name, why its file is not the schema in force.
    not_applied: Mutex<BTreeMap<String, String>>,
    compiled: quick_cache::sync::Cache<(TopicId, SchemaVersion), Arc<TopicSchema>>,
}

/// Why the files do not load now.
struct Broken {
    reason: String,
    /// The files' names without their extensions. A topic among these is meant to have a schema.
    stems: Vec<String>,
}

impl Schemas {
    pub(crate) fn new(journal: Journal, location: SchemaLocation, files: SchemaFiles) -> Self {
        warn_of_unused(&files);
        Self {
            journal,
            location,
            files: RwLock::new(files.into()),
            broken: RwLock::default(),
            not_applied: Mutex::default(),
            compiled: quick_cache::sync::Cache::new(COMPILED),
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
        match state.topic_named(name) {
            Ok(topic) => Ok(topic.schema().map(|source| SchemaSource::clone(source))),
            Err(_) => self.on_file(&state, name),
        }
    }

    pub(crate) fn for_new_topic(&self, name: &str) -> Option<Box<NewSchema>> {
        let schema = self.fresh(name).unwrap_or_else(|reason| {
            self.not_applied.lock().insert(name.into(), reason);
            None
        });
        if let (None, Some(file)) = (&schema, self.files.read().folder.near_miss(name)) {
            warn!("topic {name} has no schema, though its name is close to {file}");
        }
        schema
    }

    /// The schema in a topic's file, with no columns but its own.
    pub(crate) fn fresh(&self, name: &str) -> Result<Option<Box<NewSchema>>, String> {
        let Some(source) = self.on_file(&self.journal.state(), name)? else {
            return Ok(None);
        };
        let columns = compile(&source)?.columns().clone();
        Ok(Some(Box::new(NewSchema { source, columns })))
    }

    /// The schema that a topic's new records must fit.
    pub(crate) fn in_force(
        &self,
        topic: &Topic,
    ) -> Result<(SchemaVersion, Option<Arc<TopicSchema>>), Refusal> {
        match topic.table.as_ref().filter(|table| table.in_force()) {
            Some(table) => {
                let version = table.latest_version();
                let schema = self.compiled(topic.id, version, table.latest());
                Ok((version, Some(schema.map_err(Refusal::BrokenSchema)?)))
            }
            None => match self.problem(&topic.name) {
                Some(reason) => Err(Refusal::BrokenSchema(reason)),
                None => Ok((SchemaVersion::NONE, None)),
            },
        }
    }

    pub(crate) fn compiled(
        &self,
        topic: TopicId,
        version: SchemaVersion,
        source: &SchemaSource,
    ) -> Result<Arc<TopicSchema>, String> {
        self.compiled
            .get_or_insert_with(&(topic, version), || compile(source).map(Arc::new))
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

    /// The entries that put the files in force. Only here does a missing file end a topic's schema.
    pub(crate) fn changes_at_start(&self) -> Result<Vec<Entry>, Error> {
        let state = self.journal.state();
        let mut entries = Vec::new();
        for topic in state.topics() {
            let schema = match self.proposal(&state, topic).map_err(Error::Schema)? {
                Proposal::Same => continue,
                Proposal::New(schema) => Some(schema),
                Proposal::Gone => {
                    warn!(
                        "{} no longer holds a schema for topic {}: its new records are neither \
                         validated nor written to the lake",
                        self.location(),
                        topic.name
                    );
                    None
                }
            };
            entries.push(Entry::SetSchema {
                topic: topic.id,
                schema,
            });
        }
        Ok(entries)
    }

    /// Applies each change to the files, for as long as the broker runs.
    pub(crate) async fn follow(self: Arc<Self>) {
        let mut seen = self.files.read().listing.clone();
        let mut settled_epoch = Some(self.journal.state().topics_epoch());
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let listing = self.location.list().await;
            if listing.as_ref().ok() != Some(&seen) || self.broken.read().is_some() {
                seen = listing.clone().unwrap_or(seen);
                self.reload(listing.map(|_| ()), &seen).await;
                settled_epoch = None;
            }
            let epoch = self.journal.state().topics_epoch();
            if settled_epoch != Some(epoch) {
                let applied = self.journal.submit(self.changes()).await.is_ok();
                settled_epoch = (applied && self.not_applied.lock().is_empty()).then_some(epoch);
            }
        }
    }

    async fn reload(&self, listed: Result<(), Error>, listing: &[object_store::ObjectMeta]) {
        let loaded = async {
            listed?;
            self.location.read(listing.to_vec()).await
        };
        match loaded.await {
            Ok(files) => {
                warn_of_unused(&files);
                *self.files.write() = files.into();
                // A topic with no schema yet refuses writes until the mended file is in force.
                if self.journal.submit(self.changes()).await.is_ok() {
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

    /// The entries that put changed files in force while the broker runs.
    fn changes(&self) -> Vec<Entry> {
        let state = self.journal.state();
        let (mut entries, mut not_applied) = (Vec::new(), BTreeMap::new());
        for topic in state.topics() {
            let reason = match self.proposal(&state, topic) {
                Ok(Proposal::Same) => continue,
                Ok(Proposal::New(schema)) => {
                    info!(
                        "topic {} now has the schema {}",
                        topic.name,
                        schema.source.describe()
                    );
                    entries.push(Entry::SetSchema {
                        topic: topic.id,
                        schema: Some(schema),
                    });
                    continue;
                }
                Ok(Proposal::Gone) => format!(
                    "the schema file of topic {} is gone; it applies until the broker restarts",
                    topic.name
                ),
                Err(reason) => reason,
            };
            if self.not_applied.lock().get(&topic.name) != Some(&reason) {
                error!("{reason}");
            }
            not_applied.insert(topic.name.clone(), reason);
        }
        *self.not_applied.lock() = not_applied;
        entries
    }

    fn proposal(&self, state: &State, topic: &Topic) -> Result<Proposal, String> {
        let source = match (self.on_file(state, &topic.name)?, topic.schema()) {
            (None, None) => return Ok(Proposal::Same),
            (None, Some(_)) => return Ok(Proposal::Gone),
            (Some(source), Some(current)) if source == **current => return Ok(Proposal::Same),
            (Some(source), _) => source,
        };
        let schema = compile(&source)?;
        let columns = match &topic.table {
            None => schema.columns().clone(),
            Some(table) => table.columns.evolve(schema.columns()).map_err(|conflict| {
                format!(
                    "{} does not fit the table of topic {name}: {conflict}. To start the table \
                     again under it, save it while the broker runs and then run `lake rebuild {name}`",
                    source.describe(),
                    name = topic.name
                )
            })?,
        };
        Ok(Proposal::New(Box::new(NewSchema { source, columns })))
    }

    fn on_file(&self, state: &State, name: &str) -> Result<Option<SchemaSource>, String> {
        let exists = |other: &str| other == name || state.topic_named(other).is_ok();
        self.files
            .read()
            .folder
            .schema_for(name, exists)
            .map_err(|error| error.to_string())
    }
}

/// What the files say of a topic, set against its schema in force.
enum Proposal {
    Same,
    New(Box<NewSchema>),
    Gone,
}

fn compile(source: &SchemaSource) -> Result<TopicSchema, String> {
    TopicSchema::compile(source).map_err(|error| error.to_string())
}

fn warn_of_unused(files: &SchemaFiles) {
    for file in files.folder.unused_files() {
        warn!("{file} lies among the schema files, but is not used as a schema");
    }
}
