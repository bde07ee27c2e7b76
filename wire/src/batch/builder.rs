//! Writes batches: new ones for a producer, and thinned ones for compaction.

use bytes::Bytes;

use super::{
    Batch, BatchError, Compression, HEADER_BYTES, Header, ProducerStamp, Record, header, varint,
};

/// Gathers records into one batch.
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    /// Room for the header, then the records.
    bytes: Vec<u8>,
    record_count: i32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl BatchBuilder {
    /// An empty batch.
    pub fn new() -> Self {
        Self::with_capacity(0)
    }

    /// An empty batch with room for `size_bytes`.
    pub fn with_capacity(size_bytes: usize) -> Self {
        let mut bytes = Vec::with_capacity(size_bytes.max(HEADER_BYTES));
        bytes.resize(HEADER_BYTES, 0);
        Self {
            bytes,
            record_count: 0,
            base_timestamp: 0,
            max_timestamp: i64::MIN,
        }
    }

    /// Adds a record.
    pub fn push<'h>(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl IntoIterator<Item = Header<'h>, IntoIter: Clone>,
    ) {
        if self.record_count == 0 {
            self.base_timestamp = timestamp;
        }
        let timestamp_delta = timestamp.wrapping_sub(self.base_timestamp);
        let offset_delta = i64::from(self.record_count);
        let headers = headers.into_iter();
        let header_count = headers.clone().count() as i64;
        let header_fields = headers.flat_map(|header| [Some(header.key), header.value]);
        let length = 1
            + [timestamp_delta, offset_delta, header_count]
                .map(varint::size)
                .iter()
                .sum::<usize>()
            + varint::size_of_bytes(key)
            + varint::size_of_bytes(value)
            + header_fields
                .clone()
                .map(varint::size_of_bytes)
                .sum::<usize>();

        let out = &mut self.bytes;
        varint::put(out, length as i64);
        out.push(0); // Attributes, of which records have none.
        varint::put(out, timestamp_delta);
        varint::put(out, offset_delta);
        varint::put_bytes(out, key);
        varint::put_bytes(out, value);
        varint::put(out, header_count);
        header_fields.for_each(|field| varint::put_bytes(out, field));
        self.record_count += 1;
        self.max_timestamp = self.max_timestamp.max(timestamp);
    }

    /// The number of records so far.
    pub fn record_count(&self) -> i32 {
        self.record_count
    }

    /// The size of the batch before compression.
    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The finished batch, with a base offset of 0.
    pub fn finish(
        mut self,
        compression: Compression,
        producer: Option<ProducerStamp>,
    ) -> Result<Bytes, BatchError> {
        let last_offset_delta = self.record_count - 1;
        header::start(
            &mut self.bytes,
            compression,
            last_offset_delta,
            self.base_timestamp,
            producer,
        );
        self.seal(compression)
    }

    fn seal(self, compression: Compression) -> Result<Bytes, BatchError> {
        let mut batch = match compression {
            Compression::None => self.bytes,
            _ => {
                let (header, records) = self.bytes.split_at(HEADER_BYTES);
                let mut batch = header.to_vec();
                compression.compress(records, &mut batch)?;
                batch
            }
        };
        header::seal(&mut batch, self.record_count, self.max_timestamp);
        Ok(batch.into())
    }
}

impl Default for BatchBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl Batch<'_> {
    /// This batch with only the records in `kept`, which must be some of its own, in order.
    ///
    /// Offsets, sequence numbers and the codec stay as they were. With no records the batch is a
    /// bare header, which still carries a consumer past its offsets.
    pub fn retain(self, kept: &[Record<'_>]) -> Result<Bytes, BatchError> {
        let mut builder = BatchBuilder::new();
        builder.bytes.copy_from_slice(&self.bytes()[..HEADER_BYTES]);
        kept.iter()
            .for_each(|record| builder.bytes.extend_from_slice(record.encoded));
        builder.record_count = kept.len() as i32;
        builder.max_timestamp = kept
            .iter()
            .map(|record| record.timestamp)
            .max()
            .unwrap_or(self.max_timestamp());
        let compression = if kept.is_empty() {
            Compression::None
        } else {
            self.compression()?
        };
        header::set_compression(&mut builder.bytes, compression);
        builder.seal(compression)
    }
}
