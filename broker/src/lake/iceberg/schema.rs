//! A table's Iceberg schema: the lake's columns, with ids that never change.
//!
//! Columns are only ever added at the end of their struct, so a column is known by its position.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow_schema::{DataType, Field, TimeUnit};
use iceberg::spec::{
    ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, Schema, StructType,
    TableMetadata, Type,
};

use crate::lake::LakeError;

/// These follow the value's columns, however many those become.
const OWN_COLUMNS: [&str; 2] = ["_kafka", "_extra"];

/// The schema for `fields`, which begin at each depth with the columns that `table` has.
pub(super) fn evolve(table: Option<&TableMetadata>, fields: &[Field]) -> Result<Schema, LakeError> {
    let mut numbering = Numbering::default();
    let mut old: &[NestedFieldRef] = &[];
    if let Some(table) = table {
        let schema = table.current_schema();
        let specs = table.partition_specs_iter().flat_map(|spec| spec.fields());
        let names = (schema.field_id_to_name_map().values()).chain(specs.map(|field| &field.name));
        numbering.taken = names.map(|name| name.to_lowercase()).collect();
        numbering.last_id = table.last_column_id();
        old = schema.as_struct().fields();
    }
    let is_own = |name: &str| OWN_COLUMNS.contains(&name);
    let own: HashMap<_, _> = (old.iter().filter(|old| is_own(&old.name)))
        .map(|old| (&old.name, old))
        .collect();
    let mut values = old.iter().filter(|old| !is_own(&old.name));
    let columns = fields.iter().map(|field| {
        let old = match is_own(field.name()) {
            true => own.get(field.name()).copied(),
            false => values.next(),
        };
        numbering.member(field, old, "")
    });
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    Ok(Schema::builder().with_fields(columns).build()?)
}

#[derive(Default)]
struct Numbering {
    last_id: i32,
    /// Each dotted path in use, in lower case.
    taken: BTreeSet<String>,
}

impl Numbering {
    fn member(
        &mut self,
        field: &Field,
        old: Option<&NestedFieldRef>,
        prefix: &str,
    ) -> Result<NestedFieldRef, LakeError> {
        let name = match old {
            Some(old) => old.name.clone(),
            None => self.free_name(field, prefix),
        };
        self.field(field, old, prefix, name)
    }

    /// Iceberg cannot hold both a column `a.b` and a struct `a` with a member `b`, so the later
    /// one is renamed.
    fn free_name(&self, field: &Field, prefix: &str) -> String {
        let is_free = |name: &String| {
            let path = format!("{prefix}{name}").to_lowercase();
            let inside = format!("{path}.");
            let is_above = || {
                let next = self.taken.range(inside.clone()..).next();
                next.is_some_and(|taken| taken.starts_with(&inside))
            };
            let is_ours = prefix.is_empty() && path.starts_with("_kafka.");
            !(is_ours || self.taken.contains(&path) || field.data_type().is_nested() && is_above())
        };
        let plain = field.name().replace('.', "_");
        let numbered = (2..).map(|number| format!("{plain}_{number}"));
        let mut names = [field.name().clone()].into_iter().chain(numbered);
        names.find(is_free).expect("endless")
    }

    fn field(
        &mut self,
        field: &Field,
        old: Option<&NestedFieldRef>,
        prefix: &str,
        name: String,
    ) -> Result<NestedFieldRef, LakeError> {
        self.last_id += i32::from(old.is_none());
        let id = old.map_or(self.last_id, |old| old.id);
        let path = format!("{prefix}{name}");
        self.taken.insert(path.to_lowercase());
        let old = old.map(|old| &*old.field_type);
        let kind = self.kind(field.data_type(), old, &format!("{path}."))?;
        let mut column = NestedField::new(id, name, kind, !field.is_nullable());
        column.doc = note(field);
        Ok(column.into())
    }

    fn kind(&mut self, new: &DataType, old: Option<&Type>, path: &str) -> Result<Type, LakeError> {
        let old: Vec<_> = match old {
            Some(Type::Struct(old)) => old.fields().iter().collect(),
            Some(Type::List(old)) => vec![&old.element_field],
            Some(Type::Map(old)) => vec![&old.key_field, &old.value_field],
            _ => Vec::new(),
        };
        let mut part = |field: &Field, at: usize, name: &str| {
            let mut part = self.field(field, old.get(at).copied(), path, name.into())?;
            // Iceberg's JSON has no place for it.
            Arc::make_mut(&mut part).doc = None;
            Ok::<_, LakeError>(part)
        };
        Ok(match new {
            DataType::List(element) => Type::List(ListType::new(part(element, 0, "element")?)),
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                let key = part(&pair[0], 0, "key")?;
                Type::Map(MapType::new(key, part(&pair[1], 1, "value")?))
            }
            DataType::Struct(members) => {
                let members = (members.iter().enumerate())
                    .map(|(at, member)| self.member(member, old.get(at).copied(), path));
                Type::Struct(StructType::new(members.collect::<Result<_, _>>()?))
            }
            other => Type::Primitive(primitive(other)?),
        })
    }
}

/// The type that holds every value exactly, and that every reader takes. Iceberg v2 has no
/// unsigned integer and no nanosecond, and Spark refuses a table that has a `time`.
fn primitive(kind: &DataType) -> Result<PrimitiveType, LakeError> {
    use DataType::*;
    let decimal = |precision: u8, scale: u8| PrimitiveType::Decimal {
        precision: precision.into(),
        scale: scale.into(),
    };
    Ok(match kind {
        Boolean => PrimitiveType::Boolean,
        Int32 => PrimitiveType::Int,
        Int64 | UInt32 | Time64(_) | Timestamp(TimeUnit::Nanosecond, _) => PrimitiveType::Long,
        UInt64 => decimal(20, 0),
        Decimal128(precision, scale @ 0..) => decimal(*precision, scale.unsigned_abs()),
        Float32 => PrimitiveType::Float,
        Float64 => PrimitiveType::Double,
        Utf8 => PrimitiveType::String,
        Binary => PrimitiveType::Binary,
        Date32 => PrimitiveType::Date,
        Timestamp(_, Some(_)) => PrimitiveType::Timestamptz,
        Timestamp(_, None) => PrimitiveType::Timestamp,
        Dictionary(_, values) => primitive(values)?,
        other => return Err(LakeError::Schema(format!("Iceberg has no type {other}"))),
    })
}

/// What a column's type leaves unsaid.
fn note(field: &Field) -> Option<String> {
    let note = match field.data_type() {
        DataType::Time64(_) => "microseconds since midnight",
        DataType::Timestamp(TimeUnit::Nanosecond, Some(_)) => "nanoseconds since 1970, in UTC",
        DataType::Timestamp(TimeUnit::Nanosecond, None) => "nanoseconds since 1970, in no zone",
        _ => field.metadata().get("lake.enum")?,
    };
    Some(note.into())
}
