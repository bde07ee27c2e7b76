//! Avro's schema resolution: whether one schema can read all that another writes.

use std::collections::{HashMap, HashSet};

use super::{AvroSchema, Field, Kind, Logical, Type};

/// How deep a comparison may go. Two recursions of different lengths meet only after their product.
const MAX_DEPTH: usize = 2_000;

impl AvroSchema {
    pub(crate) fn cannot_read(&self, writer: &Self) -> Vec<String> {
        let mut resolution = Resolution {
            readers: &self.types,
            writers: &writer.types,
            known: HashMap::new(),
        };
        let fault = resolution.resolve(self.root, writer.root, 0).err();
        let describe = |(path, reason): Fault| format!("#{path}: {reason}");
        fault.map(describe).into_iter().collect()
    }
}

/// The path to a field, and what is wrong with it.
type Fault = (String, String);

struct Resolution<'a> {
    readers: &'a [Type],
    writers: &'a [Type],
    /// A pair that is still being resolved counts as good, which ends a recursion.
    known: HashMap<(usize, usize), Result<(), Fault>>,
}

impl Resolution<'_> {
    fn resolve(&mut self, reader: usize, writer: usize, depth: usize) -> Result<(), Fault> {
        if let Some(known) = self.known.get(&(reader, writer)) {
            return known.clone();
        }
        if depth > MAX_DEPTH {
            return Err(fault("the schemas are too involved to compare".into()));
        }
        self.known.insert((reader, writer), Ok(()));
        let resolved = self.compare(reader, writer, depth + 1);
        self.known.insert((reader, writer), resolved.clone());
        resolved
    }

    fn compare(&mut self, reader_id: usize, writer_id: usize, depth: usize) -> Result<(), Fault> {
        let (reader, writer) = (&self.readers[reader_id], &self.writers[writer_id]);
        match (&reader.kind, &writer.kind) {
            (_, Kind::Union(branches)) => {
                let mut ids = branches.iter().map(|branch| branch.type_id);
                ids.try_for_each(|writer| self.resolve(reader_id, writer, depth))
            }
            (Kind::Union(branches), _) => {
                let mut ids = branches.iter().map(|branch| branch.type_id);
                match ids.find(|id| matches(&self.readers[*id], writer)) {
                    Some(reader) => self.resolve(reader, writer_id, depth),
                    None => Err(fault(format!("the reader's union lacks {}", writer.name))),
                }
            }
            _ if !matches(reader, writer) => Err(fault(format!(
                "the reader's {} cannot read the writer's {}",
                reader.name, writer.name
            ))),
            (Kind::Array(reader), Kind::Array(writer)) | (Kind::Map(reader), Kind::Map(writer)) => {
                self.resolve(*reader, *writer, depth)
            }
            (
                Kind::Enum {
                    symbols,
                    has_default: false,
                },
                Kind::Enum { symbols: sent, .. },
            ) => {
                let known: HashSet<_> = symbols.iter().collect();
                match sent.iter().find(|symbol| !known.contains(symbol)) {
                    Some(symbol) => Err(fault(format!("the reader's enum lacks {symbol}"))),
                    None => Ok(()),
                }
            }
            (Kind::Record(fields), Kind::Record(sent)) => self.fields(fields, sent, depth),
            _ => Ok(()),
        }
    }

    fn fields(&mut self, fields: &[Field], sent: &[Field], depth: usize) -> Result<(), Fault> {
        let sent: HashMap<_, _> = sent.iter().map(|one| (&one.name, one.type_id)).collect();
        for field in fields {
            let mut names = [&field.name].into_iter().chain(&field.aliases);
            match names.find_map(|name| sent.get(name)) {
                Some(writer) => self.resolve(field.type_id, *writer, depth),
                None if field.default.is_some() => Ok(()),
                None => Err(fault(
                    "the writer lacks the field, and it has no default".into(),
                )),
            }
            .map_err(|(path, reason)| (format!("/{}{path:.200}", field.name), reason))?;
        }
        Ok(())
    }
}

/// Whether `reader` is of the kind and the name to read `writer`, whatever lies inside them.
fn matches(reader: &Type, writer: &Type) -> bool {
    let short = |name: &'_ str| name.rsplit('.').next().map(str::to_owned);
    let mut names = [&reader.name].into_iter().chain(&reader.aliases);
    let same_name = names.any(|name| short(name) == short(&writer.name));
    match (&reader.kind, &writer.kind) {
        _ if matches!((reader.logical, writer.logical),
            (Some(a @ Logical::Decimal { .. }), Some(b @ Logical::Decimal { .. })) if a != b) =>
        {
            false
        }
        (Kind::Fixed(size), Kind::Fixed(sent)) => same_name && size == sent,
        (Kind::Long, Kind::Int)
        | (Kind::Float, Kind::Int | Kind::Long)
        | (Kind::Double, Kind::Int | Kind::Long | Kind::Float)
        | (Kind::Bytes, Kind::String)
        | (Kind::String, Kind::Bytes) => true,
        (a, b) => same_name && std::mem::discriminant(a) == std::mem::discriminant(b),
    }
}

fn fault(reason: String) -> Fault {
    (String::new(), reason)
}
