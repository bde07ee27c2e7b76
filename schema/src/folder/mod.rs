//! Which file describes which topic.

mod file;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use self::file::SchemaFile;
use crate::stack::on_deep_stack;
use crate::{Document, Format, Part, SchemaError, SchemaSource, TopicSchema, avro, json, protobuf};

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
        let of = |format| {
            let files = files.iter().map(|(path, bytes)| (path.clone(), &bytes[..]));
            files.filter(move |(path, _)| format_of(path).unwrap_or(Format::JsonSchema) == format)
        };
        let json = json::Library::new(of(Format::JsonSchema));
        let avro = avro::Library::new(of(Format::Avro).filter(|(path, _)| !is_hidden(path)));
        let protobuf = protobuf::Library::new(of(Format::Protobuf));
        // Protobuf files with no message for a topic. That is right only for one that is imported.
        let mut without_message = Vec::new();
        for path in files.keys() {
            let Some((stem, format)) = schema_stem(path) else {
                continue;
            };
            let part = split_part(stem).map(|(_, part)| part);
            let file = on_deep_stack(path, || match format {
                Format::JsonSchema => json.open(path).map(Some),
                Format::Avro => avro.open(path).map(Some),
                Format::Protobuf => protobuf.open(path, part),
            });
            let Some(file) = file? else {
                without_message.push(path);
                continue;
            };
            let source = match part {
                Some(Part::Key) => SchemaSource::of_files(Some(file.whole()), None),
                Some(Part::Value) => SchemaSource::of_files(None, Some(file.whole())),
                None => file.for_topic(),
            };
            TopicSchema::compile(&source)?;
            for used in source.files() {
                folder.unused.remove(used);
            }
            if let Some(other) = folder.schemas.insert(stem.to_owned(), file) {
                let reason = format_args!("{} describes {stem} too: keep one", other.path());
                return Err(SchemaError::new(path, None, reason));
            }
        }
        match without_message
            .iter()
            .find(|path| folder.unused.contains(**path))
        {
            Some(path) => Err(SchemaError::new(path, None, protobuf::NO_MAIN_MESSAGE)),
            None => Ok(folder),
        }
    }

    /// The schema of `topic`, from the files named `TOPIC`, `TOPIC-key` and `TOPIC-value`.
    ///
    /// Where `topic_exists` knows a topic named `TOPIC-key` or `TOPIC-value`, the file of that name
    /// is that topic's. Two files that describe the same part are an error.
    pub fn schema_for(
        &self,
        topic: &str,
        topic_exists: impl Fn(&str) -> bool,
    ) -> Result<Option<SchemaSource>, SchemaError> {
        let own = self.schemas.get(topic).map(SchemaFile::for_topic);
        let choose = |part: Part| {
            let own: Option<Document> = own.as_ref().and_then(|own| own.part(part).file.clone());
            let name = format!("{topic}-{part}");
            let named = self.schemas.get(&name).filter(|_| !topic_exists(&name));
            match (own, named.map(SchemaFile::whole)) {
                (Some(own), Some(named)) => Err(SchemaError::new(
                    named.path(),
                    None,
                    format_args!(
                        "{} describes the {part} of {topic} too: keep one",
                        own.path()
                    ),
                )),
                (own, named) => Ok(own.or(named)),
            }
        };
        let source = SchemaSource::of_files(choose(Part::Key)?, choose(Part::Value)?);
        Ok((!source.is_empty()).then_some(source))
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

/// The name without its extension and the format of a topic's schema file; `None` for any other.
fn schema_stem(path: &str) -> Option<(&str, Format)> {
    let (stem, _) = path.rsplit_once('.').filter(|_| !is_hidden(path))?;
    let in_topic_name = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    Some((stem, format_of(path)?)).filter(|_| stem.bytes().all(in_topic_name))
}

/// Editors, macOS and Kubernetes keep hidden copies beside the real files.
fn is_hidden(path: &str) -> bool {
    path.split('/').any(|name| name.starts_with('.'))
}

fn format_of(path: &str) -> Option<Format> {
    match path.rsplit_once('.')?.1 {
        "json" => Some(Format::JsonSchema),
        "proto" => Some(Format::Protobuf),
        "avsc" | "asvc" => Some(Format::Avro),
        _ => None,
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
