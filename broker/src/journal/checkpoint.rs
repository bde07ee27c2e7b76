//! The state between two segments, stored so that recovery replays only what came after.
//!
//! ```text
//! CRC of the rest: u32 | format version: u32 | the state, in postcard's encoding
//! ```

use bytes::Bytes;
use crc_fast::crc32_iscsi as crc;

use crate::state::State;

/// The version of everything in a store: frames, entries, the rules that apply them, indexes and
/// checkpoints. Every later version keeps a checkpoint's first eight bytes as they are.
pub(super) const FORMAT_VERSION: u32 = 1;

pub(super) enum Unreadable {
    Damaged,
    Version(u32),
}

pub(super) fn encode(state: &State) -> Bytes {
    let mut bytes = [[0; 4], FORMAT_VERSION.to_le_bytes()].concat();
    postcard::to_io(state, &mut bytes).expect("the state always serialises");
    let checksum = crc(&bytes[4..]);
    bytes[..4].copy_from_slice(&checksum.to_le_bytes());
    bytes.into()
}

pub(super) fn decode(bytes: &[u8]) -> Result<State, Unreadable> {
    let (checksum, covered) = bytes.split_first_chunk().ok_or(Unreadable::Damaged)?;
    let (version, state) = covered.split_first_chunk().ok_or(Unreadable::Damaged)?;
    if u32::from_le_bytes(*checksum) != crc(covered) {
        return Err(Unreadable::Damaged);
    }
    match u32::from_le_bytes(*version) {
        FORMAT_VERSION => postcard::from_bytes(state).map_err(|_| Unreadable::Damaged),
        other => Err(Unreadable::Version(other)),
    }
}
