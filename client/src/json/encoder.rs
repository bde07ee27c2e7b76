//! Turns one piece of input into a record: an envelope, or a bare value.

use std::{borrow::Cow, fmt};

use lake_schema::Violation;
use serde_json::value::RawValue;

use super::codec::{self, Part};
use super::{Codec, text};

const ENVELOPE_MEMBERS: [&str; 4] = ["key", "value", "headers", "meta"];

type Headers<'a> = Vec<(Cow<'a, [u8]>, Part<'a>)>;

/// Encodes the records of one input, and checks each against the topic's schema.
#[derive(Debug)]
pub struct Encoder {
    codec: Codec,
    key_field: Option<String>,
    /// The caller's choice.
    forced: Option<Reading>,
    /// What the first record turned out to be.
    established: Option<Reading>,
}

/// What a piece of input stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// An object with `value`, and perhaps `key`, `headers` and `meta`.
    Envelope,
    /// The value alone, as JSON.
    Value,
    /// The value alone, as text that is sent as it stands.
    Text,
}

/// A record's parts, as bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Encoded<'a> {
    /// The key.
    pub key: Option<Cow<'a, [u8]>>,
    /// The value; none is a tombstone.
    pub value: Option<Cow<'a, [u8]>>,
    /// The headers' keys and values.
    pub headers: Headers<'a>,
}

/// Why a piece of input is no record for its topic.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    /// It breaks the schema.
    #[error(transparent)]
    Invalid(#[from] Violation),
    /// Both readings fit the schema.
    #[error(
        "this fits the schema both as an envelope and as a bare value; choose with --input envelope or --input value"
    )]
    Ambiguous,
    /// It reads otherwise than the records before it.
    #[error(
        "this reads as {0}, unlike the records before it; choose with --input envelope or --input value"
    )]
    Disagrees(Reading),
    /// An envelope was asked for.
    #[error(
        "this is not an envelope: an object with value, and no other members than key, headers and meta"
    )]
    NotEnvelope,
    /// The value lacks the field that gives the key.
    #[error("the value has no field {0:?} to take the key from")]
    NoKeyField(String),
    /// The headers have the wrong shape.
    #[error(r#"headers must be an object, or an array of {{"key": …, "value": …}}; if this is a bare value, pass --input value"#)]
    Headers,
    /// A `$base64` member does not decode.
    #[error("$base64 is not base64: {0}")]
    Base64(String),
    /// A string that is to be sent as text has no UTF-8.
    #[error("a key or header has half of a surrogate pair, which is not text")]
    LoneSurrogate,
}

/// The JSON of an envelope's members.
#[derive(Clone, Copy)]
struct Envelope<'a> {
    key: Option<&'a str>,
    value: &'a str,
    headers: Option<&'a str>,
    meta: Option<&'a str>,
}

impl Encoder {
    /// An encoder that reads all input as `reading`, or else works out which it is.
    ///
    /// `key_field` names the field of the value that gives the key; dots lead into objects.
    pub fn new(codec: Codec, reading: Option<Reading>, key_field: Option<String>) -> Self {
        Self {
            codec,
            key_field,
            forced: reading,
            established: None,
        }
    }

    /// The record that `input` stands for. Unless it is read as text, it must be valid JSON with
    /// no space around it, as [`Input`](super::Input) gives it.
    pub fn encode<'a>(&mut self, input: &'a str) -> Result<Encoded<'a>, RecordError> {
        let (reading, encoded) = match self.forced {
            None => self.work_out(input),
            Some(Reading::Value) => return self.bare(input),
            Some(Reading::Envelope) => {
                return self.enveloped(Envelope::parse(input).ok_or(RecordError::NotEnvelope)?);
            }
            Some(Reading::Text) => {
                let value = Some(input.as_bytes().into());
                return self.complete(
                    Encoded {
                        value,
                        ..Encoded::default()
                    },
                    input,
                );
            }
        };
        let encoded = encoded?;
        if *self.established.get_or_insert(reading) != reading {
            return Err(RecordError::Disagrees(reading));
        }
        Ok(encoded)
    }

    fn work_out<'a>(&self, json: &'a str) -> (Reading, Result<Encoded<'a>, RecordError>) {
        let Some(envelope) = Envelope::parse(json) else {
            return (Reading::Value, self.bare(json));
        };
        let enveloped = self.enveloped(envelope);
        let settled = enveloped.is_ok() && self.established == Some(Reading::Envelope);
        if settled || !self.codec.has_value_schema() {
            return (Reading::Envelope, enveloped);
        }
        match (enveloped, self.bare(json), self.established) {
            (Ok(_), Ok(_), None) => (Reading::Value, Err(RecordError::Ambiguous)),
            (_, Ok(bare), _) => (Reading::Value, Ok(bare)),
            (Err(_), Err(error), Some(Reading::Value)) => (Reading::Value, Err(error)),
            (enveloped, Err(_), _) => (Reading::Envelope, enveloped),
        }
    }

    fn bare<'a>(&self, json: &'a str) -> Result<Encoded<'a>, RecordError> {
        let value = self.codec.encode_value(json)?;
        self.complete(
            Encoded {
                value,
                ..Encoded::default()
            },
            json,
        )
    }

    fn enveloped<'a>(&self, envelope: Envelope<'a>) -> Result<Encoded<'a>, RecordError> {
        let value = match envelope.exact_text() {
            Some(exact) => Some(codec::into_bytes(exact)),
            None => match codec::decode_base64(envelope.value)? {
                Some(bytes) => Some(bytes.into()),
                None => self.codec.encode_value(envelope.value)?,
            },
        };
        let encoded = Encoded {
            key: self.codec.encode_key(envelope.key.unwrap_or("null"))?,
            value,
            headers: headers(envelope.headers.unwrap_or("null"))?,
        };
        self.complete(encoded, envelope.value)
    }

    /// Takes the key from the value's JSON if asked to, and checks the record.
    fn complete<'a>(
        &self,
        mut encoded: Encoded<'a>,
        value: &'a str,
    ) -> Result<Encoded<'a>, RecordError> {
        // A tombstone has no fields, so it keeps the key that its envelope gives.
        let keeps_key = encoded.value.is_none() && encoded.key.is_some();
        if let Some(field) = self.key_field.as_ref().filter(|_| !keeps_key) {
            let key = text::member(value, field)
                .or_else(|| field.split('.').try_fold(value, text::member));
            encoded.key = self
                .codec
                .encode_key(key.ok_or_else(|| RecordError::NoKeyField(field.clone()))?)?;
        }
        self.codec
            .check(encoded.key.as_deref(), encoded.value.as_deref())?;
        Ok(encoded)
    }
}

impl<'a> Envelope<'a> {
    fn parse(json: &'a str) -> Option<Self> {
        if !text::may_begin_with(json, &ENVELOPE_MEMBERS) {
            return None;
        }
        let (mut found, mut has_others) = ([None; 4], false);
        let is_object = text::members(json, |name, value| {
            match ENVELOPE_MEMBERS.iter().position(|known| *known == name) {
                Some(index) => found[index] = Some(value),
                None => has_others = true,
            }
        });
        let [key, value, headers, meta] = found;
        (is_object && !has_others).then_some(Self {
            key,
            value: value?,
            headers,
            meta,
        })
    }

    /// The value's original text, if `meta` has it and the value has not been edited since.
    fn exact_text(self) -> Option<Cow<'a, str>> {
        let exact = text::string(text::member(self.meta?, "value_text")?)?;
        (text::compact(&exact) == text::compact(self.value)).then_some(exact)
    }
}

fn headers(json: &str) -> Result<Headers<'_>, RecordError> {
    let mut headers = Vec::new();
    let is_object = text::members(json, |name, value| {
        headers.push(codec::encode_text(value).map(|value| (codec::into_bytes(name), value)));
    });
    if !is_object && json != "null" {
        let items: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| RecordError::Headers)?;
        headers.extend(items.into_iter().map(|item| {
            let header = Envelope::parse(item.get()).ok_or(RecordError::Headers)?;
            let key = codec::encode_text(header.key.unwrap_or("null"))?;
            Ok((
                key.ok_or(RecordError::Headers)?,
                codec::encode_text(header.value)?,
            ))
        }));
    }
    headers.into_iter().collect()
}

impl fmt::Display for Reading {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Envelope => "an envelope",
            Self::Value => "a bare value",
            Self::Text => "text",
        })
    }
}
