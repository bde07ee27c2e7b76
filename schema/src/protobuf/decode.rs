//! Reads a message into columns, or into canonical JSON.
//!
//! Fields may come in any order and any number of times: the last scalar counts, messages merge,
//! and a oneof keeps its last member. So each message is first cut into entries, which are put in
//! the order of its fields. A value that a later one replaces is still checked.

use std::cell::Cell;
use std::ops::Range;

use prost_reflect::DynamicMessage;
use prost_reflect::prost::Message as _;

use super::ProtoFile;
use super::model::{Field, Message, Presence, Scalar};
use super::wire::{self, Raw, WireType};
use crate::Violation;
use crate::binary::{Budget, Input, deeper, utf8};
use crate::columns::ColumnType;
use crate::json::temporal::SECONDS;
use crate::rows::{Discard, Sink};

/// A thread keeps the memory that it used for up to this many entries.
const MAX_KEPT_ENTRIES: usize = 4_096;

/// What reading a record found besides its columns.
pub(crate) struct Read {
    pub expansion: usize,
    pub unknown: Vec<UnknownField>,
}

/// Every occurrence of a field that the schema does not know, tags included.
pub(crate) struct UnknownField {
    /// The names and indexes that lead to its message, then its number, with dots between them.
    pub path: String,
    pub raw: Vec<u8>,
}

impl ProtoFile {
    /// Writes `bytes` to `sink`, whose type is `column`.
    pub(crate) fn write(
        &self,
        message: usize,
        bytes: &[u8],
        column: &ColumnType,
        sink: &mut impl Sink,
    ) -> Result<Read, Violation> {
        self.read(bytes, |walk| {
            walk.message(message, 0..1, Some(column), sink, 0)?;
            Ok(Read {
                expansion: walk.budget.spent(),
                unknown: std::mem::take(&mut walk.unknown),
            })
        })
    }

    pub(crate) fn decode_to_json(
        &self,
        message: usize,
        bytes: &[u8],
    ) -> Result<Vec<u8>, Violation> {
        self.read(bytes, |walk| walk.json(message, 0..1, 0))
    }

    /// Calls `read` on a walk whose one entry is the whole record.
    fn read<T>(
        &self,
        bytes: &[u8],
        read: impl FnOnce(&mut Walk<'_>) -> Result<T, Violation>,
    ) -> Result<T, Violation> {
        thread_local! {
            static ENTRIES: Cell<Vec<Entry>> = const { Cell::new(Vec::new()) };
        }
        let mut walk = Walk {
            file: self,
            record: bytes,
            entries: ENTRIES.take(),
            unknown: Vec::new(),
            budget: Budget::for_record(bytes),
        };
        walk.entries.clear();
        walk.entries.push(Entry {
            end: crate::binary::narrow(bytes.len(), "size of a message")?,
            ..Entry::default()
        });
        let outcome = read(&mut walk);
        if walk.entries.capacity() <= MAX_KEPT_ENTRIES {
            ENTRIES.set(walk.entries);
        }
        outcome
    }
}

/// One occurrence of a field.
#[derive(Clone, Copy, Default)]
struct Entry {
    /// The field's position in its message. For an unknown field, the count of fields plus its number.
    slot: u32,
    /// Where its bytes lie in the record. For a number, both are where it ends.
    start: u32,
    end: u32,
    is_packed: bool,
    number: u64,
}

struct Walk<'a> {
    file: &'a ProtoFile,
    record: &'a [u8],
    /// The entries of the messages that are still open.
    entries: Vec<Entry>,
    unknown: Vec<UnknownField>,
    budget: Budget,
}

/// Some neighbours among a walk's entries.
type Run = Range<usize>;

/// The column being written. There is none inside JSON text, where values are only checked.
type Target<'c> = Option<&'c ColumnType>;

type Walked = Result<(), Violation>;

impl<'a> Walk<'a> {
    #[inline(always)]
    fn raw(&self, at: usize) -> Raw<'a> {
        let Entry {
            start, end, number, ..
        } = self.entries[at];
        let bytes = &self.record[start as usize..end as usize];
        Raw { number, bytes }
    }

    /// The value of the last entry for the field at `slot`, or its zero.
    fn last(&self, entries: &Run, slot: u32) -> Raw<'a> {
        let found = entries.clone().rfind(|at| self.entries[*at].slot == slot);
        found.map_or_else(Raw::default, |at| self.raw(at))
    }

    /// Cuts the message that `parts` make up into new entries, in the order of its fields.
    fn open(&mut self, message: &Message, parts: Run, depth: usize) -> Result<Run, Violation> {
        let (first, known) = (self.entries.len(), message.fields.len() as u32);
        let (mut previous, mut is_sorted) = (0, true);
        for part in parts {
            let (mut input, part_end) = (Input(self.raw(part).bytes), self.entries[part].end);
            let offset = |input: &Input<'_>| part_end - input.0.len() as u32;
            while !input.0.is_empty() {
                let tag_start = offset(&input);
                let (number, wire_type) = wire::tag(&mut input)?;
                let (value_start, position) = (offset(&input), message.position_of(number));
                let field = position.map(|position| &message.fields[position]);
                let is_packed = match field {
                    Some(field) if field.wire_type != wire_type => {
                        check_packed(field, wire_type).map(|()| true)?
                    }
                    _ => false,
                };
                let raw =
                    wire::value(&mut input, number, wire_type, depth).map_err(|violation| {
                        match field {
                            Some(field) => violation.under(&field.name),
                            None => violation,
                        }
                    })?;
                let (end, len) = (offset(&input), raw.bytes.len() as u32);
                let (slot, start, end) = match position {
                    None => (known + number, tag_start, end),
                    Some(at) if wire_type == WireType::StartGroup => {
                        (at as u32, value_start, value_start + len)
                    }
                    Some(at) => (at as u32, end - len, end),
                };
                is_sorted &= previous <= slot;
                previous = slot;
                self.entries.push(Entry {
                    slot,
                    start,
                    end,
                    is_packed,
                    number: raw.number,
                });
            }
        }
        if !is_sorted {
            self.entries[first..].sort_unstable_by_key(|entry| (entry.slot, entry.start));
        }
        if self.entries[first..]
            .last()
            .is_some_and(|last| last.slot >= known)
        {
            self.set_unknown_aside(first, known)?;
        }
        Ok(first..self.entries.len())
    }

    #[cold]
    fn set_unknown_aside(&mut self, first: usize, known: u32) -> Walked {
        let from = first + self.entries[first..].partition_point(|entry| entry.slot < known);
        for run in self.entries[from..].chunk_by(|a, b| a.slot == b.slot) {
            let raw = run
                .iter()
                .flat_map(|entry| &self.record[entry.start as usize..entry.end as usize]);
            self.budget.spend(size_of::<UnknownField>())?;
            self.unknown.push(UnknownField {
                path: (run[0].slot - known).to_string(),
                raw: raw.copied().collect(),
            });
        }
        self.entries.truncate(from);
        Ok(())
    }

    /// Runs `read`, and puts `step` in front of the path of whatever it finds.
    #[inline(always)]
    fn under<D: std::fmt::Display>(
        &mut self,
        step: impl Fn() -> D,
        read: impl FnOnce(&mut Self) -> Walked,
    ) -> Walked {
        let before = self.unknown.len();
        read(self).map_err(|violation| violation.under(step()))?;
        if self.unknown.len() > before {
            let step = format!("{}.", step());
            self.budget
                .spend(step.len() * (self.unknown.len() - before))?;
            self.unknown[before..]
                .iter_mut()
                .for_each(|field| field.path.insert_str(0, &step));
        }
        Ok(())
    }

    /// Runs `read` for its checks alone.
    #[cold]
    fn replaced(&mut self, read: impl FnOnce(&mut Self) -> Walked) -> Walked {
        let before = self.unknown.len();
        read(self).map(|()| self.unknown.truncate(before))
    }

    fn message(
        &mut self,
        id: usize,
        parts: Run,
        column: Target<'_>,
        sink: &mut impl Sink,
        depth: usize,
    ) -> Walked {
        if let Some(ColumnType::Json) = column {
            return self.json(id, parts, depth).map(|json| sink.bytes(&json));
        }
        let (message, depth) = (&self.file.messages[id], deeper(depth)?);
        let entries = self.open(message, parts, depth)?;
        match column {
            Some(ColumnType::Struct(columns)) => {
                self.fields(
                    message,
                    &entries,
                    |field| Some(&columns[field.column].kind),
                    sink,
                    depth,
                )?;
            }
            Some(ColumnType::Timestamp) => sink.int64(self.timestamp(&entries)?),
            Some(wrapped) => self.single(
                &message.fields[0],
                entries.clone(),
                Some(wrapped),
                sink,
                depth,
            )?,
            None => {
                self.budget.spend(message.fields.len())?;
                self.fields(message, &entries, |_| None, &mut Discard, depth)?;
                if message.well_known() == Some("Any") {
                    self.check_any(&entries, depth)?;
                }
            }
        }
        self.entries.truncate(entries.start);
        Ok(())
    }

    #[inline(always)]
    fn fields<'c>(
        &mut self,
        message: &Message,
        entries: &Run,
        column: impl Fn(&Field) -> Target<'c>,
        sink: &mut impl Sink,
        depth: usize,
    ) -> Walked {
        let mut next = entries.start;
        for (slot, field) in (0..).zip(&message.fields) {
            let first = next;
            while next < entries.end && self.entries[next].slot == slot {
                next += 1;
            }
            let (run, column, sink) = (first..next, column(field), sink.field(field.column));
            match (field.kind, field.presence) {
                (_, Presence::Explicit) if run.is_empty() => {}
                (Scalar::Plain(of), Presence::Implicit | Presence::Explicit)
                    if run.len() == 1 && field.oneof.is_none() =>
                {
                    wire::write(of, self.raw(first), sink)
                        .map_err(|violation| violation.under(&field.name))?;
                }
                _ => self.under(
                    || &field.name,
                    |walk| {
                        let run = walk.without_replaced(message, field, run, entries, depth)?;
                        walk.field(field, run, column, sink, depth)
                    },
                )?,
            }
        }
        sink.end_struct();
        Ok(())
    }

    /// The entries of `field` that come after those of every other member of its oneof.
    #[inline(always)]
    fn without_replaced(
        &mut self,
        message: &Message,
        field: &Field,
        run: Run,
        all: &Run,
        depth: usize,
    ) -> Result<Run, Violation> {
        if field.oneof.is_none() || run.is_empty() {
            return Ok(run);
        }
        let own = self.entries[run.start].slot;
        let is_rival = |entry: &&Entry| {
            entry.slot != own && message.fields[entry.slot as usize].oneof == field.oneof
        };
        let Some(rival) = self.entries[all.clone()]
            .iter()
            .filter(is_rival)
            .map(|entry| entry.start)
            .max()
        else {
            return Ok(run);
        };
        self.budget.spend(all.len() / 8)?;
        let kept =
            run.start + self.entries[run.clone()].partition_point(|entry| entry.start < rival);
        if kept > run.start {
            self.replaced(|walk| walk.single(field, run.start..kept, None, &mut Discard, depth))?;
        }
        Ok(kept..run.end)
    }

    fn field(
        &mut self,
        field: &Field,
        run: Run,
        column: Target<'_>,
        sink: &mut impl Sink,
        depth: usize,
    ) -> Walked {
        let element = match column {
            Some(ColumnType::List(element) | ColumnType::Map(_, element)) => Some(&**element),
            _ => None,
        };
        match (field.presence, field.kind) {
            (Presence::Explicit, _) if run.is_empty() => return Ok(()),
            (Presence::Required, _) if run.is_empty() => {
                return Err(Violation::new("required", "the required field is missing"));
            }
            (Presence::Map, Scalar::Message(entry)) => {
                self.map(entry, run, element, sink, depth)?
            }
            (Presence::List | Presence::Map, _) => self.list(field, run, element, sink, depth)?,
            _ => return self.single(field, run, column, sink, depth),
        }
        sink.end_collection();
        Ok(())
    }

    /// Writes the one value that `run` amounts to, which for no entries is the type's zero.
    #[inline]
    fn single(
        &mut self,
        field: &Field,
        run: Run,
        column: Target<'_>,
        sink: &mut impl Sink,
        depth: usize,
    ) -> Walked {
        let of = match field.kind {
            Scalar::Message(id) | Scalar::Group(id) => {
                return self.message(id, run, column, sink, depth);
            }
            Scalar::Plain(of) => of,
        };
        let mut values = run.map(|at| self.raw(at));
        let last = values.next_back().unwrap_or_default();
        values.try_for_each(|replaced| wire::write(of, replaced, &mut Discard))?;
        wire::write(of, last, sink)
    }

    fn list(
        &mut self,
        field: &Field,
        run: Run,
        element: Target<'_>,
        sink: &mut impl Sink,
        depth: usize,
    ) -> Walked {
        if !run.is_empty() {
            self.budget.spend(
                run.len()
                    .saturating_mul(element.map_or(1, ColumnType::cells)),
            )?;
        }
        let mut index = 0_usize;
        for at in run {
            let (Scalar::Plain(of), true) = (field.kind, self.entries[at].is_packed) else {
                self.under(
                    || index,
                    |walk| walk.single(field, at..at + 1, element, sink.element(), depth),
                )?;
                index += 1;
                continue;
            };
            let mut packed = Input(self.raw(at).bytes);
            while !packed.0.is_empty() {
                wire::value(&mut packed, field.number, field.wire_type, depth)
                    .and_then(|raw| wire::write(of, raw, sink.element()))
                    .map_err(|violation| violation.under(index))?;
                index += 1;
            }
        }
        Ok(())
    }

    /// Writes a map in the order of its raw keys. Of the entries with one key, the last counts.
    fn map(
        &mut self,
        id: usize,
        run: Run,
        column: Target<'_>,
        sink: &mut impl Sink,
        depth: usize,
    ) -> Walked {
        let (entry, record) = (&self.file.messages[id], self.record);
        let ([key_field, value_field], false) = (&entry.fields[..], run.is_empty()) else {
            return Ok(());
        };
        self.budget.spend(
            run.len()
                .saturating_mul(column.map_or(1, ColumnType::cells)),
        )?;
        // One entry for each key, whose slot is the position of the map's entry.
        let (first, unknown) = (self.entries.len(), self.unknown.len());
        for at in run {
            let pair = self.open(entry, at..at + 1, depth)?;
            let key = self.entries[pair.clone()].iter().rfind(|one| one.slot == 0);
            let key = Entry {
                slot: at as u32,
                ..key.copied().unwrap_or_default()
            };
            self.entries.truncate(pair.start);
            self.entries.push(key);
        }
        self.unknown.truncate(unknown);
        let key_of = |key: &Entry| (key.number, &record[key.start as usize..key.end as usize]);
        self.entries[first..].sort_unstable_by_key(|key| (key_of(key), key.slot));

        let keys = first..self.entries.len();
        for at in keys.clone() {
            let key = self.entries[at];
            let step = || match key_of(&key) {
                (_, text) if key_field.wire_type == WireType::LengthDelimited => {
                    String::from_utf8_lossy(text).into_owned()
                }
                (number, _) => number.to_string(),
            };
            let is_replaced = at + 1 < keys.end && key_of(&self.entries[at + 1]) == key_of(&key);
            self.under(step, |walk| {
                let before = walk.unknown.len();
                let pair = walk.open(entry, key.slot as usize..key.slot as usize + 1, depth)?;
                let split =
                    pair.start + walk.entries[pair.clone()].partition_point(|one| one.slot == 0);
                let (key, value) = (pair.start..split, split..pair.end);
                if is_replaced {
                    walk.single(value_field, value, None, &mut Discard, depth)?;
                    walk.unknown.truncate(before);
                } else {
                    walk.single(key_field, key, None, sink.key(), depth)?;
                    walk.single(value_field, value, column, sink.element(), depth)?;
                }
                walk.entries.truncate(pair.start);
                Ok(())
            })?;
        }
        self.entries.truncate(first);
        Ok(())
    }

    /// Microseconds since 1970.
    fn timestamp(&self, entries: &Run) -> Result<i64, Violation> {
        let [seconds, nanos] = [0, 1].map(|slot| self.last(entries, slot).number as i64);
        if !SECONDS.contains(&seconds) || !(0..1_000_000_000).contains(&nanos) {
            let reason =
                format_args!("{seconds} s and {nanos} ns is no time in the years 1 to 9999");
            return Err(Violation::new("column", reason));
        }
        Ok(seconds * 1_000_000 + nanos / 1_000)
    }

    /// JSON text unpacks an `Any`, so what that holds counts towards the depth too.
    fn check_any(&mut self, entries: &Run, depth: usize) -> Walked {
        let name = utf8(self.last(entries, 0).bytes)?.rsplit('/').next();
        let value = entries.clone().rfind(|at| self.entries[*at].slot == 1);
        match name.and_then(|name| self.file.named(name)).zip(value) {
            Some((id, at)) => self.message(id, at..at + 1, None, &mut Discard, depth),
            None => Ok(()),
        }
    }

    fn json(&mut self, id: usize, parts: Run, depth: usize) -> Result<Vec<u8>, Violation> {
        let no_json = |error: &dyn std::fmt::Display| {
            Violation::new(
                "column",
                format_args!("it cannot be written as JSON: {error}"),
            )
        };
        self.message(id, parts.clone(), None, &mut Discard, depth)?;
        let mut message = DynamicMessage::new(self.file.messages[id].descriptor.clone());
        for part in parts {
            message
                .merge(self.raw(part).bytes)
                .map_err(|error| no_json(&error))?;
        }
        let mut json = Charged(Vec::new(), &mut self.budget);
        serde_json::to_writer(&mut json, &message).map_err(|error| no_json(&error))?;
        Ok(json.0)
    }
}

/// Text that is paid for from a budget.
struct Charged<'a>(Vec<u8>, &'a mut Budget);

impl std::io::Write for Charged<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let spent = self.1.spend(bytes.len());
        spent.map_err(|violation| std::io::Error::other(violation.reason()))?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// A field that is not sent in its own wire type must be a list of numbers, packed.
fn check_packed(field: &Field, sent: WireType) -> Walked {
    let can_pack = field.presence == Presence::List && matches!(field.kind, Scalar::Plain(_));
    if can_pack && sent == WireType::LengthDelimited {
        return Ok(());
    }
    let (sent, wanted) = (wire::describe(sent), wire::describe(field.wire_type));
    let reason = format_args!(
        "field {} is sent as {sent}, and its type needs {wanted}",
        field.number
    );
    Err(Violation::new("type", reason).under(&field.name))
}
