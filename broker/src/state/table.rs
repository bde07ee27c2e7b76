//! A topic's table in the lake: its schemas, its columns, and how far each partition has landed.

use std::collections::BTreeMap;
use std::sync::Arc;

use lake_schema::{Columns, Document, Part, SchemaSource};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Table {
    latest: Arc<SchemaSource>,
    /// The other schemas since the table was started, so that a record is read as it was accepted.
    earlier: Vec<Arc<EarlierSchema>>,
    /// The registered schemas that those have, by id. Most are in many of them.
    documents: BTreeMap<u32, Arc<Document>>,
    first_version: SchemaVersion,
    in_force: bool,
    /// The columns of all those schemas together.
    pub(crate) columns: Arc<Columns>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct EarlierSchema {
    /// Without its registered schemas.
    source: SchemaSource,
    /// Their ids, for the key and the value.
    ids: [Vec<u32>; 2],
}

/// Counts a topic's schemas from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct SchemaVersion(pub(crate) u32);

/// A schema, and the table's columns once it applies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NewSchema {
    pub(crate) source: SchemaSource,
    pub(crate) columns: Columns,
}

/// One partition's progress into the lake.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LakeProgress {
    /// Every record before this offset is in the table or among its rejects.
    pub(crate) next_offset: i64,
    pub(crate) table: FileChain,
    pub(crate) rejects: FileChain,
}

/// A partition's files in one table. Each is named for the offset where the one before it ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileChain {
    pub(crate) last_start: Option<i64>,
    pub(crate) end_offset: i64,
    pub(crate) rows: u64,
}

impl SchemaVersion {
    /// Marks records that were stored while their topic had no schema.
    pub(crate) const NONE: Self = Self(0);
    const QUARANTINED: u32 = 1 << 31;

    /// Marks a batch that was stored though some of its records break this schema.
    pub(crate) fn quarantined(self) -> Self {
        Self(self.0 | Self::QUARANTINED)
    }
}

impl Table {
    pub(super) fn new(schema: NewSchema) -> Self {
        Self {
            latest: schema.source.into(),
            earlier: Vec::new(),
            documents: BTreeMap::new(),
            first_version: SchemaVersion(1),
            in_force: true,
            columns: schema.columns.into(),
        }
    }

    /// Whether new records must fit the latest schema.
    pub(crate) fn in_force(&self) -> bool {
        self.in_force
    }

    pub(crate) fn latest_version(&self) -> SchemaVersion {
        SchemaVersion(self.first_version.0 + self.earlier.len() as u32)
    }

    pub(crate) fn latest(&self) -> &Arc<SchemaSource> {
        &self.latest
    }

    /// The version to read a batch of this mark with, and whether all its records passed that.
    pub(crate) fn reading(&self, mark: SchemaVersion) -> (SchemaVersion, bool) {
        let version = SchemaVersion(mark.0 & !SchemaVersion::QUARANTINED);
        match (self.first_version..=self.latest_version()).contains(&version) {
            true => (version, version == mark),
            false => (self.latest_version(), false),
        }
    }

    /// Whether [`Self::reading`] has always given the same for this mark.
    pub(crate) fn fixes_reading(&self, mark: SchemaVersion) -> bool {
        self.earlier.is_empty() || self.reading(mark).0.quarantined() == mark.quarantined()
    }

    /// The schema of a version that [`Self::reading`] gave.
    pub(crate) fn schema(&self, version: SchemaVersion) -> Arc<SchemaSource> {
        match self
            .earlier
            .get((version.0 - self.first_version.0) as usize)
        {
            Some(earlier) => self.restore(earlier).into(),
            None => self.latest.clone(),
        }
    }

    /// The schemas before the latest, newest first.
    pub(crate) fn earlier(&self) -> impl Iterator<Item = SchemaSource> {
        self.earlier.iter().rev().map(|one| self.restore(one))
    }

    fn restore(&self, earlier: &EarlierSchema) -> SchemaSource {
        let mut source = earlier.source.clone();
        for (part, ids) in Part::BOTH.into_iter().zip(&earlier.ids) {
            let document = |id: &u32| (*id, Document::clone(&self.documents[id]));
            source.part_mut(part).registered = ids.iter().map(document).collect();
        }
        source
    }

    pub(super) fn add(&mut self, schema: NewSchema) {
        let replaced = std::mem::replace(&mut self.latest, schema.source.into());
        let mut source = Arc::unwrap_or_clone(replaced);
        let ids = Part::BOTH.map(|part| {
            let registered = std::mem::take(&mut source.part_mut(part).registered);
            let keep = |(id, document): (u32, Document)| {
                self.documents.entry(id).or_insert_with(|| document.into());
                id
            };
            registered.into_iter().map(keep).collect()
        });
        self.earlier.push(EarlierSchema { source, ids }.into());
        self.columns = schema.columns.into();
        self.in_force = true;
    }

    pub(super) fn retire(&mut self) {
        self.in_force = false;
    }

    pub(super) fn restart(&mut self, schema: NewSchema) {
        let first_version = SchemaVersion(self.latest_version().0 + 1);
        *self = Self {
            first_version,
            ..Self::new(schema)
        };
    }
}

impl LakeProgress {
    pub(crate) fn has_files(&self) -> bool {
        self.table.last_start.is_some() || self.rejects.last_start.is_some()
    }

    pub(crate) fn skip_to(&mut self, offset: i64) {
        self.next_offset = self.next_offset.max(offset);
    }
}
