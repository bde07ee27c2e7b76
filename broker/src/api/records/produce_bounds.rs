//! Counts the items of a large Produce request before it is decoded.
//!
//! Only Produce may be large, because it is mostly records. `kafka-protocol` spends about 100 bytes
//! on each topic, partition and tag, so a large request made of those could take gigabytes.

use bytes::Buf;

use crate::api::client::MAX_REQUEST_BYTES;
use crate::state::MAX_PARTITIONS;

/// Refuses a request with more topics, partitions and tags than a real one can have.
pub(in crate::api) fn check(frame: &[u8], version: i16) -> Result<(), String> {
    if frame.len() <= MAX_REQUEST_BYTES {
        return Ok(());
    }
    let mut walk = Walk {
        rest: frame,
        compact: version >= 9,
        items_left: 2 * MAX_PARTITIONS,
    };
    walk.request(version)
        .ok_or_else(|| "which is malformed, or names too many partitions".into())
}

struct Walk<'a> {
    rest: &'a [u8],
    /// Whether lengths are varints and structures end in tags (KIP-482).
    compact: bool,
    items_left: usize,
}

impl Walk<'_> {
    fn request(&mut self, version: i16) -> Option<()> {
        self.skip(8)?; // Key, version and correlation id.
        let client_id = self.rest.try_get_i16().ok()?;
        self.skip(client_id.max(0) as usize)?;
        self.tags()?;
        self.skip_sized(2)?; // Transactional id.
        self.skip(6)?; // Acks and timeout.
        for _ in 0..self.count()? {
            if version >= 13 {
                self.skip(16)
            } else {
                self.skip_sized(2)
            }?;
            for _ in 0..self.count()? {
                self.skip(4)?; // Partition index.
                self.skip_sized(4)?; // Records.
                self.tags()?;
            }
            self.tags()?;
        }
        self.tags()
    }

    fn tags(&mut self) -> Option<()> {
        let count = if self.compact { self.varint()? } else { 0 };
        for _ in 0..self.spend(count)? {
            self.varint()?;
            let size = self.varint()?;
            self.skip(size)?;
        }
        Some(())
    }

    fn count(&mut self) -> Option<usize> {
        let count = self.length(4)?;
        self.spend(count)
    }

    fn spend(&mut self, count: usize) -> Option<usize> {
        self.items_left = self.items_left.checked_sub(count)?;
        Some(count)
    }

    fn skip_sized(&mut self, width: usize) -> Option<()> {
        let length = self.length(width)?;
        self.skip(length)
    }

    /// A length of `width` bytes, or its compact form. Null counts as 0.
    fn length(&mut self, width: usize) -> Option<usize> {
        if self.compact {
            return Some(self.varint()?.saturating_sub(1));
        }
        let length = if width == 2 {
            self.rest.try_get_i16().map(i32::from)
        } else {
            self.rest.try_get_i32()
        };
        Some(length.ok()?.max(0) as usize)
    }

    fn varint(&mut self) -> Option<usize> {
        let end = self.rest.iter().take(5).position(|byte| *byte < 0x80)?;
        let bytes = self.rest.split_off(..=end)?;
        Some(
            bytes
                .iter()
                .rev()
                .fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)),
        )
    }

    fn skip(&mut self, count: usize) -> Option<()> {
        self.rest.split_off(..count).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use kafka_protocol::messages::ProduceRequest;
    use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
    use lake_wire::frame;

    use super::*;

    fn check_request(partitions: usize, record_bytes: usize, version: i16) -> Result<(), String> {
        let partition =
            PartitionProduceData::default().with_records(Some(vec![7; record_bytes].into()));
        let topic = TopicProduceData::default().with_partition_data(vec![partition; partitions]);
        let request = ProduceRequest::default().with_topic_data(vec![topic; 2]);
        let mut framed = BytesMut::new();
        frame::put_request(&mut framed, 1, "client".into(), &request, version).unwrap();
        assert!(framed.len() > MAX_REQUEST_BYTES + frame::LENGTH_BYTES);
        check(&framed[frame::LENGTH_BYTES..], version)
    }

    #[test]
    fn large_request_of_records_passes_at_every_version() {
        (3..=13).for_each(|version| check_request(3, 1 << 20, version).unwrap());
    }

    #[test]
    fn large_request_of_partitions_is_refused() {
        assert!(check_request(MAX_PARTITIONS + 1, 6, 9).is_err());
    }
}
