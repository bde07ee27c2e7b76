//! A checksum of rows that does not depend on their order, nor on which file holds each.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};

use arrow_array::RecordBatch;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::SchemaRef;

use super::conform::conform;
use crate::lake::LakeError;
use crate::lake::encoder::Sink;

/// Adds up the rows that it is given.
pub(super) struct Digest {
    pub(super) schema: SchemaRef,
    pub(super) sum: u64,
    /// Whether to take no notice of them.
    pub(super) is_idle: bool,
}

/// The hash of each row's values, as text.
pub(super) fn hashes(rows: &RecordBatch) -> Result<Vec<u64>, LakeError> {
    let options = FormatOptions::new().with_null("\0");
    let (mut hashers, mut text) = (vec![DefaultHasher::new(); rows.num_rows()], String::new());
    for column in rows.columns() {
        let formatter = ArrayFormatter::try_new(column, &options)?;
        for (row, hasher) in hashers.iter_mut().enumerate() {
            text.clear();
            let _ = write!(text, "{}\0", formatter.value(row));
            hasher.write(text.as_bytes());
        }
    }
    Ok(hashers.iter().map(Hasher::finish).collect())
}

impl Sink for Digest {
    fn write(&mut self, rows: RecordBatch) -> Result<(), LakeError> {
        if !self.is_idle {
            let hashes = hashes(&conform(rows, &self.schema)?)?;
            self.sum = hashes.into_iter().fold(self.sum, u64::wrapping_add);
        }
        Ok(())
    }

    fn size_bytes(&self) -> usize {
        0
    }
}
