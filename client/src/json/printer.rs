//! Writes records as JSON text.

use chrono::{DateTime, SecondsFormat};

use super::{Codec, codec, text};
use crate::Record;

/// Writes the records of one topic, one to a line.
#[derive(Debug)]
pub struct Printer {
    codec: Codec,
    style: Style,
    with_meta: bool,
    is_first: bool,
}

/// How records are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// One array of envelopes.
    Array,
    /// An envelope on each line.
    Lines,
    /// A bare value on each line.
    Values,
    /// Each value's bytes as they stand, and a line break. A tombstone is an empty line.
    Text,
}

impl Printer {
    /// A printer. `with_meta` adds each record's topic, partition, offset and time to its envelope.
    pub fn new(codec: Codec, style: Style, with_meta: bool) -> Self {
        Self {
            codec,
            style,
            with_meta,
            is_first: true,
        }
    }

    /// The codec, which a reader that outlives a topic's schema replaces.
    pub fn codec_mut(&mut self) -> &mut Codec {
        &mut self.codec
    }

    /// Appends a record.
    pub fn write(&mut self, record: &Record, out: &mut Vec<u8>) {
        if self.style == Style::Array {
            out.extend_from_slice(if self.is_first { b"[\n" } else { b",\n" });
        }
        self.is_first = false;
        match self.style {
            Style::Values => drop(self.codec.write_value(record.value.as_deref(), out)),
            Style::Text => out.extend_from_slice(record.value.as_deref().unwrap_or_default()),
            Style::Array | Style::Lines => self.write_envelope(record, out),
        }
        if self.style != Style::Array {
            out.push(b'\n');
        }
    }

    /// Appends what follows the last record.
    pub fn finish(self, out: &mut Vec<u8>) {
        if self.style == Style::Array {
            out.extend_from_slice(if self.is_first { b"[]\n" } else { b"\n]\n" });
        }
    }

    fn write_envelope(&self, record: &Record, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"key":"#);
        self.codec.write_key(record.key.as_deref(), out);
        out.extend_from_slice(br#","value":"#);
        let value_text = self.codec.write_value(record.value.as_deref(), out);
        for (index, (key, value)) in record.headers.iter().enumerate() {
            out.extend_from_slice(if index == 0 {
                br#","headers":[{"key":"#
            } else {
                br#",{"key":"#
            });
            codec::write_text(Some(key), out);
            out.extend_from_slice(br#","value":"#);
            codec::write_text(value.as_deref(), out);
            out.extend_from_slice(if index + 1 == record.headers.len() {
                b"}]"
            } else {
                b"}"
            });
        }
        if self.with_meta || value_text.is_some() {
            out.extend_from_slice(br#","meta":"#);
            let place = self.with_meta.then(|| Place::of(record));
            text::write(out, &Meta { place, value_text });
        }
        out.push(b'}');
    }
}

#[derive(serde::Serialize)]
struct Meta<'a> {
    #[serde(flatten)]
    place: Option<Place<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_text: Option<&'a str>,
}

#[derive(serde::Serialize)]
struct Place<'a> {
    topic: &'a str,
    partition: i32,
    offset: i64,
    timestamp: Option<String>,
}

impl<'a> Place<'a> {
    fn of(record: &'a Record) -> Self {
        let time =
            DateTime::from_timestamp_millis(record.timestamp).filter(|_| record.timestamp >= 0);
        Self {
            topic: &record.source.topic,
            partition: record.source.partition,
            offset: record.offset,
            timestamp: time.map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true)),
        }
    }
}
