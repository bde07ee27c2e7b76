//! The one place where a topic's schema decides how keys and values turn into JSON and back.
//!
//! Bytes that are not UTF-8, or that their Protobuf or Avro schema cannot read, are
//! `{"$base64": "…"}`. Without a schema, the rest is:
//!
//! | part | bytes | JSON |
//! |---|---|---|
//! | key | a JSON object or array on one line | itself |
//! | key, header | other text | a string |
//! | value | JSON | itself |
//! | value | other text | a string |

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use lake_schema::{Part as Half, SchemaError, SchemaSource, TopicSchema, Violation};

use super::{RecordError, text};

const BASE64_MEMBER: &str = "$base64";

/// A key, a value or a header's value.
pub(super) type Part<'a> = Option<Cow<'a, [u8]>>;

/// Encodes and decodes the records of one topic. The default knows no schema.
#[derive(Clone, Debug, Default)]
pub struct Codec {
    schema: Option<TopicSchema>,
    /// The topic's earlier schemas, newest first, for the records that the present one cannot read.
    earlier: Vec<TopicSchema>,
    /// Whether every value is JSON, so that a string keeps its quotes.
    values_are_json: bool,
}

impl Codec {
    /// The codec of a topic with this schema.
    pub fn new(source: &SchemaSource) -> Result<Self, SchemaError> {
        let schema = TopicSchema::compile(source)?;
        let earlier = source.earlier().iter().map(TopicSchema::compile);
        Ok(Self {
            values_are_json: schema.has_value_schema(),
            schema: Some(schema),
            earlier: earlier.collect::<Result<_, _>>()?,
        })
    }

    /// The codec of a topic whose values are JSON, with no schema to check them against yet.
    pub fn json() -> Self {
        Self {
            values_are_json: true,
            ..Self::default()
        }
    }

    /// Checks a record as the broker will.
    pub(super) fn check(&self, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<(), Violation> {
        self.schema
            .as_ref()
            .map_or(Ok(()), |schema| schema.validator().check(key, value))
    }

    pub(super) fn has_value_schema(&self) -> bool {
        self.schema
            .as_ref()
            .is_some_and(TopicSchema::has_value_schema)
    }

    fn key_is_json(&self) -> bool {
        let is_json = |schema: &TopicSchema| schema.has_key_schema() && !schema.key_is_bare_text();
        self.schema.as_ref().is_some_and(is_json)
    }

    pub(super) fn encode_key<'a>(&self, json: &'a str) -> Result<Part<'a>, RecordError> {
        if base64_member(json).is_none()
            && let Some(key) = self.encode_binary(Half::Key, json)?
        {
            return Ok(Some(key.into()));
        }
        if self.key_is_json() && json.starts_with('"') {
            return Ok(Some(as_json(json)));
        }
        encode_text(json)
    }

    /// Encodes a value that stands alone, and so is never base64.
    pub(super) fn encode_value<'a>(&self, json: &'a str) -> Result<Part<'a>, RecordError> {
        if let Some(value) = self.encode_binary(Half::Value, json)? {
            return Ok(Some(value.into()));
        }
        Ok(match self.as_plain_text(json) {
            Some(plain) => Some(into_bytes(plain)),
            None => (json != "null").then(|| as_json(json)),
        })
    }

    /// The bytes of a part whose schema makes it anything but plain text.
    fn encode_binary(&self, half: Half, json: &str) -> Result<Option<Vec<u8>>, Violation> {
        let schema = self.schema.as_ref().filter(|_| json != "null");
        let encoded = schema.and_then(|schema| schema.encode_json(half, json));
        encoded.transpose()
    }

    /// Appends a part whose schema makes it anything but plain text, and says whether it did.
    fn write_binary(&self, half: Half, bytes: Option<&[u8]>, out: &mut Vec<u8>) -> bool {
        let Some(bytes) = bytes else { return false };
        match self.decode(half, bytes) {
            Ok(None) => return false,
            Ok(Some(json)) => match str::from_utf8(&json) {
                Ok(json) if text::is_json(json) => out.extend(text::one_line(json).as_bytes()),
                _ => write_base64(bytes, out),
            },
            Err(_) => write_base64(bytes, out),
        }
        true
    }

    fn decode<'a>(&self, half: Half, bytes: &'a [u8]) -> Result<Part<'a>, Violation> {
        let Some(schema) = &self.schema else {
            return Ok(None);
        };
        schema.decode_to_json(half, bytes).or_else(|violation| {
            let mut earlier = self.earlier.iter();
            let decoded = earlier.find_map(|schema| schema.decode_to_json(half, bytes).ok());
            decoded.ok_or(violation)
        })
    }

    /// Whether a record seems to be written with a schema that this codec lacks.
    pub fn lacks_schema_of(&self, record: &crate::Record) -> bool {
        let parts = [(Half::Key, &record.key), (Half::Value, &record.value)];
        parts.into_iter().any(|(half, bytes)| {
            bytes
                .as_deref()
                .is_some_and(|bytes| match self.decode(half, bytes) {
                    Ok(None) => bytes.starts_with(&[0]),
                    decoded => decoded.is_err(),
                })
        })
    }

    /// The text of a string that is sent without its quotes. One that would be read back as JSON,
    /// such as `"12"`, keeps them.
    fn as_plain_text<'a>(&self, json: &'a str) -> Option<Cow<'a, str>> {
        text::string(json).filter(|plain| !self.values_are_json && !text::is_json(plain))
    }

    pub(super) fn write_key(&self, key: Option<&[u8]>, out: &mut Vec<u8>) {
        if self.write_binary(Half::Key, key, out) {
            return;
        }
        match key.map(str::from_utf8) {
            Some(Ok(key)) if self.key_is_json() && text::is_json(key) => {
                out.extend_from_slice(text::one_line(key).as_bytes());
            }
            Some(Ok(key))
                if key.starts_with(['{', '['])
                    && !self
                        .schema
                        .as_ref()
                        .is_some_and(TopicSchema::key_is_bare_text)
                    && text::is_json(key)
                    && text::one_line(key) == key
                    && base64_member(key).is_none() =>
            {
                out.extend_from_slice(key.as_bytes());
            }
            _ => write_text(key, out),
        }
    }

    /// Appends a value as JSON on one line. If a topic without a schema would not get the same
    /// bytes back from that JSON, this gives their text.
    pub(crate) fn write_value<'a>(
        &self,
        value: Option<&'a [u8]>,
        out: &mut Vec<u8>,
    ) -> Option<&'a str> {
        if self.write_binary(Half::Value, value, out) {
            return None;
        }
        let json = value.and_then(|bytes| str::from_utf8(bytes).ok());
        let Some(json) = json.filter(|json| text::is_json(json)) else {
            write_text(value, out);
            return None;
        };
        let line = text::one_line(json);
        out.extend_from_slice(line.as_bytes());
        let changes = line.len() != json.len()
            || json == "null"
            || self.as_plain_text(json).is_some()
            || base64_member(json).is_some();
        (changes && !self.values_are_json).then_some(json)
    }
}

/// Encodes a part that no schema describes: a string is its bare text.
pub(super) fn encode_text(json: &str) -> Result<Part<'_>, RecordError> {
    if let Some(bytes) = decode_base64(json)? {
        return Ok(Some(bytes.into()));
    }
    if json.starts_with('"') {
        let plain = text::string(json).ok_or(RecordError::LoneSurrogate)?;
        return Ok(Some(into_bytes(plain)));
    }
    Ok((json != "null").then(|| as_json(json)))
}

/// Appends null, a string or base64.
pub(super) fn write_text(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    match bytes
        .map(|bytes| str::from_utf8(bytes).map_err(|_| bytes))
        .transpose()
    {
        Ok(plain) => text::write(out, &plain),
        Err(bytes) => write_base64(bytes, out),
    }
}

fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    let encoded = BASE64_STANDARD.encode(bytes);
    text::write(out, &serde_json::json!({BASE64_MEMBER: encoded}));
}

/// The bytes that `json` stands for, if it is `{"$base64": "…"}`.
pub(super) fn decode_base64(json: &str) -> Result<Option<Vec<u8>>, RecordError> {
    let decoded = base64_member(json).map(|encoded| BASE64_STANDARD.decode(&*encoded));
    decoded
        .transpose()
        .map_err(|error| RecordError::Base64(error.to_string()))
}

fn base64_member(json: &str) -> Option<Cow<'_, str>> {
    if !text::may_begin_with(json, &[BASE64_MEMBER]) {
        return None;
    }
    let (mut count, mut encoded) = (0, None);
    text::members(json, |name, value| {
        count += 1;
        encoded = text::string(value).filter(|_| name == BASE64_MEMBER);
    });
    encoded.filter(|_| count == 1)
}

fn as_json(json: &str) -> Cow<'_, [u8]> {
    into_bytes(text::one_line(json))
}

pub(super) fn into_bytes(text: Cow<'_, str>) -> Cow<'_, [u8]> {
    match text {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    }
}
