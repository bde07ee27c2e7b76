//! A schema as a Schema Registry shows it, and whether one schema can read another's records.

use crate::avro::AvroSchema;
use crate::protobuf::ProtoFile;
use crate::stack::on_deep_stack;
use crate::{Document, Format, SchemaError, json};

/// A schema as a registry's clients get it.
#[derive(Clone, Debug)]
pub struct Published {
    /// The schema alone, without an envelope around it.
    pub text: String,
    /// Equal for two schemas that differ only in layout, or in how they spell the same thing.
    pub canonical: String,
    /// The files that `text` refers to, each under its path.
    pub imports: Vec<Document>,
}

impl Document {
    /// Compiles the schema, and gives its public form.
    pub fn publish(&self) -> Result<Published, SchemaError> {
        on_deep_stack(&self.file, || match self.format {
            Format::JsonSchema => json::publish(self),
            Format::Protobuf => Ok(ProtoFile::compile(self)?.publish(self)),
            Format::Avro => Ok(AvroSchema::compile(self)?.publish(self)),
        })
    }

    /// A Protobuf schema as `.proto` text or, if `serialized`, a `FileDescriptorProto` in base64.
    pub fn protobuf_text(&self, serialized: bool) -> Result<String, SchemaError> {
        on_deep_stack(&self.file, || {
            let file = ProtoFile::compile(self)?;
            Ok(match serialized {
                true => file.serialized(),
                false => file.source_text(self),
            })
        })
    }

    /// Why a consumer with this schema could not read all that a producer with `writer` sends.
    /// The list is empty if it could.
    pub fn cannot_read(&self, writer: &Self) -> Result<Vec<String>, SchemaError> {
        on_deep_stack(&self.file, || {
            Ok(match (self.format, writer.format) {
                (Format::JsonSchema, Format::JsonSchema) => json::cannot_read(self, writer)?,
                (Format::Protobuf, Format::Protobuf) => {
                    ProtoFile::compile(self)?.cannot_read(&ProtoFile::compile(writer)?)
                }
                (Format::Avro, Format::Avro) => {
                    AvroSchema::compile(self)?.cannot_read(&AvroSchema::compile(writer)?)
                }
                (reader, writer) => vec![format!("{reader} cannot read {writer}")],
            })
        })
    }

    /// The schema as an id names it. A Protobuf id names a whole file, and no message of it.
    pub fn registered_form(&self) -> Self {
        match self.format {
            Format::Protobuf => self.at(""),
            _ => self.clone(),
        }
    }
}
