//! Replies that wait to be sent. Large batches go out from where they lie, without a copy.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, BufMut, Bytes, BytesMut};

/// A buffer that grew past this is freed once sent.
pub(super) const KEPT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Output {
    /// What comes before `last`. None is empty.
    pieces: VecDeque<Bytes>,
    pieces_bytes: usize,
    last: BytesMut,
}

impl Output {
    /// The end, to write to.
    pub(crate) fn end(&mut self) -> &mut BytesMut {
        &mut self.last
    }

    /// Adds bytes without copying them.
    pub(crate) fn share(&mut self, bytes: Bytes) {
        let pieces = [self.last.split().freeze(), bytes];
        for piece in pieces.into_iter().filter(|piece| !piece.is_empty()) {
            self.pieces_bytes += piece.len();
            self.pieces.push_back(piece);
        }
    }

    pub(super) fn append(&mut self, other: Self) {
        if !self.has_remaining() {
            *self = other;
        } else {
            other.pieces.into_iter().for_each(|piece| self.share(piece));
            self.last.extend_from_slice(&other.last);
        }
    }

    /// Copies what is shared, which may be small parts of much larger buffers, and so frees those.
    pub(super) fn unshare(&mut self) {
        if !self.pieces.is_empty() {
            let mut own = BytesMut::with_capacity(self.remaining());
            own.put(std::mem::take(self));
            self.last = own;
        }
    }
}

impl From<BytesMut> for Output {
    fn from(last: BytesMut) -> Self {
        Self {
            last,
            ..Self::default()
        }
    }
}

impl Buf for Output {
    fn remaining(&self) -> usize {
        self.pieces_bytes + self.last.len()
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.front().map_or(&self.last, |first| first)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let last = Some(&self.last[..]).filter(|last| !last.is_empty());
        let chunks = self.pieces.iter().map(|piece| &piece[..]).chain(last);
        let filled = slices.iter_mut().zip(chunks);
        filled
            .map(|(slice, chunk)| *slice = IoSlice::new(chunk))
            .count()
    }

    fn advance(&mut self, mut count: usize) {
        while let Some(first) = self.pieces.front_mut() {
            let taken = count.min(first.len());
            first.advance(taken);
            (count, self.pieces_bytes) = (count - taken, self.pieces_bytes - taken);
            if !first.is_empty() {
                return;
            }
            self.pieces.pop_front();
        }
        self.last.advance(count);
    }
}
