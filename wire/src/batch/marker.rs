//! The control batch that ends a transaction in one partition.

use bytes::Bytes;

use super::{Batch, BatchBuilder, BatchError, Compression, ProducerStamp, header};

/// A control batch has one small record.
const MAX_RECORDS_BYTES: usize = 1 << 20;

/// The end of one producer's transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    /// The producer whose transaction ends.
    pub producer_id: i64,
    /// Its epoch from here on.
    pub producer_epoch: i16,
    /// Whether the transaction's records count.
    pub committed: bool,
}

impl Marker {
    /// The size of every marker's batch.
    pub const SIZE_BYTES: usize = 78;

    /// The batch, with a base offset of 0.
    pub fn encode(self, timestamp: i64) -> Bytes {
        // The key is a version and the type; the value is a version and the coordinator's epoch.
        let key = [0, 0, 0, self.committed.into()];
        let mut builder = BatchBuilder::new();
        builder.push(timestamp, Some(&key), Some(&[0; 6]), []);
        let producer = ProducerStamp {
            producer_id: self.producer_id,
            producer_epoch: self.producer_epoch,
            base_sequence: -1,
        };
        let plain = builder.finish(Compression::None, Some(producer));
        let mut batch = Vec::from(plain.expect("only a codec can fail"));
        header::set_control(&mut batch);
        batch.into()
    }

    /// The marker that `batch` is. None for data, and for a control batch that is of another type
    /// or that Kafka's compaction has emptied.
    pub fn decode(batch: Batch<'_>) -> Result<Option<Self>, BatchError> {
        let Some(producer) = batch.producer().filter(|_| batch.is_control()) else {
            return Ok(None);
        };
        let mut scratch = Vec::new();
        let record = batch.records(&mut scratch, MAX_RECORDS_BYTES)?.next();
        Ok(match record.transpose()?.and_then(|record| record.key) {
            Some(&[_, _, 0, kind @ (0 | 1), ..]) => Some(Self {
                producer_id: producer.producer_id,
                producer_epoch: producer.producer_epoch,
                committed: kind == 1,
            }),
            _ => None,
        })
    }
}
