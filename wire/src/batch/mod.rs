//! Kafka's record batches (magic 2), read in place and built without a copy for each record.
//!
//! ```
//! use lake_wire::batch::{Batch, BatchBuilder, Compression};
//!
//! let mut builder = BatchBuilder::new();
//! builder.push(1_700_000_000_000, Some(b"key"), Some(b"value"), []);
//! let bytes = builder.finish(Compression::Zstd, None)?;
//!
//! let batch = Batch::parse(&bytes)?;
//! batch.verify_crc()?;
//! let mut scratch = Vec::new();
//! for record in batch.records(&mut scratch, 1 << 20)? {
//!     assert_eq!(record?.value, Some(&b"value"[..]));
//! }
//! # Ok::<(), lake_wire::batch::BatchError>(())
//! ```

mod builder;
mod compression;
mod header;
mod marker;
mod records;
#[cfg(test)]
mod tests;
mod varint;

pub use builder::BatchBuilder;
pub use compression::Compression;
pub use header::{
    Batch, HEADER_BYTES, ProducerStamp, TimestampType, batches, set_base_offset, set_timestamps,
    set_transactional,
};
pub use marker::Marker;
pub use records::{Header, Headers, Record, Records};

/// The timestamp of a record that has none.
pub const NO_TIMESTAMP: i64 = -1;

/// Why bytes are not a record batch.
#[derive(Debug, thiserror::Error)]
pub enum BatchError {
    /// The bytes end before the batch does.
    #[error("the record batch is cut short")]
    Truncated,
    /// A message set from before Kafka 0.11, or noise.
    #[error("record format {0} is not supported: only magic 2 is")]
    Magic(i8),
    /// The batch does not match its checksum.
    #[error("the record batch fails its CRC: stored {stored:#010x}, computed {computed:#010x}")]
    Crc {
        /// The checksum in the header.
        stored: u32,
        /// The checksum of the bytes.
        computed: u32,
    },
    /// The attributes name no codec that Kafka has.
    #[error("unknown compression type {0}")]
    UnknownCompression(u8),
    /// The codec refused the bytes.
    #[error("the {codec} data is damaged: {source}")]
    Codec {
        /// The batch's codec.
        codec: Compression,
        /// The codec's own error.
        source: std::io::Error,
    },
    /// The records take more than the caller allowed once decompressed.
    #[error("the records take more than {max_bytes} bytes once decompressed")]
    TooLarge {
        /// The caller's limit.
        max_bytes: usize,
    },
    /// A record, or the count of them, is not what the format says.
    #[error("malformed record: {0}")]
    Record(&'static str),
}
