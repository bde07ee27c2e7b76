//! Rebuilds the state from the newest sound checkpoint and the segments after it.
//!
//! Only the journal's very last frame can be torn, and it was never acknowledged: that one is
//! trimmed. Any other damage is reported, never skipped. A shared journal is not replayed here, but
//! followed from its checkpoint as it is ever after.

use std::collections::BTreeMap;

use tracing::warn;
use uuid::Uuid;

use super::checkpoint::{self, FORMAT_VERSION, Unreadable};
use super::frame::{Place, positioned};
use super::{IndexBuilder, View};
use crate::state::State;
use crate::storage::{FileName, LogFile, Result, Storage};

/// Where the writer goes on.
pub(super) struct Recovered {
    pub(super) place: Place,
    /// The entries in the open segment.
    pub(super) entry_count: usize,
    /// The checkpoint that the state was built on.
    pub(super) checkpoint: u64,
    /// The checkpoint to fall back on, or that same one if there is no other.
    pub(super) older_checkpoint: u64,
}

pub(super) async fn recover(storage: &dyn Storage) -> Result<(View, Recovered)> {
    let mut files = BTreeMap::from_iter(storage.list().await?);
    if files.values().all(|size| *size == 0) {
        storage.truncate(0, 0).await?;
        let first = checkpoint::encode(&State::new(Uuid::new_v4()));
        storage.put(FileName::Checkpoint(0), first).await?;
        // Of brokers that start together, each goes on from the checkpoint that won.
        files = BTreeMap::from_iter(storage.list().await?);
    }
    let (checkpoint, mut state) = newest_checkpoint(storage, &files).await?;
    let older_checkpoint = match files.range(..FileName::Checkpoint(checkpoint)).next_back() {
        Some((FileName::Checkpoint(older), _)) => *older,
        _ => checkpoint,
    };
    let recovered = |state, place: Place, entry_count| {
        let view = View {
            state,
            open_segment: place.spot.segment,
            open_bytes: place.spot.position,
        };
        (
            view,
            Recovered {
                place,
                entry_count,
                checkpoint,
                older_checkpoint,
            },
        )
    };
    if storage.sharing().is_some() {
        let place = Place::start_of(state.cluster_id(), checkpoint);
        return Ok(recovered(state, place, 0));
    }
    let last_segment = files.keys().fold(checkpoint, |last, name| match name {
        FileName::Log(LogFile::Segment(number)) => last.max(*number),
        FileName::Checkpoint(number) => last.max(*number),
        _ => last,
    });

    let mut segment = checkpoint;
    loop {
        let name = FileName::segment(segment);
        // A segment is made before its checkpoint, so reading fails for one that was lost.
        let size = files.get(&name).copied().unwrap_or(0);
        let bytes = storage.read_range(name, 0..size).await?;
        let (place, entry_count) = replay(&mut state, segment, &bytes)
            .map_err(|error| storage.damaged(name, format!("an entry is unreadable: {error}")))?;

        if place.spot.position < size {
            if segment < last_segment || place.is_followed(&bytes) {
                return Err(storage.damaged(name, place.describe_damage()));
            }
            if bytes[place.spot.position as usize..]
                .iter()
                .any(|byte| *byte != 0)
            {
                warn!(
                    "trimming an unfinished write from the end of {}",
                    storage.describe(name)
                );
            }
        }
        if segment == last_segment {
            // This also syncs frames that a killed broker wrote and did not live to sync.
            storage.truncate(segment, place.spot.position).await?;
            return Ok(recovered(state, place, entry_count));
        }
        // The writer stored this segment's index before it began the next one.
        let (_, extents) = IndexBuilder::of_open_segment(&state, segment);
        state.seal(extents);
        segment += 1;
    }
}

async fn newest_checkpoint(
    storage: &dyn Storage,
    files: &BTreeMap<FileName, u64>,
) -> Result<(u64, State)> {
    let mut failure = None;
    for (&name, &size) in files.iter().rev() {
        let FileName::Checkpoint(number) = name else {
            continue;
        };
        match checkpoint::decode(&storage.read_range(name, 0..size).await?) {
            Ok(state) => return Ok((number, state)),
            Err(Unreadable::Version(version)) => {
                let what = format!(
                    "its storage format is version {version}, and this lake reads {FORMAT_VERSION}"
                );
                return Err(storage.damaged(name, what));
            }
            Err(Unreadable::Damaged) => {
                let damaged = storage.damaged(name, "it fails its CRC");
                warn!("{damaged}; looking for an older checkpoint");
                failure.get_or_insert(damaged);
            }
        }
    }
    Err(failure.unwrap_or_else(|| {
        let name = files
            .keys()
            .next()
            .copied()
            .unwrap_or(FileName::Checkpoint(0));
        storage.damaged(name, "the store that holds it has no checkpoint")
    }))
}

/// Applies the whole frames that a segment starts with. Gives their end and their entry count.
fn replay(state: &mut State, segment: u64, bytes: &[u8]) -> postcard::Result<(Place, usize)> {
    let mut place = Place::start_of(state.cluster_id(), segment);
    let mut entry_count = 0;
    while let Some(head) = place.decode(bytes) {
        let payload_position = place.advance(&head);
        for (entry, position) in positioned(head.entries()?, payload_position) {
            // A refusal now is the one that its client was given then.
            let _ = state.apply(entry, position);
            entry_count += 1;
        }
    }
    Ok((place, entry_count))
}
