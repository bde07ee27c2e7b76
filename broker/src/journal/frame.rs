//! One commit as it lies in a segment.
//!
//! ```text
//! number: u64 | entries' length: u32 | their CRC: u32 | payload's length: u32 | its CRC: u32 |
//! header CRC: u32 | entries | payload
//! ```
//!
//! Numbers count from 0 in each segment, and integers are little-endian. The entries are in
//! postcard's encoding, and the payload is their record batches, in order. All before the payload is
//! the head, which is enough to follow the journal. The header's CRC also covers the cluster id and
//! the segment's number, so that no frame passes anywhere but in its own file. The entries' CRC is
//! XORed with the previous frame's header CRC, so that none passes after any other frame.

use bytes::{Buf, BufMut, Bytes};
use crc_fast::crc32_iscsi as crc;
use uuid::Uuid;

use super::Change;
use crate::state::Entry;
use crate::storage::Spot;

const FIELD_BYTES: usize = 24;
const HEADER_BYTES: usize = FIELD_BYTES + 4;

/// The place in the journal where a frame belongs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub(super) cluster_id: Uuid,
    pub(super) spot: Spot,
    /// The header CRC of the frame before, or 0 at a segment's start.
    link: u32,
}

/// The parts of a frame that are the same wherever it comes to lie. In a shared journal, a frame
/// with no entries ends its segment.
#[derive(Default)]
pub(super) struct Body {
    entries: Vec<u8>,
    pub(super) payload: Bytes,
    payload_crc: u32,
}

/// A head that matches its checksums.
pub(super) struct Head<'a> {
    entries: &'a [u8],
    payload_bytes: usize,
    payload_crc: u32,
    header_crc: u32,
}

impl Body {
    pub(super) fn of<'c>(changes: impl Iterator<Item = &'c Change> + Clone) -> Self {
        let mut entries = Vec::new();
        let mut payload =
            Vec::with_capacity(changes.clone().map(|change| change.payload.len()).sum());
        for change in changes {
            assert_eq!(change.entry.payload_bytes(), change.payload.len());
            postcard::to_io(&change.entry, &mut entries).expect("an entry always serialises");
            payload.extend_from_slice(&change.payload);
        }
        Self {
            entries,
            payload_crc: crc(&payload),
            payload: payload.into(),
        }
    }
}

impl Place {
    pub(super) fn start_of(cluster_id: Uuid, segment: u64) -> Self {
        Self {
            cluster_id,
            link: 0,
            spot: Spot {
                segment,
                number: 0,
                position: 0,
            },
        }
    }

    /// Moves past a frame, and gives the position of its payload.
    pub(super) fn advance(&mut self, head: &Head<'_>) -> u64 {
        let payload_position = self.spot.position + head.size_bytes() as u64;
        self.link = head.header_crc;
        self.spot.number += 1;
        self.spot.position = payload_position + head.payload_bytes as u64;
        payload_position
    }

    pub(super) fn encode_head(&self, body: &Body) -> Bytes {
        let mut head = Vec::with_capacity(HEADER_BYTES + body.entries.len());
        head.put_u64_le(self.spot.number);
        head.put_u32_le(body.entries.len() as u32);
        head.put_u32_le(crc(&body.entries) ^ self.link);
        head.put_u32_le(body.payload.len() as u32);
        head.put_u32_le(body.payload_crc);
        head.put_u32_le(self.header_crc(&head));
        head.extend_from_slice(&body.entries);
        head.into()
    }

    /// The head that belongs here, if `bytes` start with it.
    pub(super) fn decode_head<'a>(&self, bytes: &'a [u8]) -> Option<Head<'a>> {
        let (header, rest) = bytes.split_first_chunk()?;
        let mut fields = self.sound_fields(header)?;
        let number = fields.get_u64_le();
        let entries = rest.get(..fields.get_u32_le() as usize)?;
        (number == self.spot.number && fields.get_u32_le() == crc(entries) ^ self.link).then(|| {
            Head {
                entries,
                payload_bytes: fields.get_u32_le() as usize,
                payload_crc: fields.get_u32_le(),
                header_crc: (&header[FIELD_BYTES..]).get_u32_le(),
            }
        })
    }

    /// The head of the frame that belongs here, if `segment` holds that frame whole.
    pub(super) fn decode<'a>(&self, segment: &'a [u8]) -> Option<Head<'a>> {
        let frame = segment.get(self.spot.position as usize..)?;
        let head = self.decode_head(frame)?;
        let payload = frame[head.size_bytes()..].get(..head.payload_bytes)?;
        (crc(payload) == head.payload_crc).then_some(head)
    }

    /// Whether a later frame was begun, which shows that the one here was once whole.
    pub(super) fn is_followed(&self, segment: &[u8]) -> bool {
        let later = self.spot.number + 1..self.spot.number + segment.len() as u64;
        segment[self.spot.position as usize..]
            .array_windows()
            .any(|header: &[u8; HEADER_BYTES]| {
                later.contains(&(&header[..]).get_u64_le()) && self.sound_fields(header).is_some()
            })
    }

    pub(super) fn describe_damage(&self) -> String {
        let Spot {
            number, position, ..
        } = self.spot;
        format!("commit {number} at byte {position} is damaged")
    }

    fn header_crc(&self, fields: &[u8]) -> u32 {
        let mut covered = [0; FIELD_BYTES + 24];
        let mut rest = &mut covered[..];
        rest.put_slice(fields);
        rest.put_u64_le(self.spot.segment);
        rest.put_slice(self.cluster_id.as_bytes());
        crc(&covered)
    }

    fn sound_fields<'a>(&self, header: &'a [u8; HEADER_BYTES]) -> Option<&'a [u8]> {
        let (fields, mut checksum) = header.split_at(FIELD_BYTES);
        (self.header_crc(fields) == checksum.get_u32_le()).then_some(fields)
    }
}

impl Head<'_> {
    fn size_bytes(&self) -> usize {
        HEADER_BYTES + self.entries.len()
    }

    pub(super) fn entries(&self) -> postcard::Result<Vec<Entry>> {
        let (mut entries, mut rest) = (Vec::new(), self.entries);
        while !rest.is_empty() {
            let entry;
            (entry, rest) = postcard::take_from_bytes(rest)?;
            entries.push(entry);
        }
        Ok(entries)
    }
}

/// Each of a frame's entries with the position of its batch, given that of the frame's payload.
pub(super) fn positioned(
    entries: impl IntoIterator<Item = Entry>,
    mut position: u64,
) -> impl Iterator<Item = (Entry, u32)> {
    entries.into_iter().map(move |entry| {
        let own = position as u32;
        position += entry.payload_bytes() as u64;
        (entry, own)
    })
}
