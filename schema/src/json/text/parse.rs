//! The parser: RFC 8259, in UTF-8, with whole surrogate pairs and numbers in a double's range.

use std::fmt;

use super::{MAX_UNINDEXED_MEMBERS, Tag, Token, fingerprint};
use crate::Violation;

/// How deep arrays and objects may nest. It bounds every recursion over a parsed text.
pub(crate) const MAX_DEPTH: usize = 64;
const TOO_DEEP: &str = "arrays and objects nest more than 64 deep";

/// A thread keeps the memory that it used for a text up to this long.
const MAX_KEPT_TEXT_BYTES: usize = 32 << 10;

/// Why some bytes cannot be read, and where.
#[derive(Debug)]
pub struct SyntaxError {
    pub offset: usize,
    pub reason: &'static str,
}

impl SyntaxError {
    #[cold]
    pub(super) fn new(offset: usize, reason: &'static str) -> Self {
        Self { offset, reason }
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at byte {}", self.reason, self.offset)
    }
}

impl From<SyntaxError> for Violation {
    fn from(error: SyntaxError) -> Self {
        Violation::new("syntax", format_args!("not valid JSON: {error}"))
    }
}

/// The parser's output, and its scratch space.
#[derive(Default)]
pub(super) struct Tape {
    pub(super) tokens: Vec<Token>,
    pub(super) unescaped: String,
    /// The names in the objects that are still open: a fingerprint and a token's index.
    names: Vec<(u32, u32)>,
}

/// The offset after what was parsed.
type Parsed = Result<usize, SyntaxError>;

impl Tape {
    pub(super) fn parse(&mut self, text: &str) -> Result<(), SyntaxError> {
        self.tokens.clear();
        self.unescaped.clear();
        self.names.clear();
        let end = self.value(text, 0, 0)?;
        match next_byte(text, end) {
            (_, None) => Ok(()),
            (at, Some(_)) => Err(SyntaxError::new(at, "more text after the value")),
        }
    }

    pub(super) fn release_if_large(&mut self, text_bytes: usize) {
        if text_bytes > MAX_KEPT_TEXT_BYTES {
            *self = Self::default();
        }
    }

    #[inline(always)]
    fn value(&mut self, text: &str, at: usize, depth: usize) -> Parsed {
        match next_byte(text, at) {
            (at, Some(b'"')) => self.string(text, at + 1, |_, _| 0),
            (at, Some(b'-' | b'0'..=b'9')) => self.number(text, at),
            (at, Some(b'{' | b'[')) if depth == MAX_DEPTH => Err(SyntaxError::new(at, TOO_DEEP)),
            (at, Some(b'{')) => self.object(text, at, depth + 1),
            (at, Some(b'[')) => self.array(text, at, depth + 1),
            (at, _) => self.literal(text, at),
        }
    }

    fn array(&mut self, text: &str, start: usize, depth: usize) -> Parsed {
        let index = self.open(Tag::Array, start);
        let mut len = 0;
        let (mut at, mut byte) = next_byte(text, start + 1);
        if byte != Some(b']') {
            loop {
                (at, byte) = next_byte(text, self.value(text, at, depth)?);
                len += 1;
                match byte {
                    Some(b',') => at += 1,
                    Some(b']') => break,
                    _ => return Err(expected(text, at, "expected `,` or `]`")),
                }
            }
        }
        self.close(index, len);
        Ok(at + 1)
    }

    fn object(&mut self, text: &str, start: usize, depth: usize) -> Parsed {
        let index = self.open(Tag::Object, start);
        let first_name = self.names.len();
        let (mut at, mut byte) = next_byte(text, start + 1);
        if byte != Some(b'}') {
            loop {
                if byte != Some(b'"') {
                    return Err(expected(text, at, "expected a name in double quotes"));
                }
                (at, byte) = next_byte(text, self.name(text, at + 1)?);
                if byte != Some(b':') {
                    return Err(expected(text, at, "expected `:`"));
                }
                (at, byte) = next_byte(text, self.value(text, at + 1, depth)?);
                match byte {
                    Some(b',') => (at, byte) = next_byte(text, at + 1),
                    Some(b'}') => break,
                    _ => return Err(expected(text, at, "expected `,` or `}`")),
                }
            }
        }
        let len = self.names.len() - first_name - self.mark_replaced(text, first_name);
        if len > MAX_UNINDEXED_MEMBERS {
            self.write_index(first_name);
        }
        self.names.truncate(first_name);
        self.close(index, len);
        Ok(at + 1)
    }

    fn open(&mut self, tag: Tag, start: usize) -> usize {
        self.tokens.push(Token::new(tag, start, 0));
        self.tokens.len() - 1
    }

    fn close(&mut self, index: usize, len: usize) {
        self.tokens[index].end = self.tokens.len() as u32;
        self.tokens[index].detail = len as u32;
    }

    #[inline(always)]
    fn name(&mut self, text: &str, start: usize) -> Parsed {
        let index = self.tokens.len() as u32;
        self.string(text, start, |names, name| {
            let fingerprint = fingerprint(name);
            names.push((fingerprint, index));
            fingerprint
        })
    }

    /// Marks the names of the object being closed that come again later, and counts them.
    fn mark_replaced(&mut self, text: &str, first_name: usize) -> usize {
        let names = &mut self.names[first_name..];
        let suspect = if names.len() <= MAX_UNINDEXED_MEMBERS {
            let mut seen = [false; 256];
            let mut seen = |print: u32| std::mem::replace(&mut seen[print as usize >> 24], true);
            (0..names.len())
                .any(|at| seen(names[at].0) && names[..at].iter().any(|name| name.0 == names[at].0))
        } else {
            names.sort_unstable_by_key(|name| name.0);
            names.windows(2).any(|pair| pair[0].0 == pair[1].0)
        };
        if !suspect {
            return 0;
        }
        let name =
            |tokens: &[Token], index: u32| tokens[index as usize].text(text, &self.unescaped);
        names.sort_unstable_by_key(|&(print, index)| (print, name(&self.tokens, index), index));
        let mut replaced = 0;
        for pair in names.windows(2) {
            if name(&self.tokens, pair[0].1) == name(&self.tokens, pair[1].1) {
                self.tokens[pair[0].1 as usize].replaced = true;
                replaced += 1;
            }
        }
        replaced
    }

    /// Ends a large object with its index. `mark_replaced` has sorted the names.
    fn write_index(&mut self, first_name: usize) {
        for &(detail, index) in &self.names[first_name..] {
            if !self.tokens[index as usize].replaced {
                self.tokens.push(Token {
                    detail,
                    ..Token::new(Tag::Null, index as usize, 0)
                });
            }
        }
    }

    /// Parses the string whose opening quote is before `start`. Its token gets the `detail`.
    #[inline(always)]
    fn string(
        &mut self,
        text: &str,
        start: usize,
        detail: impl FnOnce(&mut Vec<(u32, u32)>, &[u8]) -> u32,
    ) -> Parsed {
        let mut end = plain_text_end(text.as_bytes(), start);
        if text.as_bytes().get(end) == Some(&b'"') {
            let detail = detail(&mut self.names, &text.as_bytes()[start..end]);
            self.tokens.push(Token {
                detail,
                ..Token::new(Tag::String, start, end)
            });
        } else {
            let from = self.unescaped.len();
            end = self.unescape(text, start)?;
            let detail = detail(&mut self.names, &self.unescaped.as_bytes()[from..]);
            self.tokens.push(Token {
                detail,
                ..Token::new(Tag::Unescaped, from, self.unescaped.len())
            });
        }
        Ok(end + 1)
    }

    /// Adds the string at `at` to `unescaped`, and returns the offset of its closing quote.
    #[inline(never)]
    fn unescape(&mut self, text: &str, mut at: usize) -> Result<usize, SyntaxError> {
        loop {
            let end = plain_text_end(text.as_bytes(), at);
            self.unescaped.push_str(&text[at..end]);
            match text.as_bytes().get(end) {
                Some(b'"') => return Ok(end),
                Some(b'\\') => {
                    let (character, len) = escape(&text.as_bytes()[end..])
                        .map_err(|reason| SyntaxError::new(end, reason))?;
                    self.unescaped.push(character);
                    at = end + len;
                }
                _ => return Err(expected(text, end, "a control character in a string")),
            }
        }
    }

    fn number(&mut self, text: &str, start: usize) -> Parsed {
        let bytes = text.as_bytes();
        let digits = |from: usize| match bytes[from..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()
        {
            0 => Err(expected(text, from, "expected a digit")),
            count => Ok(from + count),
        };
        let whole = start + usize::from(bytes[start] == b'-');
        let mut end = digits(whole)?;
        if bytes[whole] == b'0' && end > whole + 1 {
            return Err(SyntaxError::new(start, "a number with a leading zero"));
        }
        let mut may_overflow = end - whole > f64::MAX_10_EXP as usize;
        let mut tag = Tag::Integer;
        if bytes.get(end) == Some(&b'.') {
            end = digits(end + 1)?;
            tag = if bytes[end - 1] == b'0' {
                Tag::Decimal
            } else {
                Tag::Fraction
            };
        }
        if matches!(bytes.get(end), Some(b'e' | b'E')) {
            let sign = usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
            (tag, end, may_overflow) = (Tag::Decimal, digits(end + 1 + sign)?, true);
        }
        if may_overflow && !text[start..end].parse().is_ok_and(f64::is_finite) {
            return Err(SyntaxError::new(
                start,
                "a number beyond the range of a double",
            ));
        }
        self.tokens.push(Token::new(tag, start, end));
        Ok(end)
    }

    fn literal(&mut self, text: &str, at: usize) -> Parsed {
        let rest = &text[at..];
        for (word, tag) in [
            ("null", Tag::Null),
            ("true", Tag::True),
            ("false", Tag::False),
        ] {
            if rest.starts_with(word) {
                self.tokens.push(Token::new(tag, at, at + word.len()));
                return Ok(at + word.len());
            }
        }
        let reason = match rest.chars().next() {
            Some('\u{feff}') => "a byte order mark",
            Some('\0') if at == 0 => "a zero byte (a Schema Registry prefix?)",
            _ if rest.starts_with("NaN") || rest.starts_with("Infinity") => "NaN or Infinity",
            _ => "expected a value",
        };
        Err(expected(text, at, reason))
    }
}

#[cold]
fn expected(text: &str, at: usize, reason: &'static str) -> SyntaxError {
    SyntaxError::new(
        at,
        if at < text.len() {
            reason
        } else {
            "the text ends too soon"
        },
    )
}

/// The first byte from `at` on that is not white space, with its offset.
#[inline(always)]
fn next_byte(text: &str, mut at: usize) -> (usize, Option<u8>) {
    loop {
        match text.as_bytes().get(at) {
            // Asked first, this one comparison settles most bytes.
            Some(&byte) if byte > b' ' => return (at, Some(byte)),
            Some(b' ' | b'\n' | b'\r' | b'\t') => at += 1,
            byte => return (at, byte.copied()),
        }
    }
}

/// The offset of the first quote, backslash or control character from `at` on, or of the end.
#[inline(always)]
fn plain_text_end(bytes: &[u8], mut at: usize) -> usize {
    const EACH: u64 = u64::MAX / 255;
    // Sets the top bit of the first byte that is under `limit`, and of none before it.
    let below = |word: u64, limit: u8| word.wrapping_sub(EACH * u64::from(limit)) & !word;
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        // Flipping one bit puts the quote, 0x22, just after the control characters.
        let found = below(word ^ (EACH * 0x02), 0x21) | below(word ^ (EACH * u64::from(b'\\')), 1);
        if found & (EACH * 0x80) != 0 {
            return at + (found & (EACH * 0x80)).trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes
        .get(at)
        .is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..0x20))
    {
        at += 1;
    }
    at
}

/// The character that the escape at the start of `bytes` stands for, and the escape's length.
fn escape(bytes: &[u8]) -> Result<(char, usize), &'static str> {
    const INVALID: &str = "an invalid escape";
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        let add = |unit: u16, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16);
        digits.iter().try_fold(0, add)
    };
    let character = match *bytes.get(1).ok_or(INVALID)? {
        byte @ (b'"' | b'\\' | b'/') => char::from(byte),
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => {
            let units = [unit(0).ok_or(INVALID)?]
                .into_iter()
                .chain((6..7).filter_map(unit));
            let character = char::decode_utf16(units).next().and_then(Result::ok);
            let character = character.ok_or("half of a surrogate pair")?;
            return Ok((character, 6 * character.len_utf16()));
        }
    };
    Ok((character, 2))
}
