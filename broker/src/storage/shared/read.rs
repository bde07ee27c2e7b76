//! Reads by position, out of the objects that a segment or a file lies in.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tokio::sync::Mutex;

use super::layout::{Commit, Key, Piece, Source};
use super::{PARALLEL_READS, SharedStorage};
use crate::cache;
use crate::storage::{FileName, Result};

/// Many partitions' batches lie side by side, so that one request for a block serves them all.
const BLOCK_BYTES: u64 = 1 << 20;
const CACHE_BYTES: u64 = 64 << 20;
const CACHED_MAPS: usize = 64;

pub(super) struct Caches {
    /// By object and block number. A commit's one block is its inline payload.
    blocks: Cache<(Key, u64), Bytes, BySize>,
    maps: Cache<u64, Arc<Mutex<Map>>>,
}

/// As much of a segment as is known.
#[derive(Default)]
pub(super) struct Map {
    pub(super) pieces: Vec<Piece>,
    commit_count: u64,
    size_bytes: u64,
}

#[derive(Clone)]
struct BySize;

impl Weighter<(Key, u64), Bytes> for BySize {
    fn weight(&self, _: &(Key, u64), block: &Bytes) -> u64 {
        block.len() as u64 + 128
    }
}

impl Default for Caches {
    fn default() -> Self {
        Self {
            blocks: cache::bounded(CACHE_BYTES, BySize),
            maps: Cache::new(CACHED_MAPS),
        }
    }
}

impl Caches {
    /// Spares readers a look for this commit, if it is the next that the segment's map lacks.
    pub(super) fn note(&self, segment: u64, number: u64, commit: &Commit) {
        if let Ok(mut map) = self.map(segment).try_lock()
            && map.commit_count == number
        {
            map.push(commit);
        }
    }

    pub(super) fn keep_inline(&self, segment: u64, number: u64, commit: &Commit) {
        if !commit.inline.is_empty() {
            self.blocks
                .insert((Key::Commit(segment, number), 0), commit.inline.clone());
        }
    }

    fn map(&self, segment: u64) -> Arc<Mutex<Map>> {
        let Ok(map) = self.maps.get_or_insert_with(&segment, || {
            Ok::<_, std::convert::Infallible>(Arc::default())
        });
        map
    }
}

impl Map {
    pub(super) fn push(&mut self, commit: &Commit) {
        let inline = Source::Inline {
            number: self.commit_count,
            id: commit.id,
        };
        let uploads = commit
            .uploads
            .iter()
            .map(|&(upload, size)| (Source::Upload(upload), size));
        self.commit_count += 1;
        self.size_bytes += commit.head.len() as u64;
        for (source, size_bytes) in [(inline, commit.inline.len() as u64)]
            .into_iter()
            .chain(uploads)
        {
            if size_bytes > 0 {
                self.pieces.push(Piece {
                    position: self.size_bytes,
                    size_bytes,
                    source,
                });
                self.size_bytes += size_bytes;
            }
        }
    }

    fn reaches(&self, position: u64) -> bool {
        self.pieces
            .last()
            .is_some_and(|last| last.end() >= position)
    }

    fn overlapping(&self, range: &Range<u64>) -> &[Piece] {
        let first = self
            .pieces
            .partition_point(|piece| piece.end() <= range.start);
        let count = self.pieces[first..].partition_point(|piece| piece.position < range.end);
        &self.pieces[first..first + count]
    }
}

impl Piece {
    fn end(&self) -> u64 {
        self.position + self.size_bytes
    }
}

impl SharedStorage {
    pub(super) async fn read_file(
        &self,
        name: FileName,
        ranges: Vec<Range<u64>>,
    ) -> Result<Vec<Bytes>> {
        let reads = ranges
            .into_iter()
            .map(|range| self.read_blocks(Key::File(name), range).boxed());
        in_parallel(reads.collect()).await
    }

    pub(super) async fn read_segment(
        &self,
        segment: u64,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>> {
        match self.read_pieces(segment, ranges).await {
            // It has been merged since its map was made.
            Err(failure) if failure.kind() == ErrorKind::NotFound => {
                self.caches.maps.remove(&segment);
                self.read_pieces(segment, ranges).await
            }
            read => read,
        }
    }

    /// What lies between two payloads reads as zeros.
    async fn read_pieces(&self, segment: u64, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (mut reads, mut offsets) = (Vec::new(), Vec::new());
        {
            let map = self.caches.map(segment);
            let mut map = map.lock().await;
            let end = ranges.iter().map(|range| range.end).max().unwrap_or(0);
            self.extend(&mut map, segment, end).await?;
            for range in ranges {
                let mut of_range = Vec::new();
                for &piece in map.overlapping(range) {
                    let (start, end) =
                        (piece.position.max(range.start), piece.end().min(range.end));
                    reads.push(
                        self.read_piece(
                            segment,
                            piece,
                            start - piece.position..end - piece.position,
                        )
                        .boxed(),
                    );
                    of_range.push((start - range.start) as usize);
                }
                offsets.push(of_range);
            }
        }
        let mut parts = in_parallel(reads).await?.into_iter();
        let assemble = |(range, offsets): (&Range<u64>, Vec<usize>)| {
            join(range, offsets.into_iter().zip(&mut parts).collect())
        };
        Ok(ranges.iter().zip(offsets).map(assemble).collect())
    }

    /// Makes the map reach `position`.
    async fn extend(&self, map: &mut Map, segment: u64, position: u64) -> Result<()> {
        let key = Key::Map(segment);
        if map.reaches(position) {
            return Ok(());
        }
        match self.commits(segment, map.commit_count, 0).await? {
            Some(commits) => {
                for commit in commits {
                    self.caches.keep_inline(segment, map.commit_count, &commit);
                    map.push(&commit);
                }
            }
            None => {
                let pieces = self.stores.get_decoded(key).await?;
                map.pieces =
                    pieces.ok_or_else(|| self.stores.unreadable(key, ErrorKind::NotFound))?;
                map.commit_count = u64::from(u32::MAX);
            }
        }
        let short = || {
            self.stores.unreadable(
                Key::Commit(segment, map.commit_count),
                ErrorKind::UnexpectedEof,
            )
        };
        map.reaches(position).then_some(()).ok_or_else(short)
    }

    /// `range` counts from the piece's start.
    pub(super) async fn read_piece(
        &self,
        segment: u64,
        piece: Piece,
        range: Range<u64>,
    ) -> Result<Bytes> {
        match piece.source {
            Source::Inline { number, id } => {
                let key = Key::Commit(segment, number);
                let read = async {
                    let commit = self.stores.get_decoded::<Commit>(key).await?;
                    let genuine = commit.filter(|commit| commit.id == id);
                    genuine
                        .map(|commit| commit.inline)
                        .ok_or_else(|| self.stores.unreadable(key, ErrorKind::NotFound))
                };
                let payload = self
                    .caches
                    .blocks
                    .get_or_insert_async(&(key, 0), read)
                    .await?;
                Ok(payload.slice(range.start as usize..range.end as usize))
            }
            // A reader of one partition would otherwise fetch the blocks of all.
            Source::Upload(upload) if piece.size_bytes > BLOCK_BYTES => {
                let (key, size_bytes) = (Key::Upload(upload), range.end - range.start);
                let bytes = self.get_present(key, range).await?;
                let short = || self.stores.unreadable(key, ErrorKind::UnexpectedEof);
                (bytes.len() as u64 == size_bytes)
                    .then_some(bytes)
                    .ok_or_else(short)
            }
            Source::Upload(upload) => self.read_blocks(Key::Upload(upload), range).await,
            Source::Merged { offset } => {
                self.read_blocks(
                    Key::Merged(segment),
                    offset + range.start..offset + range.end,
                )
                .await
            }
        }
    }

    async fn read_blocks(&self, key: Key, range: Range<u64>) -> Result<Bytes> {
        let read = |number: u64| {
            let block = number * BLOCK_BYTES..(number + 1) * BLOCK_BYTES;
            let wanted = range.start.max(block.start)..range.end.min(block.end);
            let offset = (wanted.start - range.start) as usize;
            async move {
                let within =
                    (wanted.start - block.start) as usize..(wanted.end - block.start) as usize;
                let bytes = self
                    .caches
                    .blocks
                    .get_or_insert_async(&(key, number), self.get_present(key, block))
                    .await?;
                match bytes.len() >= within.end {
                    true => Ok((offset, bytes.slice(within))),
                    false => Err(self.stores.unreadable(key, ErrorKind::UnexpectedEof)),
                }
            }
            .boxed()
        };
        let numbers = range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES);
        let parts = in_parallel(numbers.map(read).collect()).await?;
        Ok(join(&range, parts))
    }

    async fn get_present(&self, key: Key, range: Range<u64>) -> Result<Bytes> {
        let found = self.stores.get(key, Some(range)).await?;
        found.ok_or_else(|| self.stores.unreadable(key, ErrorKind::NotFound))
    }
}

pub(super) async fn in_parallel<T>(
    reads: Vec<futures_util::future::BoxFuture<'_, Result<T>>>,
) -> Result<Vec<T>> {
    stream::iter(reads)
        .buffered(PARALLEL_READS)
        .try_collect()
        .await
}

/// The bytes of `range`, from parts that each come with their offset in it.
fn join(range: &Range<u64>, mut parts: Vec<(usize, Bytes)>) -> Bytes {
    let size_bytes = (range.end - range.start) as usize;
    if let Some((_, whole)) = parts.pop_if(|(_, part)| part.len() == size_bytes) {
        return whole;
    }
    let mut bytes = vec![0; size_bytes];
    for (offset, part) in parts {
        bytes[offset..offset + part.len()].copy_from_slice(&part);
    }
    bytes.into()
}
