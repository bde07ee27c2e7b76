//! Record batches to send raw, and records as a test compares them.

use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use lake_wire::batch::{self, BatchBuilder, Compression, ProducerStamp};

/// A record read back, with its bytes as text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Received {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<String>,
    pub value: Option<String>,
    pub headers: Vec<(String, Option<String>)>,
}

/// Milliseconds since the Unix epoch.
pub(crate) fn now() -> i64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    since_epoch.as_millis() as i64
}

/// An uncompressed batch of these values, without keys, stamped with the present time.
pub(crate) fn batch(values: &[impl AsRef<[u8]>]) -> Bytes {
    builder(values).finish(Compression::None, None).unwrap()
}

/// A batch of these values from an idempotent producer.
pub(crate) fn idempotent_batch(
    (producer_id, producer_epoch): (i64, i16),
    base_sequence: i32,
    values: &[impl AsRef<[u8]>],
) -> Bytes {
    let stamp = ProducerStamp {
        producer_id,
        producer_epoch,
        base_sequence,
    };
    builder(values)
        .finish(Compression::None, Some(stamp))
        .unwrap()
}

/// A batch of keys and values. A null value is a tombstone.
pub(crate) fn keyed_batch(records: &[(Option<&str>, Option<&str>)]) -> Bytes {
    let mut builder = BatchBuilder::new();
    for (key, value) in records {
        builder.push(now(), key.map(str::as_bytes), value.map(str::as_bytes), []);
    }
    builder.finish(Compression::None, None).unwrap()
}

/// A batch with one record for each of these timestamps.
pub(crate) fn timed_batch(timestamps: &[i64]) -> Bytes {
    let mut builder = BatchBuilder::new();
    for &timestamp in timestamps {
        builder.push(timestamp, None, Some(timestamp.to_string().as_bytes()), []);
    }
    builder.finish(Compression::None, None).unwrap()
}

/// An unfinished batch of these values.
pub(crate) fn builder(values: &[impl AsRef<[u8]>]) -> BatchBuilder {
    let mut builder = BatchBuilder::new();
    let timestamp = now();
    for value in values {
        builder.push(timestamp, None, Some(value.as_ref()), []);
    }
    builder
}

/// The records in a partition's fetched bytes, whose CRCs must be right.
pub(crate) fn decode(partition: i32, fetched: &[u8]) -> Vec<Received> {
    let mut received = Vec::new();
    let mut scratch = Vec::new();
    for batch in batch::batches(fetched) {
        let batch = batch.unwrap();
        batch.verify_crc().unwrap();
        for record in batch.records(&mut scratch, 1 << 30).unwrap() {
            let record = record.unwrap();
            received.push(Received {
                partition,
                offset: batch.base_offset() + i64::from(record.offset_delta),
                timestamp: record.timestamp,
                key: record.key.map(lossy),
                value: record.value.map(lossy),
                headers: record
                    .headers()
                    .map(|header| (lossy(header.key), header.value.map(lossy)))
                    .collect(),
            });
        }
    }
    received
}

/// The values of records, none of which may be a tombstone.
pub(crate) fn values(records: &[Received]) -> Vec<&str> {
    records
        .iter()
        .map(|record| record.value.as_deref().unwrap())
        .collect()
}

/// The texts `0`, `1` and so on, below `count`.
pub(crate) fn numbers(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

pub(super) fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// A batch with `bytes` written at `position`, and a CRC that is right for the result.
pub(crate) fn altered(batch: &[u8], position: usize, bytes: &[u8]) -> Bytes {
    let mut batch = batch.to_vec();
    batch[position..][..bytes.len()].copy_from_slice(bytes);
    let header = batch::Batch::parse(&batch).unwrap();
    let (timestamp_type, max_timestamp) = (header.timestamp_type(), header.max_timestamp());
    batch::set_timestamps(&mut batch, timestamp_type, max_timestamp);
    batch.into()
}

/// A batch with one bit of its last record flipped, and so a wrong CRC.
pub(crate) fn corrupted(batch: &[u8]) -> Bytes {
    let mut batch = batch.to_vec();
    *batch.last_mut().unwrap() ^= 1;
    batch.into()
}

/// Where fields lie in a batch, for [`altered`].
pub(crate) mod position {
    pub(crate) const BASE_OFFSET: usize = 0;
    /// The low byte of the attributes: codec, timestamp type, transactional and control bits.
    pub(crate) const FLAGS: usize = 22;
    pub(crate) const LAST_OFFSET_DELTA: usize = 23;
    pub(crate) const MAX_TIMESTAMP: usize = 35;
    pub(crate) const RECORD_COUNT: usize = 57;
}
