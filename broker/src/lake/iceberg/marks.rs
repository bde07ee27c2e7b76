//! How far each Kafka partition has landed, as the table's own properties say.
//!
//! `lake.offsets.TOPIC_ID` is a JSON object from partition to `[end offset, rows, CRC]`. The id
//! keeps a recreated topic's offsets apart from the old one's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::head::Head;
use super::table::Table;
use crate::lake::LakeError;
use crate::state::{FileChain, TopicId};

/// One topic's partitions in one table.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Marks(BTreeMap<i32, (i64, u64, Option<u32>)>);

/// What a commit does to one partition.
#[derive(Clone, Copy)]
pub(super) struct Advance {
    pub(super) partition: i32,
    /// The commit is refused unless the table stands here.
    pub(super) from: FileChain,
    pub(super) end_offset: i64,
    pub(super) added_rows: u64,
    /// The CRC of the range's last record batch, which ties the table to the log that it came from.
    pub(super) last_batch: Option<u32>,
}

impl Marks {
    pub(super) fn read(
        table: &Table,
        head: Option<&Head>,
        topic: TopicId,
    ) -> Result<Self, LakeError> {
        let Some(head) = head else {
            return Ok(Self::default());
        };
        let json = head.metadata.properties().get(&property(topic));
        json.map_or(Ok(Self::default()), |json| serde_json::from_str(json))
            .map_err(|error| table.damaged(&table.version_path(head.version), error))
    }

    pub(super) fn chain(&self, partition: i32) -> FileChain {
        let mark = self.0.get(&partition);
        mark.map_or_else(FileChain::default, |mark| chain(mark.0, mark.1))
    }

    pub(super) fn last_batch(&self, partition: i32) -> Option<u32> {
        self.0.get(&partition)?.2
    }

    /// The property after `advances`, unless one of them starts elsewhere than the table stands.
    pub(super) fn advance(
        mut self,
        topic: TopicId,
        advances: &[Advance],
    ) -> Option<(String, String)> {
        for advance in advances {
            if self.chain(advance.partition) != advance.from {
                return None;
            }
            let mark = (advance.end_offset, advance.to().rows, advance.last_batch);
            self.0.insert(advance.partition, mark);
        }
        let json = serde_json::to_string(&self).expect("numbers always serialise");
        Some((property(topic), json))
    }
}

impl Advance {
    pub(super) fn to(&self) -> FileChain {
        chain(self.end_offset, self.from.rows + self.added_rows)
    }
}

/// Files are merged, so to the journal a partition's rows are one range from the start.
fn chain(end_offset: i64, rows: u64) -> FileChain {
    FileChain {
        last_start: Some(0),
        end_offset,
        rows,
    }
}

fn property(topic: TopicId) -> String {
    format!("lake.offsets.{topic}")
}
