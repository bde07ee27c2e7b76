//! The fixed header of a batch: where each field lies, and the few that a broker rewrites.

use super::{BatchError, Compression, Records};

/// The size of a batch that holds no records.
pub const HEADER_BYTES: usize = 61;

const BASE_OFFSET: usize = 0;
const LENGTH: usize = 8;
const LEADER_EPOCH: usize = 12;
const MAGIC: usize = 16;
const CRC: usize = 17;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const BASE_TIMESTAMP: usize = 27;
const MAX_TIMESTAMP: usize = 35;
const PRODUCER_ID: usize = 43;
const PRODUCER_EPOCH: usize = 51;
const BASE_SEQUENCE: usize = 53;
const RECORD_COUNT: usize = 57;

const CURRENT_MAGIC: i8 = 2;
const CODEC_BITS: u8 = 0b111;
const LOG_APPEND_TIME_BIT: u8 = 1 << 3;
const TRANSACTIONAL_BIT: u8 = 1 << 4;
const CONTROL_BIT: u8 = 1 << 5;

/// One record batch, borrowed from the bytes that hold it.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    bytes: &'a [u8],
}

/// What an idempotent producer writes on a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ProducerStamp {
    /// The id from InitProducerId.
    pub producer_id: i64,
    /// The producer's epoch.
    pub producer_epoch: i16,
    /// The sequence number of the batch's first record.
    pub base_sequence: i32,
}

/// Whose clock a batch's timestamps come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    /// The producer's, for each record.
    CreateTime,
    /// The broker's, one for the whole batch.
    LogAppendTime,
}

impl<'a> Batch<'a> {
    /// The batch that `bytes` start with. Checks its length and magic, not its CRC.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BatchError> {
        let magic = *bytes.get(MAGIC).ok_or(BatchError::Truncated)? as i8;
        if magic != CURRENT_MAGIC {
            return Err(BatchError::Magic(magic));
        }
        let length = i32::from_be_bytes(Self { bytes }.field(LENGTH));
        let size = usize::try_from(length).map_or(0, |length| length + LEADER_EPOCH);
        if size < HEADER_BYTES {
            return Err(BatchError::Record("the batch is shorter than its header"));
        }
        let bytes = bytes.get(..size).ok_or(BatchError::Truncated)?;
        Ok(Self { bytes })
    }

    /// The whole batch, header included.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// Checks the CRC, which covers everything from the attributes on.
    pub fn verify_crc(self) -> Result<(), BatchError> {
        let stored = u32::from_be_bytes(self.field(CRC));
        let computed = crc(self.bytes);
        if stored == computed {
            Ok(())
        } else {
            Err(BatchError::Crc { stored, computed })
        }
    }

    /// The offset that the records' deltas count from.
    pub fn base_offset(self) -> i64 {
        i64::from_be_bytes(self.field(BASE_OFFSET))
    }

    /// The delta of the last offset that the batch covers, even if compaction took that record.
    pub fn last_offset_delta(self) -> i32 {
        i32::from_be_bytes(self.field(LAST_OFFSET_DELTA))
    }

    /// The offset after this batch.
    pub fn end_offset(self) -> i64 {
        self.base_offset()
            .saturating_add(i64::from(self.last_offset_delta()) + 1)
    }

    /// The number of records that the header claims.
    pub fn record_count(self) -> i32 {
        i32::from_be_bytes(self.field(RECORD_COUNT))
    }

    /// The greatest timestamp that the header claims.
    pub fn max_timestamp(self) -> i64 {
        i64::from_be_bytes(self.field(MAX_TIMESTAMP))
    }

    /// Whose clock the timestamps come from.
    pub fn timestamp_type(self) -> TimestampType {
        match self.flags() & LOG_APPEND_TIME_BIT {
            0 => TimestampType::CreateTime,
            _ => TimestampType::LogAppendTime,
        }
    }

    /// The codec of the records.
    pub fn compression(self) -> Result<Compression, BatchError> {
        Compression::from_id(self.flags() & CODEC_BITS)
    }

    /// Whether the batch belongs to a transaction.
    pub fn is_transactional(self) -> bool {
        self.flags() & TRANSACTIONAL_BIT != 0
    }

    /// Whether the batch is a transaction marker, not data.
    pub fn is_control(self) -> bool {
        self.flags() & CONTROL_BIT != 0
    }

    /// The idempotent producer that wrote the batch, if one did.
    pub fn producer(self) -> Option<ProducerStamp> {
        let producer_id = i64::from_be_bytes(self.field(PRODUCER_ID));
        (producer_id >= 0).then(|| ProducerStamp {
            producer_id,
            producer_epoch: i16::from_be_bytes(self.field(PRODUCER_EPOCH)),
            base_sequence: i32::from_be_bytes(self.field(BASE_SEQUENCE)),
        })
    }

    /// The records. Compressed ones are unpacked into `scratch`, up to `max_bytes`.
    pub fn records<'r>(
        self,
        scratch: &'r mut Vec<u8>,
        max_bytes: usize,
    ) -> Result<Records<'r>, BatchError>
    where
        'a: 'r,
    {
        let stored = &self.bytes[HEADER_BYTES..];
        Records::new(
            self,
            self.compression()?.decompress(stored, scratch, max_bytes)?,
        )
    }

    pub(super) fn base_timestamp(self) -> i64 {
        i64::from_be_bytes(self.field(BASE_TIMESTAMP))
    }

    /// The low byte of the attributes, which holds every flag in use.
    fn flags(self) -> u8 {
        self.bytes[ATTRIBUTES + 1]
    }

    fn field<const N: usize>(self, position: usize) -> [u8; N] {
        *self.bytes[position..]
            .first_chunk()
            .expect("parse checked the header's length")
    }
}

/// The whole batches in `bytes`. Kafka may cut the last batch of a fetch short; that one is left out.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = Result<Batch<'_>, BatchError>> {
    std::iter::from_fn(move || match Batch::parse(bytes) {
        Ok(batch) => {
            bytes = &bytes[batch.bytes.len()..];
            Some(Ok(batch))
        }
        Err(BatchError::Truncated) => None,
        Err(error) => {
            bytes = &[];
            Some(Err(error))
        }
    })
}

/// Gives a batch its place in the log. Both fields lie outside the CRC.
pub fn set_base_offset(batch: &mut [u8], base_offset: i64, leader_epoch: i32) {
    put(batch, BASE_OFFSET, base_offset.to_be_bytes());
    put(batch, LEADER_EPOCH, leader_epoch.to_be_bytes());
}

/// Rewrites a batch's timestamp type and greatest timestamp, and its CRC to match.
pub fn set_timestamps(batch: &mut [u8], timestamp_type: TimestampType, max_timestamp: i64) {
    match timestamp_type {
        TimestampType::CreateTime => batch[ATTRIBUTES + 1] &= !LOG_APPEND_TIME_BIT,
        TimestampType::LogAppendTime => batch[ATTRIBUTES + 1] |= LOG_APPEND_TIME_BIT,
    }
    put(batch, MAX_TIMESTAMP, max_timestamp.to_be_bytes());
    put(batch, CRC, crc(batch).to_be_bytes());
}

/// Makes a batch part of its producer's transaction, and rewrites its CRC to match.
pub fn set_transactional(batch: &mut [u8]) {
    batch[ATTRIBUTES + 1] |= TRANSACTIONAL_BIT;
    put(batch, CRC, crc(batch).to_be_bytes());
}

pub(super) fn set_control(batch: &mut [u8]) {
    batch[ATTRIBUTES + 1] |= CONTROL_BIT;
    set_transactional(batch);
}

/// Fills in what only a new batch's writer knows. [`seal`] does the rest.
pub(super) fn start(
    batch: &mut [u8],
    compression: Compression,
    last_offset_delta: i32,
    base_timestamp: i64,
    producer: Option<ProducerStamp>,
) {
    let no_producer = ProducerStamp {
        producer_id: -1,
        producer_epoch: -1,
        base_sequence: -1,
    };
    let producer = producer.unwrap_or(no_producer);
    set_base_offset(batch, 0, -1);
    put(batch, MAGIC, CURRENT_MAGIC.to_be_bytes());
    set_compression(batch, compression);
    put(batch, LAST_OFFSET_DELTA, last_offset_delta.to_be_bytes());
    put(batch, BASE_TIMESTAMP, base_timestamp.to_be_bytes());
    put(batch, PRODUCER_ID, producer.producer_id.to_be_bytes());
    put(batch, PRODUCER_EPOCH, producer.producer_epoch.to_be_bytes());
    put(batch, BASE_SEQUENCE, producer.base_sequence.to_be_bytes());
}

pub(super) fn set_compression(batch: &mut [u8], compression: Compression) {
    batch[ATTRIBUTES + 1] = batch[ATTRIBUTES + 1] & !CODEC_BITS | compression as u8;
}

/// Writes the fields that follow from the records behind the header.
pub(super) fn seal(batch: &mut [u8], record_count: i32, max_timestamp: i64) {
    put(
        batch,
        LENGTH,
        ((batch.len() - LEADER_EPOCH) as i32).to_be_bytes(),
    );
    put(batch, RECORD_COUNT, record_count.to_be_bytes());
    put(batch, MAX_TIMESTAMP, max_timestamp.to_be_bytes());
    put(batch, CRC, crc(batch).to_be_bytes());
}

fn put<const N: usize>(batch: &mut [u8], position: usize, field: [u8; N]) {
    batch[position..position + N].copy_from_slice(&field);
}

fn crc(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&batch[ATTRIBUTES..])
}
