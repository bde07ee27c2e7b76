//! Picks segments to regroup by partition, so that the state does not grow with every segment.
//!
//! Each partition has an extent in each segment that it wrote to. With thousands of partitions those
//! come to fill memory and every checkpoint. Regrouping writes the records once more, so it waits
//! until there are very many.

use std::collections::{BTreeMap, BTreeSet};

use crate::state::State;
use crate::storage::LogFile;

#[derive(Clone, Copy)]
pub(super) struct Scatter {
    /// Nothing is regrouped while the state has no more extents than this.
    pub(super) max_extents: usize,
    /// A segment is left alone unless it holds at least this many.
    pub(super) min_extents_in_segment: usize,
    /// How many segments are regrouped together, which is by how much their extents become fewer.
    pub(super) segments: usize,
}

impl Default for Scatter {
    fn default() -> Self {
        Self {
            max_extents: 200_000,
            min_extents_in_segment: 64,
            segments: 32,
        }
    }
}

impl Scatter {
    /// The oldest scattered segments before `replay_floor`, if it is time to regroup them.
    pub(super) fn due(self, state: &State, replay_floor: u64) -> BTreeSet<LogFile> {
        let logs = || {
            let partitions = state.stored_topics().flat_map(|topic| &topic.partitions);
            partitions.map(|partition| partition.log.extents())
        };
        if logs().map(<[_]>::len).sum::<usize>() <= self.max_extents {
            return BTreeSet::new();
        }
        let mut counts = BTreeMap::<_, usize>::new();
        for extent in logs().flatten() {
            if matches!(extent.file, LogFile::Segment(number) if number < replay_floor) {
                *counts.entry(extent.file).or_default() += 1;
            }
        }
        counts.retain(|_, count| *count >= self.min_extents_in_segment);
        match counts.len() >= self.segments {
            true => counts.into_keys().take(self.segments).collect(),
            false => BTreeSet::new(),
        }
    }
}
