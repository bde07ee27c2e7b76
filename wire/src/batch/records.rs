//! Reads the records of a batch in place, checking every length on the way.

use super::{Batch, BatchError, TimestampType, varint};

/// The records of one batch. It ends after the first error.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    rest: &'a [u8],
    remaining: u32,
    base_timestamp: i64,
    log_append_time: Option<i64>,
}

/// One record, borrowed from its batch.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// The record's offset less its batch's base offset.
    pub offset_delta: i32,
    /// Milliseconds since the Unix epoch, by the batch's timestamp type.
    pub timestamp: i64,
    /// The key, or null.
    pub key: Option<&'a [u8]>,
    /// The value; null is a tombstone.
    pub value: Option<&'a [u8]>,
    headers: &'a [u8],
    /// The record as it stands in the batch, length included.
    pub(super) encoded: &'a [u8],
}

/// One header of a record. Keys may repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// Meant to be UTF-8, though Kafka does not check.
    pub key: &'a [u8],
    /// The value, or null.
    pub value: Option<&'a [u8]>,
}

/// The headers of a record, in order.
#[derive(Clone, Debug)]
pub struct Headers<'a>(&'a [u8]);

impl<'a> Records<'a> {
    pub(super) fn new(batch: Batch<'_>, bytes: &'a [u8]) -> Result<Self, BatchError> {
        let remaining = u32::try_from(batch.record_count())
            .map_err(|_| BatchError::Record("a negative record count"))?;
        Ok(Self {
            rest: bytes,
            remaining,
            base_timestamp: batch.base_timestamp(),
            log_append_time: (batch.timestamp_type() == TimestampType::LogAppendTime)
                .then(|| batch.max_timestamp()),
        })
    }

    /// The decompressed size of the records not yet read.
    pub fn remaining_bytes(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    fn read(&mut self) -> Result<Record<'a>, BatchError> {
        let start = self.rest;
        if start.is_empty() {
            return Err(BatchError::Record("fewer records than the batch's count"));
        }
        let mut body = varint::take_bytes(&mut self.rest)?.unwrap_or_default();
        body.split_off_first()
            .ok_or(BatchError::Record("an empty record"))?;
        let timestamp_delta = varint::take_i64(&mut body)?;
        let offset_delta = varint::take_i32(&mut body)?;
        let key = varint::take_bytes(&mut body)?;
        let value = varint::take_bytes(&mut body)?;
        let header_count = varint::take_i32(&mut body)?;
        if header_count < 0 {
            return Err(BatchError::Record("a negative header count"));
        }
        let headers = body;
        for _ in 0..header_count {
            take_header(&mut body)?;
        }
        if !body.is_empty() {
            return Err(BatchError::Record("bytes after a record's last header"));
        }
        let create_time = self.base_timestamp.wrapping_add(timestamp_delta);
        Ok(Record {
            offset_delta,
            timestamp: self.log_append_time.unwrap_or(create_time),
            key,
            value,
            headers,
            encoded: &start[..start.len() - self.rest.len()],
        })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, BatchError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let record = match self.remaining {
            0 if self.rest.is_empty() => return None,
            0 => Err(BatchError::Record("more records than the batch's count")),
            _ => self.read(),
        };
        match record {
            Ok(_) => self.remaining -= 1,
            Err(_) => (self.remaining, self.rest) = (0, &[]),
        }
        Some(record)
    }
}

impl<'a> Record<'a> {
    /// What the record takes in its batch, before compression.
    pub fn size_bytes(&self) -> usize {
        self.encoded.len()
    }

    /// The record's headers.
    pub fn headers(&self) -> Headers<'a> {
        Headers(self.headers)
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    fn next(&mut self) -> Option<Header<'a>> {
        // The headers were checked with their record, so nothing but their end fails here.
        if self.0.is_empty() {
            None
        } else {
            take_header(&mut self.0).ok()
        }
    }
}

fn take_header<'a>(input: &mut &'a [u8]) -> Result<Header<'a>, BatchError> {
    let key = varint::take_bytes(input)?.ok_or(BatchError::Record("a null header key"))?;
    Ok(Header {
        key,
        value: varint::take_bytes(input)?,
    })
}
