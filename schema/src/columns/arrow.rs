//! Columns as Arrow fields. Nested fields have the names that Parquet's specification gives them.

use std::collections::{HashMap, HashSet};

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};

use super::{Column, ColumnType};

/// The key in a field's metadata whose value is a JSON object from an enum's numbers to its names.
const ENUM_NAMES: &str = "lake.enum";

impl ColumnType {
    pub fn field(&self, name: impl Into<String>) -> Field {
        let field = Field::new(name, self.data_type(), true);
        let Self::Enum(names) = self else {
            return field;
        };
        let names = serde_json::to_string(names).expect("numbers and names always serialise");
        field.with_metadata(HashMap::from([(ENUM_NAMES.to_owned(), names)]))
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int64 => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::String | Self::Json => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Struct(columns) => DataType::Struct(struct_fields(columns).into()),
            Self::List(element) => DataType::List(element_field(element)),
            Self::Map(key, value) => DataType::Map(entries_field(entry_fields(key, value)), false),
            Self::Int32 | Self::Enum(_) => DataType::Int32,
            Self::UInt32 => DataType::UInt32,
            Self::UInt64 => DataType::UInt64,
            Self::Float => DataType::Float32,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale),
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::TimestampNanos => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
            Self::LocalTimestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::LocalTimestampNanos => DataType::Timestamp(TimeUnit::Nanosecond, None),
        }
    }
}

pub fn struct_fields(columns: &[Column]) -> Vec<Field> {
    lake_names(columns)
        .zip(columns)
        .map(|(name, column)| column.kind.field(name))
        .collect()
}

pub fn element_field(element: &ColumnType) -> FieldRef {
    element.field("element").into()
}

pub fn entry_fields(key: &ColumnType, value: &ColumnType) -> Fields {
    vec![
        Field::new("key", key.data_type(), false),
        value.field("value"),
    ]
    .into()
}

pub fn entries_field(entry: Fields) -> FieldRef {
    Field::new("key_value", DataType::Struct(entry), false).into()
}

/// The name of each column in the lake.
///
/// DuckDB and Spark ignore case, so of `e` and `E` the later is `E_2`. Readers also stumble over
/// an empty name and a NUL. A name depends only on the columns before it, so it never changes.
pub fn lake_names(columns: &[Column]) -> impl Iterator<Item = String> {
    let mut taken = HashSet::new();
    let mut suffixes = HashMap::new();
    columns.iter().map(move |column| {
        let base = match column.name.as_str() {
            "" => "_empty".to_owned(),
            name => name.replace('\0', "\u{2400}"),
        };
        let mut name = base.clone();
        while !taken.insert(name.to_lowercase()) {
            let suffix = suffixes.entry(base.to_lowercase()).or_insert(1_usize);
            *suffix += 1;
            name = format!("{base}_{suffix}");
        }
        name
    })
}
