//! Avro schema files, and where each named type is defined.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::parse::{full_name, name_of, namespace_of, parse};
use crate::folder::SchemaFile;
use crate::json::{File, is_envelope};
use crate::{Document, Format, SchemaError, SchemaSource};

/// Every file that may define a type. One that is broken matters only once it is used.
pub(crate) struct Library {
    files: BTreeMap<String, Result<File, SchemaError>>,
    definitions: HashMap<String, Vec<Definition>>,
}

/// Where a named type is written.
pub(super) struct Definition {
    pub path: String,
    pub pointer: String,
    /// The namespace around it.
    pub namespace: String,
}

impl Library {
    pub(crate) fn new<'a>(files: impl Iterator<Item = (String, &'a [u8])>) -> Self {
        let read = |(path, bytes): (String, _)| (path.clone(), File::read(&path, bytes));
        let files: BTreeMap<_, _> = files.map(read).collect();
        let mut definitions = HashMap::new();
        for file in files.values().flatten() {
            index(&file.path, &file.schema, "", "", &mut definitions);
        }
        Self { files, definitions }
    }

    pub(crate) fn open(&self, path: &str) -> Result<SchemaFile, SchemaError> {
        let (_, used) = parse(self, path, "")?;
        let texts = used
            .iter()
            .map(|file| (file.path.clone(), file.text.clone()));
        let whole = Document::whole(Format::Avro, path, texts.collect());
        let fields = self.file(path)?.schema["fields"].as_array().into_iter();
        let names: Vec<_> = fields
            .flatten()
            .flat_map(|one| one["name"].as_str())
            .collect();
        let part = |name| {
            let position = names.iter().position(|other| *other == name)?;
            Some(whole.at(format!("/fields/{position}/type")))
        };
        let envelope = is_envelope(names.iter());
        let envelope = envelope.then(|| SchemaSource::of_files(part("key"), part("value")));
        Ok(SchemaFile::new(envelope, whole))
    }

    pub(super) fn file(&self, path: &str) -> Result<&File, SchemaError> {
        let missing = || SchemaError::new(path, None, "the file is missing");
        let file = self.files.get(path).ok_or_else(missing)?;
        file.as_ref().map_err(Clone::clone)
    }

    /// The definition of `name` for the file `user`: its own, or else a file of just that type, or
    /// else any other.
    pub(super) fn find(&self, name: &str, user: &str) -> Result<Option<&Definition>, String> {
        let rank = |one: &&Definition| (one.path != user, !one.pointer.is_empty());
        let mut found: Vec<_> = self.definitions.get(name).into_iter().flatten().collect();
        found.sort_by_key(rank);
        match found[..] {
            [first, second, ..] if rank(&first) == rank(&second) => Err(format!(
                "{name} is defined in both {} and {}",
                first.path, second.path
            )),
            _ => Ok(found.first().copied()),
        }
    }

    /// A file that does not load, and so may hold a definition that cannot be found.
    pub(super) fn broken(&self) -> Option<&SchemaError> {
        self.files.values().find_map(|file| file.as_ref().err())
    }
}

fn index(
    path: &str,
    schema: &Value,
    pointer: &str,
    namespace: &str,
    definitions: &mut HashMap<String, Vec<Definition>>,
) {
    let name = name_of(schema).map(|name| full_name(name, schema["namespace"].as_str(), namespace));
    if let Some(name) = &name {
        let found = definitions.entry(name.clone()).or_default();
        found.push(Definition {
            path: path.into(),
            pointer: pointer.into(),
            namespace: namespace.into(),
        });
    }
    let inner = name.as_deref().map_or(namespace, namespace_of);
    let mut descend = |step: &dyn std::fmt::Display, child| {
        index(
            path,
            child,
            &format!("{pointer}/{step}"),
            inner,
            definitions,
        );
    };
    for (position, child) in schema.as_array().into_iter().flatten().enumerate() {
        descend(&position, child);
    }
    for member in ["type", "fields", "items", "values"] {
        if let Some(child) = schema.get(member) {
            descend(&member, child);
        }
    }
}
