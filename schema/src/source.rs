//! The stored form of a topic's schema. These types are a storage format: append variants, and
//! change nothing else.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A topic's schema with every text needed to compile it again, `$ref` targets included.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchemaSource {
    pub(crate) key: Option<PartSource>,
    pub(crate) value: Option<PartSource>,
}

/// The schema of a key or of a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PartSource {
    JsonSchema(JsonSource),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct JsonSource {
    pub file: String,
    /// Where in `file` the schema is: empty, or a property of an envelope.
    pub pointer: String,
    /// Whether an envelope lists this part as required.
    pub required: bool,
    /// The text of `file` and of all that it refers to, by path.
    pub texts: BTreeMap<String, String>,
}

impl SchemaSource {
    /// How the schema was read, such as `orders.json (JSON Schema, value)`.
    pub fn describe(&self) -> String {
        match (&self.key, &self.value) {
            (Some(key), Some(value)) if key.file() == value.file() => key.describe("key and value"),
            (key, value) => {
                let key = key.iter().map(|key| key.describe("key"));
                let value = value.iter().map(|value| value.describe("value"));
                key.chain(value).collect::<Vec<_>>().join(", ")
            }
        }
    }

    /// The paths of the files that make up the schema. One that both parts use comes twice.
    pub(crate) fn files(&self) -> impl Iterator<Item = &String> {
        let parts = self.key.iter().chain(&self.value);
        parts.flat_map(|PartSource::JsonSchema(source)| source.texts.keys())
    }
}

impl PartSource {
    pub fn file(&self) -> &str {
        let Self::JsonSchema(source) = self;
        &source.file
    }

    fn describe(&self, parts: &str) -> String {
        let Self::JsonSchema(source) = self;
        let envelope = if source.pointer.is_empty() {
            ""
        } else {
            " envelope"
        };
        format!("{} (JSON Schema{envelope}, {parts})", source.file)
    }
}
