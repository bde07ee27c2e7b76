//! JSON text, parsed once into a flat list of tokens that validation and the columns both read.
//!
//! The `jsonschema` crate has such a parser too. This one keeps the digits of every number, names
//! the place of a fault, and reuses its memory from record to record.

mod instance;
mod number;
mod parse;

use std::cell::{Cell, RefCell};

pub(crate) use self::instance::Text;
pub(crate) use self::number::Number;
use self::parse::Tape;
pub(crate) use self::parse::{MAX_DEPTH, SyntaxError};

/// Parses `bytes`, and calls `read` with the root. `read` must not parse another text.
pub(crate) fn parse<T>(bytes: &[u8], read: impl FnOnce(Node<'_>) -> T) -> Result<T, SyntaxError> {
    thread_local! {
        static TAPE: RefCell<Tape> = RefCell::default();
    }
    let text = utf8(bytes)?;
    TAPE.with_borrow_mut(|tape| {
        let outcome = tape
            .parse(text)
            .map(|()| read(Document::new(text, &tape.unescaped, &tape.tokens).root()));
        tape.release_if_large(text.len());
        outcome
    })
}

/// Calls `read` with the string that `bytes` spell, with no quotes around it and no escapes in it.
pub(crate) fn bare_string<T>(
    bytes: &[u8],
    read: impl FnOnce(Node<'_>) -> T,
) -> Result<T, SyntaxError> {
    utf8(bytes).map(|text| with_string(text, read))
}

fn with_string<T>(text: &str, read: impl FnOnce(Node<'_>) -> T) -> T {
    let tokens = [Token::new(Tag::Unescaped, 0, text.len())];
    read(Document::new("", text, &tokens).root())
}

fn utf8(bytes: &[u8]) -> Result<&str, SyntaxError> {
    if u32::try_from(bytes.len()).is_err() {
        return Err(SyntaxError::new(0, "4 GiB or more of text"));
    }
    simdutf8::compat::from_utf8(bytes)
        .map_err(|error| SyntaxError::new(error.valid_up_to(), "invalid UTF-8"))
}

/// An object with more members than this has an index.
const MAX_UNINDEXED_MEMBERS: usize = 16;

/// A value, or a member's name. A container's contents follow it, each name before its value.
///
/// A large object's contents end with its index: for each member, in the order of fingerprints,
/// a token whose `start` is the position of the name's token.
#[derive(Clone, Copy)]
struct Token {
    tag: Tag,
    /// For a name: whether a later member has it too, so that this one does not count.
    replaced: bool,
    /// Where the text starts; for a string, after the quote.
    start: u32,
    /// Where a scalar's text ends, or the index of the token after a container's contents.
    end: u32,
    /// A container's length, or the [`fingerprint`] of a name.
    detail: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tag {
    Null,
    False,
    True,
    /// A number with neither a fraction nor an exponent.
    Integer,
    /// A number with no exponent, whose fraction does not end in 0: certainly not whole.
    Fraction,
    /// Any other number.
    Decimal,
    String,
    /// A string that had escapes, whose text is in [`Document::unescaped`].
    Unescaped,
    Array,
    Object,
}

impl Token {
    fn new(tag: Tag, start: usize, end: usize) -> Self {
        Self {
            tag,
            replaced: false,
            start: start as u32,
            end: end as u32,
            detail: 0,
        }
    }

    /// The text of a scalar.
    #[inline(always)]
    fn text<'a>(&self, source: &'a str, unescaped: &'a str) -> &'a str {
        let text = if self.tag == Tag::Unescaped {
            unescaped
        } else {
            source
        };
        &text[self.start as usize..self.end as usize]
    }
}

/// A cheap hash that tells most names apart. Equal fingerprints still need their names compared.
#[inline(always)]
fn fingerprint(bytes: &[u8]) -> u32 {
    const MIX: u64 = 0x9e37_79b9_7f4a_7c15;

    let word = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(head), Some(tail)) => {
            u64::from_le_bytes(*head).wrapping_mul(MIX).rotate_left(32) ^ u64::from_le_bytes(*tail)
        }
        _ => bytes
            .iter()
            .fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    (word.wrapping_add(bytes.len() as u64).wrapping_mul(MIX) >> 32) as u32
}

struct Document<'a> {
    source: &'a str,
    unescaped: &'a str,
    tokens: &'a [Token],
    /// How many errors the validator has built about this text.
    errors: Cell<u32>,
}

impl<'a> Document<'a> {
    fn new(source: &'a str, unescaped: &'a str, tokens: &'a [Token]) -> Self {
        Self {
            source,
            unescaped,
            tokens,
            errors: Cell::new(0),
        }
    }

    fn root(&self) -> Node<'_> {
        Node {
            document: self,
            index: 0,
        }
    }
}

/// One value of a parsed text.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    document: &'a Document<'a>,
    index: usize,
}

/// What a [`Node`] holds.
pub(crate) enum Json<'a> {
    Null,
    Boolean(bool),
    Number(Number<'a>),
    String(&'a str),
    Array(Elements<'a>),
    Object(Members<'a>),
}

impl<'a> Node<'a> {
    #[inline(always)]
    pub(crate) fn read(self) -> Json<'a> {
        match self.token().tag {
            Tag::Null => Json::Null,
            Tag::False => Json::Boolean(false),
            Tag::True => Json::Boolean(true),
            tag @ (Tag::Integer | Tag::Fraction | Tag::Decimal) => Json::Number(Number {
                text: self.text(),
                tag,
            }),
            Tag::String | Tag::Unescaped => Json::String(self.text()),
            Tag::Array => Json::Array(self.contents()),
            Tag::Object => Json::Object(Members(self.contents())),
        }
    }

    /// The value of an object's member.
    pub(crate) fn member(self, name: Name<'_>) -> Option<Node<'a>> {
        let object = Some(self.token()).filter(|token| token.tag == Tag::Object)?;
        let (len, end) = (object.detail as usize, object.end as usize);
        let is_it = |other: &Node<'_>| other.is(name);
        let found = if len <= MAX_UNINDEXED_MEMBERS {
            let mut members = Members(self.contents());
            std::iter::from_fn(|| members.next_nodes())
                .map(|(other, _)| other)
                .find(is_it)
        } else {
            let index = &self.document.tokens[end - len..end];
            let from = &index[index.partition_point(|entry| entry.detail < name.fingerprint)..];
            let alike = from
                .iter()
                .take_while(|entry| entry.detail == name.fingerprint);
            alike
                .map(|entry| Node {
                    index: entry.start as usize,
                    ..self
                })
                .find(is_it)
        };
        found.map(|name| Node {
            index: name.index + 1,
            ..self
        })
    }

    /// Whether this node, a member's name, is `name`.
    #[inline(always)]
    fn is(self, name: Name<'_>) -> bool {
        self.token().detail == name.fingerprint && name.is(self.text())
    }

    /// Where the value starts in the text. That is not kept for a string with escapes.
    pub(crate) fn offset(self) -> Option<usize> {
        (self.token().tag != Tag::Unescaped).then_some(self.token().start as usize)
    }

    /// Appends the value as compact JSON, with each number as it was written.
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        match self.read() {
            Json::String(text) => write_string(text, out),
            Json::Array(elements) => {
                out.push(b'[');
                for element in elements {
                    separate(out);
                    element.write(out);
                }
                out.push(b']');
            }
            Json::Object(members) => {
                out.push(b'{');
                for (name, value) in members {
                    write_name(name.text, out);
                    value.write(out);
                }
                out.push(b'}');
            }
            _ => out.extend_from_slice(self.text().as_bytes()),
        }
    }

    #[inline(always)]
    fn token(self) -> &'a Token {
        &self.document.tokens[self.index]
    }

    #[inline(always)]
    fn text(self) -> &'a str {
        self.token()
            .text(self.document.source, self.document.unescaped)
    }

    #[inline(always)]
    fn contents(self) -> Elements<'a> {
        let token = self.token();
        let (next, left) = (self.index + 1, token.detail as usize);
        Elements {
            document: self.document,
            next,
            left,
        }
    }
}

/// Inside an open array or object, appends the comma that all but its first item need.
pub(crate) fn separate(out: &mut Vec<u8>) {
    if !matches!(out.last(), Some(b'[' | b'{')) {
        out.push(b',');
    }
}

/// Inside an open object, appends what comes before a member's value.
pub(crate) fn write_name(name: &str, out: &mut Vec<u8>) {
    separate(out);
    write_string(name, out);
    out.push(b':');
}

pub(crate) fn write_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a vector takes any string");
}

/// The elements of an array.
#[derive(Clone, Copy)]
pub(crate) struct Elements<'a> {
    document: &'a Document<'a>,
    next: usize,
    left: usize,
}

impl<'a> Elements<'a> {
    #[inline(always)]
    fn step(&mut self) -> Node<'a> {
        let node = Node {
            document: self.document,
            index: self.next,
        };
        self.next = match node.token() {
            Token {
                tag: Tag::Array | Tag::Object,
                end,
                ..
            } => *end as usize,
            _ => self.next + 1,
        };
        node
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = Node<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Node<'a>> {
        self.left = self.left.checked_sub(1)?;
        Some(self.step())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Elements<'_> {}

/// The members of an object. Of those with the same name, only the last is here.
#[derive(Clone, Copy)]
pub(crate) struct Members<'a>(Elements<'a>);

/// A member's name.
#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub text: &'a str,
    pub fingerprint: u32,
}

impl<'a> Name<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            fingerprint: fingerprint(text.as_bytes()),
        }
    }

    /// Whether the name is `text`. Most are too short to be worth the call that `==` makes.
    #[inline(always)]
    pub fn is(self, text: &str) -> bool {
        fn ends<const N: usize>(text: &str) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
            (text.as_bytes().first_chunk(), text.as_bytes().last_chunk())
        }
        match text.len() {
            len if len != self.text.len() => false,
            4..8 => ends::<4>(text) == ends(self.text),
            8..=16 => ends::<8>(text) == ends(self.text),
            _ => text == self.text,
        }
    }
}

impl<'a> Members<'a> {
    /// The next member, with its name still unread.
    #[inline(always)]
    fn next_nodes(&mut self) -> Option<(Node<'a>, Node<'a>)> {
        self.0.left = self.0.left.checked_sub(1)?;
        loop {
            let name = Node {
                document: self.0.document,
                index: self.0.next,
            };
            self.0.next += 1;
            let value = self.0.step();
            if !name.token().replaced {
                return Some((name, value));
            }
        }
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (Name<'a>, Node<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (name, value) = self.next_nodes()?;
        Some((
            Name {
                text: name.text(),
                fingerprint: name.token().detail,
            },
            value,
        ))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Members<'_> {}

#[cfg(test)]
mod tests;
