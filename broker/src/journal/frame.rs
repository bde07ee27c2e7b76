//! One commit as it lies in a segment.
//!
//! ```text
//! number: u64 | body length: u32 | body CRC: u32 | header CRC: u32 | body
//! ```
//!
//! Numbers count from 0 in each segment, and integers are little-endian. The body is each entry in
//! postcard's encoding, followed by its record batch if it has one. The header's CRC also covers
//! the cluster id and the segment's number, so that no frame passes anywhere but in its own file.

use bytes::{Buf, BufMut, Bytes};
use crc_fast::crc32_iscsi as crc;
use uuid::Uuid;

use super::Change;
use crate::state::Entry;

const HEADER_BYTES: usize = 20;

/// The place in the journal where a frame belongs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub(super) cluster_id: Uuid,
    pub(super) segment: u64,
    pub(super) number: u64,
    pub(super) position: u64,
}

/// A frame whose header and body match their checksums.
pub(super) struct Frame<'a> {
    body: &'a [u8],
    body_position: u64,
}

impl Place {
    pub(super) fn start_of(cluster_id: Uuid, segment: u64) -> Self {
        Self {
            cluster_id,
            segment,
            number: 0,
            position: 0,
        }
    }

    /// Moves past a frame of `size_bytes`.
    pub(super) fn advance(&mut self, size_bytes: usize) {
        self.number += 1;
        self.position += size_bytes as u64;
    }

    /// The frame for `changes`, and the position in the segment of each one's payload.
    pub(super) fn encode<'c>(
        &self,
        changes: impl Iterator<Item = &'c Change> + Clone,
    ) -> (Bytes, Vec<u32>) {
        let estimate: usize = changes
            .clone()
            .map(|change| change.payload.len() + 64)
            .sum();
        let mut frame = Vec::with_capacity(HEADER_BYTES + estimate);
        frame.resize(HEADER_BYTES, 0);
        let mut positions = Vec::new();
        for change in changes {
            assert_eq!(change.entry.payload_bytes(), change.payload.len());
            postcard::to_io(&change.entry, &mut frame).expect("an entry always serialises");
            positions.push((self.position + frame.len() as u64) as u32);
            frame.extend_from_slice(&change.payload);
        }
        let (header, body) = frame.split_at_mut(HEADER_BYTES);
        header.copy_from_slice(&self.header(self.number, body.len() as u32, crc(body)));
        (frame.into(), positions)
    }

    /// The frame that belongs here, if `segment` holds it whole.
    pub(super) fn decode<'a>(&self, segment: &'a [u8]) -> Option<Frame<'a>> {
        let (header, rest) = segment.get(self.position as usize..)?.split_first_chunk()?;
        let (number, length, body_crc) = self.check(header)?;
        let body = rest.get(..length as usize)?;
        let body_position = self.position + HEADER_BYTES as u64;
        (number == self.number && crc(body) == body_crc).then_some(Frame {
            body,
            body_position,
        })
    }

    /// Whether a later frame was begun, which shows that the one here was once whole.
    pub(super) fn is_followed(&self, segment: &[u8]) -> bool {
        let later = self.number + 1..self.number + segment.len() as u64;
        segment[self.position as usize..]
            .array_windows()
            .any(|header: &[u8; HEADER_BYTES]| {
                later.contains(&(&header[..]).get_u64_le()) && self.check(header).is_some()
            })
    }

    fn header(&self, number: u64, length: u32, body_crc: u32) -> [u8; HEADER_BYTES] {
        let mut covered = [0; 40];
        let mut fields = &mut covered[..];
        fields.put_u64_le(number);
        fields.put_u32_le(length);
        fields.put_u32_le(body_crc);
        fields.put_u64_le(self.segment);
        fields.put_slice(self.cluster_id.as_bytes());
        let mut header = [0; HEADER_BYTES];
        header[..16].copy_from_slice(&covered[..16]);
        header[16..].copy_from_slice(&crc(&covered).to_le_bytes());
        header
    }

    /// The number, body length and body CRC of a sound header.
    fn check(&self, header: &[u8; HEADER_BYTES]) -> Option<(u64, u32, u32)> {
        let mut fields = &header[..];
        let (number, length, crc) = (
            fields.get_u64_le(),
            fields.get_u32_le(),
            fields.get_u32_le(),
        );
        (self.header(number, length, crc) == *header).then_some((number, length, crc))
    }
}

impl Frame<'_> {
    pub(super) fn size_bytes(&self) -> usize {
        HEADER_BYTES + self.body.len()
    }

    /// Each entry, with the position in the segment of its payload.
    pub(super) fn entries(&self) -> postcard::Result<Vec<(Entry, u32)>> {
        let mut entries = Vec::new();
        let mut rest = self.body;
        while !rest.is_empty() {
            let (entry, after): (Entry, _) = postcard::take_from_bytes(rest)?;
            let position = self.body_position + (self.body.len() - after.len()) as u64;
            let payload = entry.payload_bytes();
            rest = after
                .get(payload..)
                .ok_or(postcard::Error::DeserializeUnexpectedEnd)?;
            entries.push((entry, position as u32));
        }
        Ok(entries)
    }
}
