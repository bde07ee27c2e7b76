//! The schemas of a topic's keys or values, and which of them reads a given record.
//!
//! Confluent's prefix is a zero byte and a big-endian id. For Protobuf there follows the path to a
//! message in the schema's file: a count and that many indexes, as zigzag varints.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::binary::{Input, put_signed};
use crate::columns::ColumnType;
use crate::reader::{Payload, Reader};
use crate::{Framing, Part, PartSource, SchemaError, Violation};

pub(crate) struct PartSchema {
    readers: Vec<Reader>,
    /// The reader of records without a prefix, and the writer of new ones.
    latest: usize,
    ids: BTreeMap<u32, Named>,
    framing: Framing,
    /// What a new record starts with.
    prefix: Vec<u8>,
    is_required: bool,
    /// The columns of all the readers together.
    row_type: ColumnType,
}

/// What an id names.
enum Named {
    /// The schema file.
    File,
    /// An earlier text of the schema file. Its records are read with the present one.
    EarlierFile,
    /// The readers of a registered schema: one, or for Protobuf one for each message in use.
    Registered(Range<usize>),
}

impl PartSchema {
    pub(crate) fn compile(source: &PartSource, part: Part) -> Result<Option<Self>, SchemaError> {
        let Some(latest_document) = source.latest() else {
            return Ok(None);
        };
        let (mut readers, mut ids, mut latest) = (Vec::new(), BTreeMap::new(), 0);
        for (id, document) in &source.registered {
            latest = readers.len();
            let main = Reader::compile(&document.registered_form(), part)?;
            let file = main.message().map(|(file, main)| (file.clone(), main));
            readers.push(main);
            if let Some((file, main)) = file {
                let others = source.messages.iter().filter_map(|name| file.named(name));
                for message in others.filter(|message| *message != main) {
                    readers.push(Reader::of_message(&file, message, part)?);
                }
            }
            ids.insert(*id, Named::Registered(latest..readers.len()));
        }
        let mut latest_id = source.registered.last().map(|(id, _)| *id);
        if let Some(file) = &source.file {
            latest = readers.len();
            readers.push(Reader::compile(file, part)?);
            latest_id = source.file_ids.last().copied();
            ids.extend(source.file_ids.iter().map(|id| (*id, Named::EarlierFile)));
            ids.extend(latest_id.map(|id| (id, Named::File)));
        }

        let path = if part == Part::Key { "_kafka.key" } else { "" };
        let mut row_type = readers[0].row_type();
        for reader in &readers[1..] {
            row_type = row_type
                .evolve(&reader.row_type(), path)
                .map_err(|conflict| SchemaError::new(latest_document.path(), None, conflict))?;
        }
        let framing = source.settled_framing();
        let writes_prefix = match framing {
            Framing::Auto => source.file.is_none(),
            settled => settled == Framing::Confluent,
        };
        let id = latest_id.filter(|_| writes_prefix);
        Ok(Some(Self {
            prefix: id.map_or_else(Vec::new, |id| prefix(id, &readers[latest])),
            is_required: source.file.as_ref().is_some_and(|file| file.required),
            readers,
            latest,
            ids,
            framing,
            row_type,
        }))
    }

    pub(crate) fn readers(&self) -> &[Reader] {
        &self.readers
    }

    pub(crate) fn latest(&self) -> &Reader {
        &self.readers[self.latest]
    }

    pub(crate) fn prefix(&self) -> &[u8] {
        &self.prefix
    }

    pub(crate) fn is_required(&self) -> bool {
        self.is_required
    }

    pub(crate) fn row_type(&self) -> &ColumnType {
        &self.row_type
    }

    pub(crate) fn check(&self, bytes: &[u8]) -> Result<(), Violation> {
        let (reader, payload) = self.select(bytes)?;
        self.readers[reader].check(payload).map_err(|violation| {
            match split_id(bytes).filter(|(id, _)| self.ids.contains_key(id)) {
                Some(_) if !payload.was_prefixed => wrong_framing(
                    "it seems to start with Confluent's prefix, and the topic takes bare records: \
                     set its config schema.framing to confluent",
                ),
                _ => violation,
            }
        })
    }

    /// The position of the reader for `bytes`, and what it is to read.
    #[inline]
    pub(crate) fn select<'a>(&self, bytes: &'a [u8]) -> Result<(usize, Payload<'a>), Violation> {
        let bare = Payload {
            bytes,
            was_prefixed: false,
        };
        let (id, rest) = match (self.framing, split_id(bytes)) {
            (Framing::Bare, _) | (Framing::Auto, None) => return Ok((self.latest, bare)),
            (_, Some(split)) => split,
            (Framing::Confluent, None) => {
                return Err(wrong_framing(
                    "it lacks Confluent's prefix, a zero byte and a schema id: use a Schema \
                     Registry serializer, or set the topic's config schema.framing to bare",
                ));
            }
        };
        let Some(named) = self.ids.get(&id) else {
            if self.framing == Framing::Auto && self.latest().is_bare_text() {
                return Ok((self.latest, bare));
            }
            let reason = format_args!("schema id {id} is not a version of this topic's subject");
            return Err(Violation::new("id", reason));
        };
        let mut rest = Input(rest);
        let reader = self.reader_of(named, &mut rest)?;
        let payload = Payload {
            bytes: rest.0,
            was_prefixed: true,
        };
        Ok((reader, payload))
    }

    /// Takes the message indexes from `rest`, where the format has them.
    fn reader_of(&self, named: &Named, rest: &mut Input<'_>) -> Result<usize, Violation> {
        let mut readers = match named {
            Named::Registered(readers) => readers.clone(),
            Named::File | Named::EarlierFile => self.latest..self.latest + 1,
        };
        let Some((file, main)) = self.readers[readers.start].message() else {
            return Ok(readers.start);
        };
        let count = rest.signed()?;
        let mut message = (count == 0).then(|| file.child(None, 0)).flatten();
        for level in 0..count {
            let index = rest.signed()?;
            if level == 0 || message.is_some() {
                message = file.child(message, index);
            }
        }
        if matches!(named, Named::EarlierFile) {
            return Ok(readers.start);
        }
        let no_message = || Violation::new("message", "the prefix names no message of its schema");
        let message = message.ok_or_else(no_message)?;
        let reads_it = |at: &usize| {
            self.readers[*at]
                .message()
                .is_some_and(|(_, m)| m == message)
        };
        readers.find(reads_it).ok_or_else(|| {
            let name = file.name_of(message);
            match named {
                Named::Registered(_) => Violation::for_new_message(name),
                _ => {
                    let main = file.name_of(main);
                    let reason = format_args!("the prefix names the message {name}, not {main}");
                    Violation::new("message", reason)
                }
            }
        })
    }
}

#[inline]
fn split_id(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (id, rest) = bytes.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), rest))
}

fn prefix(id: u32, reader: &Reader) -> Vec<u8> {
    let mut prefix = vec![0];
    prefix.extend(id.to_be_bytes());
    if let Some((file, message)) = reader.message() {
        let mut indexes = file.indexes_of(message);
        if indexes == [0] {
            indexes.clear();
        }
        put_signed(indexes.len() as i64, &mut prefix);
        for index in indexes {
            put_signed(index.into(), &mut prefix);
        }
    }
    prefix
}

#[cold]
fn wrong_framing(reason: &str) -> Violation {
    Violation::new("framing", reason)
}
