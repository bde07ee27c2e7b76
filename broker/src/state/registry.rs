//! The Schema Registry's contents: schemas by id, and subjects with their versions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lake_schema::Document;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Registry {
    schemas: BTreeMap<u32, Arc<RegisteredSchema>>,
    /// No id is given twice, even once its schema is gone.
    last_id: u32,
    /// Oldest first, and never empty.
    subjects: BTreeMap<String, Vec<Version>>,
    /// Under `None`, the level of the subjects that have none of their own.
    levels: BTreeMap<Option<String>, CompatibilityLevel>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RegisteredSchema {
    pub(crate) document: Document,
    /// What clients are given.
    pub(crate) text: String,
    /// What tells it from other schemas, together with its references.
    pub(crate) canonical: String,
    pub(crate) references: Vec<Reference>,
}

/// A version of another subject, under the name by which a schema uses it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reference {
    pub(crate) name: String,
    pub(crate) subject: String,
    pub(crate) version: u32,
    pub(crate) id: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) number: u32,
    pub(crate) id: u32,
    pub(crate) from_file: bool,
    /// A deleted version is hidden, and its id still gives its schema.
    pub(crate) deleted: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum CompatibilityLevel {
    None,
    #[default]
    Backward,
    BackwardTransitive,
    Forward,
    ForwardTransitive,
    Full,
    FullTransitive,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum RegistryChange {
    Add {
        subject: String,
        schema: Arc<RegisteredSchema>,
        from_file: bool,
    },
    Delete {
        subject: String,
        versions: Vec<u32>,
        permanent: bool,
    },
    SetLevel {
        subject: Option<String>,
        level: Option<CompatibilityLevel>,
    },
}

impl Registry {
    pub(crate) fn apply(&mut self, change: RegistryChange) {
        match change {
            RegistryChange::Add {
                subject,
                schema,
                from_file,
            } => {
                let id = self.id_of(&schema).unwrap_or_else(|| {
                    self.last_id += 1;
                    self.schemas.insert(self.last_id, schema);
                    self.last_id
                });
                let versions = self.subjects.entry(subject).or_default();
                versions.push(Version {
                    number: versions.last().map_or(1, |last| last.number + 1),
                    id,
                    from_file,
                    deleted: false,
                });
            }
            RegistryChange::Delete {
                subject,
                versions,
                permanent,
            } => self.delete(&subject, &versions, permanent),
            RegistryChange::SetLevel { subject, level } => {
                match level {
                    Some(level) => self.levels.insert(subject, level),
                    None => self.levels.remove(&subject),
                };
            }
        }
    }

    fn delete(&mut self, subject: &str, numbers: &[u32], permanent: bool) {
        let Some(versions) = self.subjects.get_mut(subject) else {
            return;
        };
        versions.retain_mut(|version| {
            let is_named = numbers.contains(&version.number);
            version.deleted |= is_named;
            !(is_named && permanent)
        });
        if versions.is_empty() {
            self.subjects.remove(subject);
            self.levels.remove(&Some(subject.to_owned()));
        }
        let used: BTreeSet<_> = self.all_versions().map(|(_, one)| one.id).collect();
        self.schemas.retain(|id, _| used.contains(id));
    }

    pub(crate) fn schema(&self, id: u32) -> Option<&RegisteredSchema> {
        self.schemas.get(&id).map(Arc::as_ref)
    }

    pub(crate) fn schema_of(&self, version: Version) -> &RegisteredSchema {
        &self.schemas[&version.id]
    }

    pub(crate) fn id_of(&self, schema: &RegisteredSchema) -> Option<u32> {
        let is_same = |known: &RegisteredSchema| {
            known.canonical == schema.canonical
                && known.document.format() == schema.document.format()
                && known.references == schema.references
        };
        let found = self.schemas.iter().find(|(_, known)| is_same(known));
        found.map(|(id, _)| *id)
    }

    /// Every version of every subject, deleted ones included.
    pub(crate) fn all_versions(&self) -> impl Iterator<Item = (&str, Version)> {
        let subjects = self.subjects.iter();
        subjects.flat_map(|(name, versions)| versions.iter().map(|one| (name.as_str(), *one)))
    }

    /// A subject's versions, oldest first and deleted ones included.
    pub(crate) fn versions(&self, subject: &str) -> &[Version] {
        self.subjects.get(subject).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn live(&self, subject: &str) -> impl DoubleEndedIterator<Item = Version> + use<'_> {
        let versions = self.versions(subject).iter().copied();
        versions.filter(|version| !version.deleted)
    }

    /// Whether the subject shows a schema file, and so changes only with that file.
    pub(crate) fn is_read_only(&self, subject: &str) -> bool {
        self.live(subject).any(|version| version.from_file)
    }

    /// The level that was set for one subject, or for all.
    pub(crate) fn own_level(&self, subject: Option<&str>) -> Option<CompatibilityLevel> {
        self.levels.get(&subject.map(str::to_owned)).copied()
    }

    pub(crate) fn level(&self, subject: Option<&str>) -> CompatibilityLevel {
        let level = self.own_level(subject).or(self.own_level(None));
        level.unwrap_or_default()
    }

    /// About how much memory it all takes.
    pub(crate) fn size_bytes(&self) -> usize {
        const ITEM_BYTES: usize = 64;
        let schemas = self.schemas.values();
        let schemas =
            schemas.map(|one| one.document.size_bytes() + one.text.len() + one.canonical.len());
        let names = self.all_versions().map(|(name, _)| name.len());
        let levels = self.levels.keys().flatten().map(String::len);
        let sizes = schemas.chain(names).chain(levels);
        sizes.map(|size| size + ITEM_BYTES).sum()
    }
}

impl RegisteredSchema {
    /// Compiles `document`, and gives it with the files that its text refers to.
    pub(crate) fn of(
        document: Document,
    ) -> Result<(Self, Vec<Document>), lake_schema::SchemaError> {
        let published = document.publish()?;
        let schema = Self {
            document,
            text: published.text,
            canonical: published.canonical,
            references: Vec::new(),
        };
        Ok((schema, published.imports))
    }
}

impl RegistryChange {
    /// The subject whose versions it changes.
    pub(crate) fn subject(&self) -> Option<&str> {
        match self {
            Self::Add { subject, .. } | Self::Delete { subject, .. } => Some(subject),
            Self::SetLevel { .. } => None,
        }
    }
}
