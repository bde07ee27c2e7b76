//! Table partitions: the spec that `lake.partition.by` means, and the partition of each row.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::temporal_conversions::{as_date, as_datetime};
use arrow_array::types::{Date32Type, Int64Type, TimestampSecondType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use iceberg::spec::{
    Literal, NestedFieldRef, PrimitiveType, Struct, TableMetadata, Transform, Type,
    UnboundPartitionSpec,
};

use super::layout::Layout;
use crate::lake::LakeError;
use crate::lake::format::{Grain, Partitioning};

/// The id of the spec that has no fields.
pub(super) const UNPARTITIONED: i32 = 0;
/// The folder of that spec's files.
pub(super) const UNPARTITIONED_LABEL: &str = "all";

const HOUR_SECONDS: i64 = 3600;
const HOUR_MICROS: i64 = HOUR_SECONDS * 1_000_000;
/// Longer text gets no partition, as each manifest and each list of them would hold it.
const MAX_TEXT_BYTES: usize = 256;
const MAX_LABEL_CHARS: usize = 64;

/// A row's partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key<'a> {
    Unpartitioned,
    Null,
    Number(i64),
    Text(Cow<'a, str>),
}

/// Finds the partitions of rows.
pub(super) struct Partitioner {
    spec_id: i32,
    source: Option<Source>,
}

struct Source {
    /// The column's position at each depth.
    path: Vec<usize>,
    kind: PrimitiveType,
    transform: Transform,
}

/// Where a data file belongs.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) spec_id: i32,
    pub(super) partition: Struct,
    /// Its folder. It is only for people to read, and holds nothing that a path or a glob minds.
    pub(super) label: String,
}

/// The spec for `by`, unless the table has it in force.
pub(super) fn new_spec(
    table: &TableMetadata,
    by: &Partitioning,
) -> Result<Option<UnboundPartitionSpec>, LakeError> {
    use PrimitiveType::{Boolean, Date, Int, Long, String, Timestamp, Timestamptz};
    let (current, spec) = (
        table.default_partition_spec(),
        UnboundPartitionSpec::builder(),
    );
    let Partitioning::By(grain, column) = by else {
        return Ok((!current.fields().is_empty()).then(|| spec.build()));
    };
    let refuse = |why: &str| {
        LakeError::Schema(format!(
            "lake.partition.by names the column {column:?}, {why}"
        ))
    };
    let schema = table.current_schema();
    let field = (schema.field_by_name(column)).ok_or_else(|| refuse("which the table lacks"))?;
    if path_to(field.id, schema.as_struct().fields()).is_none() {
        return Err(refuse("which lies in a list or a map"));
    }
    let (transform, suffix) = match (grain, field.field_type.as_primitive_type()) {
        (Grain::Identity, Some(Boolean | Int | Long | String | Date)) => (Transform::Identity, ""),
        (Grain::Day, Some(Timestamp | Timestamptz | Date)) => (Transform::Day, "_day"),
        (Grain::Hour, Some(Timestamp | Timestamptz)) => (Transform::Hour, "_hour"),
        (Grain::Identity, _) => return Err(refuse("which is no text, integer, boolean or date")),
        (Grain::Day, _) => return Err(refuse("which is no timestamp or date")),
        (Grain::Hour, _) => return Err(refuse("which is no timestamp")),
    };
    let is_it = |old: &&iceberg::spec::PartitionField| {
        (old.source_id, old.transform) == (field.id, transform)
    };
    if current.fields().iter().any(|old| is_it(&old)) {
        return Ok(None);
    }
    let known = || table.partition_specs_iter().flat_map(|spec| spec.fields());
    // The name must be legal in Avro, and neither a column's nor another partition field's.
    let mut name = format!("_by_{}{suffix}", plain(column.trim_start_matches('_'), "_"));
    while schema.field_by_name_case_insensitive(&name).is_some()
        || known().any(|old| old.name.eq_ignore_ascii_case(&name))
    {
        name.push('_');
    }
    let name = known().find(is_it).map_or(name, |old| old.name.clone());
    Ok(Some(
        spec.add_partition_field(field.id, name, transform)?.build(),
    ))
}

impl Partitioner {
    pub(super) fn new(layout: &Layout) -> Self {
        let source = layout.spec.fields().first().and_then(|field| {
            let column = layout.schema.field_by_id(field.source_id)?;
            Some(Source {
                path: path_to(column.id, layout.schema.as_struct().fields())?,
                kind: column.field_type.as_primitive_type()?.clone(),
                transform: field.transform,
            })
        });
        let spec_id = layout.spec.spec_id();
        Self { spec_id, source }
    }

    pub(super) fn keys<'a>(&self, rows: &'a RecordBatch) -> Result<Vec<Key<'a>>, LakeError> {
        let Some(source) = &self.source else {
            return Ok(vec![Key::Unpartitioned; rows.num_rows()]);
        };
        let mut column: &ArrayRef = rows.column(source.path[0]);
        let mut nulls = column.nulls().cloned();
        for &at in &source.path[1..] {
            column = column.as_struct().column(at);
            nulls = NullBuffer::union(nulls.as_ref(), column.nulls());
        }
        let mut keys: Vec<_> = if let Some(texts) = column.as_string_opt::<i32>() {
            let key = |text: &'a str| match text.len() <= MAX_TEXT_BYTES {
                true => Key::Text(text.into()),
                false => Key::Unpartitioned,
            };
            texts.iter().map(|text| key(text.unwrap_or(""))).collect()
        } else {
            let numbers = arrow_cast::cast(column, &DataType::Int64)?;
            let numbers = numbers.as_primitive::<Int64Type>().values().iter();
            let key = |number: &i64| match (source.transform, &source.kind) {
                (Transform::Identity, _) | (_, PrimitiveType::Date) => *number,
                (Transform::Hour, _) => number.div_euclid(HOUR_MICROS),
                _ => number.div_euclid(24 * HOUR_MICROS),
            };
            numbers.map(key).map(Key::Number).collect()
        };
        // Spark fills a member in from its partition, which would turn a null struct into one of nulls.
        let null = match source.transform == Transform::Identity && source.path.len() > 1 {
            true => Key::Unpartitioned,
            false => Key::Null,
        };
        let validity = nulls.iter().flatten();
        for (key, _) in keys.iter_mut().zip(validity).filter(|(_, valid)| !valid) {
            *key = null.clone();
        }
        Ok(keys)
    }

    pub(super) fn place(&self, key: &Key<'_>) -> Place {
        let (value, label) = match (key, &self.source) {
            (Key::Unpartitioned, _) | (_, None) => return Place::unpartitioned(),
            (Key::Null, _) => (None, None),
            (Key::Text(text), _) => (Some(Literal::string(text)), Some(plain(text, "-"))),
            (&Key::Number(number), Some(source)) => {
                let (value, label) = source.value(number);
                (Some(value), label)
            }
        };
        Place {
            spec_id: self.spec_id,
            partition: Struct::from_iter([value]),
            label: label
                .filter(|label| !label.is_empty())
                .unwrap_or("null".into()),
        }
    }
}

impl Source {
    /// Days and hours fit 32 bits, as timestamps lie in the years 1 to 9999.
    fn value(&self, number: i64) -> (Literal, Option<String>) {
        match (self.transform, &self.kind) {
            (Transform::Hour, _) => {
                let hour = as_datetime::<TimestampSecondType>(number * HOUR_SECONDS);
                let label = hour.map(|hour| hour.format("%Y-%m-%d-%H").to_string());
                (Literal::int(number as i32), label)
            }
            (Transform::Day, _) | (_, PrimitiveType::Date) => {
                let label = as_date::<Date32Type>(number).map(|date| date.to_string());
                (Literal::date(number as i32), label)
            }
            (_, PrimitiveType::Boolean) => {
                (Literal::bool(number != 0), Some((number != 0).to_string()))
            }
            (_, PrimitiveType::Int) => (Literal::int(number as i32), Some(number.to_string())),
            _ => (Literal::long(number), Some(number.to_string())),
        }
    }
}

impl Place {
    pub(super) fn unpartitioned() -> Self {
        Self {
            spec_id: UNPARTITIONED,
            partition: Struct::empty(),
            label: UNPARTITIONED_LABEL.into(),
        }
    }
}

impl Key<'_> {
    pub(super) fn into_owned(self) -> Key<'static> {
        match self {
            Self::Unpartitioned => Key::Unpartitioned,
            Self::Null => Key::Null,
            Self::Number(number) => Key::Number(number),
            Self::Text(text) => Key::Text(text.into_owned().into()),
        }
    }
}

/// The position at each depth of a column that lies in no list or map.
fn path_to(id: i32, fields: &[NestedFieldRef]) -> Option<Vec<usize>> {
    fields.iter().enumerate().find_map(|(at, field)| {
        let rest = match &*field.field_type {
            _ if field.id == id => Vec::new(),
            Type::Struct(members) => path_to(id, members.fields())?,
            _ => return None,
        };
        Some([at].into_iter().chain(rest).collect())
    })
}

/// The start of `text`, with `_` for each character that is no ASCII letter or digit, nor in `also`.
fn plain(text: &str, also: &str) -> String {
    let keep = |one: char| match one.is_ascii_alphanumeric() || also.contains(one) {
        true => one,
        false => '_',
    };
    text.chars().take(MAX_LABEL_CHARS).map(keep).collect()
}
