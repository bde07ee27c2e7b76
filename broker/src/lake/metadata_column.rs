//! The `_kafka` column: where a row came from, and the parts of its record beside the value.

use std::sync::Arc;

use arrow_array::builder::{
    BinaryBuilder, BooleanBuilder, Int64Builder, StringBuilder, TimestampMillisecondBuilder,
};
use arrow_array::{Array, ArrayRef, Int32Array, ListArray, StringArray, StructArray};
use arrow_buffer::OffsetBufferBuilder;
use arrow_schema::{ArrowError, Field};
use lake_wire::batch::{NO_TIMESTAMP, Record};

use crate::state::PartitionId;

/// The years 1 to 9999, which every reader can show.
const TIMESTAMPS: std::ops::RangeInclusive<i64> = -62_135_596_800_000..=253_402_300_799_999;

/// Whether the column can hold a record's timestamp and headers as they are.
pub(crate) fn check_metadata(record: &Record<'_>) -> Result<(), &'static str> {
    if !TIMESTAMPS.contains(&record.timestamp) {
        return Err("the record's timestamp is outside the years 1 to 9999");
    }
    if record
        .headers()
        .any(|header| str::from_utf8(header.key).is_err())
    {
        return Err("a header's key is not UTF-8");
    }
    Ok(())
}

pub(super) struct MetadataColumn {
    partition: PartitionId,
    keys: Keys,
    offset: Int64Builder,
    timestamp: TimestampMillisecondBuilder,
    key_text: StringBuilder,
    key_bytes: BinaryBuilder,
    header_counts: Vec<usize>,
    header_keys: StringBuilder,
    header_values: BinaryBuilder,
    tombstone: BooleanBuilder,
}

/// Who fills in a row's key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keys {
    /// The key's schema does.
    Typed,
    /// This column does: `key` if it is text, and `key_bytes` if not.
    Whole,
}

impl MetadataColumn {
    pub(super) fn new(partition: PartitionId, keys: Keys) -> Self {
        Self {
            partition,
            keys,
            offset: Int64Builder::new(),
            timestamp: TimestampMillisecondBuilder::new(),
            key_text: StringBuilder::new(),
            key_bytes: BinaryBuilder::new(),
            header_counts: Vec::new(),
            header_keys: StringBuilder::new(),
            header_values: BinaryBuilder::new(),
            tombstone: BooleanBuilder::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.header_counts.len()
    }

    /// Only a reject can hold what [`check_metadata`] refuses; its reason then says what was lost.
    pub(super) fn append(&mut self, offset: i64, record: &Record<'_>) {
        self.offset.append_value(offset);
        let timestamp =
            Some(record.timestamp).filter(|ms| *ms != NO_TIMESTAMP && TIMESTAMPS.contains(ms));
        self.timestamp.append_option(timestamp);
        let key = record.key.filter(|_| self.keys == Keys::Whole);
        let text = key.and_then(|key| str::from_utf8(key).ok());
        self.key_text.append_option(text);
        self.key_bytes.append_option(key.filter(|_| text.is_none()));
        let mut count = 0;
        for header in record.headers() {
            self.header_keys
                .append_value(String::from_utf8_lossy(header.key));
            self.header_values.append_option(header.value);
            count += 1;
        }
        self.header_counts.push(count);
        self.tombstone.append_value(record.value.is_none());
    }

    /// The column for the rows so far, which it then forgets.
    pub(super) fn finish(
        &mut self,
        typed_key: Option<ArrayRef>,
        unknown_fields: Option<ArrayRef>,
    ) -> Result<(Field, ArrayRef), ArrowError> {
        let rows = self.len();
        let header = structure(vec![
            ("key", Arc::new(self.header_keys.finish())),
            ("value", Arc::new(self.header_values.finish())),
        ])?;
        let mut ends = OffsetBufferBuilder::new(rows);
        self.header_counts
            .drain(..)
            .for_each(|count| ends.push_length(count));
        let headers = ListArray::try_new(
            field("element", &header).into(),
            ends.finish(),
            header,
            None,
        )?;
        let key_text = Arc::new(self.key_text.finish());
        let mut members: Vec<(_, ArrayRef)> = vec![
            (
                "topic_id",
                Arc::new(StringArray::new_repeated(
                    self.partition.topic.to_string(),
                    rows,
                )),
            ),
            (
                "partition",
                Arc::new(Int32Array::from_value(self.partition.index, rows)),
            ),
            ("offset", Arc::new(self.offset.finish())),
            (
                "timestamp",
                Arc::new(self.timestamp.finish().with_timezone("UTC")),
            ),
            ("key", typed_key.unwrap_or(key_text)),
            ("headers", Arc::new(headers)),
            ("tombstone", Arc::new(self.tombstone.finish())),
            ("key_bytes", Arc::new(self.key_bytes.finish())),
        ];
        members.extend(unknown_fields.map(|column| ("unknown_fields", column)));
        let column = structure(members)?;
        Ok((field("_kafka", &column), column))
    }
}

/// The field for a column. All are nullable, so that files of any age can be read together.
pub(super) fn field(name: &str, column: &ArrayRef) -> Field {
    Field::new(name, column.data_type().clone(), true)
}

fn structure(members: Vec<(&str, ArrayRef)>) -> Result<ArrayRef, ArrowError> {
    let fields = members
        .iter()
        .map(|(name, column)| field(name, column))
        .collect();
    Ok(Arc::new(StructArray::try_new(
        fields,
        members.into_iter().map(|(_, column)| column).collect(),
        None,
    )?))
}
