//! Reads the store again, past every cache, and checks each checksum in it.

use std::collections::{BTreeMap, BTreeSet};

use lake_wire::control::Verification;

use super::frame::Place;
use super::{Journal, checkpoint};
use crate::state::{PartitionId, Topic};
use crate::storage::{FileName, LogFile, Result};
use crate::task::blocking;

const READ_BYTES: usize = 4 << 20;

impl Journal {
    /// Adds what it finds to `report`. Writing and cleaning go on meanwhile.
    pub(crate) async fn verify(&self, topic: Option<&str>, report: &mut Verification) {
        self.storage().close_files();
        if topic.is_none()
            && let Err(failure) = self.verify_files(report).await
        {
            report.note(failure);
        }
        for partition in self.partitions_of(topic) {
            if let Err(failure) = self.verify_batches(partition, report).await {
                report.note(failure);
            }
        }
    }

    /// The stored partitions of the topics with this name, or of all.
    pub(crate) fn partitions_of(&self, name: Option<&str>) -> Vec<PartitionId> {
        let state = self.state();
        let named = |topic: &&Topic| name.is_none_or(|name| topic.name == name);
        let topics = state.stored_topics().filter(named);
        topics
            .flat_map(|topic| topic.each_partition().map(|(id, _)| id))
            .collect()
    }

    async fn verify_files(&self, report: &mut Verification) -> Result<()> {
        let (open, open_bytes) = {
            let view = self.shared.view.read();
            (view.open_segment, view.open_bytes)
        };
        let mut files = BTreeMap::from_iter(self.storage().list().await?);
        files.retain(|name, _| match *name {
            FileName::Checkpoint(_) => true,
            // A shared engine's commits are checked as each broker follows them.
            FileName::Log(LogFile::Segment(number)) => number < open && !self.is_shared(),
            _ => false,
        });
        if !self.is_shared() {
            files.insert(FileName::segment(open), open_bytes);
            for number in self.replay_floor()..open {
                files.entry(FileName::segment(number)).or_default();
            }
        }
        for (name, size) in files {
            let Err(failure) = self.verify_file(name, size).await else {
                report.log_files += 1;
                continue;
            };
            // The cleaner may have deleted it since the listing.
            let listed = self.storage().list().await?.into_iter();
            if BTreeSet::from_iter(listed.map(|(name, _)| name)).contains(&name)
                || matches!(name, FileName::Log(LogFile::Segment(number)) if number >= self.replay_floor())
            {
                report.note(failure);
            }
        }
        Ok(())
    }

    async fn verify_file(&self, name: FileName, size: u64) -> Result<()> {
        let bytes = self.shared.storage.read_range(name, 0..size).await?;
        let cluster_id = self.state().cluster_id();
        let damage = blocking(move || {
            let FileName::Log(LogFile::Segment(number)) = name else {
                return checkpoint::decode(&bytes)
                    .err()
                    .map(|_| "it fails its CRC".into());
            };
            let mut place = Place::start_of(cluster_id, number);
            while let Some(head) = place.decode(&bytes) {
                place.advance(&head);
            }
            (place.spot.position < size).then(|| place.describe_damage())
        });
        match damage.await {
            Some(what) => Err(self.shared.storage.damaged(name, what)),
            None => Ok(()),
        }
    }

    async fn verify_batches(
        &self,
        partition: PartitionId,
        report: &mut Verification,
    ) -> Result<()> {
        let end_of = |partition| {
            Some(
                self.state()
                    .stored_partition(partition)?
                    .log
                    .high_watermark(),
            )
        };
        let (mut offset, end) = (0, end_of(partition).unwrap_or(0));
        while offset < end {
            let reader = self.reader().await.uncached();
            let located = reader.locate(partition, offset..end, READ_BYTES).await?;
            report.batches += reader.load(&located).await?.len() as u64;
            offset = located.last().map_or(end, |last| last.index.end_offset());
        }
        Ok(())
    }
}
