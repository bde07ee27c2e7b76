//! The control batch that ends a transaction in one partition.

use bytes::Bytes;

use super::{BatchBuilder, Compression, ProducerStamp, header};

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
}
