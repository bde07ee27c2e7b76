//! Records to Arrow arrays.

mod buffer;
mod sink;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;

use self::buffer::Buffer;
pub(crate) use self::sink::{Discard, Sink};
use crate::columns::{ColumnType, VALUE_COLUMN, positions};
use crate::json::{Extra, Shape};
use crate::{Columns, Part, TopicSchema, Violation};

/// How many schemas a builder keeps matched to its columns.
const MAX_BINDINGS: usize = 16;

/// Arrow's offsets are 32 bits wide. One byte of a record takes at most a few bytes of any one
/// array (`1,` is `null,` in `_extra`), so this many bytes of records cannot overflow them.
const MAX_RECORD_BYTES: usize = 256 << 20;

/// Gathers records into the arrays of a table's columns.
pub struct RowBuilder {
    columns: Columns,
    /// A struct of the value's columns.
    values: Buffer,
    key: Option<Buffer>,
    extra: Option<Buffer>,
    row_extra: Extra,
    bindings: Vec<Binding>,
    record_bytes: usize,
}

/// The arrays of some rows, all of one length.
#[derive(Clone, Debug)]
pub struct Rows {
    /// One array for each of [`Columns::fields`].
    pub values: Vec<ArrayRef>,
    /// The array of [`Columns::key_field`], if there is one.
    pub key: Option<ArrayRef>,
    /// The text column `_extra`, which every JSON Schema table has.
    pub extra: Option<ArrayRef>,
}

/// Where the fields of one schema go among the table's columns.
struct Binding {
    schema: TopicSchema,
    key: Option<Shape>,
    value: ValueBinding,
}

enum ValueBinding {
    /// A record, whose fields are the top-level columns.
    Record(Shape),
    /// Anything else, in the column at this position.
    Single(usize, Shape),
    /// Bytes with no schema, in the column at this position.
    Raw(usize),
}

impl RowBuilder {
    /// A builder for a table's `columns`, which include those of every schema given to `append`.
    pub fn new(columns: &Columns) -> Self {
        Self {
            columns: columns.clone(),
            values: Buffer::new(&ColumnType::Struct(columns.values.clone())),
            key: columns.key.as_ref().map(Buffer::new),
            extra: columns.extra.then(|| Buffer::new(&ColumnType::Json)),
            row_extra: Extra::default(),
            bindings: Vec::new(),
            record_bytes: 0,
        }
    }

    /// Adds a row for a record that passed the [`Validator`](crate::Validator) of `schema`.
    ///
    /// A null value gives a row of nulls, and so do the columns that `schema` lacks. Of a record
    /// that was not checked, only the fit is checked here. After an error the builder is as it was.
    /// Call [`Self::finish`] before the records add up to 256 MiB: more are refused.
    pub fn append(
        &mut self,
        schema: &TopicSchema,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<(), Violation> {
        let bytes = self.record_bytes + key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len);
        if bytes > MAX_RECORD_BYTES {
            return Err(Violation::new(
                "column",
                "more than 256 MiB of records in one set of rows",
            ));
        }
        let rows = self.len();
        let outcome = self.write(schema, key, value);
        match outcome {
            Ok(()) => self.record_bytes = bytes,
            Err(_) => {
                self.values.truncate(rows);
                self.key.iter_mut().for_each(|key| key.truncate(rows));
            }
        }
        outcome
    }

    /// The number of rows since the last `finish`.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether there is no row to finish.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how much memory the rows take. Nulls count, so this can far exceed the records' size.
    pub fn size_bytes(&self) -> usize {
        let buffers = [&self.values]
            .into_iter()
            .chain(&self.key)
            .chain(&self.extra);
        buffers.map(Buffer::size_bytes).sum()
    }

    /// Takes the rows, and leaves the builder empty and ready for more.
    pub fn finish(&mut self) -> Rows {
        self.record_bytes = 0;
        Rows {
            values: self.values.finish().as_struct().columns().to_vec(),
            key: self.key.as_mut().map(Buffer::finish),
            extra: self.extra.as_mut().map(Buffer::finish),
        }
    }

    fn write(
        &mut self,
        schema: &TopicSchema,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<(), Violation> {
        let binding = self.bind(schema)?;
        let binding = &self.bindings[binding];
        let (values, extra) = (&mut self.values, &mut self.row_extra);
        extra.clear();

        match (value, &binding.value, schema.value()) {
            (Some(value), ValueBinding::Record(shape), Some(schema)) => {
                schema.write(value, shape, values, |node| extra.add_record(shape, node))?;
            }
            (Some(value), ValueBinding::Single(at, shape), Some(schema)) => {
                schema.write(value, shape, values.field(*at), |node| {
                    extra.add_value(shape, node)
                })?;
                values.end_struct();
            }
            (Some(value), ValueBinding::Raw(at), _) => {
                values.field(*at).bytes(value);
                values.end_struct();
            }
            _ => values.null(),
        }

        if let Some(keys) = &mut self.key {
            match (key, &binding.key, schema.key()) {
                (Some(key), Some(shape), Some(schema)) => schema
                    .write(key, shape, keys, |node| extra.add_key(shape, node))
                    .map_err(|violation| violation.of(Part::Key))?,
                _ => keys.null(),
            }
        }

        if let Some(extras) = &mut self.extra {
            match extra.finish() {
                Some(text) => extras.bytes(text),
                None => extras.null(),
            }
        }
        Ok(())
    }

    /// The position in `bindings` of the one for `schema`.
    fn bind(&mut self, schema: &TopicSchema) -> Result<usize, Violation> {
        if let Some(at) = self
            .bindings
            .iter()
            .rposition(|known| known.schema.is_clone_of(schema))
        {
            return Ok(at);
        }
        let binding = Binding::new(schema, &self.columns)
            .ok_or_else(|| Violation::new("column", "the table lacks a column of this schema"))?;
        if self.bindings.len() == MAX_BINDINGS {
            self.bindings.remove(0);
        }
        self.bindings.push(binding);
        Ok(self.bindings.len() - 1)
    }
}

impl Binding {
    fn new(schema: &TopicSchema, table: &Columns) -> Option<Self> {
        if table.evolve(schema.columns()).ok()? != *table {
            return None;
        }
        let key = schema.key().zip(table.key.as_ref());
        let single = || positions(&table.values).get(VALUE_COLUMN).copied();
        let value = match schema.value().map(|value| value.shape()) {
            Some(shape @ Shape::Struct(_)) => {
                ValueBinding::Record(shape.placed_in(&ColumnType::Struct(table.values.clone())))
            }
            Some(shape) => {
                let at = single()?;
                ValueBinding::Single(at, shape.placed_in(&table.values[at].kind))
            }
            None => ValueBinding::Raw(single()?),
        };
        let key = key.map(|(key, column)| key.shape().placed_in(column));
        Some(Self {
            schema: schema.clone(),
            key,
            value,
        })
    }
}

#[cfg(test)]
mod proptests;

#[cfg(test)]
mod tests;
