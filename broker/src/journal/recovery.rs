//! Rebuilds the state from the newest sound checkpoint and the segments after it.
//!
//! Only the journal's very last frame can be torn, and it was never acknowledged: that one is
//! trimmed. Any other damage is reported, never skipped.

use std::collections::BTreeMap;

use tracing::warn;
use uuid::Uuid;

use super::checkpoint::{self, FORMAT_VERSION, Unreadable};
use super::frame::Place;
use super::{IndexBuilder, View};
use crate::state::State;
use crate::storage::{FileName, LogFile, Result, Storage};

/// Where the writer goes on.
pub(super) struct End {
    pub(super) place: Place,
    /// The entries in the open segment.
    pub(super) entry_count: usize,
    /// The checkpoint that the state was built on.
    pub(super) checkpoint: u64,
    /// The checkpoint to fall back on, or that same one if there is no other.
    pub(super) older_checkpoint: u64,
}

pub(super) async fn recover(storage: &dyn Storage) -> Result<(View, End)> {
    let files: BTreeMap<FileName, u64> = storage.list().await?.into_iter().collect();
    let (checkpoint, mut state) = newest_checkpoint(storage, &files).await?;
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

        if place.position < size {
            if segment < last_segment || place.is_followed(&bytes) {
                let what = format!(
                    "commit {} at byte {} is damaged",
                    place.number, place.position
                );
                return Err(storage.damaged(name, what));
            }
            let (file, bytes) = (storage.describe(name), size - place.position);
            warn!("trimming {bytes} bytes of an unfinished write from the end of {file}");
        }
        if segment == last_segment {
            // This also syncs frames that a killed broker wrote and did not live to sync.
            storage.truncate(segment, place.position).await?;
            let older_checkpoint = match files.range(..FileName::Checkpoint(checkpoint)).next_back()
            {
                Some((FileName::Checkpoint(older), _)) => *older,
                _ => checkpoint,
            };
            let end = End {
                place,
                entry_count,
                checkpoint,
                older_checkpoint,
            };
            return Ok((
                View {
                    state,
                    open_segment: segment,
                },
                end,
            ));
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
    if let Some(failure) = failure {
        return Err(failure);
    }
    if let Some((&name, _)) = files.iter().find(|(_, size)| **size > 0) {
        return Err(storage.damaged(name, "the store that holds it has no checkpoint"));
    }
    let state = State::new(Uuid::new_v4());
    storage.truncate(0, 0).await?;
    storage
        .put(FileName::Checkpoint(0), checkpoint::encode(&state))
        .await?;
    Ok((0, state))
}

/// Applies the whole frames that a segment starts with. Gives their end and their entry count.
fn replay(state: &mut State, segment: u64, bytes: &[u8]) -> postcard::Result<(Place, usize)> {
    let mut place = Place::start_of(state.cluster_id(), segment);
    let mut entry_count = 0;
    while let Some(frame) = place.decode(bytes) {
        for (entry, position) in frame.entries()? {
            // A refusal now is the one that its client was given then.
            let _ = state.apply(entry, position);
            entry_count += 1;
        }
        place.advance(frame.size_bytes());
    }
    Ok((place, entry_count))
}
