//! The growing array of one column. Unlike Arrow's builders it can take back a half-written row.

use std::mem;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Float64Array, Int64Array, ListArray,
    MapArray, StringArray, StructArray, TimestampMicrosecondArray,
};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, FieldRef, Fields};

use super::Sink;
use crate::columns::{ColumnType, element_field, entries_field, entry_fields, struct_fields};

pub struct Buffer {
    data_type: DataType,
    validity: NullBufferBuilder,
    values: Values,
}

enum Values {
    Boolean(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Double(Vec<f64>),
    Bytes(Offsets, Vec<u8>),
    Struct(Fields, Vec<Buffer>),
    List(FieldRef, Offsets, Box<Buffer>),
    /// The keys, then the values.
    Map(Fields, Offsets, Box<[Buffer; 2]>),
}

/// A zero, and then where each value ends.
struct Offsets(Vec<i32>);

impl Buffer {
    pub fn new(kind: &ColumnType) -> Self {
        let values = match kind {
            ColumnType::Boolean => Values::Boolean(Vec::new()),
            ColumnType::Date => Values::Int32(Vec::new()),
            ColumnType::Int64 | ColumnType::Timestamp => Values::Int64(Vec::new()),
            ColumnType::Double => Values::Double(Vec::new()),
            ColumnType::String | ColumnType::Binary | ColumnType::Json => {
                Values::Bytes(Offsets::new(), Vec::new())
            }
            ColumnType::Struct(columns) => {
                let fields = columns.iter().map(|column| Self::new(&column.kind));
                Values::Struct(struct_fields(columns).into(), fields.collect())
            }
            ColumnType::List(element) => Values::List(
                element_field(element),
                Offsets::new(),
                Box::new(Self::new(element)),
            ),
            ColumnType::Map(value) => {
                let entries = [Self::new(&ColumnType::String), Self::new(value)];
                Values::Map(entry_fields(value), Offsets::new(), Box::new(entries))
            }
        };
        Self {
            data_type: kind.data_type(),
            validity: NullBufferBuilder::new(0),
            values,
        }
    }

    pub fn len(&self) -> usize {
        self.validity.len()
    }

    pub fn size_bytes(&self) -> usize {
        let all = |buffers: &[Self]| buffers.iter().map(Self::size_bytes).sum::<usize>();
        let rows = self.len();
        rows / 8
            + match &self.values {
                Values::Boolean(_) => rows,
                Values::Int32(_) => 4 * rows,
                Values::Int64(_) | Values::Double(_) => 8 * rows,
                Values::Bytes(_, bytes) => 4 * rows + bytes.len(),
                Values::Struct(_, fields) => all(fields),
                Values::List(_, _, elements) => 4 * rows + elements.size_bytes(),
                Values::Map(_, _, entries) => 4 * rows + all(&**entries),
            }
    }

    /// Keeps the first `len` values, and drops any part of a later one.
    pub fn truncate(&mut self, len: usize) {
        self.validity.truncate(len);
        let all = |buffers: &mut [Self], len| buffers.iter_mut().for_each(|one| one.truncate(len));
        match &mut self.values {
            Values::Boolean(values) => values.truncate(len),
            Values::Int32(values) => values.truncate(len),
            Values::Int64(values) => values.truncate(len),
            Values::Double(values) => values.truncate(len),
            Values::Bytes(offsets, bytes) => bytes.truncate(offsets.truncate(len)),
            Values::Struct(_, fields) => all(fields, len),
            Values::List(_, offsets, elements) => elements.truncate(offsets.truncate(len)),
            Values::Map(_, offsets, entries) => all(&mut **entries, offsets.truncate(len)),
        }
    }

    pub fn finish(&mut self) -> ArrayRef {
        let nulls = self.validity.finish();
        let all = |buffers: &mut [Self]| buffers.iter_mut().map(Self::finish).collect();
        match (&mut self.values, &self.data_type) {
            (Values::Boolean(values), _) => Arc::new(BooleanArray::new(take(values).into(), nulls)),
            (Values::Int32(values), _) => Arc::new(Date32Array::new(take(values).into(), nulls)),
            (Values::Int64(values), DataType::Timestamp(_, zone)) => Arc::new(
                TimestampMicrosecondArray::new(take(values).into(), nulls)
                    .with_timezone_opt(zone.clone()),
            ),
            (Values::Int64(values), _) => Arc::new(Int64Array::new(take(values).into(), nulls)),
            (Values::Double(values), _) => Arc::new(Float64Array::new(take(values).into(), nulls)),
            (Values::Bytes(offsets, bytes), DataType::Utf8) => Arc::new(StringArray::new(
                offsets.finish(),
                take(bytes).into(),
                nulls,
            )),
            (Values::Bytes(offsets, bytes), _) => Arc::new(BinaryArray::new(
                offsets.finish(),
                take(bytes).into(),
                nulls,
            )),
            (Values::Struct(fields, buffers), _) => {
                Arc::new(StructArray::new(fields.clone(), all(buffers), nulls))
            }
            (Values::List(field, offsets, elements), _) => Arc::new(ListArray::new(
                field.clone(),
                offsets.finish(),
                elements.finish(),
                nulls,
            )),
            (Values::Map(entry, offsets, entries), _) => {
                let entries = StructArray::new(entry.clone(), all(&mut **entries), None);
                let field = entries_field(entry.clone());
                Arc::new(MapArray::new(
                    field,
                    offsets.finish(),
                    entries,
                    nulls,
                    false,
                ))
            }
        }
    }
}

impl Sink for Buffer {
    fn null(&mut self) {
        self.validity.append_null();
        match &mut self.values {
            Values::Boolean(values) => values.push(false),
            Values::Int32(values) => values.push(0),
            Values::Int64(values) => values.push(0),
            Values::Double(values) => values.push(0.0),
            Values::Bytes(offsets, bytes) => offsets.push(bytes.len()),
            Values::Struct(_, fields) => fields.iter_mut().for_each(Self::null),
            Values::List(_, offsets, elements) => offsets.push(elements.len()),
            Values::Map(_, offsets, entries) => offsets.push(entries[0].len()),
        }
    }

    #[inline]
    fn boolean(&mut self, value: bool) {
        let Values::Boolean(values) = &mut self.values else {
            mismatch()
        };
        values.push(value);
        self.validity.append_non_null();
    }

    #[inline]
    fn int64(&mut self, value: i64) {
        let Values::Int64(values) = &mut self.values else {
            mismatch()
        };
        values.push(value);
        self.validity.append_non_null();
    }

    #[inline]
    fn int32(&mut self, value: i32) {
        let Values::Int32(values) = &mut self.values else {
            mismatch()
        };
        values.push(value);
        self.validity.append_non_null();
    }

    #[inline]
    fn double(&mut self, value: impl FnOnce() -> f64) {
        let Values::Double(values) = &mut self.values else {
            mismatch()
        };
        values.push(value());
        self.validity.append_non_null();
    }

    #[inline]
    fn bytes(&mut self, value: &[u8]) {
        self.bytes_with(|bytes| bytes.extend_from_slice(value));
    }

    #[inline]
    fn bytes_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let Values::Bytes(offsets, bytes) = &mut self.values else {
            mismatch()
        };
        write(bytes);
        offsets.push(bytes.len());
        self.validity.append_non_null();
    }

    #[inline]
    fn field(&mut self, position: usize) -> &mut Self {
        let Values::Struct(_, fields) = &mut self.values else {
            mismatch()
        };
        &mut fields[position]
    }

    fn end_struct(&mut self) {
        let Values::Struct(_, fields) = &mut self.values else {
            mismatch()
        };
        let earlier = self.validity.len();
        fields
            .iter_mut()
            .filter(|field| field.len() == earlier)
            .for_each(Self::null);
        self.validity.append_non_null();
    }

    #[inline]
    fn element(&mut self) -> &mut Self {
        let Values::List(_, _, elements) = &mut self.values else {
            mismatch()
        };
        elements
    }

    fn entry(&mut self, key: &str) -> &mut Self {
        let Values::Map(_, _, entries) = &mut self.values else {
            mismatch()
        };
        entries[0].bytes(key.as_bytes());
        &mut entries[1]
    }

    fn end_collection(&mut self) {
        match &mut self.values {
            Values::List(_, offsets, elements) => offsets.push(elements.len()),
            Values::Map(_, offsets, entries) => offsets.push(entries[0].len()),
            _ => mismatch(),
        }
        self.validity.append_non_null();
    }
}

#[cold]
fn mismatch() -> ! {
    unreachable!("a schema is matched to the table's columns before it writes to them")
}

/// Takes the values, and leaves room for as many again.
fn take<T>(values: &mut Vec<T>) -> Vec<T> {
    mem::replace(values, Vec::with_capacity(values.len()))
}

impl Offsets {
    fn new() -> Self {
        Self(vec![0])
    }

    #[inline]
    fn push(&mut self, end: usize) {
        self.0
            .push(i32::try_from(end).expect("the bytes of the records are limited"));
    }

    /// Keeps `len` values, and returns where they end.
    fn truncate(&mut self, len: usize) -> usize {
        self.0.truncate(len + 1);
        self.0[len] as usize
    }

    fn finish(&mut self) -> OffsetBuffer<i32> {
        let offsets = take(&mut self.0);
        self.0.push(0);
        OffsetBuffer::new(offsets.into())
    }
}
