//! Measures a topic's JSON Lines files against its Parquet in a local lake.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Instant;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_schema::DataType;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde::Serialize;

use super::{RetailError, files, in_file};
use crate::json::text;

/// Both forms of a topic, measured.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Comparison {
    /// The JSON Lines files.
    pub json: Measured,
    /// The Parquet files.
    pub parquet: Measured,
    /// The name and type of each column that the Parquet files declare.
    pub schema: Vec<(String, String)>,
}

/// What reading one form took.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Measured {
    /// The number of files.
    pub files: usize,
    /// The events in them.
    pub events: u64,
    /// Their size.
    pub size_bytes: u64,
    /// The sum of the chosen column, if it has numbers.
    pub sum: Option<f64>,
    /// The bytes that hold the column, which for JSON is all of them.
    pub column_bytes: u64,
    /// How long the sum took.
    pub seconds: f64,
}

impl Comparison {
    /// How many times larger an event is as JSON, if both forms have events.
    pub fn size_ratio(&self) -> Option<f64> {
        Some(self.json.bytes_per_event()? / self.parquet.bytes_per_event()?)
    }
}

impl Measured {
    /// The mean size of an event.
    pub fn bytes_per_event(&self) -> Option<f64> {
        (self.events > 0).then(|| self.size_bytes as f64 / self.events as f64)
    }

    fn add(&mut self, number: f64) {
        *self.sum.get_or_insert(0.0) += number;
    }
}

/// Reads the files of `topic` in `json_folder` and in `lake_folder`, and sums `column` in each.
/// A folder that does not exist has no files.
pub fn compare(
    topic: &str,
    json_folder: &Path,
    lake_folder: &Path,
    column: &str,
) -> Result<Comparison, RetailError> {
    let numbered = or_none(files::list(json_folder, topic)).map_err(in_file(json_folder))?;
    let json_files: Vec<_> = numbered.into_iter().map(|(_, path)| path).collect();
    let table = lake_folder.join(topic);
    let parquet_files = or_none(parquet_files(&table)).map_err(in_file(&table))?;
    let mut schema = Vec::new();
    Ok(Comparison {
        json: measure(&json_files, |file, measured| {
            read_json(file, column, measured)
        })?,
        parquet: measure(&parquet_files, |file, measured| {
            read_parquet(file, column, measured, &mut schema)
        })?,
        schema,
    })
}

fn or_none<T>(listed: io::Result<Vec<T>>) -> io::Result<Vec<T>> {
    match listed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed,
    }
}

fn parquet_files(table: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = |folder: &Path| -> io::Result<Vec<_>> {
        fs::read_dir(folder)?
            .map(|entry| Ok(entry?.path()))
            .collect()
    };
    let mut files = Vec::new();
    for partition in entries(table)?.iter().filter(|path| path.is_dir()) {
        files.extend(entries(partition)?);
    }
    files.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "parquet")
    });
    files.sort();
    Ok(files)
}

fn measure(
    paths: &[PathBuf],
    mut read: impl FnMut(File, &mut Measured) -> io::Result<()>,
) -> Result<Measured, RetailError> {
    let start = Instant::now();
    let mut measured = Measured {
        files: paths.len(),
        ..Measured::default()
    };
    for path in paths {
        let file = File::open(path).map_err(in_file(path))?;
        measured.size_bytes += file.metadata().map_err(in_file(path))?.len();
        read(file, &mut measured).map_err(in_file(path))?;
    }
    measured.seconds = start.elapsed().as_secs_f64();
    Ok(measured)
}

fn read_json(file: File, column: &str, measured: &mut Measured) -> io::Result<()> {
    measured.column_bytes = measured.size_bytes;
    for (number, line) in (1..).zip(BufReader::new(file).lines()) {
        let line = line?;
        let json = line.trim_start_matches('\u{feff}').trim_ascii();
        match text::member(json, column).and_then(|number| number.parse().ok()) {
            Some(number) => measured.add(number),
            None if json.is_empty() => continue,
            None if text::is_json(json) => {}
            None => return Err(io::Error::other(format!("line {number} is not JSON"))),
        }
        measured.events += 1;
    }
    Ok(())
}

fn read_parquet(
    file: File,
    column: &str,
    measured: &mut Measured,
    schema: &mut Vec<(String, String)>,
) -> io::Result<()> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(file)?;
    measured.events += reader.metadata().file_metadata().num_rows().unsigned_abs();
    for field in reader.schema().fields() {
        if schema.iter().all(|(name, _)| name != field.name()) {
            schema.push((field.name().clone(), type_name(field.data_type())));
        }
    }
    let mut leaves = reader.parquet_schema().columns().iter();
    let Some(leaf) = leaves.position(|leaf| leaf.path().parts() == [column]) else {
        return Ok(());
    };
    let chunks = reader
        .metadata()
        .row_groups()
        .iter()
        .map(|group| group.column(leaf));
    measured.column_bytes += chunks
        .map(|chunk| chunk.compressed_size().unsigned_abs())
        .sum::<u64>();
    let only_column = ProjectionMask::leaves(reader.parquet_schema(), [leaf]);
    for batch in reader.with_projection(only_column).build()? {
        let batch = batch.map_err(io::Error::other)?;
        if let Some(doubles) = batch.column(0).as_primitive_opt::<Float64Type>() {
            doubles
                .iter()
                .flatten()
                .for_each(|number| measured.add(number));
        } else if let Some(integers) = batch.column(0).as_primitive_opt::<Int64Type>() {
            integers
                .iter()
                .flatten()
                .for_each(|number| measured.add(number as f64));
        }
    }
    Ok(())
}

/// Arrow's name for a type, in the words that `lake schema list` uses.
fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Utf8 => "string".to_owned(),
        DataType::Float64 => "double".to_owned(),
        DataType::Date32 => "date".to_owned(),
        other => other
            .to_string()
            .split('(')
            .next()
            .unwrap_or_default()
            .to_lowercase(),
    }
}
