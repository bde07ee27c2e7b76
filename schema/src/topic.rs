//! A topic's compiled schema, and the check of its records.

use std::fmt;
use std::sync::Arc;

use crate::columns::{Column, ColumnType, VALUE_COLUMN};
use crate::json::JsonSchema;
use crate::source::PartSource;
use crate::{Columns, Part, SchemaError, SchemaSource, Violation};

/// The compiled schema of a topic's keys and values. A clone shares it.
#[derive(Clone)]
pub struct TopicSchema(Arc<Compiled>);

struct Compiled {
    key: Option<JsonSchema>,
    value: Option<JsonSchema>,
    columns: Columns,
}

impl TopicSchema {
    /// Compiles `source`, reading nothing else.
    pub fn compile(source: &SchemaSource) -> Result<Self, SchemaError> {
        let compile = |source: &Option<PartSource>, part| match source {
            Some(PartSource::JsonSchema(source)) => JsonSchema::compile(source, part).map(Some),
            None => Ok(None),
        };
        let key = compile(&source.key, Part::Key)?;
        let value = compile(&source.value, Part::Value)?;
        let values = match value.as_ref().map(|value| value.shape().column_type()) {
            Some(ColumnType::Struct(columns)) => columns,
            Some(other) => vec![Column::new(VALUE_COLUMN, other)],
            None => vec![Column::new(VALUE_COLUMN, ColumnType::Binary)],
        };
        let key_type = key.as_ref().map(|key| key.shape().column_type());
        let columns = Columns {
            values,
            key: key_type,
            extra: true,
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
        self.key().is_some_and(JsonSchema::is_bare_text)
    }

    pub(crate) fn key(&self) -> Option<&JsonSchema> {
        self.0.key.as_ref()
    }

    pub(crate) fn value(&self) -> Option<&JsonSchema> {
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
