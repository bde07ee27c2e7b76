//! The payloads of the latest frames, kept so that consumers who keep up never read from storage.

use std::collections::VecDeque;

use bytes::Bytes;
use parking_lot::RwLock;

use super::Located;
use crate::storage::LogFile;

const MAX_BYTES: usize = 16 << 20;
/// Counted for each frame on top of its bytes, so that tiny frames are bounded too.
const FRAME_OVERHEAD_BYTES: usize = 192;

#[derive(Default)]
pub(super) struct Tail(RwLock<Frames>);

#[derive(Default)]
struct Frames {
    /// Each with its segment and position, oldest first.
    frames: VecDeque<((u64, u64), Bytes)>,
    size_bytes: usize,
}

impl Tail {
    pub(super) fn push(&self, segment: u64, position: u64, frame: Bytes) {
        if frame.is_empty() {
            return;
        }
        let mut tail = self.0.write();
        tail.size_bytes += frame.len() + FRAME_OVERHEAD_BYTES;
        tail.frames.push_back(((segment, position), frame));
        while tail.size_bytes > MAX_BYTES {
            let (_, oldest) = tail.frames.pop_front().expect("the size counts frames");
            tail.size_bytes -= oldest.len() + FRAME_OVERHEAD_BYTES;
        }
    }

    /// The bytes of each batch that is still here.
    pub(super) fn get(&self, wanted: &[Located]) -> Vec<Option<Bytes>> {
        let frames = &self.0.read().frames;
        let find = |located: &Located| {
            let LogFile::Segment(segment) = located.file else {
                return None;
            };
            let range = located.range();
            let after = frames.partition_point(|(start, _)| *start <= (segment, range.start));
            let ((frame_segment, position), frame) = frames.get(after.checked_sub(1)?)?;
            // Another broker's payloads leave gaps.
            (*frame_segment == segment && range.end <= position + frame.len() as u64).then(|| {
                frame.slice((range.start - position) as usize..(range.end - position) as usize)
            })
        };
        wanted.iter().map(find).collect()
    }
}
