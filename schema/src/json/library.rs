//! Schema files, the references between them, and the line at which one is wrong.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, ReferencingError, Registry, Retrieve, Uri, ValidationError};
use percent_encoding::percent_decode_str;
use referencing::Resolved;
use serde_json::Value;

use super::text::{self, Json, Name, Node};
use crate::error::line_at;
use crate::folder::SchemaFile;
use crate::{Document, Format, SchemaError, SchemaSource};

/// The address of the schema location. A path that climbs out of it finds nothing.
const FOLDER_URI: &str = "lake:///schemas/";

/// The address of a topic's schema file, whose name needs no escapes.
pub(super) fn uri_of(path: &str) -> String {
    format!("{FOLDER_URI}{path}")
}

/// Every file that a reference may name, by path. One that is broken matters only once it is used.
#[derive(Clone)]
pub(crate) struct Library(Arc<BTreeMap<String, Result<Arc<File>, SchemaError>>>);

/// A schema that is written in JSON, as JSON Schema and Avro are.
pub(crate) struct File {
    pub path: String,
    pub text: String,
    pub schema: Value,
}

/// A schema file with all that it refers to.
pub(super) struct Linked {
    pub registry: Registry<'static>,
    /// The schema file comes first.
    files: Vec<Arc<File>>,
}

impl Library {
    pub(crate) fn new(files: impl IntoIterator<Item = (String, impl AsRef<[u8]>)>) -> Self {
        let read = |(path, bytes): (String, _)| {
            let file = File::read(&path, AsRef::as_ref(&bytes));
            (path, file.map(Arc::new))
        };
        Self(Arc::new(files.into_iter().map(read).collect()))
    }

    pub(crate) fn open(&self, path: &str) -> Result<SchemaFile, SchemaError> {
        let linked = self.link(path)?;
        let texts = linked
            .files
            .iter()
            .map(|file| (file.path.clone(), file.text.clone()))
            .collect();
        let whole = Document::whole(Format::JsonSchema, path, texts);
        Ok(SchemaFile::new(
            envelope(&linked.files[0].schema, &whole),
            whole,
        ))
    }

    fn with_id(&self, id: &str) -> Result<Option<Arc<File>>, SchemaError> {
        let mut files = self
            .0
            .values()
            .flatten()
            .filter(|file| file.id() == Some(id));
        match (files.next(), files.next()) {
            (Some(first), Some(second)) => {
                Err(second.blame("/$id", format_args!("{} has this $id too", first.path)))
            }
            (file, _) => Ok(file.cloned()),
        }
    }

    fn link(&self, path: &str) -> Result<Linked, SchemaError> {
        let missing = || Err(SchemaError::new(path, None, "the file is missing"));
        let root = self.0.get(path).cloned().unwrap_or_else(missing)?;
        let finder = Arc::new(Finder {
            known: self.clone(),
            found: Mutex::new(vec![root.clone()]),
        });
        let draft = root.draft(Draft::default())?;
        let registry = Registry::new()
            .retriever(finder.clone() as Arc<dyn Retrieve>)
            .draft(draft)
            .add(uri_of(path), draft.create_resource(root.schema.clone()))
            .and_then(|registry| registry.prepare());
        let files = finder.found.lock().expect("no holder panics").clone();
        for file in &files {
            file.check(file.draft(draft)?)?;
        }
        let registry = registry.map_err(|error| blame_reference(&files, &error))?;
        Ok(Linked { registry, files })
    }
}

impl File {
    pub(crate) fn read(path: &str, bytes: &[u8]) -> Result<Self, SchemaError> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        text::parse(bytes, |_| ()).map_err(|error| {
            let reason = format_args!("not valid JSON: {}", error.reason);
            SchemaError::new(path, Some(line_at(bytes, error.offset)), reason)
        })?;
        let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
        let schema = serde_json::from_str(&text)
            .map_err(|error| SchemaError::new(path, Some(error.line()), error))?;
        Ok(Self {
            path: path.to_owned(),
            text,
            schema,
        })
    }

    /// The draft that the file declares, or else `inherited`.
    fn draft(&self, inherited: Draft) -> Result<Draft, SchemaError> {
        match inherited.detect(&self.schema) {
            Draft::Unknown => {
                let declared = &self.schema["$schema"];
                let reason =
                    format_args!("{declared} is none of the drafts 4, 6, 7, 2019-09 and 2020-12");
                Err(self.blame("/$schema", reason))
            }
            draft => Ok(draft),
        }
    }

    fn id(&self) -> Option<&str> {
        let id = self.schema.get("$id").or_else(|| self.schema.get("id"));
        Some(id?.as_str()?.trim_end_matches('#'))
    }

    /// Checks the file against the meta-schema of `draft`.
    fn check(&self, draft: Draft) -> Result<(), SchemaError> {
        match draft {
            Draft::Draft4 => jsonschema::draft4::meta::validate(&self.schema),
            Draft::Draft6 => jsonschema::draft6::meta::validate(&self.schema),
            Draft::Draft7 => jsonschema::draft7::meta::validate(&self.schema),
            Draft::Draft201909 => jsonschema::draft201909::meta::validate(&self.schema),
            _ => jsonschema::draft202012::meta::validate(&self.schema),
        }
        .map_err(|error| self.blame(error.instance_path().as_str(), &error))
    }

    pub(crate) fn blame(&self, pointer: &str, reason: impl Display) -> SchemaError {
        let line = self.line(|root| offset_of(root, pointer));
        let place = if pointer.is_empty() {
            "the top"
        } else {
            pointer
        };
        SchemaError::new(
            &self.path,
            line,
            format_args!("invalid schema at {place}: {reason}"),
        )
    }

    fn line(&self, find: impl FnOnce(Node<'_>) -> Option<usize>) -> Option<usize> {
        let bytes = self.text.as_bytes();
        text::parse(bytes, find)
            .ok()?
            .map(|offset| line_at(bytes, offset))
    }
}

/// Resolves references among the library's files, and remembers which it gave out.
struct Finder {
    known: Library,
    found: Mutex<Vec<Arc<File>>>,
}

impl Retrieve for Finder {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn Error + Send + Sync>> {
        let files = &self.known.0;
        let mut found = self.found.lock().expect("no holder panics");
        let at = |base: &str, folder: &str| {
            let rest = percent_decode_str(uri.as_str().strip_prefix(base)?)
                .decode_utf8()
                .ok()?;
            files.get(&format!("{folder}{rest}"))
        };
        // Under an `$id`, a relative reference still means the file beside the one that makes it.
        let beside = |file: &Arc<File>| at(folder_of(file.id()?), folder_of(&file.path));
        // A registered schema may name a reference by its whole address.
        let by_path = at(FOLDER_URI, "").or_else(|| files.get(uri.as_str()));
        let file = match by_path.or_else(|| found.iter().find_map(beside)) {
            Some(file) => file.clone()?,
            None => self.known.with_id(uri.as_str())?.ok_or("no such file")?,
        };
        found.push(file.clone());
        Ok(file.schema.clone())
    }
}

fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}

impl Linked {
    pub(super) fn from_source(source: &Document) -> Result<Self, SchemaError> {
        Library::new(source.files()).link(&source.file)
    }

    /// The whole of the schema file.
    pub(super) fn root(&self) -> &Value {
        &self.files[0].schema
    }

    /// The schema at `pointer` in the schema file.
    pub(super) fn lookup(&self, pointer: &str) -> Result<Resolved<'_>, SchemaError> {
        let file = jsonschema::uri::from_str(&uri_of(&self.files[0].path));
        file.and_then(|file| {
            self.registry
                .resolver(file)
                .lookup(&jsonschema::uri::pointer_reference(pointer))
        })
        .map_err(|error| self.blame_reference(&error))
    }

    pub(super) fn blame_reference(&self, error: &ReferencingError) -> SchemaError {
        blame_reference(&self.files, error)
    }

    /// Finds the file and the line of an error from compiling the schema.
    pub(super) fn blame(&self, error: &ValidationError<'_>) -> SchemaError {
        if let ValidationErrorKind::Referencing(error) = error.kind() {
            return blame_reference(&self.files, error);
        }
        // What the meta-schema lets through is a string that does not parse, such as a pattern.
        let culprit = error.instance().as_str();
        let is_culprit = |name: &str, text: &str| culprit == Some(name) || culprit == Some(text);
        self.blame_member(is_culprit, format!("invalid schema: {error}"))
    }

    /// An error at the first member that `matches`, given its name and its value if a string.
    pub(super) fn blame_member(
        &self,
        matches: impl Fn(&str, &str) -> bool,
        reason: String,
    ) -> SchemaError {
        blame_member(&self.files, &matches, reason)
    }
}

fn blame_reference(files: &[Arc<File>], error: &ReferencingError) -> SchemaError {
    let (target, reason) = match error {
        ReferencingError::Unretrievable { uri, source } => {
            if let Some(broken) = source.downcast_ref::<SchemaError>() {
                return broken.clone();
            }
            let shown = uri
                .trim_start_matches(FOLDER_URI)
                .replace("lake:///", "../");
            let reason = format!("{shown} is not in the schema folder, and nothing else is read");
            (uri.rsplit('/').next().unwrap_or(uri), reason)
        }
        ReferencingError::PointerToNowhere { pointer: target }
        | ReferencingError::NoSuchAnchor { anchor: target }
        | ReferencingError::UnknownSpecification {
            specification: target,
        } => (target.as_str(), error.to_string()),
        _ => ("", error.to_string()),
    };
    let names_target = |name: &str, text: &str| {
        ["$ref", "$dynamicRef", "$schema"].contains(&name)
            && text
                .split('#')
                .chain([text])
                .any(|part| part.ends_with(target))
    };
    blame_member(files, &names_target, reason)
}

fn blame_member(
    files: &[Arc<File>],
    matches: &dyn Fn(&str, &str) -> bool,
    reason: String,
) -> SchemaError {
    let line = |file: &File| file.line(|root| find_member(root, matches));
    match files.iter().find_map(|file| Some((file, line(file)?))) {
        Some((file, line)) => SchemaError::new(&file.path, Some(line), reason),
        None => SchemaError::new(&files[0].path, None, reason),
    }
}

fn find_member(node: Node<'_>, matches: &dyn Fn(&str, &str) -> bool) -> Option<usize> {
    match node.read() {
        Json::Array(mut elements) => elements.find_map(|element| find_member(element, matches)),
        Json::Object(mut members) => members.find_map(|(name, value)| {
            let text = if let Json::String(text) = value.read() {
                text
            } else {
                ""
            };
            if matches(name.text, text) {
                value.offset().or(node.offset())
            } else {
                find_member(value, matches)
            }
        }),
        _ => None,
    }
}

/// Where the value at `pointer` starts, or else the nearest value around it.
fn offset_of(node: Node<'_>, pointer: &str) -> Option<usize> {
    let Some(pointer) = pointer.strip_prefix('/') else {
        return node.offset();
    };
    let (segment, rest) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
    let segment = referencing::unescape_segment(segment);
    let child = match node.read() {
        Json::Array(mut elements) => segment.parse().ok().and_then(|index| elements.nth(index)),
        _ => node.member(Name::new(&segment)),
    };
    child
        .and_then(|child| offset_of(child, rest))
        .or(node.offset())
}

/// The parts that `schema` describes, if its only top-level fields are `key` and `value`.
fn envelope(schema: &Value, whole: &Document) -> Option<SchemaSource> {
    let (pointer, schema) = match schema.get("$ref").and_then(Value::as_str) {
        Some(target) if schema.get("properties").is_none() => {
            let pointer = target.strip_prefix('#')?;
            (pointer, schema.pointer(pointer)?)
        }
        _ => ("", schema),
    };
    let properties = schema.get("properties")?.as_object()?;
    let adds_fields = ["$ref", "allOf", "anyOf", "oneOf"]
        .iter()
        .any(|name| schema.get(name).is_some());
    if adds_fields || !is_envelope(properties.keys()) {
        return None;
    }
    let required = schema.get("required").and_then(Value::as_array);
    let part = |name: &str| {
        properties.contains_key(name).then(|| Document {
            required: required.is_some_and(|names| names.iter().any(|other| other == name)),
            ..whole.at(format!("{pointer}/properties/{name}"))
        })
    };
    Some(SchemaSource::of_files(part("key"), part("value")))
}

/// Whether a schema with these top-level fields describes a record's key and value.
pub(crate) fn is_envelope(mut fields: impl ExactSizeIterator<Item = impl AsRef<str>>) -> bool {
    fields.len() > 0 && fields.all(|name| matches!(name.as_ref(), "key" | "value"))
}
