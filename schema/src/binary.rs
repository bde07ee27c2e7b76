//! What Protobuf and Avro share: varints, lengths, and the bounds on reading one record.

use std::fmt::Display;

use crate::Violation;
use crate::columns::MAX_CELLS;

/// How deep messages, records and collections may nest in one record.
const MAX_DEPTH: usize = 64;

/// The bytes of a record that are still to be read.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline(always)]
    pub(crate) fn varint(&mut self) -> Result<u64, Violation> {
        match self.0 {
            [byte @ 0..0x80, rest @ ..] => {
                self.0 = rest;
                Ok(u64::from(*byte))
            }
            _ => self.long_varint(),
        }
    }

    #[inline]
    fn long_varint(&mut self) -> Result<u64, Violation> {
        let mut value = 0;
        for (at, &byte) in self.0.iter().take(10).enumerate() {
            if at == 9 && byte > 1 {
                return Err(malformed("a varint has more than 64 bits"));
            }
            value |= u64::from(byte & 0x7f) << (7 * at);
            if byte < 0x80 {
                self.0 = &self.0[at + 1..];
                return Ok(value);
            }
        }
        Err(truncated())
    }

    #[inline(always)]
    pub(crate) fn signed(&mut self) -> Result<i64, Violation> {
        self.varint().map(unzigzag)
    }

    #[inline(always)]
    pub(crate) fn take(&mut self, len: u64) -> Result<&'a [u8], Violation> {
        let len = usize::try_from(len).unwrap_or(usize::MAX);
        self.0.split_off(..len).ok_or_else(truncated)
    }

    #[inline(always)]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Violation> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or_else(truncated)?;
        self.0 = rest;
        Ok(*bytes)
    }
}

#[inline(always)]
pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// Appends a zigzag varint.
pub(crate) fn put_signed(value: i64, out: &mut Vec<u8>) {
    let zigzag = (value << 1 ^ value >> 63) as u64;
    prost_reflect::prost::encoding::encode_varint(zigzag, out);
}

#[inline(always)]
pub(crate) fn check_utf8(bytes: &[u8]) -> Result<(), Violation> {
    // Most text is short and ASCII, which this first test settles without a call.
    if bytes.is_ascii() {
        return Ok(());
    }
    utf8(bytes).map(drop)
}

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, Violation> {
    str::from_utf8(bytes).map_err(|_| malformed("the string is not valid UTF-8"))
}

/// `value` in the narrower type that the schema calls `name`.
#[inline(always)]
pub(crate) fn narrow<T: TryFrom<V>, V: Copy + Display>(
    value: V,
    name: &str,
) -> Result<T, Violation> {
    T::try_from(value).map_err(|_| Violation::new("type", format_args!("{value} is no {name}")))
}

/// The depth inside one more message, record or collection.
#[inline(always)]
pub(crate) fn deeper(depth: usize) -> Result<usize, Violation> {
    if depth >= MAX_DEPTH {
        return Err(malformed(format_args!(
            "values nest more than {MAX_DEPTH} deep"
        )));
    }
    Ok(depth + 1)
}

#[cold]
pub(crate) fn malformed(reason: impl Display) -> Violation {
    Violation::new("syntax", reason)
}

#[cold]
fn truncated() -> Violation {
    malformed("the bytes end in the middle of a value")
}

/// Bounds what one record expands to, in cells and in bytes of text that its schema supplies.
/// A few bytes can stand for any number of nulls, empty messages or long names.
pub(crate) struct Budget {
    spent: usize,
    limit: usize,
}

impl Budget {
    pub(crate) fn for_record(bytes: &[u8]) -> Self {
        let limit = bytes.len().saturating_add(64).saturating_mul(1024);
        Self {
            spent: 0,
            limit: limit.min(MAX_CELLS),
        }
    }

    #[inline(always)]
    pub(crate) fn spend(&mut self, amount: usize) -> Result<(), Violation> {
        self.spent = self.spent.saturating_add(amount);
        if self.spent > self.limit {
            let limit = self.limit;
            let reason = format_args!("the record expands to more than {limit} cells and bytes");
            return Err(Violation::new("column", reason));
        }
        Ok(())
    }

    pub(crate) fn spent(&self) -> usize {
        self.spent
    }
}
