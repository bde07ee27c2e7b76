//! Protocol Buffers: reading `.proto` files, checking the wire format, and the columns it gives.

mod builtin;
mod compatibility;
mod decode;
mod library;
mod model;
mod print;
mod wire;

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message as _;
use prost_reflect::prost_types::{DescriptorProto, FileDescriptorProto};
use prost_reflect::{DynamicMessage, FileDescriptor};

pub(crate) use self::decode::UnknownField;
pub(crate) use self::library::Library;
use self::model::{Message, Scalar};
use crate::{Document, Part, Published, SchemaError, Violation};

/// Why a file cannot describe a topic.
pub(crate) const NO_MAIN_MESSAGE: &str =
    "it does not say which message the topic holds: name that one Value, and the key's Key";

/// A compiled file. Messages refer to one another by their position in `messages`, which has those
/// of the imports too.
pub(crate) struct ProtoFile {
    file: FileDescriptor,
    messages: Vec<Message>,
    by_name: HashMap<String, usize>,
    /// The file's own top-level messages.
    top_level: Vec<usize>,
}

impl ProtoFile {
    pub(crate) fn compile(document: &Document) -> Result<Self, SchemaError> {
        Library::new(document.files()).compile(&document.file)
    }

    fn new(file: FileDescriptor) -> Self {
        let all = || file.parent_pool().all_messages();
        let by_name: HashMap<_, _> = all()
            .map(|one| one.full_name().to_owned())
            .zip(0..)
            .collect();
        Self {
            messages: all().map(|one| Message::new(one, &by_name)).collect(),
            top_level: file
                .messages()
                .map(|one| by_name[one.full_name()])
                .collect(),
            by_name,
            file,
        }
    }

    pub(crate) fn path(&self) -> &str {
        self.file.name()
    }

    pub(crate) fn named(&self, full_name: &str) -> Option<usize> {
        self.by_name.get(full_name).copied()
    }

    pub(crate) fn name_of(&self, message: usize) -> &str {
        self.messages[message].descriptor.full_name()
    }

    /// The message at `index` among those declared in `parent`, or at the top of the file.
    pub(crate) fn child(&self, parent: Option<usize>, index: i64) -> Option<usize> {
        let children = parent.map_or(&self.top_level, |parent| &self.messages[parent].children);
        children.get(usize::try_from(index).ok()?).copied()
    }

    /// The indexes that lead from the top of the file to `message`.
    pub(crate) fn indexes_of(&self, message: usize) -> Vec<i32> {
        let path = self.messages[message].descriptor.path();
        path.iter().skip(1).step_by(2).copied().collect()
    }

    /// The top-level message named `Key` or `Value`.
    fn named_for(&self, part: Part) -> Option<usize> {
        let name = if part == Part::Key { "Key" } else { "Value" };
        let mut messages = self.top_level.iter().copied();
        messages.find(|id| self.messages[*id].descriptor.name() == name)
    }

    /// The top-level messages that no other one holds.
    fn outermost(&self) -> Vec<usize> {
        let mut held = HashSet::new();
        for (id, message) in self.messages.iter().enumerate() {
            let parents =
                std::iter::successors(Some(message.descriptor.clone()), |one| one.parent_message());
            let owner = parents
                .last()
                .and_then(|top| self.named(top.full_name()))
                .unwrap_or(id);
            held.extend(message.fields.iter().filter_map(|field| match field.kind {
                Scalar::Message(inner) | Scalar::Group(inner) if inner != owner => Some(inner),
                _ => None,
            }));
        }
        let messages = self.top_level.iter().copied();
        messages.filter(|id| !held.contains(id)).collect()
    }

    /// The message that the records of a registered schema most likely are.
    pub(crate) fn main_message(&self, part: Part) -> Option<usize> {
        let outermost = self.outermost();
        let suits = |id: &&usize| self.name_of(**id).ends_with("Key") == (part == Part::Key);
        let likely = outermost.iter().find(suits).or(outermost.first());
        self.named_for(part)
            .or(likely.or(self.top_level.first()).copied())
    }

    /// Appends the message that `json` stands for, under either spelling of its fields' names.
    pub(crate) fn encode_json(
        &self,
        message: usize,
        json: &str,
        out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        let descriptor = self.messages[message].descriptor.clone();
        let mut text = serde_json::Deserializer::from_str(json);
        let mut track = serde_path_to_error::Track::new();
        let tracked = serde_path_to_error::Deserializer::new(&mut text, &mut track);
        let message = DynamicMessage::deserialize(descriptor, tracked).map_err(|error| {
            let place = format!(" at line {} column {}", error.line(), error.column());
            let violation = Violation::new("type", error.to_string().trim_end_matches(&place));
            let path = track.path();
            path.iter()
                .rev()
                .fold(violation, |violation, segment| match segment {
                    serde_path_to_error::Segment::Seq { index } => violation.under(index),
                    serde_path_to_error::Segment::Unknown => violation,
                    named => violation.under(named),
                })
        })?;
        message.encode_raw(out);
        Ok(())
    }

    pub(crate) fn publish(&self, document: &Document) -> Published {
        let imports = self.file.dependencies();
        let imports = imports.filter(|import| document.texts.contains_key(import.name()));
        let mut canonical = self.descriptor();
        (canonical.name, canonical.options) = (None, None);
        canonical.syntax.take_if(|syntax| syntax == "proto2");
        canonical.message_type.iter_mut().for_each(drop_json_names);
        Published {
            text: document.text().into(),
            canonical: BASE64_STANDARD.encode(canonical.encode_to_vec()),
            imports: imports
                .map(|import| library::document_of(&import, &document.texts))
                .collect(),
        }
    }

    /// The file as a `FileDescriptorProto` in base64.
    pub(crate) fn serialized(&self) -> String {
        BASE64_STANDARD.encode(self.descriptor().encode_to_vec())
    }

    /// The file as `.proto` text, even if `document` holds it serialized.
    pub(crate) fn source_text(&self, document: &Document) -> String {
        match library::deserialize(document.text()) {
            Some(_) => print::print(&self.file),
            None => document.text().into(),
        }
    }

    fn descriptor(&self) -> FileDescriptorProto {
        FileDescriptorProto {
            source_code_info: None,
            ..self.file.file_descriptor_proto().clone()
        }
    }
}

/// Some compilers record the JSON name of every field, and some only of those that set one.
fn drop_json_names(message: &mut DescriptorProto) {
    message
        .field
        .iter_mut()
        .for_each(|field| field.json_name = None);
    message.nested_type.iter_mut().for_each(drop_json_names);
}

#[cfg(test)]
mod tests;
