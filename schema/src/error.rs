//! Why a schema does not load, and why a record is refused. Each prints as one bounded line.

use std::fmt::{self, Display, Write};

const MAX_PATH_BYTES: usize = 200;
const MAX_REASON_BYTES: usize = 300;

/// Why a record is refused: it breaks its schema, or fits no column.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Violation(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    part: Part,
    path: String,
    rule: String,
    reason: String,
    new_message: Option<String>,
}

/// The half of a record that a schema describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The record's key.
    Key,
    /// The record's value.
    Value,
}

impl Part {
    /// The key, then the value.
    pub const BOTH: [Self; 2] = [Self::Key, Self::Value];
}

impl Violation {
    /// A violation by the whole value, until [`Self::under`] and [`Self::of`] say otherwise.
    #[cold]
    pub(crate) fn new(rule: &str, reason: impl Display) -> Self {
        Self(Box::new(Details {
            part: Part::Value,
            path: String::new(),
            rule: rule.to_owned(),
            reason: one_line(reason, MAX_REASON_BYTES),
            new_message: None,
        }))
    }

    /// A record is a message of a registered schema, but not one that the table has columns for.
    #[cold]
    pub(crate) fn for_new_message(name: &str) -> Self {
        let reason = format_args!("the topic's table has no columns for the message {name}");
        let mut violation = Self::new("message", reason);
        violation.0.new_message = Some(name.into());
        violation
    }

    /// The Protobuf message that the schema would take if it were among
    /// [`PartSource::messages`](crate::PartSource::messages).
    pub fn new_message(&self) -> Option<&str> {
        self.0.new_message.as_deref()
    }

    /// The same violation, seen from the object or array that holds it as `segment`.
    #[cold]
    pub(crate) fn under(self, segment: impl Display) -> Self {
        let segment = one_line(segment, MAX_PATH_BYTES);
        self.at(format_args!(
            "/{}",
            segment.replace('~', "~0").replace('/', "~1")
        ))
    }

    /// The same violation, below the JSON Pointer `prefix`.
    pub(crate) fn at(mut self, prefix: impl Display) -> Self {
        self.0.path = one_line(format_args!("{prefix}{}", self.0.path), MAX_PATH_BYTES);
        self
    }

    pub(crate) fn of(mut self, part: Part) -> Self {
        self.0.part = part;
        self
    }

    /// Whether the key or the value is at fault.
    pub fn part(&self) -> Part {
        self.0.part
    }

    /// The field at fault as a JSON Pointer, such as `/items/2/price`; empty for the whole part.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// The broken rule: a schema keyword such as `minimum`, `syntax` for bytes that cannot be read,
    /// or `column` for a value that its column cannot hold.
    pub fn rule(&self) -> &str {
        &self.0.rule
    }

    /// What is wrong, without the part and the path.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }
}

impl Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            "" => write!(f, "{}: {}", self.part(), self.reason()),
            path => write!(f, "{} at {path}: {}", self.part(), self.reason()),
        }
    }
}

impl Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Key => "key",
            Self::Value => "value",
        })
    }
}

/// Why a schema file does not load. Correct the file and load it again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct SchemaError {
    file: String,
    line: Option<usize>,
    reason: String,
}

impl SchemaError {
    pub(crate) fn new(file: &str, line: Option<usize>, reason: impl Display) -> Self {
        Self {
            file: file.to_owned(),
            line,
            reason: one_line(reason, MAX_REASON_BYTES),
        }
    }

    /// The file at fault, relative to the schema location.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The line at fault, counted from 1, unless the fault lies with the file as a whole.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// What is wrong, without the file and the line.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl Display for SchemaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file))?;
        if let Some(line) = self.line {
            write!(f, ", line {line}")?;
        }
        write!(f, ": {}", self.reason)
    }
}

/// The line, counted from 1, of the byte at `offset`.
pub(crate) fn line_at(text: &[u8], offset: usize) -> usize {
    text[..offset].split(|&byte| byte == b'\n').count()
}

/// A name chosen by a user, made safe for a log or a terminal.
pub(crate) fn printable(name: &str) -> String {
    one_line(name, MAX_PATH_BYTES)
}

/// `text` with control characters escaped. Formatting stops once `max_bytes` are written.
fn one_line(text: impl Display, max_bytes: usize) -> String {
    struct Line {
        text: String,
        max_bytes: usize,
    }

    impl Write for Line {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            for character in piece.chars() {
                if self.text.len() >= self.max_bytes {
                    return Err(fmt::Error);
                }
                // The two ranges hold the line separators and the marks that reorder text.
                if character.is_control()
                    || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
                {
                    self.text.extend(character.escape_default());
                } else {
                    self.text.push(character);
                }
            }
            Ok(())
        }
    }

    let mut line = Line {
        text: String::new(),
        max_bytes,
    };
    if write!(line, "{text}").is_err() {
        line.text.push_str("...");
    }
    line.text
}
