//! A topic's table in the lake: its schemas, its columns, and how far each partition has landed.

use std::sync::Arc;

use lake_schema::{Columns, SchemaSource};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Table {
    /// Every schema since the table was started, so that a record is read as it was accepted.
    schemas: Vec<Arc<SchemaSource>>,
    first_version: SchemaVersion,
    in_force: bool,
    /// The columns of all those schemas together.
    pub(crate) columns: Arc<Columns>,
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
}

impl Table {
    pub(super) fn new(schema: NewSchema) -> Self {
        Self {
            schemas: vec![schema.source.into()],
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
        SchemaVersion(self.first_version.0 + self.schemas.len() as u32 - 1)
    }

    pub(crate) fn latest(&self) -> &Arc<SchemaSource> {
        self.schemas.last().expect("a table has a schema")
    }

    /// The schema of that version, if it is one that the columns were made for.
    pub(crate) fn schema(&self, version: SchemaVersion) -> Option<&Arc<SchemaSource>> {
        self.schemas
            .get(version.0.checked_sub(self.first_version.0)? as usize)
    }

    pub(super) fn add(&mut self, schema: NewSchema) {
        self.schemas.push(schema.source.into());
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
