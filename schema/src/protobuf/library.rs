//! `.proto` files, their imports, and the line at which one is wrong.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::FileDescriptor;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::{ProtoFile, builtin};
use crate::error::line_at;
use crate::folder::SchemaFile;
use crate::{Document, Format, Part, SchemaError, SchemaSource};

/// The most files that one schema may import, through any number of steps.
const MAX_FILES: usize = 1_000;
/// How deep a file's declarations and options may nest. Its parser recurses without a bound.
const MAX_NESTING: usize = 32;

/// Every file that an import may name, by path. One that is broken matters only once it is used.
#[derive(Clone)]
pub(crate) struct Library(Arc<BTreeMap<String, Result<String, SchemaError>>>);

impl Library {
    pub(crate) fn new<'a>(files: impl Iterator<Item = (String, &'a [u8])>) -> Self {
        let read = |(path, bytes): (String, &[u8])| {
            let text = str::from_utf8(bytes).map_err(|error| {
                let line = line_at(bytes, error.valid_up_to());
                SchemaError::new(&path, Some(line), "invalid UTF-8")
            });
            let clean = |text: &str| text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
            let shallow = |text: String| match too_deep_at(text.as_bytes()) {
                Some(at) => {
                    let reason = format_args!("it nests more than {MAX_NESTING} deep");
                    Err(SchemaError::new(
                        &path,
                        Some(line_at(text.as_bytes(), at)),
                        reason,
                    ))
                }
                None => Ok(text),
            };
            let text = text.map(clean).and_then(shallow);
            (path, text)
        };
        Self(Arc::new(files.map(read).collect()))
    }

    /// The file as the schema of `part`, or else of a whole topic. `None` if no message suits.
    pub(crate) fn open(
        &self,
        path: &str,
        part: Option<Part>,
    ) -> Result<Option<SchemaFile>, SchemaError> {
        let file = self.compile(path)?;
        let pool = file.file.parent_pool().files();
        let texts = pool.filter_map(|used| {
            let text = self.0.get(used.name())?.clone().ok()?;
            Some((used.name().to_owned(), text))
        });
        let whole = Document::whole(Format::Protobuf, path, texts.collect());
        let key = file.named_for(Part::Key);
        let mut others = file.outermost();
        others.retain(|other| Some(*other) != key);
        let only_other = others.first().copied().filter(|_| others.len() == 1);
        let value = file.named_for(Part::Value).or(only_other);
        let main = match part {
            Some(Part::Key) => key.or(only_other),
            Some(Part::Value) => value,
            None => value.or(key.filter(|_| others.is_empty())),
        };
        let document = |message| whole.at(file.name_of(message));
        let both = SchemaSource::of_files(key.map(document), value.map(document));
        Ok(main.map(|main| SchemaFile::new(Some(both), document(main))))
    }

    pub(super) fn compile(&self, path: &str) -> Result<ProtoFile, SchemaError> {
        if let Some(Err(broken)) = self.0.get(path) {
            return Err(broken.clone());
        }
        let mut compiler =
            protox::Compiler::with_file_resolver(Resolver(self.clone(), Cell::new(0)));
        if let Err(error) = compiler.open_file(path) {
            let file = error.file().unwrap_or(path);
            let broken = self
                .0
                .iter()
                .find(|(name, text)| text.is_err() && error.to_string().contains(*name));
            if let Some((_, Err(broken))) = broken {
                return Err(broken.clone());
            }
            // The error's debug form, `FILE:LINE:COLUMN: MESSAGE`, is its only plain way to a line.
            let located = format!("{error:?}");
            let line = located
                .strip_prefix(file)
                .and_then(|rest| rest.split(':').nth(1)?.parse().ok());
            return Err(SchemaError::new(file, line, &error));
        }
        let file = compiler.descriptor_pool().get_file_by_name(path);
        let missing = || SchemaError::new(path, None, "the file is missing");
        let file = file.map(ProtoFile::new).ok_or_else(missing)?;
        match file
            .messages
            .iter()
            .find(|message| message.is_broken_map_entry())
        {
            Some(entry) => {
                let reason = format!("{} is no map entry", entry.descriptor.full_name());
                Err(SchemaError::new(path, None, reason))
            }
            None => Ok(file),
        }
    }
}

/// Where the brackets outside comments and strings first nest beyond the limit.
fn too_deep_at(text: &[u8]) -> Option<usize> {
    let (mut at, mut open) = (0, Vec::new());
    while let Some(rest @ [first, ..]) = text.get(at..) {
        let past = |start: usize, end: &[u8]| {
            let found = rest[start..].windows(end.len()).position(|one| one == end);
            found.map_or(rest.len(), |found| start + found + end.len())
        };
        at += match rest {
            [b'/', b'/', ..] | [b'#', ..] => past(1, b"\n"),
            [b'/', b'*', ..] => past(2, b"*/"),
            [b'"' | b'\'', ..] => {
                let mut end = 1;
                while let Some(byte) = rest.get(end).filter(|byte| ![*first, b'\n'].contains(byte))
                {
                    end += 1 + usize::from(*byte == b'\\');
                }
                end + 1
            }
            [b'{' | b'[' | b'<', ..] if open.len() == MAX_NESTING => return Some(at),
            [b'{' | b'[' | b'<', ..] => {
                open.push(*first);
                1
            }
            // The parser reads on past a stray closing bracket, so only a matching one counts.
            [b'}' | b']' | b'>', ..] => {
                open.pop_if(|opening| matches!(&[*opening, *first], b"{}" | b"[]" | b"<>"));
                1
            }
            _ => 1,
        };
    }
    None
}

/// `file` with the texts of all that it imports.
pub(super) fn document_of(file: &FileDescriptor, texts: &BTreeMap<String, String>) -> Document {
    let (mut used, mut waiting) = (BTreeMap::new(), vec![file.clone()]);
    while let Some(next) = waiting.pop() {
        if let Some(text) = texts.get(next.name())
            && used.insert(next.name().to_owned(), text.clone()).is_none()
        {
            waiting.extend(next.dependencies());
        }
    }
    Document::whole(Format::Protobuf, file.name(), used)
}

/// The file that `text` holds in base64, as the serializers of Python, Go and .NET register it.
/// No `.proto` text that declares anything is base64, which lacks `;` and `{`.
pub(super) fn deserialize(text: &str) -> Option<FileDescriptorProto> {
    let bytes = BASE64_STANDARD
        .decode(text)
        .ok()
        .filter(|bytes| !bytes.is_empty())?;
    FileDescriptorProto::decode(&bytes[..]).ok()
}

/// The library, and how many files it has given out.
struct Resolver(Library, Cell<usize>);

impl FileResolver for Resolver {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if self.1.replace(self.1.get() + 1) == MAX_FILES {
            return Err(protox::Error::new(format!(
                "it imports more than {MAX_FILES} files"
            )));
        }
        // The well-known types are always the real ones, since their columns depend on their fields.
        if let Ok(well_known) = GoogleFileResolver::new().open_file(name) {
            return Ok(well_known);
        }
        match (self.0.0.get(name), builtin::source(name)) {
            (Some(Err(broken)), _) => Err(protox::Error::new(broken.clone())),
            (Some(Ok(text)), _) => match deserialize(text) {
                Some(file) if !["", "proto2", "proto3"].contains(&file.syntax()) => Err(
                    protox::Error::new("only proto2 and proto3 are supported, and not editions"),
                ),
                Some(file) => Ok(File::from_file_descriptor_proto(FileDescriptorProto {
                    name: Some(name.into()),
                    ..file
                })),
                None => File::from_source(name, text),
            },
            (None, Some(text)) => File::from_source(name, &text),
            (None, None) => Err(protox::Error::file_not_found(name)),
        }
    }
}
