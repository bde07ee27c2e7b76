//! Reads Avro's binary encoding, into columns or into JSON text.

use std::cell::RefCell;
use std::ops::Range;

use super::datum::{Datum, choose, finish, text};
use super::{AvroSchema, Kind, Type};
use crate::Violation;
use crate::binary::{Budget, Input, deeper, malformed, narrow};
use crate::columns::ColumnType;
use crate::json::text::{separate, write_name};
use crate::rows::Sink;

/// A thread keeps the memory that it used for a record of up to this size.
const MAX_KEPT_BYTES: usize = 32 << 10;

impl AvroSchema {
    /// Writes `bytes` to `sink`, whose type is `column`, and gives what they expanded by.
    pub(crate) fn write(
        &self,
        bytes: &[u8],
        column: &ColumnType,
        sink: &mut impl Sink,
    ) -> Result<usize, Violation> {
        self.read(bytes, |walk| {
            walk.value(self.root, column, sink, 0)?;
            Ok(walk.budget.spent())
        })
    }

    pub(crate) fn decode_to_json(&self, bytes: &[u8]) -> Result<Vec<u8>, Violation> {
        self.read(bytes, |walk| {
            walk.json(self.root, 0)?;
            Ok(walk.scratch.json.clone())
        })
    }

    fn read<T>(
        &self,
        bytes: &[u8],
        read: impl FnOnce(&mut Walk<'_>) -> Result<T, Violation>,
    ) -> Result<T, Violation> {
        thread_local! {
            static SCRATCH: RefCell<Scratch> = RefCell::default();
        }
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.json.clear();
            scratch.keys.clear();
            let mut walk = Walk {
                types: &self.types,
                record: bytes,
                input: Input(bytes),
                budget: Budget::for_record(bytes),
                scratch,
            };
            let outcome = read(&mut walk).and_then(|value| finish(walk.input).map(|()| value));
            if bytes.len().max(scratch.json.capacity()) > MAX_KEPT_BYTES {
                *scratch = Scratch::default();
            }
            outcome
        })
    }
}

#[derive(Default)]
struct Scratch {
    json: Vec<u8>,
    /// Where in the record the keys of the maps that are still open lie.
    keys: Vec<Range<usize>>,
}

struct Walk<'a> {
    types: &'a [Type],
    record: &'a [u8],
    input: Input<'a>,
    budget: Budget,
    scratch: &'a mut Scratch,
}

type Walked = Result<(), Violation>;

impl<'a> Walk<'a> {
    #[inline(always)]
    fn value(
        &mut self,
        id: usize,
        column: &ColumnType,
        sink: &mut impl Sink,
        depth: usize,
    ) -> Walked {
        if matches!(column, ColumnType::Json) {
            return self.json_cell(id, sink, depth);
        }
        let mut of = &self.types[id];
        if let Kind::Union(branches) = &of.kind {
            of = &self.types[choose(branches, &mut self.input, "union")?.type_id];
        }
        match of.kind {
            Kind::Record(_) | Kind::Array(_) | Kind::Map(_) => {
                self.container(of, column, sink, depth)
            }
            _ => Datum::read(of, &mut self.input, &mut self.budget).map(|datum| datum.write(sink)),
        }
    }

    fn container(
        &mut self,
        of: &Type,
        column: &ColumnType,
        sink: &mut impl Sink,
        depth: usize,
    ) -> Walked {
        let depth = deeper(depth)?;
        match (&of.kind, column) {
            (Kind::Record(fields), ColumnType::Struct(columns)) => {
                for (position, (field, column)) in fields.iter().zip(columns).enumerate() {
                    self.value(field.type_id, &column.kind, sink.field(position), depth)
                        .map_err(|violation| violation.under(&field.name))?;
                }
                sink.end_struct();
                return Ok(());
            }
            (Kind::Array(item), ColumnType::List(column)) => {
                self.blocks(column, |walk, index| {
                    walk.value(*item, column, sink.element(), depth)
                        .map_err(|violation| violation.under(index))
                })?;
            }
            (Kind::Map(value), ColumnType::Map(_, column)) => {
                self.entries(column, |walk, key| {
                    sink.key().bytes(key);
                    walk.value(*value, column, sink.element(), depth)
                })?;
            }
            _ => unreachable!("the column was made for this type"),
        }
        sink.end_collection();
        Ok(())
    }

    /// Calls `item` for each item of an array or a map, with its index.
    #[inline(always)]
    fn blocks(
        &mut self,
        column: &ColumnType,
        mut item: impl FnMut(&mut Self, usize) -> Walked,
    ) -> Walked {
        let mut index = 0;
        loop {
            let count = self.input.signed()?;
            if count == 0 {
                return Ok(());
            }
            // A negative count is followed by the block's size, by which some readers skip it.
            let size = (count < 0).then(|| self.input.signed()).transpose()?;
            let count: usize = narrow(count.unsigned_abs(), "count")?;
            self.budget.spend(count.saturating_mul(column.cells()))?;
            let before = self.input.0.len();
            (index..index + count).try_for_each(|index| item(self, index))?;
            index += count;
            if size.is_some_and(|size| size != (before - self.input.0.len()) as i64) {
                return Err(malformed("a block is not of the size that it gives"));
            }
        }
    }

    /// Calls `value` with each key of a map. Readers of the lake fail on a key that repeats.
    fn entries(
        &mut self,
        column: &ColumnType,
        mut value: impl FnMut(&mut Self, &'a [u8]) -> Walked,
    ) -> Walked {
        let (record, first) = (self.record, self.scratch.keys.len());
        let under = |violation: Violation, key| violation.under(String::from_utf8_lossy(key));
        self.blocks(column, |walk, _| {
            let key = text(&mut walk.input)?;
            let end = record.len() - walk.input.0.len();
            walk.scratch.keys.push(end - key.len()..end);
            value(walk, key).map_err(|violation| under(violation, key))
        })?;
        let (keys, key) = (&mut self.scratch.keys, |at: &Range<usize>| {
            &record[at.clone()]
        });
        keys[first..].sort_unstable_by_key(key);
        if let Some(pair) = keys[first..]
            .windows(2)
            .find(|pair| key(&pair[0]) == key(&pair[1]))
        {
            let repeated = Violation::new("map", "the map has this key twice");
            return Err(under(repeated, key(&pair[0])));
        }
        keys.truncate(first);
        Ok(())
    }

    fn json_cell(&mut self, id: usize, sink: &mut impl Sink, depth: usize) -> Walked {
        self.scratch.json.clear();
        self.json(id, depth)?;
        match &self.scratch.json[..] {
            b"null" => sink.null(),
            json => sink.bytes(json),
        }
        Ok(())
    }

    /// Appends the next value to the scratch text.
    fn json(&mut self, id: usize, depth: usize) -> Walked {
        let of = &self.types[id];
        match &of.kind {
            Kind::Union(branches) => {
                let branch = choose(branches, &mut self.input, "union")?;
                if !branch.is_tagged {
                    return self.json(branch.type_id, depth);
                }
                self.scratch.json.push(b'{');
                self.member(&self.types[branch.type_id].name, branch.type_id, depth)?;
            }
            Kind::Record(fields) => {
                let depth = deeper(depth)?;
                self.scratch.json.push(b'{');
                for field in fields {
                    self.member(&field.name, field.type_id, depth)
                        .map_err(|violation| violation.under(&field.name))?;
                }
            }
            Kind::Map(value) => {
                let depth = deeper(depth)?;
                self.scratch.json.push(b'{');
                self.entries(&ColumnType::Json, |walk, key| {
                    walk.member(&String::from_utf8_lossy(key), *value, depth)
                })?;
            }
            Kind::Array(item) => {
                let depth = deeper(depth)?;
                self.scratch.json.push(b'[');
                self.blocks(&ColumnType::Json, |walk, index| {
                    separate(&mut walk.scratch.json);
                    let item = walk.json(*item, depth);
                    item.map_err(|violation| violation.under(index))
                })?;
                self.scratch.json.push(b']');
                return Ok(());
            }
            _ => {
                let datum = Datum::read(of, &mut self.input, &mut self.budget)?;
                return datum.write_json(&mut self.scratch.json);
            }
        }
        self.scratch.json.push(b'}');
        Ok(())
    }

    fn member(&mut self, name: &str, id: usize, depth: usize) -> Walked {
        self.budget.spend(name.len() + 1)?;
        write_name(name, &mut self.scratch.json);
        self.json(id, depth)
    }
}
