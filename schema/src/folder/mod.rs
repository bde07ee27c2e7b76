//! Which file describes which topic.

use std::collections::{BTreeMap, BTreeSet};

use crate::json::{Library, SchemaFile};
use crate::source::PartSource;
use crate::{Part, SchemaError, SchemaSource, TopicSchema};

/// The files of a schema location, by path relative to it (`orders.json`, `common/address.json`).
#[derive(Debug)]
pub struct SchemaFolder {
    /// The schema files, by name without the extension.
    schemas: BTreeMap<String, SchemaFile>,
    unused: BTreeSet<String>,
}

impl SchemaFolder {
    /// Compiles every schema. The error names the file and the line.
    pub fn new(files: BTreeMap<String, Vec<u8>>) -> Result<Self, SchemaError> {
        let unused = files.keys().cloned().collect();
        let mut folder = Self {
            schemas: BTreeMap::new(),
            unused,
        };
        let library = Library::new(files);
        for path in folder.unused.clone() {
            let Some(stem) = schema_stem(&path)? else {
                continue;
            };
            let file = library.open(&path)?;
            let source = match split_part(stem) {
                Some((_, Part::Key)) => SchemaSource {
                    key: Some(file.whole()),
                    value: None,
                },
                Some((_, Part::Value)) => SchemaSource {
                    key: None,
                    value: Some(file.whole()),
                },
                None => file.for_topic(),
            };
            TopicSchema::compile(&source)?;
            for used in source.files() {
                folder.unused.remove(used);
            }
            folder.schemas.insert(stem.to_owned(), file);
        }
        Ok(folder)
    }

    /// The schema of `topic`, from `TOPIC.json`, `TOPIC-key.json` and `TOPIC-value.json`.
    ///
    /// Where `topic_exists` knows a topic named `TOPIC-key` or `TOPIC-value`, the file of that name
    /// is that topic's. Two files that describe the same part are an error.
    pub fn schema_for(
        &self,
        topic: &str,
        topic_exists: impl Fn(&str) -> bool,
    ) -> Result<Option<SchemaSource>, SchemaError> {
        let own = self.schemas.get(topic).map(SchemaFile::for_topic);
        let (key, value) = own.map_or((None, None), |source| (source.key, source.value));
        let choose = |part: Part, own: Option<PartSource>| {
            let name = format!("{topic}-{part}");
            let named = self.schemas.get(&name).filter(|_| !topic_exists(&name));
            match (own, named.map(SchemaFile::whole)) {
                (Some(own), Some(named)) => Err(SchemaError::new(
                    named.file(),
                    None,
                    format_args!(
                        "{} describes the {part} of {topic} too: keep one",
                        own.file()
                    ),
                )),
                (own, named) => Ok(own.or(named)),
            }
        };
        let source = SchemaSource {
            key: choose(Part::Key, key)?,
            value: choose(Part::Value, value)?,
        };
        Ok((source.key.is_some() || source.value.is_some()).then_some(source))
    }

    /// The topics that the files describe, in order.
    pub fn topics(&self) -> Vec<String> {
        let topics: BTreeSet<&str> = self.schemas.keys().map(|stem| topic_of(stem)).collect();
        topics.into_iter().map(str::to_owned).collect()
    }

    /// The files that are neither a topic's schema nor the target of a reference.
    pub fn unused_files(&self) -> Vec<String> {
        self.unused.iter().cloned().collect()
    }

    /// A file that looks meant for `topic`, which has no schema: its name differs by case,
    /// punctuation, a slip of the hand, its extension or its folder.
    pub fn near_miss(&self, topic: &str) -> Option<String> {
        if self
            .schemas
            .keys()
            .any(|stem| stem == topic || topic_of(stem) == topic)
        {
            return None;
        }
        let wanted = letters_and_digits(topic);
        let slips = usize::from(wanted.len() >= 4);
        let distance = |path: &str| {
            let name = path.rsplit('/').next().unwrap_or(path);
            let stems = name
                .match_indices('.')
                .map(|(dot, _)| &name[..dot])
                .chain([name]);
            stems
                .map(|stem| strsim::osa_distance(&wanted, &letters_and_digits(topic_of(stem))))
                .min()
        };
        let schemas = self.schemas.values().map(SchemaFile::path);
        let paths = schemas.chain(self.unused.iter().map(String::as_str));
        let (distance, path) = paths
            .filter_map(|path| Some((distance(path)?, path)))
            .min()?;
        (distance <= slips).then(|| path.to_owned())
    }
}

/// The name of the schema file at `path` without its extension, or `None` for any other file.
fn schema_stem(path: &str) -> Result<Option<&str>, SchemaError> {
    // Editors, macOS and Kubernetes keep hidden copies beside the real files.
    if path.split('/').any(|name| name.starts_with('.')) {
        return Ok(None);
    }
    let Some((stem, extension)) = path.rsplit_once('.') else {
        return Ok(None);
    };
    let unsupported = |format| {
        let reason = format!("{format} schemas are not supported yet: use a JSON Schema");
        Err(SchemaError::new(path, None, reason))
    };
    let in_topic_name = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    match extension {
        "proto" => unsupported("Protobuf"),
        "avsc" | "asvc" => unsupported("Avro"),
        "json" if stem.bytes().all(in_topic_name) => Ok(Some(stem)),
        _ => Ok(None),
    }
}

fn split_part(stem: &str) -> Option<(&str, Part)> {
    match stem.rsplit_once('-')? {
        ("", _) => None,
        (topic, "key") => Some((topic, Part::Key)),
        (topic, "value") => Some((topic, Part::Value)),
        _ => None,
    }
}

fn topic_of(stem: &str) -> &str {
    split_part(stem).map_or(stem, |(topic, _)| topic)
}

fn letters_and_digits(name: &str) -> String {
    name.to_lowercase()
        .replace(|character: char| !character.is_alphanumeric(), "")
}

#[cfg(test)]
mod tests;
