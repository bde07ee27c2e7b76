//! Reads back what is in a lake folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::support::Lake;

/// Every file at or below `path`, in order.
pub(crate) fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else {
        return Vec::from_iter(path.is_file().then(|| path.into()));
    };
    let mut files: Vec<_> = entries
        .flat_map(|entry| files(&entry.unwrap().path()))
        .collect();
    files.sort();
    files
}

/// The rows of every file in a table's folder, all of which must be Parquet.
pub(crate) fn rows(folder: &Path) -> Vec<RecordBatch> {
    let read = |path: PathBuf| {
        ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap())
            .unwrap()
            .build()
            .unwrap()
    };
    files(folder)
        .into_iter()
        .flat_map(read)
        .map(Result::unwrap)
        .collect()
}

/// The `id` column of a table, sorted.
pub(crate) fn ids_in(folder: &Path) -> Vec<i64> {
    let ids =
        |rows: RecordBatch| Vec::from_iter(rows["id"].as_primitive::<Int64Type>().iter().flatten());
    let mut ids: Vec<_> = rows(folder).into_iter().flat_map(ids).collect();
    ids.sort();
    ids
}

/// The `id` column of the table of events, sorted.
pub(crate) fn ids(lake: &Lake) -> Vec<i64> {
    ids_in(&lake.path("lake/events"))
}

pub(crate) fn strings(column: &dyn Array) -> Vec<Option<&str>> {
    column.as_string::<i32>().iter().collect()
}

pub(crate) fn binaries(column: &dyn Array) -> Vec<Option<&[u8]>> {
    column.as_binary::<i32>().iter().collect()
}
