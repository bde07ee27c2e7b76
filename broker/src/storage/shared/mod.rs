//! The engine that several brokers share: `s3://` and `postgres://`.
//!
//! The store gives the order. Each commit is an object named by its number, and only one broker can
//! create it. Record bytes go up first under names of their own, so the loser of a race sends only
//! the small commit again.

mod layout;
mod pace;
mod read;
mod stores;
mod tidy;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

pub(super) use layout::UploadId;
use layout::{Commit, FILES, Key, SEGMENTS};
use pace::Pace;
pub(crate) use stores::Stores;

use super::{Appended, FileName, LogFile, Payload, Result, Sharing, Spot, Storage};

/// A larger payload goes up in parts, side by side.
const PART_BYTES: usize = 4 << 20;
/// The most that a segment's merged object takes, and so the most that merging holds in memory.
const MERGED_BYTES: u64 = 64 << 20;
/// A payload up to this size rides in its commit: sending it twice costs less than a request.
const INLINE_BYTES: u64 = 32 << 10;
/// A payload of this size is worth its requests. It waits only for the rest of its producer's
/// requests in flight, which would otherwise take a second round of trips.
const UNPACED_BYTES: usize = 512 << 10;
const LINGER: Duration = Duration::from_millis(10);
/// The most requests that one read has in flight.
const PARALLEL_READS: usize = 32;

pub(crate) struct SharedStorage {
    stores: Stores,
    sharing: Sharing,
    caches: read::Caches,
    tidied: tidy::Tidied,
    pace: Mutex<Pace>,
    /// How many commits the next look is ready for.
    expected_commits: AtomicU64,
}

impl SharedStorage {
    pub(crate) async fn open(stores: Stores) -> Result<Self> {
        stores.check().await?;
        let (poll_ms, segment_commits) = if stores.journal.is_metered() {
            (250, 512)
        } else {
            (25, 4096)
        };
        Ok(Self {
            stores,
            sharing: Sharing {
                poll_interval: Duration::from_millis(poll_ms),
                segment_commits,
            },
            caches: Default::default(),
            tidied: Default::default(),
            pace: Mutex::new(Pace::new(Instant::now())),
            expected_commits: AtomicU64::new(0),
        })
    }

    /// A payload up to this size is copied when its segment is merged. A larger one stays put.
    fn small_bytes(&self) -> u64 {
        MERGED_BYTES / self.sharing.segment_commits
    }

    fn is_uploaded(&self, payload_bytes: usize) -> bool {
        let inline_bytes = if self.stores.are_apart() {
            0
        } else {
            INLINE_BYTES.min(self.small_bytes())
        };
        payload_bytes as u64 > inline_bytes
    }

    /// A segment's commits from `number` to the last, unless it has been trimmed.
    async fn commits(
        &self,
        segment: u64,
        number: u64,
        expected: u64,
    ) -> Result<Option<Vec<Commit>>> {
        let (mut commits, mut width) = (Vec::new(), expected + 1);
        loop {
            let next = number + commits.len() as u64;
            let numbers = next..next + width.min(PARALLEL_READS as u64);
            let reads = numbers
                .clone()
                .map(|number| self.stores.get_decoded(Key::Commit(segment, number)));
            commits.extend(
                try_join_all(reads)
                    .await?
                    .into_iter()
                    .map_while(|found| found),
            );
            if number + (commits.len() as u64) < numbers.end {
                return Ok((!self.is_trimmed(segment).await?).then_some(commits));
            }
            width = width.saturating_mul(4);
        }
    }

    /// To be asked after each read or write of commits, which counts only if this is false.
    async fn is_trimmed(&self, segment: u64) -> Result<bool> {
        self.stores.exists(Key::Trimmed(segment)).await
    }

    async fn mark_trimmed(&self, segment: u64) -> Result<()> {
        self.stores.put(Key::Trimmed(segment), "\n".into()).await
    }
}

#[async_trait]
impl Storage for SharedStorage {
    fn sharing(&self) -> Option<Sharing> {
        Some(self.sharing)
    }

    fn reserve(&self, payload_bytes: usize, writers: usize) -> Option<Instant> {
        let writes = u32::from(self.stores.journal.is_metered())
            + u32::from(self.stores.records.is_metered() && self.is_uploaded(payload_bytes));
        if writes == 0 || payload_bytes >= UNPACED_BYTES {
            return (writes > 0 && payload_bytes < 4 * PART_BYTES).then(|| Instant::now() + LINGER);
        }
        let rivals = match self.stores.journal.is_metered() {
            true => writers.saturating_sub(1) as u32,
            false => 0,
        };
        self.pace.lock().reserve(writes, rivals, Instant::now())
    }

    async fn stage(&self, segment: u64, bytes: Bytes) -> Result<Payload> {
        if !self.is_uploaded(bytes.len()) {
            return Ok(bytes.into());
        }
        let part_bytes = bytes.len().div_ceil(bytes.len().div_ceil(PART_BYTES));
        let upload = async |part: Bytes| {
            let (upload, size) = (
                UploadId {
                    segment,
                    id: Uuid::new_v4(),
                },
                part.len() as u64,
            );
            self.stores
                .put(Key::Upload(upload), part)
                .await
                .map(|()| (upload, size))
        };
        let parts: Vec<_> = bytes
            .chunks(part_bytes)
            .map(|part| upload(bytes.slice_ref(part)))
            .collect();
        let uploads = try_join_all(parts).await?;
        Ok(Payload { bytes, uploads })
    }

    async fn append(&self, at: Spot, head: Bytes, payload: &Payload) -> Result<Appended> {
        if payload
            .uploads
            .iter()
            .any(|(upload, _)| upload.segment + 1 < at.segment)
        {
            return Ok(Appended::StageAgain);
        }
        let commit = Commit {
            id: Uuid::new_v4(),
            head,
            inline: if payload.uploads.is_empty() {
                payload.bytes.clone()
            } else {
                Bytes::new()
            },
            uploads: payload.uploads.clone(),
        };
        let (key, bytes) = (Key::Commit(at.segment, at.number), layout::encode(&commit));
        // The name may be taken by this very commit, if the reply to an earlier try was lost.
        if !self.stores.create_or_recognise(key, bytes).await? {
            return Ok(Appended::Taken);
        }
        // A database can lose its latest rows, to a restore or to a standby that lagged.
        let before = at
            .number
            .checked_sub(1)
            .filter(|_| !self.stores.journal.is_metered());
        let follows_a_gap = match before {
            Some(number) => !self.stores.exists(Key::Commit(at.segment, number)).await?,
            None => false,
        };
        if self.is_trimmed(at.segment).await? {
            return Err(self
                .stores
                .unconfirmed(key, "the other brokers have moved past this segment"));
        }
        if follows_a_gap {
            self.stores.delete([key]).await?;
            return Err(self.stores.unconfirmed(
                key,
                "the store has lost the commit before it; restart every broker",
            ));
        }
        self.pace.lock().committed(Instant::now());
        self.caches.note(at.segment, at.number, &commit);
        Ok(Appended::Done)
    }

    async fn follow(&self, from: Spot) -> Result<Option<Vec<Bytes>>> {
        let expected = self.expected_commits.load(Ordering::Relaxed);
        let Some(commits) = self.commits(from.segment, from.number, expected).await? else {
            return Ok(None);
        };
        // A look that falls short costs a round trip, in which a rival can take the next number.
        let expected = (2 * commits.len() as u64).max(expected.saturating_sub(1));
        self.expected_commits
            .store(expected.min(8), Ordering::Relaxed);
        for (number, commit) in (from.number..).zip(&commits) {
            self.caches.note(from.segment, number, commit);
            self.caches.keep_inline(from.segment, number, commit);
        }
        Ok(Some(
            commits.into_iter().map(|commit| commit.head).collect(),
        ))
    }

    /// A commit is whole or absent, and a segment exists from its first.
    async fn truncate(&self, _segment: u64, _length: u64) -> Result<()> {
        Ok(())
    }

    async fn put(&self, name: FileName, bytes: Bytes) -> Result<()> {
        self.stores.put(Key::File(name), bytes).await
    }

    async fn read(&self, name: FileName, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        match name {
            FileName::Log(LogFile::Segment(segment)) => self.read_segment(segment, &ranges).await,
            _ => self.read_file(name, ranges).await,
        }
    }

    /// A segment's size is about right: an upload counts for the first segment that it may serve.
    async fn list(&self) -> Result<Vec<(FileName, u64)>> {
        let (files, parts) = tokio::try_join!(self.stores.list(FILES), self.stores.list(SEGMENTS))?;
        let (mut sizes, mut uploaded) = (BTreeMap::new(), BTreeMap::new());
        for (key, size) in files.into_iter().chain(parts) {
            *match key {
                Key::File(name) => sizes.entry(name).or_insert(0),
                Key::Commit(segment, _) | Key::Map(segment) => {
                    sizes.entry(FileName::segment(segment)).or_insert(0)
                }
                Key::Upload(UploadId { segment, .. }) | Key::Merged(segment) => {
                    uploaded.entry(segment).or_insert(0)
                }
                Key::Identity | Key::Trimmed(_) => continue,
            } += size;
        }
        for (segment, size) in uploaded {
            let user = [segment, segment + 1]
                .map(FileName::segment)
                .into_iter()
                .find(|name| sizes.contains_key(name));
            if let Some(user) = user {
                *sizes.entry(user).or_insert(0) += size;
            }
        }
        Ok(sizes.into_iter().collect())
    }

    /// [`Storage::tidy`] removes the rest of a segment.
    async fn delete(&self, name: FileName) -> Result<()> {
        match name {
            FileName::Log(LogFile::Segment(segment)) => {
                self.mark_trimmed(segment).await?;
                self.stores.delete([Key::Map(segment)]).await
            }
            _ => self.stores.delete([Key::File(name)]).await,
        }
    }

    async fn tidy(&self, replay_floor: u64) -> Result<()> {
        self.merge_and_collect(replay_floor).await
    }

    fn describe(&self, name: FileName) -> String {
        match name {
            FileName::Log(LogFile::Segment(segment)) => {
                format!(
                    "{}/{SEGMENTS}/{segment:012}",
                    self.stores.journal.describe()
                )
            }
            _ => self.stores.describe(Key::File(name)),
        }
    }
}
