//! Frames a Fetch response around its batches.
//!
//! `kafka-protocol` copies records as it encodes. So it encodes the response without them, and they
//! are set into that. They are each partition's last field, but for its count of tagged fields.

use bytes::{BufMut, BytesMut};
use kafka_protocol::messages::FetchResponse;
use kafka_protocol::protocol::Encodable;
use lake_wire::batch;
use lake_wire::frame::{self, FrameError};

use crate::api::Response;
use crate::journal::StoredBatch;
use crate::node::LEADER_EPOCH;
use crate::server::Output;

/// From this version on, lengths are varints and each struct ends in its tagged fields.
const FIRST_FLEXIBLE_VERSION: i16 = 12;
/// A smaller batch is cheaper to copy than to send from where it lies.
const MIN_SHARED_BYTES: usize = 2 << 10;

/// A response whose partitions have no tagged fields and empty records, and the batches for each.
#[derive(Default)]
pub(in crate::api) struct Fetched {
    pub(super) response: FetchResponse,
    pub(super) batches: Vec<Vec<StoredBatch>>,
}

impl Response for Fetched {
    fn framed(self, correlation_id: i32, version: i16) -> Result<Output, FrameError> {
        let mut bare = BytesMut::new();
        frame::put_response(&mut bare, correlation_id, &self.response, version)?;
        let is_flexible = version >= FIRST_FLEXIBLE_VERSION;
        let (tags_bytes, length_bytes) = if is_flexible { (1, 1) } else { (0, 4) };

        // Where each partition's records go, found from the end. Those that have none are left out.
        let (mut places, mut all_batches) = (Vec::new(), self.batches);
        let mut topic_end = bare.len() - tags_bytes;
        for topic in self.response.responses.iter().rev() {
            let mut end = topic_end - tags_bytes;
            for partition in topic.partitions.iter().rev() {
                let batches = all_batches.pop().filter(|batches| !batches.is_empty());
                places.extend(batches.map(|batches| (end - tags_bytes, batches)));
                end -= partition.compute_size(version)?;
            }
            topic_end -= topic.compute_size(version)?;
        }
        if places.is_empty() {
            return Ok(bare.into());
        }

        let length_of = |batches: &[StoredBatch]| {
            let size_bytes: usize = batches.iter().map(|stored| stored.bytes.len()).sum();
            (size_bytes, encode_length(size_bytes as u32, is_flexible))
        };
        let lengths = Vec::from_iter(places.iter().map(|(_, batches)| length_of(batches)));
        let added = lengths.iter().map(|(size, length)| size + length.len());
        let size_bytes = bare.len() + added.sum::<usize>() - places.len() * length_bytes;
        let each = places.iter().flat_map(|(_, batches)| batches);
        let shared = each.map(|stored| stored.bytes.len() - copied_bytes(stored));

        let mut output = Output::from(BytesMut::with_capacity(size_bytes - shared.sum::<usize>()));
        let mut done = frame::LENGTH_BYTES;
        output.end().put_u32((size_bytes - done) as u32);
        for ((place, batches), (_, length)) in places.into_iter().zip(lengths).rev() {
            output.end().put_slice(&bare[done..place - length_bytes]);
            output.end().put_slice(&length);
            batches.into_iter().for_each(|one| put(&mut output, one));
            done = place;
        }
        output.end().put_slice(&bare[done..]);
        Ok(output)
    }
}

fn encode_length(length: u32, is_flexible: bool) -> Vec<u8> {
    match is_flexible {
        // Postcard's varints are Kafka's unsigned ones.
        true => postcard::to_stdvec(&(length + 1)).expect("a number always serialises"),
        false => length.to_be_bytes().into(),
    }
}

/// Of a large batch, only the header is copied, to be given its offset.
fn copied_bytes(stored: &StoredBatch) -> usize {
    match stored.bytes.len() {
        small @ ..MIN_SHARED_BYTES => small,
        _ => batch::HEADER_BYTES,
    }
}

fn put(output: &mut Output, stored: StoredBatch) {
    let (copied, end) = (copied_bytes(&stored), output.end());
    let start = end.len();
    end.put_slice(&stored.bytes[..copied]);
    batch::set_base_offset(&mut end[start..], stored.index.base_offset, LEADER_EPOCH);
    if copied < stored.bytes.len() {
        output.share(stored.bytes.slice(copied..));
    }
}

#[cfg(test)]
mod tests {
    use bytes::{Buf, Bytes};
    use kafka_protocol::messages::fetch_response::{
        AbortedTransaction, FetchableTopicResponse, PartitionData,
    };
    use kafka_protocol::protocol::Message;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::state::{IndexedBatch, SchemaVersion};

    fn random_batch(random: &mut StdRng) -> StoredBatch {
        let size_bytes = batch::HEADER_BYTES + (1 << random.random_range(0..16));
        StoredBatch {
            index: IndexedBatch {
                base_offset: random.random(),
                max_timestamp: 0,
                offset_count: 1,
                position: 0,
                size_bytes: size_bytes as u32,
                schema: SchemaVersion::NONE,
            },
            bytes: vec![random.random(); size_bytes].into(),
            aborted: false,
        }
    }

    fn joined(batches: &[StoredBatch]) -> Bytes {
        let placed = |stored: &StoredBatch| {
            let mut bytes = stored.bytes.to_vec();
            batch::set_base_offset(&mut bytes, stored.index.base_offset, LEADER_EPOCH);
            bytes
        };
        batches.iter().flat_map(placed).collect()
    }

    #[test]
    fn frame_is_the_one_that_the_library_encodes_with_the_records_in_place() {
        let versions = FetchResponse::VERSIONS.min..=FetchResponse::VERSIONS.max;
        for (seed, version) in (0..300).zip(versions.cycle()) {
            let random = &mut StdRng::seed_from_u64(seed);
            let (mut fetched, mut whole) = (Fetched::default(), FetchResponse::default());
            for _ in 0..random.random_range(0..4) {
                let (mut bare, mut filled) = (Vec::new(), Vec::new());
                for index in 0..[0, 1, 3, 130][random.random_range(0..4)] {
                    let count = random.random_range(0..3);
                    let batches = Vec::from_iter((0..count).map(|_| random_batch(random)));
                    let aborted = vec![AbortedTransaction::default(); random.random_range(0..2)];
                    let partition = PartitionData::default()
                        .with_partition_index(index)
                        .with_aborted_transactions(Some(aborted));
                    filled.push(partition.clone().with_records(Some(joined(&batches))));
                    bare.push(partition.with_records(Some(Bytes::new())));
                    fetched.batches.push(batches);
                }
                let topic = |each| FetchableTopicResponse::default().with_partitions(each);
                fetched.response.responses.push(topic(bare));
                whole.responses.push(topic(filled));
            }
            let mut expected = BytesMut::new();
            frame::put_response(&mut expected, 7, &whole, version).unwrap();
            let mut output = fetched.framed(7, version).unwrap();
            assert!(
                output.copy_to_bytes(output.remaining()) == expected,
                "seed {seed}"
            );
        }
    }
}
