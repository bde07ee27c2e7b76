//! The columns of one JSON Schema, and the one walk that decides whether a value fits them.

use jsonschema::json::JsonNumber;

use super::temporal;
use super::text::{Json, Members, Name, Node};
use crate::Violation;
use crate::columns::{Column, ColumnType, MAX_CELLS};
use crate::rows::Sink;

/// The column that holds a JSON value.
#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Boolean,
    Integer,
    Number,
    String,
    Date,
    Timestamp,
    Json,
    Struct(Fields),
    List(Box<Shape>),
    Map(Box<Shape>),
}

/// An object's declared properties.
#[derive(Clone, Debug)]
pub(crate) struct Fields {
    fields: Vec<Field>,
    /// Each name's fingerprint and its index in `fields`, sorted.
    by_fingerprint: Vec<(u32, usize)>,
    cells: usize,
}

#[derive(Clone, Debug)]
struct Field {
    name: String,
    shape: Shape,
}

/// What a walk found.
#[derive(Default)]
pub(crate) struct Fit {
    /// Whether the value has properties that no column holds.
    pub has_undeclared: bool,
    pub cells: usize,
}

impl Shape {
    /// Writes `node` to `sink`, unless its column would change it.
    pub(crate) fn fit(&self, node: Node<'_>, sink: &mut impl Sink) -> Result<Fit, Violation> {
        let mut fit = Fit::default();
        fit.value(self, node, sink)?;
        Ok(fit)
    }

    pub(crate) fn column_type(&self) -> ColumnType {
        match self {
            Self::Boolean => ColumnType::Boolean,
            Self::Integer => ColumnType::Int64,
            Self::Number => ColumnType::Double,
            Self::String => ColumnType::String,
            Self::Date => ColumnType::Date,
            Self::Timestamp => ColumnType::Timestamp,
            Self::Json => ColumnType::Json,
            Self::Struct(Fields { fields, .. }) => {
                let column = |field: &Field| Column::new(&field.name, field.shape.column_type());
                ColumnType::Struct(fields.iter().map(column).collect())
            }
            Self::List(element) => ColumnType::List(Box::new(element.column_type())),
            Self::Map(value) => ColumnType::map_from_strings(value.column_type()),
        }
    }

    /// How many cells a value takes, apart from the contents of its lists and maps.
    fn cells(&self) -> usize {
        match self {
            Self::Struct(fields) => fields.cells,
            _ => 1,
        }
    }
}

impl Fields {
    pub(crate) fn new(properties: Vec<(String, Shape)>) -> Self {
        let fields = properties.into_iter();
        let fields: Vec<_> = fields.map(|(name, shape)| Field { name, shape }).collect();
        let fingerprints = fields
            .iter()
            .map(|field| Name::new(&field.name).fingerprint);
        let mut by_fingerprint: Vec<_> = fingerprints.zip(0..).collect();
        by_fingerprint.sort_unstable();
        let cells = fields.iter().map(|field| field.shape.cells()).sum();
        Self {
            fields,
            by_fingerprint,
            cells,
        }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.name.as_str())
    }

    /// The shape of the property `name`, if it is declared.
    pub(crate) fn get(&self, name: Name<'_>) -> Option<&Shape> {
        self.index_of(name).map(|index| &self.fields[index].shape)
    }

    fn index_of(&self, name: Name<'_>) -> Option<usize> {
        let first = self
            .by_fingerprint
            .partition_point(|entry| entry.0 < name.fingerprint);
        let alike = self.by_fingerprint[first..]
            .iter()
            .take_while(|entry| entry.0 == name.fingerprint);
        alike
            .map(|entry| entry.1)
            .find(|&index| name.is(&self.fields[index].name))
    }
}

impl Fit {
    #[inline(always)]
    fn value(
        &mut self,
        shape: &Shape,
        node: Node<'_>,
        sink: &mut impl Sink,
    ) -> Result<(), Violation> {
        match (shape, node.read()) {
            (_, Json::Null) => sink.null(),
            (Shape::String, Json::String(text)) => sink.bytes(text.as_bytes()),
            (Shape::Boolean, Json::Boolean(value)) => sink.boolean(value),
            (Shape::Number, Json::Number(number)) => sink.double(|| number.to_f64()),
            (Shape::Integer, Json::Number(number)) => {
                sink.int64(number.as_i64().ok_or_else(|| not_int64(&number.as_str()))?);
            }
            (Shape::Date, Json::String(text)) => {
                sink.int32(temporal::date(text).map_err(|fault| fault.violation(text))?);
            }
            (Shape::Timestamp, Json::String(text)) => {
                sink.int64(temporal::timestamp(text).map_err(|fault| fault.violation(text))?);
            }
            (Shape::Json, _) => sink.bytes_with(|out| node.write(out)),
            (Shape::Struct(fields), Json::Object(members)) => self.record(fields, members, sink)?,
            _ => self.collection(shape, node, sink)?,
        }
        Ok(())
    }

    fn record(
        &mut self,
        fields: &Fields,
        members: Members<'_>,
        sink: &mut impl Sink,
    ) -> Result<(), Violation> {
        // Members tend to come in the schema's order.
        let mut next = 0;
        for (name, value) in members {
            let expected = fields
                .fields
                .get(next)
                .is_some_and(|field| name.is(&field.name));
            let Some(index) = expected.then_some(next).or_else(|| fields.index_of(name)) else {
                self.has_undeclared = true;
                continue;
            };
            let field = &fields.fields[index];
            self.value(&field.shape, value, sink.field(index))
                .map_err(|violation| violation.under(name.text))?;
            next = index + 1;
        }
        sink.end_struct();
        Ok(())
    }

    fn collection(
        &mut self,
        shape: &Shape,
        node: Node<'_>,
        sink: &mut impl Sink,
    ) -> Result<(), Violation> {
        match (shape, node.read()) {
            (Shape::List(shape), Json::Array(elements)) => {
                self.reserve(shape, elements.len())?;
                for (index, element) in elements.enumerate() {
                    self.value(shape, element, sink.element())
                        .map_err(|violation| violation.under(index))?;
                }
            }
            (Shape::Map(shape), Json::Object(members)) => {
                self.reserve(shape, members.len())?;
                for (name, value) in members {
                    sink.key().bytes(name.text.as_bytes());
                    self.value(shape, value, sink.element())
                        .map_err(|violation| violation.under(name.text))?;
                }
            }
            _ => {
                let column = shape.column_type().name();
                return Err(Violation::new(
                    "column",
                    format_args!("does not fit its {column} column"),
                ));
            }
        }
        sink.end_collection();
        Ok(())
    }

    fn reserve(&mut self, shape: &Shape, len: usize) -> Result<(), Violation> {
        self.cells = self.cells.saturating_add(len.saturating_mul(shape.cells()));
        if self.cells > MAX_CELLS {
            let reason = format!("lists and maps take more than {MAX_CELLS} cells, nulls included");
            return Err(Violation::new("column", reason));
        }
        Ok(())
    }
}

#[cold]
fn not_int64(digits: &str) -> Violation {
    Violation::new(
        "column",
        format_args!("{digits:.48} does not fit a signed 64-bit integer"),
    )
}
