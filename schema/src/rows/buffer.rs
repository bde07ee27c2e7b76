//! The growing array of one column. Unlike Arrow's builders it can take back a half-written row.

use std::mem;
use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array,
    Int32Array, Int64Array, ListArray, MapArray, StringArray, StructArray, make_array,
};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, FieldRef, Fields};

use super::Sink;
use crate::columns::{
    ColumnType, element_field, entries_field, entry_fields, positions, struct_fields,
};

pub(super) struct Buffer {
    data_type: DataType,
    validity: NullBufferBuilder,
    values: Values,
}

enum Values {
    Boolean(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Decimal(Vec<i128>),
    Bytes(Offsets, Vec<u8>),
    /// Ends with the position here of each field of the reader that is writing.
    Struct(Fields, Vec<Buffer>, Vec<usize>),
    List(FieldRef, Offsets, Box<Buffer>),
    /// The keys, then the values.
    Map(Fields, Offsets, Box<[Buffer; 2]>),
}

/// A zero, and then where each value ends.
struct Offsets(Vec<i32>);

/// For each field or element of a reader's column, its position in the table's, and so on down.
pub(super) struct Placement(Vec<(usize, Placement)>);

impl Placement {
    /// Places `own` in `table`, which has all of its fields.
    pub(super) fn new(own: &ColumnType, table: &ColumnType) -> Self {
        Self(match (own, table) {
            (ColumnType::Struct(own), ColumnType::Struct(table)) => {
                let positions = positions(table);
                let placed = own.iter().map(|column| {
                    let at = positions[column.name.as_str()];
                    (at, Self::new(&column.kind, &table[at].kind))
                });
                placed.collect()
            }
            (ColumnType::List(own), ColumnType::List(table))
            | (ColumnType::Map(_, own), ColumnType::Map(_, table)) => {
                vec![(0, Self::new(own, table))]
            }
            _ => Vec::new(),
        })
    }
}

impl Buffer {
    pub(super) fn new(kind: &ColumnType) -> Self {
        let values = match kind {
            ColumnType::Boolean => Values::Boolean(Vec::new()),
            ColumnType::Date | ColumnType::Int32 | ColumnType::UInt32 | ColumnType::Enum(_) => {
                Values::Int32(Vec::new())
            }
            ColumnType::Int64
            | ColumnType::UInt64
            | ColumnType::Time
            | ColumnType::Timestamp
            | ColumnType::TimestampNanos
            | ColumnType::LocalTimestamp
            | ColumnType::LocalTimestampNanos => Values::Int64(Vec::new()),
            ColumnType::Decimal { .. } => Values::Decimal(Vec::new()),
            ColumnType::Float => Values::Float(Vec::new()),
            ColumnType::Double => Values::Double(Vec::new()),
            ColumnType::String | ColumnType::Binary | ColumnType::Json => {
                Values::Bytes(Offsets::new(), Vec::new())
            }
            ColumnType::Struct(columns) => {
                let fields = columns.iter().map(|column| Self::new(&column.kind));
                Values::Struct(struct_fields(columns).into(), fields.collect(), Vec::new())
            }
            ColumnType::List(element) => Values::List(
                element_field(element),
                Offsets::new(),
                Box::new(Self::new(element)),
            ),
            ColumnType::Map(key, value) => {
                let entries = [Self::new(key), Self::new(value)];
                Values::Map(entry_fields(key, value), Offsets::new(), Box::new(entries))
            }
        };
        Self {
            data_type: kind.data_type(),
            validity: NullBufferBuilder::new(0),
            values,
        }
    }

    /// Prepares for the reader whose columns are placed so.
    pub(super) fn arrange(&mut self, Placement(placed): &Placement) {
        match (&mut self.values, placed.first()) {
            (Values::Struct(_, fields, positions), _) => {
                positions.clear();
                for (at, inner) in placed {
                    positions.push(*at);
                    fields[*at].arrange(inner);
                }
            }
            (Values::List(_, _, elements), Some((_, inner))) => elements.arrange(inner),
            (Values::Map(_, _, entries), Some((_, inner))) => entries[1].arrange(inner),
            _ => {}
        }
    }

    pub(super) fn len(&self) -> usize {
        self.validity.len()
    }

    pub(super) fn size_bytes(&self) -> usize {
        let all = |buffers: &[Self]| buffers.iter().map(Self::size_bytes).sum::<usize>();
        let rows = self.len();
        rows / 8
            + match &self.values {
                Values::Boolean(_) => rows,
                Values::Int32(_) | Values::Float(_) => 4 * rows,
                Values::Decimal(_) => 16 * rows,
                Values::Int64(_) | Values::Double(_) => 8 * rows,
                Values::Bytes(_, bytes) => 4 * rows + bytes.len(),
                Values::Struct(_, fields, _) => all(fields),
                Values::List(_, _, elements) => 4 * rows + elements.size_bytes(),
                Values::Map(_, _, entries) => 4 * rows + all(&**entries),
            }
    }

    /// Keeps the first `len` values, and drops any part of a later one.
    pub(super) fn truncate(&mut self, len: usize) {
        self.validity.truncate(len);
        let all = |buffers: &mut [Self], len| buffers.iter_mut().for_each(|one| one.truncate(len));
        match &mut self.values {
            Values::Boolean(values) => values.truncate(len),
            Values::Int32(values) => values.truncate(len),
            Values::Int64(values) => values.truncate(len),
            Values::Float(values) => values.truncate(len),
            Values::Double(values) => values.truncate(len),
            Values::Decimal(values) => values.truncate(len),
            Values::Bytes(offsets, bytes) => bytes.truncate(offsets.truncate(len)),
            Values::Struct(_, fields, _) => all(fields, len),
            Values::List(_, offsets, elements) => elements.truncate(offsets.truncate(len)),
            Values::Map(_, offsets, entries) => all(&mut **entries, offsets.truncate(len)),
        }
    }

    pub(super) fn finish(&mut self) -> ArrayRef {
        let (len, nulls) = (self.len(), self.validity.finish());
        let all = |buffers: &mut [Self]| buffers.iter_mut().map(Self::finish).collect();
        match (&mut self.values, &self.data_type) {
            (Values::Boolean(values), _) => Arc::new(BooleanArray::new(take(values).into(), nulls)),
            (Values::Int32(values), kind) => {
                retype(Int32Array::new(take(values).into(), nulls), kind)
            }
            (Values::Int64(values), kind) => {
                retype(Int64Array::new(take(values).into(), nulls), kind)
            }
            (Values::Decimal(values), kind) => {
                retype(Decimal128Array::new(take(values).into(), nulls), kind)
            }
            (Values::Float(values), _) => Arc::new(Float32Array::new(take(values).into(), nulls)),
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
            (Values::Struct(fields, ..), _) if fields.is_empty() => {
                Arc::new(StructArray::new_empty_fields(len, nulls))
            }
            (Values::Struct(fields, buffers, _), _) => {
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

macro_rules! push {
    ($buffer:ident, $variant:ident, $value:expr) => {
        let Values::$variant(values) = &mut $buffer.values else {
            mismatch()
        };
        values.push($value);
        $buffer.validity.append_non_null();
    };
}

impl Sink for Buffer {
    fn null(&mut self) {
        self.validity.append_null();
        match &mut self.values {
            Values::Boolean(values) => values.push(false),
            Values::Int32(values) => values.push(0),
            Values::Int64(values) => values.push(0),
            Values::Float(values) => values.push(0.0),
            Values::Double(values) => values.push(0.0),
            Values::Decimal(values) => values.push(0),
            Values::Bytes(offsets, bytes) => offsets.push(bytes.len()),
            Values::Struct(_, fields, _) => fields.iter_mut().for_each(Self::null),
            Values::List(_, offsets, elements) => offsets.push(elements.len()),
            Values::Map(_, offsets, entries) => offsets.push(entries[0].len()),
        }
    }

    #[inline]
    fn boolean(&mut self, value: bool) {
        push!(self, Boolean, value);
    }

    #[inline]
    fn int64(&mut self, value: i64) {
        push!(self, Int64, value);
    }

    #[inline]
    fn int32(&mut self, value: i32) {
        push!(self, Int32, value);
    }

    #[inline]
    fn float(&mut self, value: f32) {
        push!(self, Float, value);
    }

    #[inline]
    fn decimal(&mut self, value: i128) {
        push!(self, Decimal, value);
    }

    #[inline]
    fn double(&mut self, value: impl FnOnce() -> f64) {
        push!(self, Double, value());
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
        let Values::Struct(_, fields, positions) = &mut self.values else {
            mismatch()
        };
        &mut fields[positions[position]]
    }

    fn end_struct(&mut self) {
        let Values::Struct(_, fields, _) = &mut self.values else {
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
        match &mut self.values {
            Values::List(_, _, elements) => elements,
            Values::Map(_, _, entries) => &mut entries[1],
            _ => mismatch(),
        }
    }

    fn key(&mut self) -> &mut Self {
        let Values::Map(_, _, entries) = &mut self.values else {
            mismatch()
        };
        &mut entries[0]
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

/// The same bits as another type of their width.
fn retype(array: impl Array, data_type: &DataType) -> ArrayRef {
    let data = array
        .into_data()
        .into_builder()
        .data_type(data_type.clone());
    make_array(data.build().expect("the types have one width"))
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
