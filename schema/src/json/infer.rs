//! Drafts a schema from sample values.

use std::collections::HashMap;

use jsonschema::json::JsonNumber;
use serde_json::{Map, Value, json};

use super::library::is_envelope;
use super::temporal;
use super::text::{self, Json, Node};
use crate::Violation;
use crate::columns::is_reserved;

/// A draft says nothing of values nested deeper, which land as JSON text.
const MAX_DEPTH: usize = 16;

/// A draft describes the first so many properties and arrays. Later properties land in `_extra`.
const MAX_PLACES: usize = 4_000;

/// Drafts a JSON Schema that accepts every sample and gives typed columns.
///
/// ```
/// let mut inference = lake_schema::Inference::default();
/// inference.add(br#"{"id": 1, "fare": 12}"#)?;
/// inference.add(br#"{"id": 2, "fare": 7.5, "day": "2026-01-31"}"#)?;
/// let schema = inference.schema();
/// assert_eq!(schema["properties"]["fare"]["type"], "number");
/// assert_eq!(schema["required"], serde_json::json!(["id", "fare"]));
/// # Ok::<(), lake_schema::Violation>(())
/// ```
#[derive(Debug, Default)]
pub struct Inference {
    root: Seen,
    places: usize,
}

/// What the samples had at one place.
#[derive(Debug, Default)]
struct Seen {
    values: u64,
    null: bool,
    boolean: bool,
    integer: bool,
    decimal: bool,
    /// An integer beyond 64 bits, whose digits only JSON text keeps.
    huge: bool,
    strings: u64,
    dates: u64,
    timestamps: u64,
    array: bool,
    items: Option<Box<Seen>>,
    objects: u64,
    properties: Vec<(String, Seen)>,
    positions: HashMap<String, usize>,
}

impl Inference {
    /// Takes the JSON text of one sample. Text that is not JSON is refused, and changes nothing.
    pub fn add(&mut self, json: &[u8]) -> Result<(), Violation> {
        Ok(text::parse(json, |root| {
            self.root.add(root, 0, &mut self.places)
        })?)
    }

    /// How many samples were taken.
    pub fn samples(&self) -> u64 {
        self.root.values
    }

    /// The draft, to be saved as `TOPIC.json`.
    pub fn schema(&self) -> Value {
        let mut schema = self.root.schema();
        let properties = schema.get("properties").and_then(Value::as_object);
        // Samples with only these fields would make the file read as an envelope, so it gets one.
        if properties.is_some_and(|properties| is_envelope(properties.keys())) {
            let value = json!({ "value": schema });
            schema = Map::from_iter([
                ("type".into(), "object".into()),
                ("properties".into(), value),
            ]);
        }
        let draft = (
            "$schema".to_owned(),
            "https://json-schema.org/draft/2020-12/schema".into(),
        );
        [draft].into_iter().chain(schema).collect()
    }
}

impl Seen {
    fn add(&mut self, node: Node<'_>, depth: usize, places: &mut usize) {
        self.values += 1;
        let has_room = |places: &mut usize| {
            let room = depth < MAX_DEPTH && *places < MAX_PLACES;
            *places += usize::from(room);
            room
        };
        match node.read() {
            Json::Null => self.null = true,
            Json::Boolean(_) => self.boolean = true,
            Json::Number(number) if !number.is_written_as_integer() => self.decimal = true,
            Json::Number(number) if number.as_i64().is_some() => self.integer = true,
            Json::Number(_) => self.huge = true,
            Json::String(text) => {
                self.strings += 1;
                self.dates += u64::from(temporal::date(text).is_ok());
                self.timestamps += u64::from(temporal::timestamp(text).is_ok());
            }
            Json::Array(elements) => {
                if !self.array && has_room(places) {
                    self.items = Some(Box::default());
                }
                self.array = true;
                if let Some(items) = &mut self.items {
                    elements.for_each(|element| items.add(element, depth + 1, places));
                }
            }
            Json::Object(members) => {
                self.objects += 1;
                for (name, value) in members {
                    let name = name.text;
                    if !self.positions.contains_key(name) {
                        if (depth == 0 && is_reserved(name)) || !has_room(places) {
                            continue;
                        }
                        self.positions
                            .insert(name.to_owned(), self.properties.len());
                        self.properties.push((name.to_owned(), Self::default()));
                    }
                    self.properties[self.positions[name]]
                        .1
                        .add(value, depth + 1, places);
                }
            }
        }
    }

    fn schema(&self) -> Map<String, Value> {
        let types = [
            ("object", self.objects > 0),
            ("array", self.array),
            ("string", self.strings > 0),
            ("number", self.decimal),
            ("integer", self.integer && !self.decimal),
            ("boolean", self.boolean),
            ("null", self.null),
        ];
        let types: Vec<_> = types
            .iter()
            .filter(|(_, seen)| *seen)
            .map(|(name, _)| *name)
            .collect();
        let mut schema = Map::new();
        let mut set = |keyword: &str, value: Value| schema.insert(keyword.to_owned(), value);
        match types[..] {
            // Nothing but nulls tells nothing of what else may come.
            [] | ["null"] => return schema,
            _ if self.huge => return schema,
            [only] => set("type", only.into()),
            _ => set("type", types.into()),
        };
        for (format, count) in [("date", self.dates), ("date-time", self.timestamps)] {
            if count > 0 && count == self.strings {
                set("format", format.into());
            }
        }
        if let Some(items) = self.items.as_ref().filter(|items| items.values > 0) {
            set("items", items.schema().into());
        }
        if !self.properties.is_empty() {
            let properties = self.properties.iter();
            set(
                "properties",
                properties
                    .clone()
                    .map(|(name, seen)| (name, seen.schema()))
                    .collect(),
            );
            let always = properties.filter(|(_, seen)| seen.values == self.objects);
            let required: Vec<_> = always.map(|(name, _)| name.as_str()).collect();
            if !required.is_empty() {
                set("required", required.into());
            }
        }
        schema
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{land, listing, topic};

    /// The columns of the draft, once every sample has landed in them.
    fn columns(samples: &[&str]) -> String {
        let mut inference = Inference::default();
        samples
            .iter()
            .for_each(|sample| inference.add(sample.as_bytes()).unwrap());
        let schema = topic(&[("t.json", &inference.schema().to_string())]);
        samples
            .iter()
            .for_each(|sample| drop(land(&schema, sample)));
        listing(schema.columns())
    }

    #[test]
    fn types_cover_every_sample() {
        let samples = [
            r#"{"n": 1, "x": 1, "to": null, "tags": [], "day": "2026-01-31", "mixed": 1}"#,
            r#"{"n": 2, "x": 2.0, "to": {"zip": "1"}, "tags": ["a", null], "mixed": "a"}"#,
        ];
        assert_eq!(
            columns(&samples),
            "n: int64, x: double, to: struct<zip: string>, tags: list<string>, day: date, mixed: json"
        );
    }

    #[test]
    fn format_needs_every_sample_to_fit_it() {
        let utc = r#""2026-01-31T09:30:00Z""#;
        assert_eq!(columns(&[utc, "null"]), "value: timestamp");
        assert_eq!(columns(&[utc, r#""2026-01-31T09:30:00""#]), "value: string");
    }

    #[test]
    fn awkward_samples_still_give_a_schema_that_loads() {
        assert_eq!(
            columns(&[r#"{"key": "a", "value": 1}"#]),
            "key: string, value: int64"
        );
        assert_eq!(
            columns(&[r#"{"_kafka": 1, "n": 18446744073709551616}"#]),
            "n: json"
        );
        let deep = format!("{}1{}", r#"{"a":"#.repeat(64), "}".repeat(64));
        assert!(columns(&[&deep]).contains("<a: json>"));
        let wide: Value = (0..11_000).map(|n| (n.to_string(), n)).collect();
        assert!(columns(&[&wide.to_string()]).ends_with(", 3999: int64"));
    }
}
