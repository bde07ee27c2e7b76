//! The stored form of a topic's schema. These types are a storage format: append variants, and
//! change nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Part;

/// A topic's schema with every text needed to compile it again. The default describes neither part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchemaSource {
    key: PartSource,
    value: PartSource,
    earlier: Vec<SchemaSource>,
}

/// The schema of a key or of a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartSource {
    /// The schema file.
    pub file: Option<Document>,
    /// The registry's ids that stand for `file`, ending with that of its present text.
    pub file_ids: Vec<u32>,
    /// Further schemas that a record may name by id, oldest first.
    pub registered: Vec<(u32, Document)>,
    /// Whether records start with an id.
    pub framing: Framing,
    /// The full names of the messages that records use, besides each registered Protobuf schema's
    /// main one.
    pub messages: BTreeSet<String>,
}

/// One schema, with the text of all that it refers to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Document {
    pub(crate) format: Format,
    pub(crate) file: String,
    /// Where in `file` the schema is: empty, a JSON Pointer into an envelope, or a message's name.
    pub(crate) pointer: String,
    /// Whether an envelope lists this part as required.
    pub(crate) required: bool,
    /// The text of `file` and of all that it refers to, by path.
    pub(crate) texts: BTreeMap<String, String>,
}

/// A schema language.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// JSON Schema, for records of JSON text.
    JsonSchema,
    /// Protocol Buffers, proto2 or proto3.
    Protobuf,
    /// Apache Avro, in its binary encoding.
    Avro,
}

/// Whether records start with Confluent's prefix: a zero byte and a schema's id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Framing {
    /// JSON and Protobuf may, since neither can start with a zero byte. Avro can, so it is bare
    /// under a schema file and prefixed under a registered schema.
    #[default]
    Auto,
    /// None does.
    Bare,
    /// Every one does.
    Confluent,
}

impl SchemaSource {
    pub(crate) fn of_files(key: Option<Document>, value: Option<Document>) -> Self {
        let mut source = Self::default();
        (source.key.file, source.value.file) = (key, value);
        source
    }

    /// The schema of one part.
    pub fn part(&self, part: Part) -> &PartSource {
        match part {
            Part::Key => &self.key,
            Part::Value => &self.value,
        }
    }

    /// The schema of one part, to change.
    pub fn part_mut(&mut self, part: Part) -> &mut PartSource {
        match part {
            Part::Key => &mut self.key,
            Part::Value => &mut self.value,
        }
    }

    /// Whether neither part has a schema.
    pub fn is_empty(&self) -> bool {
        self.key.is_empty() && self.value.is_empty()
    }

    /// This schema with the topic's earlier ones, newest first, for a reader of its old records.
    pub fn with_earlier(self, earlier: Vec<Self>) -> Self {
        Self { earlier, ..self }
    }

    /// What [`Self::with_earlier`] was given.
    pub fn earlier(&self) -> &[Self] {
        &self.earlier
    }

    /// How the schema was read, such as `orders.json (JSON Schema, value)`.
    pub fn describe(&self) -> String {
        let describe = |part: &PartSource, name| Some(format!("{}, {name})", part.describe()?));
        let parts = match (&self.key.file, &self.value.file) {
            (Some(key), Some(value)) if key.file == value.file => {
                [describe(&self.key, "key and value"), None]
            }
            _ if self.is_empty() => return "no schema".into(),
            _ => [describe(&self.key, "key"), describe(&self.value, "value")],
        };
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }

    /// The paths of the files that make up the schema. One that both parts use comes twice.
    pub(crate) fn files(&self) -> impl Iterator<Item = &String> {
        let files = self.key.file.iter().chain(&self.value.file);
        files.flat_map(|file| file.texts.keys())
    }
}

impl PartSource {
    /// Whether the part has no schema, and so may be any bytes.
    pub fn is_empty(&self) -> bool {
        self.latest().is_none()
    }

    /// The schema that reads a record without a prefix, and that writes new records.
    pub(crate) fn latest(&self) -> Option<&Document> {
        let registered = self.registered.last().map(|(_, document)| document);
        self.file.as_ref().or(registered)
    }

    /// The framing, which is `Auto` only where each record shows its own.
    pub fn settled_framing(&self) -> Framing {
        match (self.framing, self.latest().map(Document::format)) {
            (Framing::Auto, Some(Format::Avro)) if self.file.is_some() => Framing::Bare,
            (Framing::Auto, Some(Format::Avro)) => Framing::Confluent,
            (framing, _) => framing,
        }
    }

    /// The description up to the names of the parts.
    fn describe(&self) -> Option<String> {
        if let Some(file) = &self.file {
            let is_envelope = file.pointer.starts_with('/');
            let envelope = if is_envelope { " envelope" } else { "" };
            return Some(format!("{} ({}{envelope}", file.file, file.format));
        }
        let (id, latest) = self.registered.last()?;
        Some(format!("registered schema {id} ({}", latest.format))
    }
}

impl Document {
    /// A schema that is no file, with the schemas that it refers to under the names that it uses.
    /// Protobuf is `.proto` text, or a `FileDescriptorProto` in base64.
    pub fn new<'a>(
        format: Format,
        text: &str,
        references: impl IntoIterator<Item = (&'a str, &'a Document)>,
    ) -> Self {
        const NAME: &str = "_schema";

        let mut texts = BTreeMap::new();
        for (name, document) in references {
            let others = document.texts.iter().filter(|(path, _)| *path != NAME);
            texts.extend(others.map(|(path, text)| (path.clone(), text.clone())));
            let own = texts.remove(&document.file);
            texts.insert(name.into(), own.unwrap_or_else(|| document.text().into()));
        }
        texts.insert(NAME.into(), text.into());
        Self::whole(format, NAME, texts)
    }

    pub(crate) fn whole(format: Format, file: &str, texts: BTreeMap<String, String>) -> Self {
        Self {
            format,
            file: file.into(),
            pointer: String::new(),
            required: false,
            texts,
        }
    }

    /// The schema at `pointer` in the same file.
    pub(crate) fn at(&self, pointer: impl Into<String>) -> Self {
        Self {
            pointer: pointer.into(),
            ..self.clone()
        }
    }

    /// The schema's language.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The path of the schema's file.
    pub fn path(&self) -> &str {
        &self.file
    }

    /// The size of all its texts.
    pub fn size_bytes(&self) -> usize {
        let size = |(path, text): (&String, &String)| path.len() + text.len();
        self.texts.iter().map(size).sum()
    }

    pub(crate) fn text(&self) -> &str {
        self.texts.get(&self.file).map_or("", String::as_str)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = (String, &[u8])> {
        let texts = self.texts.iter();
        texts.map(|(path, text)| (path.clone(), text.as_bytes()))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::JsonSchema => "JSON Schema",
            Self::Protobuf => "Protobuf",
            Self::Avro => "Avro",
        })
    }
}
