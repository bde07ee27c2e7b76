//! A table's columns, whatever the format of its schema, and how they may change.
//!
//! These types are a storage format: append variants, and change nothing else.

mod arrow;

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) use self::arrow::{element_field, entries_field, entry_fields, struct_fields};
use crate::error::printable;

/// The one column of a value that is not a record.
pub(crate) const VALUE_COLUMN: &str = "value";

/// Whether the lake keeps the top-level column `name` for itself. DuckDB ignores case.
pub(crate) fn is_reserved(name: &str) -> bool {
    ["_kafka", "_extra"]
        .iter()
        .any(|reserved| name.to_lowercase() == *reserved)
}

/// A table's columns. `Display` lists them, one to a line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Columns {
    pub(crate) values: Vec<Column>,
    pub(crate) key: Option<ColumnType>,
    pub(crate) extra: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Column {
    /// The field's name in the schema. Its name in the lake differs where that would be ambiguous.
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ColumnType,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ColumnType {
    Boolean,
    Int64,
    Double,
    String,
    Binary,
    /// JSON text.
    Json,
    Date,
    /// Microseconds in UTC.
    Timestamp,
    /// Never empty: Parquet has no such group.
    Struct(Vec<Column>),
    List(Box<ColumnType>),
    /// From strings to this type.
    Map(Box<ColumnType>),
}

/// A newer schema gives a column another type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "column {column} would change from {from} to {to}; a column keeps its type, so give the field a new name"
)]
pub struct ColumnConflict {
    column: String,
    from: &'static str,
    to: &'static str,
}

impl ColumnConflict {
    /// The column, such as `address.zip` or `items[].price`.
    pub fn column(&self) -> &str {
        &self.column
    }
}

impl Columns {
    /// These columns, followed at each depth by those that `newer` adds.
    pub fn evolve(&self, newer: &Columns) -> Result<Columns, ColumnConflict> {
        // A key with no schema lands as text, just as a string key does. Once a table may hold
        // such keys, filling the column stays with the caller, who knows what to do with any bytes.
        let text = ColumnType::String;
        let (old, new) = (self.key.as_ref(), newer.key.as_ref());
        let key = old
            .unwrap_or(&text)
            .evolve(new.unwrap_or(&text), "_kafka.key")?;
        Ok(Columns {
            values: evolve_all(&self.values, &newer.values, "")?,
            key: old.and(new).and(Some(key)),
            extra: self.extra || newer.extra,
        })
    }

    /// The value's top-level columns, in order, without `_kafka` and `_extra`.
    pub fn fields(&self) -> Vec<arrow_schema::Field> {
        struct_fields(&self.values)
    }

    /// The key's column, named `key`, or `None` where the key has no schema.
    pub fn key_field(&self) -> Option<arrow_schema::Field> {
        self.key.as_ref().map(|key| key.field("key"))
    }

    /// Whether the table has the column `_extra`.
    pub fn has_extra(&self) -> bool {
        self.extra
    }

    /// The name and the type of each of the value's columns, then of a typed key, for people to read.
    pub fn listing(&self) -> Vec<(String, String)> {
        let key = self
            .key
            .iter()
            .map(|key| ("_kafka.key".to_owned(), key.to_string()));
        listing(&self.values).chain(key).collect()
    }
}

impl Column {
    pub fn new(name: &str, kind: ColumnType) -> Self {
        Self {
            name: name.to_owned(),
            kind,
        }
    }
}

impl ColumnType {
    fn evolve(&self, newer: &Self, path: &str) -> Result<Self, ColumnConflict> {
        let element = |old: &Self, new| old.evolve(new, &format!("{path}[]")).map(Box::new);
        match (self, newer) {
            (Self::Struct(old), Self::Struct(new)) => {
                evolve_all(old, new, &format!("{path}.")).map(Self::Struct)
            }
            (Self::List(old), Self::List(new)) => element(old, new).map(Self::List),
            (Self::Map(old), Self::Map(new)) => element(old, new).map(Self::Map),
            (old, new) if old == new => Ok(old.clone()),
            (old, new) => Err(ColumnConflict {
                column: printable(path),
                from: old.name(),
                to: new.name(),
            }),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Boolean => "boolean",
            Self::Int64 => "int64",
            Self::Double => "double",
            Self::String => "string",
            Self::Binary => "binary",
            Self::Json => "json",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Struct(_) => "struct",
            Self::List(_) => "list",
            Self::Map(_) => "map",
        }
    }
}

fn evolve_all(old: &[Column], new: &[Column], prefix: &str) -> Result<Vec<Column>, ColumnConflict> {
    let positions = positions(old);
    let mut columns = old.to_vec();
    for column in new {
        match positions.get(column.name.as_str()) {
            Some(&at) => {
                let path = format!("{prefix}{}", column.name);
                columns[at].kind = old[at].kind.evolve(&column.kind, &path)?;
            }
            None => columns.push(column.clone()),
        }
    }
    Ok(columns)
}

/// The position of each column, by its name in the schema.
pub(crate) fn positions(columns: &[Column]) -> HashMap<&str, usize> {
    columns
        .iter()
        .enumerate()
        .map(|(at, column)| (column.name.as_str(), at))
        .collect()
}

fn listing(columns: &[Column]) -> impl Iterator<Item = (String, String)> {
    let names = arrow::lake_names(columns);
    names
        .zip(columns)
        .map(|(name, column)| (printable(&name), column.kind.to_string()))
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Struct(columns) => {
                let fields = listing(columns).map(|(name, kind)| format!("{name}: {kind}"));
                write!(f, "struct<{}>", fields.collect::<Vec<_>>().join(", "))
            }
            Self::List(element) => write!(f, "list<{element}>"),
            Self::Map(value) => write!(f, "map<string, {value}>"),
            scalar => f.write_str(scalar.name()),
        }
    }
}

impl fmt::Display for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listing = self.listing();
        let width = listing
            .iter()
            .map(|(name, _)| name.chars().count())
            .max()
            .unwrap_or(0);
        listing
            .iter()
            .try_for_each(|(name, kind)| writeln!(f, "{name:width$}  {kind}"))
    }
}

#[cfg(test)]
mod tests;
