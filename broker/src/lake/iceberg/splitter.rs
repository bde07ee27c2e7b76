//! Gathers one commit's rows into a file for each table partition, in bounded memory.
//!
//! Most commits touch a partition or two, whose rows go straight to Parquet. Others are held, and
//! sorted out together. When they are scattered over too many partitions, the thin ones share a file
//! that has no partition, which Iceberg allows and readers still prune by its bounds.

use std::collections::BTreeMap;
use std::mem::take;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use bytes::Bytes;

use super::conform::conform;
use super::layout::Layout;
use super::partition::{Key, Partitioner, Place};
use crate::lake::LakeError;
use crate::lake::encoder::Sink;
use crate::lake::parquet_file::ParquetFile;

/// Each open file has a compressor for every column.
const MAX_OPEN_FILES: usize = 4;
const MAX_HELD_BYTES: usize = 16 << 20;
/// Past this many files in a commit, a partition gets its own only with [`THIN_ROWS`].
const MAX_FILES: usize = 100;
const THIN_ROWS: usize = 1000;

pub(super) struct Splitter {
    schema: SchemaRef,
    partitioner: Partitioner,
    open: BTreeMap<Key<'static>, ParquetFile>,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    closed: Vec<(Place, Bytes)>,
    closed_bytes: usize,
}

impl Splitter {
    pub(super) fn new(layout: &Layout) -> Self {
        Self {
            schema: layout.arrow.clone(),
            partitioner: Partitioner::new(layout),
            open: BTreeMap::new(),
            held: Vec::new(),
            held_bytes: 0,
            closed: Vec::new(),
            closed_bytes: 0,
        }
    }

    pub(super) fn finish(mut self) -> Result<Vec<(Place, Bytes)>, LakeError> {
        self.sort_out()?;
        for (key, file) in take(&mut self.open) {
            self.close(&key, file)?;
        }
        Ok(self.closed)
    }

    fn sort_out(&mut self) -> Result<(), LakeError> {
        self.held_bytes = 0;
        if self.held.is_empty() {
            return Ok(());
        }
        let rows = concat_batches(&self.schema, &take(&mut self.held))?;
        let mut groups = BTreeMap::<_, Vec<u32>>::new();
        for (row, key) in (0..).zip(self.partitioner.keys(&rows)?) {
            groups.entry(key).or_default().push(row);
        }
        let is_scattered = self.closed.len() + groups.len() > MAX_FILES;
        let select = |indexes: Vec<u32>| take_record_batch(&rows, &UInt32Array::from(indexes));
        let mut thin = Vec::new();
        for (key, indexes) in groups {
            let key = key.into_owned();
            if let Some(file) = self.open.get_mut(&key) {
                file.write(select(indexes)?)?;
            } else if key == Key::Unpartitioned || is_scattered && indexes.len() < THIN_ROWS {
                thin.extend(indexes);
            } else {
                let mut file = ParquetFile::default();
                file.write(select(indexes)?)?;
                self.close(&key, file)?;
            }
        }
        match thin.is_empty() {
            true => Ok(()),
            false => (self.open.entry(Key::Unpartitioned).or_default()).write(select(thin)?),
        }
    }

    fn close(&mut self, key: &Key<'_>, file: ParquetFile) -> Result<(), LakeError> {
        if let Some(payload) = file.close()? {
            self.closed_bytes += payload.content_length();
            self.closed
                .push((self.partitioner.place(key), payload.into()));
        }
        Ok(())
    }
}

impl Sink for Splitter {
    fn write(&mut self, rows: RecordBatch) -> Result<(), LakeError> {
        let rows = conform(rows, &self.schema)?;
        let keys = self.partitioner.keys(&rows)?;
        if let Some(first) = keys.first()
            && keys.iter().all(|key| key == first)
        {
            let key = first.clone().into_owned();
            if self.open.len() < MAX_OPEN_FILES || self.open.contains_key(&key) {
                return self.open.entry(key).or_default().write(rows);
            }
        }
        self.held_bytes += rows.get_array_memory_size();
        self.held.push(rows);
        match self.held_bytes >= MAX_HELD_BYTES {
            true => self.sort_out(),
            false => Ok(()),
        }
    }

    fn size_bytes(&self) -> usize {
        let open = self.open.values().map(ParquetFile::size_bytes);
        self.closed_bytes + open.sum::<usize>()
    }
}
