//! Records to Arrow arrays.

mod buffer;
mod leftovers;
mod sink;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;

use self::buffer::{Buffer, Placement};
pub(crate) use self::leftovers::Leftovers;
pub(crate) use self::sink::{Discard, Sink};
use crate::columns::ColumnType;
use crate::{Columns, Part, TopicSchema, Violation};

/// How many schemas a builder keeps matched to its columns.
const MAX_BINDINGS: usize = 16;

/// Arrow's offsets are 32 bits wide. One byte of a record takes at most a few bytes of any one
/// array (`1,` is `null,` in `_extra`), and what a binary format expands to is counted in. So this
/// many bytes of records cannot overflow them.
const MAX_RECORD_BYTES: usize = 256 << 20;

/// Gathers records into the arrays of a table's columns.
pub struct RowBuilder {
    columns: Columns,
    /// A struct of the value's columns.
    values: Arranged,
    key: Option<Arranged>,
    extra: Option<Buffer>,
    unknown_fields: Option<Buffer>,
    leftovers: Leftovers,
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
    /// The text of Protobuf's unknown fields, which every Protobuf table has.
    pub unknown_fields: Option<ArrayRef>,
}

/// A part's buffer, and the reader that it is arranged for: its binding and its position.
struct Arranged(Buffer, Option<(usize, usize)>);

/// Where the fields of one schema go among the table's columns: for each part, by reader.
struct Binding {
    schema: TopicSchema,
    keys: Vec<Placement>,
    values: Vec<Placement>,
}

impl RowBuilder {
    /// A builder for a table's `columns`, which include those of every schema given to `append`.
    pub fn new(columns: &Columns) -> Self {
        let text = || Buffer::new(&ColumnType::Json);
        Self {
            columns: columns.clone(),
            values: Arranged(
                Buffer::new(&ColumnType::Struct(columns.values.clone())),
                None,
            ),
            key: columns
                .key
                .as_ref()
                .map(|key| Arranged(Buffer::new(key), None)),
            extra: columns.extra.then(text),
            unknown_fields: columns.unknown_fields.then(text),
            leftovers: Leftovers::default(),
            bindings: Vec::new(),
            record_bytes: 0,
        }
    }

    /// Adds a row for a record that passed the [`Validator`](crate::Validator) of `schema`.
    ///
    /// A null value gives a row of nulls, and so do the columns that `schema` lacks. Of a record
    /// that was not checked, only the fit is checked here. After an error the builder is as it was.
    /// Call [`Self::finish`] before [`Self::record_bytes`] reaches 256 MiB: more are refused.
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
            Ok(expansion) => self.record_bytes = bytes + expansion,
            Err(_) => {
                self.values.0.truncate(rows);
                self.key.iter_mut().for_each(|key| key.0.truncate(rows));
            }
        }
        outcome.map(drop)
    }

    /// The size of the records since the last `finish`, with what a binary format expands to.
    pub fn record_bytes(&self) -> usize {
        self.record_bytes
    }

    /// The number of rows since the last `finish`.
    pub fn len(&self) -> usize {
        self.values.0.len()
    }

    /// Whether there is no row to finish.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how much memory the rows take. Nulls count, so this can far exceed the records' size.
    pub fn size_bytes(&self) -> usize {
        let parts = self.key.iter().chain([&self.values]).map(|part| &part.0);
        let buffers = parts.chain(&self.extra).chain(&self.unknown_fields);
        buffers.map(Buffer::size_bytes).sum()
    }

    /// Takes the rows, and leaves the builder empty and ready for more.
    pub fn finish(&mut self) -> Rows {
        self.record_bytes = 0;
        Rows {
            values: self.values.0.finish().as_struct().columns().to_vec(),
            key: self.key.as_mut().map(|key| key.0.finish()),
            extra: self.extra.as_mut().map(Buffer::finish),
            unknown_fields: self.unknown_fields.as_mut().map(Buffer::finish),
        }
    }

    /// Gives about how many bytes the record expanded by.
    fn write(
        &mut self,
        schema: &TopicSchema,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<usize, Violation> {
        let bound = self.bind(schema)?;
        let (binding, leftovers) = (&self.bindings[bound], &mut self.leftovers);
        leftovers.clear();
        let mut write = |part, bytes, target: &mut Arranged, placements: &[Placement]| {
            let Some(bytes) = bytes else {
                target.0.null();
                return Ok(0);
            };
            let Some(schema) = schema.part(part) else {
                let row = target.arranged_for(bound, 0, placements);
                row.field(0).bytes(bytes);
                row.end_struct();
                return Ok(0);
            };
            let written = schema.select(bytes).and_then(|(reader, payload)| {
                let sink = target.arranged_for(bound, reader, placements);
                schema.readers()[reader].write(payload, sink, leftovers)
            });
            written.map_err(|violation| violation.of(part))
        };
        let mut expansion = write(Part::Value, value, &mut self.values, &binding.values)?;
        // The table has typed keys only if every one of its schemas describes them.
        if let Some(keys) = &mut self.key {
            expansion += write(Part::Key, key, keys, &binding.keys)?;
        }

        for (column, text) in [
            (&mut self.extra, &mut leftovers.extra),
            (&mut self.unknown_fields, &mut leftovers.unknown_fields),
        ] {
            match (column, text.finish()) {
                (Some(column), Some(text)) => column.bytes(text),
                (Some(column), None) => column.null(),
                (None, _) => {}
            }
        }
        Ok(expansion)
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
            let parts = self.key.iter_mut().chain([&mut self.values]);
            parts.for_each(|part| part.1 = None);
        }
        self.bindings.push(binding);
        Ok(self.bindings.len() - 1)
    }
}

impl Arranged {
    #[inline]
    fn arranged_for(&mut self, binding: usize, reader: usize, placed: &[Placement]) -> &mut Buffer {
        if self.1 != Some((binding, reader)) {
            self.0.arrange(&placed[reader]);
            self.1 = Some((binding, reader));
        }
        &mut self.0
    }
}

impl Binding {
    fn new(schema: &TopicSchema, table: &Columns) -> Option<Self> {
        if table.evolve(schema.columns()).ok()? != *table {
            return None;
        }
        let place = |part, column: &ColumnType| {
            let readers = schema.part(part)?.readers().iter();
            let placed = readers.map(|reader| Placement::new(&reader.row_type(), column));
            Some(placed.collect())
        };
        let row = ColumnType::Struct(table.values.clone());
        let raw = || {
            let own = ColumnType::Struct(schema.columns().values.clone());
            vec![Placement::new(&own, &row)]
        };
        let keys = table.key.as_ref().and_then(|key| place(Part::Key, key));
        Some(Self {
            schema: schema.clone(),
            keys: keys.unwrap_or_default(),
            values: place(Part::Value, &row).unwrap_or_else(raw),
        })
    }
}

#[cfg(test)]
mod proptests;

#[cfg(test)]
mod tests;
