//! Splits a stream of any length into records, holding little more than one at a time.

use std::fmt;
use std::io::{self, Read};

use serde::de::IgnoredAny;
use tokio::sync::mpsc;

use super::text::is_space;

/// Far past what a broker takes by default, and small enough to bound memory.
const MAX_RECORD_BYTES: usize = 16 << 20;
const BLOCK_BYTES: usize = 256 << 10;
const BLOCKS_AHEAD: usize = 8;
/// How much an error quotes on each side of the fault.
const EXCERPT_BYTES: usize = 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// A file or a pipe of records. A thread of its own reads ahead.
#[derive(Debug)]
pub struct Input {
    blocks: mpsc::Receiver<io::Result<Vec<u8>>>,
    buffer: Vec<u8>,
    /// How much of `buffer` has been dealt with.
    cursor: usize,
    at_end: bool,
    expecting: Expecting,
    /// The line of the cursor, and the number of the next record.
    place: Place,
    bytes_read: u64,
}

/// How records are set apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// The elements of one array if the input starts with `[`, and otherwise a sequence.
    ArrayOrSequence,
    /// JSON texts one after another: JSON Lines, or pretty-printed values.
    Sequence,
    /// Lines of any text. Empty ones are skipped.
    TextLines,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Expecting {
    Anything,
    Value,
    Line,
    FirstElement,
    Element,
    Comma,
    Nothing,
}

/// Where a record starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The line, from 1.
    pub line: u64,
    /// The record's number, from 1.
    pub record: u64,
}

/// Why the input cannot be read on.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    /// The file or pipe failed.
    #[error("{0}")]
    Read(io::Error),
    /// The text is not what the layout says.
    #[error("{0}: {1}")]
    Malformed(Place, String),
}

impl Input {
    /// Starts to read `source`.
    pub fn new(mut source: impl Read + Send + 'static, layout: Layout) -> Self {
        let (sender, blocks) = mpsc::channel(BLOCKS_AHEAD);
        std::thread::spawn(move || {
            let mut block = vec![0; BLOCK_BYTES];
            loop {
                let read = match source.read(&mut block) {
                    Ok(0) => return,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|length| block[..length].to_vec()),
                };
                let failed = read.is_err();
                if sender.blocking_send(read).is_err() || failed {
                    return;
                }
            }
        });
        Self {
            blocks,
            buffer: Vec::new(),
            cursor: 0,
            at_end: false,
            expecting: match layout {
                Layout::ArrayOrSequence => Expecting::Anything,
                Layout::Sequence => Expecting::Value,
                Layout::TextLines => Expecting::Line,
            },
            place: Place { line: 1, record: 1 },
            bytes_read: 0,
        }
    }

    /// The next record's place and text, or `None` at the end. Cancelling loses nothing.
    pub async fn next(&mut self) -> Result<Option<(Place, &str)>, InputError> {
        let length = loop {
            let measured = self
                .measure()
                .map_err(|reason| InputError::Malformed(self.place, reason))?;
            if measured.unwrap_or(self.rest().len()) > MAX_RECORD_BYTES {
                let reason = format!(
                    "the record is longer than {} MiB, the limit",
                    MAX_RECORD_BYTES >> 20
                );
                return Err(InputError::Malformed(self.place, reason));
            }
            match measured {
                Some(length) => break length,
                None if self.at_end => return Ok(None),
                None => self.refill().await?,
            }
        };
        let (place, start) = (self.place, self.cursor);
        self.advance(length);
        self.place.record += 1;
        match str::from_utf8(&self.buffer[start..self.cursor]) {
            Ok(text) => Ok(Some((place, text))),
            Err(_) => Err(InputError::Malformed(
                place,
                "this is not UTF-8; save the file as UTF-8".into(),
            )),
        }
    }

    /// How many bytes have been taken from the source.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// Waits for a block. A long record takes all that is ready, so that it is scanned less often.
    async fn refill(&mut self) -> Result<(), InputError> {
        let mut block = self.blocks.recv().await;
        self.at_end = block.is_none();
        self.buffer.drain(..std::mem::take(&mut self.cursor));
        let enough = (2 * self.buffer.len()).min(MAX_RECORD_BYTES);
        while let Some(bytes) = block.transpose().map_err(InputError::Read)? {
            self.bytes_read += bytes.len() as u64;
            self.buffer.extend_from_slice(&bytes);
            block = (self.buffer.len() < enough)
                .then(|| self.blocks.try_recv().ok())
                .flatten();
        }
        Ok(())
    }

    /// Moves to the next record and gives its length, unless the buffer ends first.
    fn measure(&mut self) -> Result<Option<usize>, String> {
        use Expecting::*;
        loop {
            let rest = self.rest();
            if rest.starts_with(BOM) {
                self.advance(BOM.len());
                continue;
            } else if BOM.starts_with(rest) && !self.at_end {
                return Ok(None);
            }
            self.expecting = match (self.expecting, rest.first()) {
                (FirstElement | Element | Comma, None) => {
                    return Err("the array is cut short: it has no closing ]".into());
                }
                (_, None) => return Ok(None),
                (_, Some(0xfe | 0xff)) => {
                    return Err("this is not UTF-8, perhaps UTF-16; save the file as UTF-8".into());
                }
                (Line, Some(b'\r' | b'\n')) => Line,
                (Line, _) => {
                    return Ok(
                        memchr::memchr2(b'\r', b'\n', rest).or(self.at_end.then_some(rest.len()))
                    );
                }
                (same, Some(byte)) if is_space(*byte) => same,
                (Anything, Some(b'[')) if !self.more_follows_the_first_value() => FirstElement,
                (Anything, Some(b'[')) | (Nothing, _) => {
                    return Err(
                        "more follows the array; if each array is one record, pass --format jsonl"
                            .into(),
                    );
                }
                (FirstElement | Comma, Some(b']')) => Nothing,
                (Element, Some(b']')) => {
                    return Err("JSON allows no comma before the closing ]".into());
                }
                (Comma, Some(b',')) => Element,
                (Comma, _) => return Err("expected , or ] after an element of the array".into()),
                (before, _) => {
                    let length = self.measure_value()?;
                    if length.is_some() {
                        self.expecting = if matches!(before, Anything | Value) {
                            Value
                        } else {
                            Comma
                        };
                    }
                    return Ok(length);
                }
            };
            self.advance(1);
        }
    }

    fn measure_value(&self) -> Result<Option<usize>, String> {
        let mut rest = self.rest();
        if !self.at_end {
            // A number that the buffer cuts in two would look whole, or malformed.
            let whole = rest
                .iter()
                .rposition(|byte| !b"0123456789+-.eE".contains(byte));
            rest = &rest[..whole.map_or(0, |last| last + 1)];
        }
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
        match values.next() {
            Some(Ok(_)) => Ok(Some(values.byte_offset())),
            Some(Err(error)) if !error.is_eof() || self.at_end => Err(self.explain(&error)),
            _ => Ok(None),
        }
    }

    /// Catches JSON Lines of arrays before the first line's elements are taken for records.
    fn more_follows_the_first_value(&self) -> bool {
        let mut values =
            serde_json::Deserializer::from_slice(self.rest()).into_iter::<IgnoredAny>();
        matches!(values.next(), Some(Ok(_)))
            && !self.rest()[values.byte_offset()..].trim_ascii().is_empty()
    }

    /// The parser's message, with the text at fault and its line in the whole input.
    fn explain(&self, error: &serde_json::Error) -> String {
        if error.is_eof() {
            return "this is not JSON: the input ends inside the record".to_owned();
        }
        let message = error.to_string();
        let message = message
            .rsplit_once(" at line ")
            .map_or(&*message, |(message, _)| message);
        let (lines_in, column) = (error.line().saturating_sub(1), error.column());
        let line = self.rest().split(|byte| *byte == b'\n').nth(lines_in);
        let (before, from) = line
            .unwrap_or_default()
            .split_at_checked(column.saturating_sub(1))
            .unwrap_or_default();
        let before = &before[before.len().saturating_sub(EXCERPT_BYTES)..];
        let excerpt = [before, &from[..from.len().min(EXCERPT_BYTES)]].concat();
        let excerpt = String::from_utf8_lossy(excerpt.trim_ascii());
        let excerpt = excerpt.trim_matches(char::REPLACEMENT_CHARACTER);
        if self.place.record == 1
            && self.expecting == Expecting::Anything
            && !self.rest().starts_with(b"{")
        {
            return format!("this is not JSON: {excerpt}; for lines of text, pass --format text");
        }
        let place = match lines_in as u64 {
            0 => format!("byte {column} of the record"),
            _ => format!(
                "line {}, column {column}",
                self.place.line + lines_in as u64
            ),
        };
        match excerpt {
            "" => format!("this is not JSON: {message} at {place}"),
            excerpt => format!("this is not JSON: {message} at {place}, near {excerpt}"),
        }
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.cursor..]
    }

    fn advance(&mut self, length: usize) {
        self.place.line += memchr::memchr_iter(b'\n', &self.rest()[..length]).count() as u64;
        self.cursor += length;
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "line {}", self.line)?;
        // Only where records share a line does the line not say which is meant.
        if self.record > self.line {
            write!(formatter, ", record {}", self.record)?;
        }
        Ok(())
    }
}
