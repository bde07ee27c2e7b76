//! Messages in the form that decoding needs, and the columns that they give.

use std::collections::HashMap;

use prost_reflect::prost_types::FieldDescriptorProto;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::{EnumDescriptor, Kind, MessageDescriptor};

use super::ProtoFile;
use super::wire::WireType;
use crate::Part;
use crate::columns::{Column, ColumnType, Layout};

/// Fields with numbers below this are found in a table.
const TABLE_NUMBERS: u32 = 2_048;

pub(super) struct Message {
    pub descriptor: MessageDescriptor,
    /// By number, which is the order that encoders write them in. Extensions are among them.
    pub fields: Vec<Field>,
    /// For each small number, the position of its field.
    table: Vec<Option<u16>>,
    /// The messages that are declared in this one.
    pub children: Vec<usize>,
}

pub(super) struct Field {
    pub name: String,
    pub number: u32,
    pub kind: Scalar,
    pub wire_type: WireType,
    pub presence: Presence,
    pub oneof: Option<i32>,
    /// The position of its column, which follows the order of declaration.
    pub column: usize,
    names: Option<EnumDescriptor>,
}

/// The type of one value of a field.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scalar {
    /// Anything but a message.
    Plain(Type),
    Message(usize),
    Group(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Presence {
    /// Absent means the type's zero.
    Implicit,
    /// Absent means null.
    Explicit,
    Required,
    List,
    Map,
}

impl Message {
    pub(super) fn new(descriptor: MessageDescriptor, by_name: &HashMap<String, usize>) -> Self {
        let own = descriptor.fields().map(|field| {
            let (proto, kind) = (field.field_descriptor_proto(), field.kind());
            let mut new = Field::new(field.name(), proto, kind, by_name);
            match new.presence {
                Presence::List if field.is_map() => new.presence = Presence::Map,
                Presence::Explicit if !field.supports_presence() => {
                    new.presence = Presence::Implicit
                }
                _ => {}
            }
            (field.path().last().copied(), new)
        });
        let mut own: Vec<_> = own.collect();
        own.sort_by_key(|(declared, _)| *declared);
        let extensions = descriptor.extensions().map(|field| {
            Field::new(
                field.full_name(),
                field.field_descriptor_proto(),
                field.kind(),
                by_name,
            )
        });
        let fields = own.into_iter().map(|(_, field)| field).chain(extensions);
        let mut fields: Vec<_> = (fields.zip(0..))
            .map(|(field, column)| Field { column, ..field })
            .collect();
        fields.sort_by_key(|field| field.number);

        let mut table = Vec::new();
        for (field, position) in fields
            .iter()
            .take_while(|one| one.number < TABLE_NUMBERS)
            .zip(0..)
        {
            table.resize(field.number as usize, None);
            table.push(Some(position));
        }
        let children = descriptor
            .child_messages()
            .map(|child| by_name[child.full_name()])
            .collect();
        Self {
            descriptor,
            fields,
            table,
            children,
        }
    }

    /// The position in `fields` of the one with this number.
    #[inline(always)]
    pub(super) fn position_of(&self, number: u32) -> Option<usize> {
        match self.table.get(number as usize) {
            Some(position) => position.map(usize::from),
            None => self
                .fields
                .binary_search_by_key(&number, |field| field.number)
                .ok(),
        }
    }

    /// A file that came compiled can claim any message to be a map's entry.
    pub(super) fn is_broken_map_entry(&self) -> bool {
        let is_single =
            |field: &Field| matches!(field.presence, Presence::Implicit | Presence::Explicit);
        let is_key = |field: &Field| matches!(field.kind, Scalar::Plain(of) if !matches!(of, Type::Float | Type::Double | Type::Bytes | Type::Enum));
        self.descriptor.is_map_entry()
            && !matches!(&self.fields[..], [key, value]
                if (key.number, value.number) == (1, 2) && is_key(key) && is_single(key) && is_single(value))
    }

    /// The name of a type of `google.protobuf`.
    pub(super) fn well_known(&self) -> Option<&str> {
        let is_theirs = self
            .descriptor
            .parent_file_descriptor_proto()
            .name()
            .starts_with("google/protobuf/");
        self.descriptor
            .full_name()
            .strip_prefix("google.protobuf.")
            .filter(|_| is_theirs)
    }
}

impl Field {
    fn new(
        name: &str,
        proto: &FieldDescriptorProto,
        kind: Kind,
        by_name: &HashMap<String, usize>,
    ) -> Self {
        let scalar = match (&kind, proto.r#type()) {
            (Kind::Message(group), Type::Group) => Scalar::Group(by_name[group.full_name()]),
            (Kind::Message(message), _) => Scalar::Message(by_name[message.full_name()]),
            (Kind::Enum(_), _) => Scalar::Plain(Type::Enum),
            (_, plain) => Scalar::Plain(plain),
        };
        Self {
            name: name.into(),
            number: proto.number() as u32,
            kind: scalar,
            wire_type: match scalar {
                Scalar::Group(_) => WireType::StartGroup,
                _ => kind.wire_type(),
            },
            presence: match proto.label() {
                Label::Optional => Presence::Explicit,
                Label::Required => Presence::Required,
                Label::Repeated => Presence::List,
            },
            oneof: proto.oneof_index.filter(|_| !proto.proto3_optional()),
            column: 0,
            names: kind.as_enum().cloned(),
        }
    }
}

impl ProtoFile {
    pub(crate) fn column_type(&self, message: usize, part: Part) -> Result<ColumnType, String> {
        self.message_column(message, 0, part == Part::Value, &mut Layout::default())
    }

    fn message_column(
        &self,
        id: usize,
        depth: usize,
        row: bool,
        layout: &mut Layout,
    ) -> Result<ColumnType, String> {
        let message = &self.messages[id];
        match (message.well_known(), &message.fields[..]) {
            (Some("Timestamp"), _) => return Ok(ColumnType::Timestamp),
            (Some("Struct" | "Value" | "ListValue"), _) => return Ok(ColumnType::Json),
            (Some(name), [wrapped])
                if name.ends_with("Value") && wrapped.presence == Presence::Implicit =>
            {
                return self.value_column(wrapped, depth, layout);
            }
            _ => {}
        }
        layout.record(id, depth, row, |layout| {
            let mut fields: Vec<_> = message.fields.iter().collect();
            fields.sort_by_key(|field| field.column);
            let column = |field: &Field| {
                let kind = self.field_column(field, depth + 1, layout)?;
                Ok(Column::new(&field.name, kind))
            };
            fields.into_iter().map(column).collect()
        })
    }

    fn field_column(
        &self,
        field: &Field,
        depth: usize,
        layout: &mut Layout,
    ) -> Result<ColumnType, String> {
        let mut inner = |field| self.value_column(field, depth + 2, layout).map(Box::new);
        match (field.presence, field.kind) {
            (Presence::Map, Scalar::Message(entry)) => {
                let fields = &self.messages[entry].fields;
                Ok(ColumnType::Map(inner(&fields[0])?, inner(&fields[1])?))
            }
            (Presence::List | Presence::Map, _) => inner(field).map(ColumnType::List),
            _ => self.value_column(field, depth, layout),
        }
    }

    fn value_column(
        &self,
        field: &Field,
        depth: usize,
        layout: &mut Layout,
    ) -> Result<ColumnType, String> {
        layout.count_column()?;
        let plain = match field.kind {
            Scalar::Message(id) | Scalar::Group(id) => {
                return self.message_column(id, depth, false, layout);
            }
            Scalar::Plain(plain) => plain,
        };
        Ok(match plain {
            Type::Bool => ColumnType::Boolean,
            Type::Int32 | Type::Sint32 | Type::Sfixed32 => ColumnType::Int32,
            Type::Int64 | Type::Sint64 | Type::Sfixed64 => ColumnType::Int64,
            Type::Uint32 | Type::Fixed32 => ColumnType::UInt32,
            Type::Uint64 | Type::Fixed64 => ColumnType::UInt64,
            Type::Float => ColumnType::Float,
            Type::Double => ColumnType::Double,
            Type::String => ColumnType::String,
            Type::Bytes | Type::Message | Type::Group => ColumnType::Binary,
            Type::Enum => {
                let values = field
                    .names
                    .iter()
                    .flat_map(|names| &names.enum_descriptor_proto().value);
                layout.count_enum_names(values.clone().count())?;
                // Of a number's aliases, the first is its name.
                ColumnType::Enum(
                    values
                        .rev()
                        .map(|value| (value.number(), value.name().into()))
                        .collect(),
                )
            }
        })
    }
}
