//! A JSON Schema as a registry shows it.

use serde_json::Value;

use super::JsonSchema;
use super::library::Linked;
use crate::{Document, Format, Part, Published, SchemaError};

pub(crate) fn publish(document: &Document) -> Result<Published, SchemaError> {
    JsonSchema::compile(document, Part::Key)?;
    let linked = Linked::from_source(document)?;
    let mut schema = linked.lookup(&document.pointer)?.contents().clone();
    let text = if document.pointer.is_empty() {
        document.text().to_owned()
    } else {
        // A part of an envelope takes along what its references lead to.
        for keyword in ["$schema", "$defs", "definitions"] {
            if let (Value::Object(part), Some(shared)) = (&mut schema, linked.root().get(keyword)) {
                part.entry(keyword).or_insert_with(|| shared.clone());
            }
        }
        schema.to_string()
    };
    schema.sort_all_objects();
    // Files may refer to one another in a circle, so the first lists them all and they list none.
    let is_import = |path: &&String| **path != document.file;
    let imports = document.texts.keys().filter(is_import);
    let import = |path: &String| Document::whole(Format::JsonSchema, path, document.texts.clone());
    Ok(Published {
        text,
        canonical: schema.to_string(),
        imports: imports.map(import).collect(),
    })
}
