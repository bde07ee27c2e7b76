//! Gives rows the names, field ids and types of a table's schema. No value changes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, RecordBatch, StructArray, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, Field, Fields, SchemaRef};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

/// `rows` are the encoder's, in the schema's order, or a file's, with ids. A column that the file
/// lacks is null.
pub(super) fn conform(rows: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_new(schema.clone(), members(&rows.into(), schema.fields())?)
}

fn members(from: &StructArray, fields: &Fields) -> Result<Vec<ArrayRef>, ArrowError> {
    let id = |field: &Field| field.metadata().get(PARQUET_FIELD_ID_META_KEY).cloned();
    // Both are in the same order, as columns are only ever added.
    let mut sources = from.fields().iter().zip(from.columns()).peekable();
    let member = |field: &Arc<Field>| {
        let is_it =
            |(source, _): &(&Arc<Field>, _)| id(source).is_none() || id(source) == id(field);
        match sources.next_if(is_it) {
            Some((_, column)) => convert(column, field.data_type()),
            None => Ok(new_null_array(field.data_type(), from.len())),
        }
    };
    let members = fields.iter().map(member).collect();
    match sources.next() {
        Some((extra, _)) => Err(ArrowError::SchemaError(format!(
            "the table has no place for {:?}",
            extra.name()
        ))),
        None => members,
    }
}

fn structure(from: &StructArray, fields: &Fields) -> Result<StructArray, ArrowError> {
    StructArray::try_new(
        fields.clone(),
        members(from, fields)?,
        from.nulls().cloned(),
    )
}

fn convert(column: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let nulls = column.nulls().cloned();
    Ok(match to {
        DataType::Struct(fields) if let Some(from) = column.as_struct_opt() => {
            Arc::new(structure(from, fields)?)
        }
        DataType::List(element) if let Some(from) = column.as_list_opt::<i32>() => {
            let values = convert(from.values(), element.data_type())?;
            let ends = from.offsets().clone();
            Arc::new(ListArray::try_new(element.clone(), ends, values, nulls)?)
        }
        DataType::Map(entry, _)
            if let (Some(from), DataType::Struct(pair)) =
                (column.as_map_opt(), entry.data_type()) =>
        {
            let (ends, pairs) = (from.offsets().clone(), structure(from.entries(), pair)?);
            Arc::new(MapArray::try_new(entry.clone(), ends, pairs, nulls, false)?)
        }
        _ if column.data_type() == to => column.clone(),
        _ => {
            let exactly = CastOptions {
                safe: false,
                ..CastOptions::default()
            };
            cast_with_options(column, to, &exactly)?
        }
    })
}
