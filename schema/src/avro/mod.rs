//! Avro: reading its schemas, checking its binary encoding, and the columns that it gives.

mod compatibility;
mod datum;
mod decimal;
mod decode;
mod encode;
mod library;
mod parse;

pub(crate) use self::library::Library;
use crate::columns::{Column, ColumnType, Layout, MAX_COLUMN_DEPTH, MAX_DECIMAL_DIGITS};
use crate::{Document, Part, Published, SchemaError};

/// A compiled schema. Types refer to one another by their position in `types`.
pub(crate) struct AvroSchema {
    types: Vec<Type>,
    root: usize,
    /// The schema as one text, with full names and every named type defined where it is first used.
    standalone: String,
}

struct Type {
    /// The full name of a named type, and otherwise that of its kind, such as `long`.
    name: String,
    aliases: Vec<String>,
    kind: Kind,
    logical: Option<Logical>,
}

enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(u64),
    Enum {
        symbols: Vec<String>,
        has_default: bool,
    },
    Record(Vec<Field>),
    Array(usize),
    Map(usize),
    Union(Vec<Branch>),
}

struct Field {
    name: String,
    aliases: Vec<String>,
    type_id: usize,
    /// The default value, encoded.
    default: Option<Vec<u8>>,
}

struct Branch {
    type_id: usize,
    /// Whether its JSON is `{"NAME": value}`, since the value alone would not tell the branch.
    is_tagged: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Logical {
    Decimal { precision: u32, scale: u32 },
    BigDecimal,
    Uuid,
    Date,
    Time { per_second: i64 },
    Timestamp { per_second: i64, is_local: bool },
    Duration,
}

const MICROS: i64 = 1_000_000;
const NANOS: i64 = 1_000_000_000;
const DURATION_FIELDS: [&str; 3] = ["months", "days", "milliseconds"];

impl AvroSchema {
    pub(crate) fn compile(document: &Document) -> Result<Self, SchemaError> {
        let library = Library::new(document.files());
        Ok(parse::parse(&library, &document.file, &document.pointer)?.0)
    }

    pub(crate) fn publish(&self, document: &Document) -> Published {
        let stands_alone = document.pointer.is_empty() && document.texts.len() == 1;
        let text = match stands_alone {
            true => document.text(),
            false => &self.standalone,
        };
        Published {
            text: text.into(),
            canonical: self.standalone.clone(),
            imports: Vec::new(),
        }
    }

    pub(crate) fn column_type(&self, part: Part) -> Result<ColumnType, String> {
        self.column(self.root, 0, part, &mut Layout::default())
    }

    fn column(
        &self,
        id: usize,
        depth: usize,
        part: Part,
        layout: &mut Layout,
    ) -> Result<ColumnType, String> {
        if let Kind::Union(branches) = &self.types[id].kind
            && let Some(only) = self.only_value(branches)
        {
            return self.column(only, depth, part, layout);
        }
        layout.count_column()?;
        if let Some(logical) = self.types[id].logical {
            return Ok(logical.column_type());
        }
        Ok(match &self.types[id].kind {
            Kind::Boolean => ColumnType::Boolean,
            Kind::Int => ColumnType::Int32,
            Kind::Long => ColumnType::Int64,
            Kind::Float => ColumnType::Float,
            Kind::Double => ColumnType::Double,
            Kind::Bytes | Kind::Fixed(_) => ColumnType::Binary,
            Kind::String | Kind::Enum { .. } => ColumnType::String,
            Kind::Null | Kind::Union(_) => ColumnType::Json,
            _ if depth >= MAX_COLUMN_DEPTH => ColumnType::Json,
            Kind::Array(item) => {
                ColumnType::List(self.column(*item, depth + 2, part, layout)?.into())
            }
            Kind::Map(value) => {
                ColumnType::map_from_strings(self.column(*value, depth + 2, part, layout)?)
            }
            Kind::Record(fields) => layout.record(id, depth, part == Part::Value, |layout| {
                let column = |field: &Field| {
                    let kind = self.column(field.type_id, depth + 1, part, layout)?;
                    Ok(Column::new(&field.name, kind))
                };
                fields.iter().map(column).collect()
            })?,
        })
    }

    /// The one type besides `null` in a union, if it has just one.
    fn only_value(&self, branches: &[Branch]) -> Option<usize> {
        let ids = branches.iter().map(|branch| branch.type_id);
        let mut values = ids.filter(|id| !matches!(self.types[*id].kind, Kind::Null));
        values.next().filter(|_| values.next().is_none())
    }
}

impl Logical {
    fn column_type(self) -> ColumnType {
        match self {
            Self::Decimal { precision, scale } if precision <= MAX_DECIMAL_DIGITS => {
                let (precision, scale) = (precision as u8, scale as i8);
                ColumnType::Decimal { precision, scale }
            }
            Self::Decimal { .. } | Self::BigDecimal | Self::Uuid => ColumnType::String,
            Self::Date => ColumnType::Date,
            Self::Time { .. } => ColumnType::Time,
            Self::Timestamp {
                per_second,
                is_local,
            } => match (per_second == NANOS, is_local) {
                (false, false) => ColumnType::Timestamp,
                (true, false) => ColumnType::TimestampNanos,
                (false, true) => ColumnType::LocalTimestamp,
                (true, true) => ColumnType::LocalTimestampNanos,
            },
            Self::Duration => {
                let fields = DURATION_FIELDS.map(|name| Column::new(name, ColumnType::UInt32));
                ColumnType::Struct(fields.into())
            }
        }
    }
}

#[cfg(test)]
mod tests;
