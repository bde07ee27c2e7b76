//! The segment that the `file://` engine is adding to, and how its commits reach the device.
//!
//! Filling the system's cache costs more CPU than all the rest of a large write, and is wasted while
//! every consumer is served from the journal's tail. So commits pass it by, in whole blocks, unless
//! a segment was read lately.

use std::io;

use super::disk::Disk;

/// A larger commit is not copied into blocks.
const MAX_DIRECT_BYTES: usize = 8 << 20;
/// The zeros after a small commit have room for at least this many more of its size.
const PADDED_COMMITS: usize = 12;

pub(super) struct OpenSegment<D: Disk> {
    pub(super) number: u64,
    pub(super) file: D::File,
    /// Where its commits end, and where the zeros after them do.
    pub(super) length: u64,
    padded_length: u64,
    /// The commits' last bytes, back to the start of a block or as far as this process wrote them.
    last_bytes: Vec<u8>,
}

/// The way of a commit to the device.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    Cached,
    Direct,
}

impl<D: Disk> OpenSegment<D> {
    pub(super) fn new(number: u64, file: D::File) -> Self {
        Self {
            number,
            file,
            length: 0,
            padded_length: 0,
            last_bytes: Vec::new(),
        }
    }

    /// Nothing is durable until the file is synced.
    pub(super) fn append(
        &mut self,
        disk: &D,
        position: u64,
        [head, payload]: [&[u8]; 2],
        route: Route,
    ) -> io::Result<()> {
        let size_bytes = head.len() + payload.len();
        let is_small = size_bytes <= D::PADDING_BYTES.0;
        let is_direct = route == Route::Direct
            && size_bytes <= MAX_DIRECT_BYTES
            && (self.length, self.last_bytes.len()) == (position, into_block::<D>(position));
        self.length = position + size_bytes as u64;
        let mut end = self.length;
        if is_small && end > self.padded_length {
            end += D::PADDING_BYTES.1.max(PADDED_COMMITS * size_bytes) as u64;
        }
        if is_direct {
            end = end.next_multiple_of(D::BLOCK_BYTES as u64);
            let start = position - self.last_bytes.len() as u64;
            let parts = [&self.last_bytes, head, payload];
            let (buffer, skipped) = aligned(parts, (end - start) as usize, D::BLOCK_BYTES);
            disk.write_blocks_at(&self.file, &buffer[skipped..], start)?;
        } else if is_small {
            let mut bytes = [head, payload].concat();
            bytes.resize((end - position) as usize, 0);
            disk.write_at(&self.file, &bytes, position)?;
        } else {
            disk.write_at(&self.file, head, position)?;
            disk.write_at(&self.file, payload, position + head.len() as u64)?;
        }
        self.padded_length = self.padded_length.max(end);

        let kept = into_block::<D>(self.length);
        for part in [head, payload] {
            self.last_bytes.extend_from_slice(last(part, kept));
        }
        self.last_bytes
            .drain(..self.last_bytes.len().saturating_sub(kept));
        Ok(())
    }

    pub(super) fn truncate(&mut self, disk: &D, length: u64) -> io::Result<()> {
        (self.length, self.padded_length) = (length, length);
        self.last_bytes.clear();
        disk.set_len(&self.file, length)
    }
}

fn into_block<D: Disk>(position: u64) -> usize {
    (position % D::BLOCK_BYTES as u64) as usize
}

fn last(bytes: &[u8], count: usize) -> &[u8] {
    &bytes[bytes.len().saturating_sub(count)..]
}

/// The parts and then zeros, `size_bytes` in all, and where they start so that they lie on a block.
fn aligned(parts: [&[u8]; 3], size_bytes: usize, block_bytes: usize) -> (Vec<u8>, usize) {
    let mut buffer = Vec::<u8>::with_capacity(size_bytes + block_bytes);
    let skipped = buffer.as_ptr().addr().wrapping_neg() % block_bytes;
    buffer.resize(skipped, 0);
    parts.iter().for_each(|part| buffer.extend_from_slice(part));
    buffer.resize(skipped + size_bytes, 0);
    (buffer, skipped)
}
