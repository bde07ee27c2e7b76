//! Merges the segments that no replay needs, and deletes the objects that nothing points to.
//!
//! Each step is safe to repeat, to cut short, and to take late or beside another broker.

use std::collections::{BTreeMap, HashSet};

use futures_util::FutureExt;
use parking_lot::Mutex;

use super::SharedStorage;
use super::layout::{self, Key, Piece, SEGMENTS, Source, UploadId};
use super::read::{Map, in_parallel};
use crate::storage::Result;

/// How each segment stood when its uploads were last found to be in use, so that an unchanged one
/// costs no request: their count, and whether it and the next had a map.
pub(super) type Tidied = Mutex<BTreeMap<u64, (usize, bool, bool)>>;

#[derive(Default)]
struct Listed {
    commits: Vec<Key>,
    uploads: Vec<UploadId>,
    has_map: bool,
    has_merged: bool,
}

impl SharedStorage {
    pub(super) async fn merge_and_collect(&self, replay_floor: u64) -> Result<()> {
        let mut segments = BTreeMap::<u64, Listed>::new();
        for (key, _) in self.stores.list(SEGMENTS).await? {
            match key {
                Key::Commit(segment, _) => segments.entry(segment).or_default().commits.push(key),
                Key::Upload(upload) => segments
                    .entry(upload.segment)
                    .or_default()
                    .uploads
                    .push(upload),
                Key::Map(segment) => segments.entry(segment).or_default().has_map = true,
                Key::Merged(segment) => segments.entry(segment).or_default().has_merged = true,
                _ => {}
            }
        }
        segments.split_off(&replay_floor);
        self.tidied
            .lock()
            .retain(|segment, _| segments.contains_key(segment));

        for (&segment, listed) in &mut segments {
            if !listed.commits.is_empty() {
                listed.has_map |= self.merge(segment).await?;
                self.stores.delete(listed.commits.clone()).await?;
            }
        }
        // An upload may serve the next segment too, whose commits must be in its map by now.
        for (&segment, listed) in segments
            .iter()
            .filter(|(segment, _)| *segment + 1 < replay_floor)
        {
            let next_has_map = segments
                .get(&(segment + 1))
                .is_some_and(|next| next.has_map);
            let standing = (listed.uploads.len(), listed.has_map, next_has_map);
            let is_merged_orphan = listed.has_merged && !listed.has_map;
            if is_merged_orphan
                || standing.0 > 0 && self.tidied.lock().get(&segment) != Some(&standing)
            {
                self.collect(segment, listed).await?;
                self.tidied.lock().insert(segment, standing);
            }
        }
        Ok(())
    }

    /// Leaves the segment trimmed. Says whether this call gave it its map.
    async fn merge(&self, segment: u64) -> Result<bool> {
        let Some(commits) = self
            .commits(segment, 0, self.sharing.segment_commits)
            .await?
        else {
            return Ok(false);
        };
        let mut map = Map::default();
        for (number, commit) in (0..).zip(commits) {
            self.caches.keep_inline(segment, number, &commit);
            map.push(&commit);
        }
        let mut small: Vec<_> = map
            .pieces
            .iter_mut()
            .filter(|piece| piece.size_bytes <= self.small_bytes())
            .collect();
        let reads = small.iter().map(|piece| {
            self.read_piece(segment, **piece, 0..piece.size_bytes)
                .boxed()
        });
        let merged = in_parallel(reads.collect()).await?.concat();
        let mut offset = 0;
        for piece in &mut small {
            piece.source = Source::Merged { offset };
            offset += piece.size_bytes;
        }
        if !merged.is_empty() {
            self.stores.put(Key::Merged(segment), merged.into()).await?;
        }
        self.stores
            .put(Key::Map(segment), layout::encode(&map.pieces))
            .await?;
        self.mark_trimmed(segment).await?;
        Ok(true)
    }

    async fn collect(&self, segment: u64, listed: &Listed) -> Result<()> {
        let mut unused: HashSet<_> = listed.uploads.iter().copied().map(Key::Upload).collect();
        unused.extend(listed.has_merged.then_some(Key::Merged(segment)));
        for user in [segment, segment + 1] {
            // In this order: a map is stored before the mark, so with the mark, none means deleted.
            if !self.is_trimmed(user).await? {
                return Ok(());
            }
            let pieces: Option<Vec<Piece>> = self.stores.get_decoded(Key::Map(user)).await?;
            for piece in pieces.unwrap_or_default() {
                match piece.source {
                    Source::Upload(upload) => unused.remove(&Key::Upload(upload)),
                    _ => unused.remove(&Key::Merged(user)),
                };
            }
        }
        self.stores.delete(unused).await
    }
}
