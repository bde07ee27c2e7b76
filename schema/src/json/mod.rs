//! JSON Schema: reading its files, validating against it, and the columns that it gives.

mod explain;
mod extra;
mod infer;
mod layout;
mod library;
mod limits;
mod shape;
mod temporal;
mod text;

use std::thread;

use jsonschema::PatternOptions;
use jsonschema_graph::SchemaGraph;

pub(crate) use self::extra::Extra;
pub use self::infer::Inference;
pub(crate) use self::library::{Library, SchemaFile};
use self::library::{Linked, uri_of};
pub(crate) use self::shape::Shape;
use self::text::{Node, Text};
use crate::columns::is_reserved;
use crate::rows::{Discard, Sink};
use crate::source::JsonSource;
use crate::{Part, SchemaError, Violation};

/// A pattern with look-around or back-references gives up on a string after this many steps back.
/// Any other pattern runs in linear time.
const MAX_BACKTRACKS: usize = 1_000;

/// Compiling takes tens of kilobytes of stack for each nested subschema, more than the caller's
/// thread may have. Only the part that is used takes memory.
const COMPILER_STACK_BYTES: usize = 64 << 20;

/// The compiled schema of a key or of a value.
pub(crate) struct JsonSchema {
    validator: jsonschema::Validator<Text>,
    shape: Shape,
    bare_text: bool,
    required: bool,
}

impl JsonSchema {
    pub fn compile(source: &JsonSource, part: Part) -> Result<Self, SchemaError> {
        let no_thread = |error| {
            let reason = format!("cannot start a thread to compile it: {error}");
            SchemaError::new(&source.file, None, reason)
        };
        thread::scope(|scope| {
            let compiler = thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
            let compiling =
                compiler.spawn_scoped(scope, || Self::compile_on_this_stack(source, part));
            compiling
                .map_err(no_thread)?
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn compile_on_this_stack(source: &JsonSource, part: Part) -> Result<Self, SchemaError> {
        let linked = Linked::from_source(source)?;
        let beyond_limit = |reason| SchemaError::new(&source.file, None, reason);
        let graph = SchemaGraph::build(linked.lookup(&source.pointer)?);
        limits::check(&graph.map_err(|error| linked.blame_reference(&error))?)
            .map_err(beyond_limit)?;
        let validator = jsonschema::options_for::<Text>()
            .offline()
            .with_registry(&linked.registry)
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
            .build_at(&uri_of(&source.file), &source.pointer)
            .map_err(|error| linked.blame(&error))?;
        let shape = layout::shape_of(linked.lookup(&source.pointer)?).map_err(beyond_limit)?;
        if let (Part::Value, Shape::Struct(fields)) = (part, &shape)
            && let Some(name) = fields.names().find(|name| is_reserved(name))
        {
            let reason =
                format!("the lake keeps the column {name} for itself: rename the property");
            return Err(linked.blame_member(|member, _| member == name, reason));
        }
        let is_text = matches!(shape, Shape::String | Shape::Date | Shape::Timestamp);
        let bare_text = part == Part::Key && is_text;
        Ok(Self {
            validator,
            shape,
            bare_text,
            required: source.required,
        })
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn is_bare_text(&self) -> bool {
        self.bare_text
    }

    pub fn is_required(&self) -> bool {
        self.required
    }

    /// Checks that `bytes` obey the schema and fit its columns.
    pub fn check(&self, bytes: &[u8]) -> Result<(), Violation> {
        self.read(bytes, |root| {
            if !self.validator.is_valid(root) {
                return Err(explain::explain(&self.validator, root));
            }
            self.shape.fit(root, &mut Discard).map(drop)
        })
    }

    /// Writes `bytes` to `sink` by `placed`, this schema's shape as a table has it. If that leaves
    /// some properties out, calls `undeclared`.
    pub fn write(
        &self,
        bytes: &[u8],
        placed: &Shape,
        sink: &mut impl Sink,
        undeclared: impl FnOnce(Node<'_>),
    ) -> Result<(), Violation> {
        self.read(bytes, |root| {
            if placed.fit(root, sink)?.has_undeclared {
                undeclared(root);
            }
            Ok(())
        })
    }

    fn read(
        &self,
        bytes: &[u8],
        read: impl FnOnce(Node<'_>) -> Result<(), Violation>,
    ) -> Result<(), Violation> {
        if self.bare_text {
            text::bare_string(bytes, read).map_err(|error| Violation::new("syntax", error))?
        } else {
            text::parse(bytes, read)?
        }
    }
}

#[cfg(test)]
mod tests;
