//! Topic schemas for lake, in JSON Schema, Protobuf and Avro: loading, validation and Arrow columns.
//!
//! What a [`Validator`] accepts, a [`RowBuilder`] can hold: both run the same code to decide
//! whether a value fits its column. The crate is synchronous and does no I/O.
//!
//! ```
//! use lake_schema::{RowBuilder, SchemaFolder, TopicSchema};
//!
//! let text = r#"{"type": "object", "properties": {"fare": {"type": "number"}}}"#;
//! let folder = SchemaFolder::new([("taxi.json".to_owned(), text.into())].into())?;
//! let source = folder.schema_for("taxi", |_| false)?.expect("taxi.json describes it");
//! let schema = TopicSchema::compile(&source)?;
//!
//! let refusal = schema.validator().check(None, Some(br#"{"fare": "free"}"#)).unwrap_err();
//! assert_eq!(refusal.path(), "/fare");
//!
//! let mut rows = RowBuilder::new(schema.columns());
//! rows.append(&schema, None, Some(br#"{"fare": 12.5}"#))?;
//! assert_eq!(rows.finish().values[0].len(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod avro;
mod binary;
#[allow(unreachable_pub)]
mod columns;
mod error;
mod folder;
mod json;
mod part;
mod protobuf;
mod publish;
mod reader;
mod rows;
mod source;
mod stack;
#[cfg(test)]
mod testing;
mod topic;

pub use columns::{ColumnConflict, Columns};
pub use error::{Part, SchemaError, Violation};
pub use folder::SchemaFolder;
pub use json::Inference;
pub use publish::Published;
pub use rows::{RowBuilder, Rows};
pub use source::{Document, Format, Framing, PartSource, SchemaSource};
pub use topic::{TopicSchema, Validator};
