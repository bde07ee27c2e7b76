//! The rows of `TOPIC@rejected`: stored records that do not fit the topic's table, kept raw.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::{BinaryBuilder, StringBuilder};
use arrow_schema::{ArrowError, Field};
use lake_wire::batch::Record;

use super::metadata_column::{Keys, MetadataColumn, field};
use crate::state::PartitionId;

pub(super) struct Rejects {
    value: BinaryBuilder,
    reason: StringBuilder,
    metadata: MetadataColumn,
}

impl Rejects {
    pub(super) fn new(partition: PartitionId) -> Self {
        let metadata = MetadataColumn::new(partition, Keys::Whole);
        Self {
            value: BinaryBuilder::new(),
            reason: StringBuilder::new(),
            metadata,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.metadata.len()
    }

    pub(super) fn append(&mut self, offset: i64, record: &Record<'_>, reason: &str) {
        self.value.append_option(record.value);
        self.reason.append_value(reason);
        self.metadata.append(offset, record);
    }

    /// The columns for the rows so far, which it then forgets.
    pub(super) fn finish(&mut self) -> Result<Vec<(Field, ArrayRef)>, ArrowError> {
        let (value, reason): (ArrayRef, ArrayRef) = (
            Arc::new(self.value.finish()),
            Arc::new(self.reason.finish()),
        );
        Ok(vec![
            (field("value", &value), value),
            (field("reason", &reason), reason),
            self.metadata.finish(None, None)?,
        ])
    }
}
