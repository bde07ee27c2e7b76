//! The journal's end: adds frames there, follows those of other brokers, and applies both.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::time::Instant;
use tracing::warn;

use super::frame::{Body, Place, positioned};
use super::recovery::{self, Recovered};
use super::{IndexBuilder, Outcomes, SegmentLimits, Shared, checkpoint};
use crate::state::Entry;
use crate::storage::{Appended, FileName, LogFile, Payload, Result};

pub(super) struct End {
    shared: Arc<Shared>,
    limits: SegmentLimits,
    place: Place,
    entry_count: usize,
    checkpoint: u64,
    /// What must succeed before anything more is written.
    repair: Option<Repair>,
    /// Whether the store is known, or likely, to hold commits that were not applied here.
    behind: bool,
    /// When this was last known to be the end.
    seen_at: Instant,
}

#[derive(Clone, Copy)]
enum Repair {
    /// An append failed, and may have left part of its frame.
    Trim,
    /// The segment has ended, or the next may exist already: recovery takes only the last for open.
    FinishSeal,
}

impl End {
    pub(super) fn new(shared: Arc<Shared>, recovered: Recovered, limits: SegmentLimits) -> Self {
        Self {
            behind: shared.sharing.is_some(),
            shared,
            limits,
            place: recovered.place,
            entry_count: recovered.entry_count,
            checkpoint: recovered.checkpoint,
            repair: None,
            seen_at: Instant::now(),
        }
    }

    pub(super) fn segment(&self) -> u64 {
        self.place.spot.segment
    }

    pub(super) fn is_at_segment_start(&self) -> bool {
        self.place.spot.number == 0
    }

    pub(super) fn is_full(&self) -> bool {
        let Place { spot, .. } = self.place;
        spot.position >= self.limits.size_bytes
            || self.entry_count >= self.limits.entry_count
            || self
                .shared
                .sharing
                .is_some_and(|sharing| spot.number >= sharing.segment_commits)
    }

    /// Whether another broker may well have written.
    pub(super) fn may_be_behind(&self) -> bool {
        self.behind
            || self.shared.sharing.is_some() && self.shared.view.read().state.roster().len() > 1
    }

    /// When to look for other brokers' commits. A lone broker hears of a second through its beats.
    pub(super) fn next_look(&self) -> Option<Instant> {
        let sharing = self.shared.sharing.filter(|_| self.may_be_behind())?;
        Some(self.seen_at + sharing.poll_interval)
    }

    /// Applies every commit that was complete when this was called.
    pub(super) async fn catch_up(&mut self) -> Result<()> {
        let followed = self.follow().await;
        (self.behind, self.seen_at) = (
            followed.is_err() && self.shared.sharing.is_some(),
            Instant::now(),
        );
        followed
    }

    async fn follow(&mut self) -> Result<()> {
        let storage = self.shared.storage.clone();
        loop {
            self.repair().await?;
            let Some(heads) = storage.follow(self.place.spot).await? else {
                self.start_over().await?;
                continue;
            };
            for bytes in heads {
                let head = self.place.decode_head(&bytes);
                let Some((Ok(entries), head)) = head.map(|head| (head.entries(), head)) else {
                    let what = format!(
                        "commit {} is damaged, or does not follow the one before it",
                        self.place.spot.number
                    );
                    return Err(storage.damaged(FileName::segment(self.segment()), what));
                };
                let position = self.place.advance(&head);
                if entries.is_empty() {
                    self.repair = Some(Repair::FinishSeal);
                    break;
                }
                self.apply(entries, position);
            }
            if self.repair.is_none() {
                return Ok(());
            }
        }
    }

    /// Takes up the newest checkpoint, since the commits that lead there from here are gone.
    async fn start_over(&mut self) -> Result<()> {
        let storage = &*self.shared.storage;
        let (view, recovered) = recovery::recover(storage).await?;
        if recovered.checkpoint <= self.segment() {
            let what = "it is trimmed, and no sound checkpoint follows it";
            return Err(storage.damaged(FileName::segment(self.segment()), what));
        }
        warn!("this broker fell far behind the journal, and goes on from the newest checkpoint");
        *self.shared.view.write() = view;
        self.shared
            .replay_floor
            .store(recovered.older_checkpoint, Ordering::Release);
        *self = Self::new(self.shared.clone(), recovered, self.limits);
        Ok(())
    }

    /// Makes the frame durable if this is still the end. The caller then applies its entries, with
    /// the position given.
    pub(super) async fn append(
        &mut self,
        body: &Body,
        payload: &Payload,
    ) -> Result<(Appended, u64)> {
        let (head, spot) = (self.place.encode_head(body), self.place.spot);
        match self
            .shared
            .storage
            .append(spot, head.clone(), payload)
            .await
        {
            Ok(Appended::Done) => {
                let head = self
                    .place
                    .decode_head(&head)
                    .expect("it was made for this place");
                let position = self.place.advance(&head);
                self.shared
                    .tail
                    .push(spot.segment, position, body.payload.clone());
                self.seen_at = Instant::now();
                Ok((Appended::Done, position))
            }
            Ok(refused) => {
                self.behind = true;
                Ok((refused, 0))
            }
            Err(failure) => {
                (self.repair, self.behind) = (Some(Repair::Trim), self.shared.sharing.is_some());
                // At once if possible, lest a restart find the frame whole after its clients were refused.
                let _ = self.repair().await;
                Err(failure)
            }
        }
    }

    /// Applies the entries of a durable frame whose payload lies at `position`.
    pub(super) fn apply(&mut self, entries: Vec<Entry>, position: u64) -> Outcomes {
        let (entry_count, mut woken) = (entries.len(), Vec::new());
        let mut view = self.shared.view.write();
        let apply = |(entry, position): (Entry, u32)| {
            entry.wakes(&view.state, &mut woken);
            view.state.apply(entry, position)
        };
        let outcomes = positioned(entries, position).map(apply).collect();
        view.open_bytes = self.place.spot.position;
        drop(view);
        // One entry may put a marker in many partitions, and each takes memory until the seal.
        self.entry_count += entry_count.max(woken.len());
        woken.dedup();
        self.shared.watchers.wake(&woken);
        outcomes
    }

    pub(super) async fn repair(&mut self) -> Result<()> {
        match self.repair {
            Some(Repair::Trim) => {
                let spot = self.place.spot;
                self.shared
                    .storage
                    .truncate(spot.segment, spot.position)
                    .await?;
                self.repair = None;
                Ok(())
            }
            Some(Repair::FinishSeal) => self.begin_next_segment().await,
            None => Ok(()),
        }
    }

    /// Ends the open segment, unless another broker does so first.
    pub(super) async fn seal(&mut self) -> Result<()> {
        let segment = self.segment();
        self.repair().await?;
        while self.shared.sharing.is_some() && self.segment() == segment {
            match self.append(&Body::default(), &Payload::default()).await? {
                (Appended::Done, _) => {
                    self.repair = Some(Repair::FinishSeal);
                    break;
                }
                _ => self.catch_up().await?,
            }
        }
        if self.segment() == segment {
            self.begin_next_segment().await?;
        }
        Ok(())
    }

    /// Stores the open segment's index, begins the next segment, and takes a checkpoint. Each broker
    /// of a cluster does, with the same bytes, so none depends on another living to do it.
    async fn begin_next_segment(&mut self) -> Result<()> {
        let (storage, sealed) = (self.shared.storage.clone(), self.segment());
        let (index, extents) =
            IndexBuilder::of_open_segment(&self.shared.view.read().state, sealed);
        if !extents.is_empty() {
            storage
                .put(FileName::Index(LogFile::Segment(sealed)), index)
                .await?;
        }
        self.repair = Some(Repair::FinishSeal);
        storage.truncate(sealed + 1, 0).await?;
        self.repair = None;

        self.place = Place::start_of(self.place.cluster_id, sealed + 1);
        self.entry_count = 0;
        {
            let mut view = self.shared.view.write();
            view.state.seal(extents);
            (view.open_segment, view.open_bytes) = (sealed + 1, 0);
        }
        let state = checkpoint::encode(&self.shared.view.read().state);
        storage.put(FileName::Checkpoint(sealed + 1), state).await?;
        let previous = std::mem::replace(&mut self.checkpoint, sealed + 1);
        self.shared.replay_floor.store(previous, Ordering::Release);
        Ok(())
    }
}
