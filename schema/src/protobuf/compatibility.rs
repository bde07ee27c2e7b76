//! Whether one file's messages can read all that another's write.

use std::collections::{HashMap, HashSet};

use prost_reflect::prost_types::field_descriptor_proto::Type;

use super::ProtoFile;
use super::model::{Field, Message, Presence, Scalar};

impl ProtoFile {
    pub(crate) fn cannot_read(&self, writer: &Self) -> Vec<String> {
        let mut faults = Vec::new();
        for sent in &writer.messages {
            let name = sent.descriptor.full_name();
            let is_own = sent.descriptor.parent_file() == writer.file;
            match self.named(name) {
                Some(id) => {
                    let found = self.compare(&self.messages[id], writer, sent);
                    faults.extend(found.into_iter().map(|fault| format!("{name}.{fault}")));
                }
                None if is_own && !sent.descriptor.is_map_entry() => {
                    faults.push(format!("{name}: the reader lacks the message"));
                }
                None => {}
            }
        }
        faults
    }

    fn compare(&self, message: &Message, writer: &Self, sent: &Message) -> Vec<String> {
        let mut faults = Vec::new();
        let mut fault = |field: &Field, what: &str| faults.push(format!("{}: {what}", field.name));
        // For each of the reader's oneofs, the writer's oneof or lone field that feeds it.
        let mut feeds = HashMap::new();
        for field in &message.fields {
            let old = sent.position_of(field.number).map(|at| &sent.fields[at]);
            if field.presence == Presence::Required
                && old.is_none_or(|old| old.presence != Presence::Required)
            {
                fault(field, "only the reader requires it");
            }
            let Some(old) = old else { continue };
            if self.encoding(field) != writer.encoding(old) {
                fault(field, "the reader's type cannot read the writer's");
            }
            let feed = old.oneof.ok_or(old.number);
            if field
                .oneof
                .is_some_and(|oneof| *feeds.entry(oneof).or_insert(feed) != feed)
            {
                fault(
                    field,
                    "it shares a oneof with a field that the writer may set too",
                );
            }
        }
        let kept: HashSet<_> = feeds.into_values().flatten().collect();
        for old in sent
            .fields
            .iter()
            .filter(|old| message.position_of(old.number).is_none())
        {
            if old.presence == Presence::Required {
                fault(old, "the reader lacks the required field");
            } else if old.oneof.is_some_and(|oneof| kept.contains(&oneof)) {
                fault(old, "the reader lacks this member of the oneof");
            }
        }
        faults
    }

    /// Equal for two fields whose values read as each other's.
    fn encoding(&self, field: &Field) -> (&str, bool) {
        let is_list = field.presence == Presence::List;
        match field.kind {
            // A map's entry is named after its field, which may be renamed.
            Scalar::Message(_) if field.presence == Presence::Map => (" map", false),
            Scalar::Message(id) | Scalar::Group(id) => (self.name_of(id), false),
            Scalar::Plain(Type::String | Type::Bytes) => (" bytes", false),
            Scalar::Plain(Type::Sint32 | Type::Sint64) => (" zigzag", is_list),
            Scalar::Plain(Type::Fixed32 | Type::Sfixed32) => (" fixed32", is_list),
            Scalar::Plain(Type::Fixed64 | Type::Sfixed64) => (" fixed64", is_list),
            Scalar::Plain(Type::Float) => (" float", is_list),
            Scalar::Plain(Type::Double) => (" double", is_list),
            Scalar::Plain(_) => (" varint", is_list),
        }
    }
}
