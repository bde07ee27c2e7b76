//! The zigzag varints and length-prefixed bytes that records are made of.

use super::BatchError;

const MAX_BYTES: usize = 10;

#[inline]
pub(super) fn take_i64(input: &mut &[u8]) -> Result<i64, BatchError> {
    let mut zigzag = 0u64;
    for (index, &byte) in input.iter().take(MAX_BYTES).enumerate() {
        zigzag |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *input = &input[index + 1..];
            return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    Err(BatchError::Record("a varint does not end"))
}

#[inline]
pub(super) fn take_i32(input: &mut &[u8]) -> Result<i32, BatchError> {
    let before = input.len();
    let value = take_i64(input)?;
    // Java's reader stops at five bytes, so a padded varint would jam its consumers.
    match i32::try_from(value) {
        Ok(value) if before - input.len() <= 5 => Ok(value),
        _ => Err(BatchError::Record("a varint is wider than 32 bits")),
    }
}

/// Bytes behind their length; a length of -1 is null.
#[inline]
pub(super) fn take_bytes<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, BatchError> {
    let length = match take_i32(input)? {
        -1 => return Ok(None),
        length => usize::try_from(length).map_err(|_| BatchError::Record("a negative length"))?,
    };
    let bytes = input.split_off(..length);
    bytes
        .map(Some)
        .ok_or(BatchError::Record("a length runs past the end"))
}

pub(super) fn put(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

pub(super) fn size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

pub(super) fn size_of_bytes(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| size(bytes.len() as i64) + bytes.len())
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}
