//! A table's columns, whatever the format of its schema, and how they may change.
//!
//! These types are a storage format: append variants, and change nothing else.

mod arrow;
mod layout;

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) use self::arrow::{element_field, entries_field, entry_fields, struct_fields};
pub(crate) use self::layout::{Layout, MAX_COLUMN_DEPTH};
use crate::error::printable;

/// How many cells the lists and maps of one record may take. A missing field still takes one, so
/// without a limit a list of `{}` under a wide schema would fill the memory.
pub(crate) const MAX_CELLS: usize = 1 << 24;

/// The most digits that a decimal column holds. Beyond it, DuckDB would read a double.
pub(crate) const MAX_DECIMAL_DIGITS: u32 = 38;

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
    pub(crate) unknown_fields: bool,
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
    /// Empty only as a whole value: Parquet has no such group.
    Struct(Vec<Column>),
    List(Box<ColumnType>),
    /// The types of the keys and of the values.
    Map(Box<ColumnType>, Box<ColumnType>),
    Int32,
    UInt32,
    UInt64,
    Float,
    Decimal {
        precision: u8,
        scale: i8,
    },
    /// Microseconds since midnight.
    Time,
    /// Nanoseconds in UTC.
    TimestampNanos,
    /// Microseconds, in no time zone.
    LocalTimestamp,
    LocalTimestampNanos,
    /// An int32, with the name of each number.
    Enum(BTreeMap<i32, String>),
}

/// A newer schema gives a column another type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "column {column} would change from {from} to {to}; a column keeps its type, so give the field a new name"
)]
pub struct ColumnConflict {
    column: String,
    from: String,
    to: String,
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
            unknown_fields: self.unknown_fields || newer.unknown_fields,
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
    pub fn map_from_strings(value: Self) -> Self {
        Self::Map(Self::String.into(), value.into())
    }

    /// How many cells a value takes, apart from the contents of its lists and maps.
    pub fn cells(&self) -> usize {
        match self {
            Self::Struct(columns) => 1 + columns.iter().map(|one| one.kind.cells()).sum::<usize>(),
            _ => 1,
        }
    }

    /// This type with what `newer` adds. `path` names the column, and is empty for a whole row.
    pub fn evolve(&self, newer: &Self, path: &str) -> Result<Self, ColumnConflict> {
        let element = |old: &Self, new| old.evolve(new, &format!("{path}[]")).map(Box::new);
        match (self, newer) {
            (Self::Struct(old), Self::Struct(new)) => {
                let dot = if path.is_empty() { "" } else { "." };
                evolve_all(old, new, &format!("{path}{dot}")).map(Self::Struct)
            }
            (Self::List(old), Self::List(new)) => element(old, new).map(Self::List),
            (Self::Map(old_key, old), Self::Map(new_key, new)) => {
                Ok(Self::Map(element(old_key, new_key)?, element(old, new)?))
            }
            // A number keeps the first name that it had.
            (Self::Enum(old), Self::Enum(new)) => Ok(Self::Enum(
                new.clone().into_iter().chain(old.clone()).collect(),
            )),
            (named @ Self::Enum(_), Self::Int32) | (Self::Int32, named @ Self::Enum(_)) => {
                Ok(named.clone())
            }
            (old, new) if old == new => Ok(old.clone()),
            (old, new) => Err(ColumnConflict {
                column: printable(path),
                from: old.name(),
                to: new.name(),
            }),
        }
    }

    pub fn name(&self) -> String {
        let name = match self {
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
            Self::Map(..) => "map",
            Self::Int32 | Self::Enum(_) => "int32",
            Self::UInt32 => "uint32",
            Self::UInt64 => "uint64",
            Self::Float => "float",
            Self::Decimal { precision, scale } => return format!("decimal({precision}, {scale})"),
            Self::Time => "time",
            Self::TimestampNanos => "timestamp_ns",
            Self::LocalTimestamp => "local_timestamp",
            Self::LocalTimestampNanos => "local_timestamp_ns",
        };
        name.into()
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
            Self::Map(key, value) => write!(f, "map<{key}, {value}>"),
            scalar => f.write_str(&scalar.name()),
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
