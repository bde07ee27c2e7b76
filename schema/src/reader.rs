//! One schema of one format, behind the few operations that all formats have.

use std::borrow::Cow;
use std::sync::Arc;

use crate::avro::AvroSchema;
use crate::columns::{Column, ColumnType, VALUE_COLUMN, is_reserved};
use crate::json::JsonSchema;
use crate::protobuf::ProtoFile;
use crate::rows::{Discard, Leftovers, Sink};
use crate::{Document, Format, Part, SchemaError, Violation};

/// Reads the keys or the values that one schema describes.
pub(crate) struct Reader {
    part: Part,
    decoder: Decoder,
    column: ColumnType,
}

enum Decoder {
    Json(Box<JsonSchema>),
    /// A file, and the position of the message among its types.
    Protobuf(Arc<ProtoFile>, usize),
    Avro(AvroSchema),
}

/// A key or a value after any prefix.
#[derive(Clone, Copy)]
pub(crate) struct Payload<'a> {
    pub bytes: &'a [u8],
    pub was_prefixed: bool,
}

impl Reader {
    pub(crate) fn compile(document: &Document, part: Part) -> Result<Self, SchemaError> {
        let (column, decoder) = match document.format {
            Format::JsonSchema => {
                let schema = JsonSchema::compile(document, part)?;
                (schema.column_type(), Decoder::Json(schema.into()))
            }
            Format::Avro => {
                let schema = AvroSchema::compile(document)?;
                let column = schema.column_type(part);
                let column =
                    column.map_err(|reason| SchemaError::new(&document.file, None, reason));
                (column?, Decoder::Avro(schema))
            }
            Format::Protobuf => {
                let file = Arc::new(ProtoFile::compile(document)?);
                let message = file.named(&document.pointer).or(file.main_message(part));
                let no_message = || SchemaError::new(&document.file, None, "it has no message");
                return Self::of_message(&file, message.ok_or_else(no_message)?, part);
            }
        };
        Self::new(document.path(), part, decoder, column)
    }

    pub(crate) fn of_message(
        file: &Arc<ProtoFile>,
        message: usize,
        part: Part,
    ) -> Result<Self, SchemaError> {
        let column = file.column_type(message, part);
        let column = column.map_err(|reason| SchemaError::new(file.path(), None, reason))?;
        let decoder = Decoder::Protobuf(file.clone(), message);
        Self::new(file.path(), part, decoder, column)
    }

    fn new(
        file: &str,
        part: Part,
        decoder: Decoder,
        column: ColumnType,
    ) -> Result<Self, SchemaError> {
        if let (Part::Value, ColumnType::Struct(columns)) = (part, &column)
            && let Some(Column { name, .. }) = columns.iter().find(|one| is_reserved(&one.name))
        {
            let reason = format!("the lake keeps the column {name} for itself: rename the field");
            return Err(SchemaError::new(file, None, reason));
        }
        Ok(Self {
            part,
            decoder,
            column,
        })
    }

    /// The file and the message, if the format is Protobuf.
    pub(crate) fn message(&self) -> Option<(&Arc<ProtoFile>, usize)> {
        match &self.decoder {
            Decoder::Protobuf(file, message) => Some((file, *message)),
            _ => None,
        }
    }

    pub(crate) fn format(&self) -> Format {
        match self.decoder {
            Decoder::Json(_) => Format::JsonSchema,
            Decoder::Protobuf(..) => Format::Protobuf,
            Decoder::Avro(_) => Format::Avro,
        }
    }

    /// Whether a key without a prefix is bare text, and not JSON.
    pub(crate) fn is_bare_text(&self) -> bool {
        matches!(&self.decoder, Decoder::Json(schema) if schema.is_bare_text())
    }

    /// What [`Self::write`] fills: the key's column, or a struct of the value's top-level columns.
    pub(crate) fn row_type(&self) -> ColumnType {
        if self.is_single_column() {
            return ColumnType::Struct(vec![Column::new(VALUE_COLUMN, self.column.clone())]);
        }
        self.column.clone()
    }

    #[cfg(test)]
    pub(crate) fn column(&self) -> &ColumnType {
        &self.column
    }

    fn is_single_column(&self) -> bool {
        self.part == Part::Value && !matches!(self.column, ColumnType::Struct(_))
    }

    /// Checks that the payload obeys the schema and fits its columns.
    pub(crate) fn check(&self, payload: Payload<'_>) -> Result<(), Violation> {
        match &self.decoder {
            Decoder::Json(schema) => schema.check(payload),
            _ => self.decode(payload, &mut Discard, None).map(drop),
        }
    }

    /// Writes the payload to `sink`, and gives about how many bytes it expanded by.
    pub(crate) fn write(
        &self,
        payload: Payload<'_>,
        sink: &mut impl Sink,
        leftovers: &mut Leftovers,
    ) -> Result<usize, Violation> {
        if !self.is_single_column() {
            return self.decode(payload, sink, Some(leftovers));
        }
        let expansion = self.decode(payload, sink.field(0), Some(leftovers))?;
        sink.end_struct();
        Ok(expansion)
    }

    fn decode(
        &self,
        payload: Payload<'_>,
        sink: &mut impl Sink,
        leftovers: Option<&mut Leftovers>,
    ) -> Result<usize, Violation> {
        match &self.decoder {
            Decoder::Json(schema) => {
                let extra = leftovers.map(|leftovers| &mut leftovers.extra);
                schema.write(payload, self.part, sink, extra)
            }
            Decoder::Avro(schema) => schema.write(payload.bytes, &self.column, sink),
            Decoder::Protobuf(file, message) => {
                let read = file.write(*message, payload.bytes, &self.column, sink)?;
                if let Some(leftovers) = leftovers {
                    leftovers.add_unknown(self.part, read.unknown);
                }
                Ok(read.expansion)
            }
        }
    }

    /// The payload as JSON text. A payload that is JSON already is not checked.
    pub(crate) fn decode_to_json<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>, Violation> {
        match &self.decoder {
            Decoder::Json(_) => Ok(bytes.into()),
            Decoder::Protobuf(file, message) => {
                file.decode_to_json(*message, bytes).map(Cow::Owned)
            }
            Decoder::Avro(schema) => schema.decode_to_json(bytes).map(Cow::Owned),
        }
    }

    /// Appends the payload that `json` stands for.
    pub(crate) fn encode_json(&self, json: &str, out: &mut Vec<u8>) -> Result<(), Violation> {
        match &self.decoder {
            Decoder::Json(_) => out.extend_from_slice(json.as_bytes()),
            Decoder::Protobuf(file, message) => file.encode_json(*message, json, out)?,
            Decoder::Avro(schema) => schema.encode_json(json, out)?,
        }
        Ok(())
    }
}
