//! A topic's compiled schema, and the check of its records.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use crate::columns::{Column, ColumnType, VALUE_COLUMN};
use crate::part::PartSchema;
use crate::stack::on_deep_stack;
use crate::{Columns, Format, Part, SchemaError, SchemaSource, Violation};

/// The compiled schema of a topic's keys and values. A clone shares it.
#[derive(Clone)]
pub struct TopicSchema(Arc<Compiled>);

struct Compiled {
    key: Option<PartSchema>,
    value: Option<PartSchema>,
    columns: Columns,
}

impl TopicSchema {
    /// Compiles `source`, reading nothing else.
    pub fn compile(source: &SchemaSource) -> Result<Self, SchemaError> {
        let compile = |part| PartSchema::compile(source.part(part), part);
        let both = || Ok((compile(Part::Key)?, compile(Part::Value)?));
        let (key, value) = on_deep_stack(&source.describe(), both)?;
        let uses = |format| {
            let mut readers = key.iter().chain(&value).flat_map(PartSchema::readers);
            readers.any(|reader| reader.format() == format)
        };
        let columns = Columns {
            values: match value.as_ref().map(PartSchema::row_type) {
                Some(ColumnType::Struct(columns)) => columns.clone(),
                _ => vec![Column::new(VALUE_COLUMN, ColumnType::Binary)],
            },
            key: key.as_ref().map(|key| key.row_type().clone()),
            extra: uses(Format::JsonSchema),
            unknown_fields: uses(Format::Protobuf),
        };
        Ok(Self(Arc::new(Compiled {
            key,
            value,
            columns,
        })))
    }

    /// The columns that this schema gives.
    pub fn columns(&self) -> &Columns {
        &self.0.columns
    }

    /// A checker of records. It costs nothing to make.
    pub fn validator(&self) -> Validator<'_> {
        Validator { schema: self }
    }

    /// Whether keys have a schema. Without one a key may be any bytes.
    pub fn has_key_schema(&self) -> bool {
        self.key().is_some()
    }

    /// Whether values have a schema. Without one a value may be any bytes.
    pub fn has_value_schema(&self) -> bool {
        self.value().is_some()
    }

    /// Whether the key's schema is that of a string, so that a key is bare text and not JSON.
    pub fn key_is_bare_text(&self) -> bool {
        self.key().is_some_and(|key| key.latest().is_bare_text())
    }

    /// The key or value that `json` stands for, in the latest schema and with the prefix that the
    /// topic's records have. `None` means that the part is sent as plain text: it has no schema, or
    /// a JSON Schema and no prefix.
    pub fn encode_json(&self, part: Part, json: &str) -> Option<Result<Vec<u8>, Violation>> {
        let schema = self.part(part)?;
        let (writer, mut bytes) = (schema.latest(), schema.prefix().to_vec());
        (writer.format() != Format::JsonSchema || !bytes.is_empty()).then(|| {
            let encoded = writer.encode_json(json, &mut bytes);
            encoded.map(|()| bytes).map_err(|fault| fault.of(part))
        })
    }

    /// A key or value as JSON, read with the schema that it names. `None` means that it is plain
    /// text as it stands.
    pub fn decode_to_json<'a>(
        &self,
        part: Part,
        bytes: &'a [u8],
    ) -> Result<Option<Cow<'a, [u8]>>, Violation> {
        let Some(schema) = self.part(part) else {
            return Ok(None);
        };
        let decoded = schema.select(bytes).and_then(|(reader, payload)| {
            let reader = &schema.readers()[reader];
            let is_encoded = reader.format() != Format::JsonSchema || payload.was_prefixed;
            let json = is_encoded.then(|| reader.decode_to_json(payload.bytes));
            json.transpose()
        });
        decoded.map_err(|violation| violation.of(part))
    }

    pub(crate) fn part(&self, part: Part) -> Option<&PartSchema> {
        match part {
            Part::Key => self.key(),
            Part::Value => self.value(),
        }
    }

    fn key(&self) -> Option<&PartSchema> {
        self.0.key.as_ref()
    }

    fn value(&self) -> Option<&PartSchema> {
        self.0.value.as_ref()
    }

    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for TopicSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TopicSchema")
            .field("columns", self.columns())
            .finish_non_exhaustive()
    }
}

/// Checks that records obey a schema and fit its columns.
#[derive(Debug)]
pub struct Validator<'a> {
    schema: &'a TopicSchema,
}

impl Validator<'_> {
    /// Checks a record. [`RowBuilder::append`](crate::RowBuilder::append) takes all that pass.
    pub fn check(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<(), Violation> {
        self.check_key(key)?;
        self.check_value(value)
    }

    /// Checks a key alone. A null key is valid unless an envelope requires `key`.
    pub fn check_key(&mut self, key: Option<&[u8]>) -> Result<(), Violation> {
        match (self.schema.key(), key) {
            (Some(schema), Some(key)) => schema.check(key),
            (Some(schema), None) if schema.is_required() => Err(Violation::new(
                "required",
                "the record has no key, and the schema requires one",
            )),
            _ => Ok(()),
        }
        .map_err(|violation| violation.of(Part::Key))
    }

    /// Checks a value alone. A null value is a tombstone, and always valid.
    pub fn check_value(&mut self, value: Option<&[u8]>) -> Result<(), Violation> {
        match (self.schema.value(), value) {
            (Some(schema), Some(value)) => schema.check(value),
            _ => Ok(()),
        }
    }
}
