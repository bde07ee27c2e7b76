//! Shows the schema files as read-only subjects of the registry. Each new text is a new version.

use std::collections::{BTreeMap, BTreeSet};

use lake_schema::{Document, Format, Part, SchemaError, SchemaSource};
use tracing::warn;

use crate::state::{Reference, RegisteredSchema, Registry, RegistryChange, Version};

/// The files that describe keys and values, by subject.
pub(super) type FileSubjects = BTreeMap<String, Document>;

/// The subject of a topic's keys or values, under Confluent's default naming.
pub(super) fn subject_of(topic: &str, part: Part) -> String {
    format!("{topic}-{part}")
}

pub(crate) fn topic_of(subject: &str) -> Option<&str> {
    let topic = subject
        .strip_suffix("-key")
        .or(subject.strip_suffix("-value"));
    topic.filter(|topic| crate::state::check_topic_name(topic).is_ok())
}

pub(super) fn of_files(described: Vec<(String, SchemaSource)>) -> FileSubjects {
    let mut subjects = FileSubjects::new();
    for (topic, source) in described {
        for part in Part::BOTH {
            if let Some(file) = &source.part(part).file {
                subjects.insert(subject_of(&topic, part), file.registered_form());
            }
        }
    }
    subjects
}

/// Makes `registry` show these files and no others, and gives the changes that did it.
pub(super) fn show(files: &FileSubjects, registry: &mut Registry) -> Vec<RegistryChange> {
    let mut draft = Draft {
        registry,
        changes: Vec::new(),
        shown: BTreeMap::new(),
    };
    for (subject, file) in files {
        if let Err(error) = draft.show(subject, file.clone(), true) {
            warn!("the registry cannot show {subject}: {error}");
        }
    }
    let stale = draft.registry.all_versions().filter(|(subject, version)| {
        version.from_file && !version.deleted && !draft.shown.contains_key(*subject)
    });
    for subject in BTreeSet::from_iter(stale.map(|(subject, _)| subject.to_owned())) {
        let versions = draft.registry.live(&subject).filter(|one| one.from_file);
        let versions = versions.map(|version| version.number).collect();
        draft.change(RegistryChange::Delete {
            subject,
            versions,
            permanent: false,
        });
    }
    draft.changes
}

struct Draft<'a> {
    registry: &'a mut Registry,
    changes: Vec<RegistryChange>,
    shown: BTreeMap<String, Version>,
}

impl Draft<'_> {
    /// Shows a file, after those that it imports, each of which is a subject named by its path.
    fn show(
        &mut self,
        subject: &str,
        file: Document,
        is_top: bool,
    ) -> Result<Version, SchemaError> {
        if let Some(version) = self.shown.get(subject) {
            return Ok(*version);
        }
        // JSON Schemas may refer to one another in a circle, so the top one lists them all.
        let lists_imports = is_top || file.format() != Format::JsonSchema;
        let (mut schema, imports) = RegisteredSchema::of(file)?;
        for import in imports.into_iter().filter(|_| lists_imports) {
            let path = import.path().to_owned();
            let version = self.show(&path, import, false)?;
            schema.references.push(Reference {
                name: path.clone(),
                subject: path,
                version: version.number,
                id: version.id,
            });
        }
        let latest = |draft: &Self| draft.registry.live(subject).next_back();
        let id = self.registry.id_of(&schema);
        if !latest(self).is_some_and(|latest| latest.from_file && Some(latest.id) == id) {
            self.change(RegistryChange::Add {
                subject: subject.into(),
                schema: schema.into(),
                from_file: true,
            });
        }
        let version = latest(self).expect("the subject has just been given a version");
        self.shown.insert(subject.into(), version);
        Ok(version)
    }

    fn change(&mut self, change: RegistryChange) {
        self.registry.apply(change.clone());
        self.changes.push(change);
    }
}
