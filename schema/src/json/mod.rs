//! JSON Schema: reading its files, validating against it, and the columns that it gives.

mod compatibility;
mod explain;
mod extra;
mod infer;
mod layout;
mod library;
mod limits;
mod publish;
mod shape;
pub(crate) mod temporal;
pub(crate) mod text;

use jsonschema::PatternOptions;
use jsonschema_graph::SchemaGraph;

pub(crate) use self::compatibility::cannot_read;
pub(crate) use self::extra::{Extra, KEY_MEMBER};
pub use self::infer::Inference;
pub(crate) use self::library::{File, Library, is_envelope};
use self::library::{Linked, uri_of};
pub(crate) use self::publish::publish;
use self::shape::Shape;
use self::text::{Node, Text};
use crate::columns::{ColumnType, is_reserved};
use crate::reader::Payload;
use crate::rows::{Discard, Sink};
use crate::{Document, Part, SchemaError, Violation};

/// A pattern with look-around or back-references gives up on a string after this many steps back.
/// Any other pattern runs in linear time.
const MAX_BACKTRACKS: usize = 1_000;

/// The compiled schema of a key or of a value.
pub(crate) struct JsonSchema {
    validator: jsonschema::Validator<Text>,
    shape: Shape,
    bare_text: bool,
}

impl JsonSchema {
    pub(crate) fn compile(source: &Document, part: Part) -> Result<Self, SchemaError> {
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
        })
    }

    pub(crate) fn column_type(&self) -> ColumnType {
        self.shape.column_type()
    }

    pub(crate) fn is_bare_text(&self) -> bool {
        self.bare_text
    }

    /// Checks that the payload obeys the schema and fits its columns.
    pub(crate) fn check(&self, payload: Payload<'_>) -> Result<(), Violation> {
        self.read(payload, |root| {
            if !self.validator.is_valid(root) {
                return Err(explain::explain(&self.validator, root));
            }
            self.shape.fit(root, &mut Discard).map(drop)
        })
    }

    /// Writes the payload to `sink` and its undeclared properties to `extra`. Gives the number of
    /// cells in its lists and maps.
    pub(crate) fn write(
        &self,
        payload: Payload<'_>,
        part: Part,
        sink: &mut impl Sink,
        extra: Option<&mut Extra>,
    ) -> Result<usize, Violation> {
        self.read(payload, |root| {
            let fit = self.shape.fit(root, sink)?;
            if let Some(extra) = extra.filter(|_| fit.has_undeclared) {
                extra.add(part, &self.shape, root);
            }
            Ok(fit.cells)
        })
    }

    fn read<T>(
        &self,
        payload: Payload<'_>,
        read: impl FnOnce(Node<'_>) -> Result<T, Violation>,
    ) -> Result<T, Violation> {
        if self.bare_text && !payload.was_prefixed {
            text::bare_string(payload.bytes, read)
                .map_err(|error| Violation::new("syntax", error))?
        } else {
            text::parse(payload.bytes, read)?
        }
    }
}

#[cfg(test)]
mod tests;
