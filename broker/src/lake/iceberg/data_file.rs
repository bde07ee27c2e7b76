//! Stores a data file, and describes it for a manifest: the counts and bounds that readers prune by.

use std::collections::HashMap;

use bytes::Bytes;
use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, PrimitiveType, Schema,
};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;

use super::partition::Place;
use super::table::Table;
use crate::lake::LakeError;

/// The value's columns after these get no statistics, which keeps a wide table's manifests small.
const MAX_MEASURED_COLUMNS: usize = 100;
/// Parquet shortens a bound to half of this, where it can.
const MAX_BOUND_BYTES: usize = 128;

/// A stored file that no commit names yet.
pub(super) struct NewFile {
    pub(super) spec_id: i32,
    pub(super) file: DataFile,
}

impl Table {
    /// The file is durable once this returns.
    pub(super) async fn store_data(
        &self,
        schema: &Schema,
        (place, bytes): (Place, Bytes),
        stamp: i64,
    ) -> Result<NewFile, LakeError> {
        let path = self.new_data_path(&place.label, stamp);
        let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes)?;
        let file = build(
            measure(&footer, schema)
                .file_path(self.url_of(&path))
                .partition(place.partition)
                .partition_spec_id(place.spec_id)
                .file_size_in_bytes(bytes.len() as u64),
        );
        self.store.create_at(&path, bytes.into()).await?;
        let spec_id = place.spec_id;
        Ok(NewFile { spec_id, file })
    }
}

/// The same file at another URL.
pub(super) fn moved(file: &DataFile, url: String) -> DataFile {
    build(
        DataFileBuilder::default()
            .file_path(url)
            .partition(file.partition().clone())
            .file_size_in_bytes(file.file_size_in_bytes())
            .record_count(file.record_count())
            .value_counts(file.value_counts().clone())
            .null_value_counts(file.null_value_counts().clone())
            .lower_bounds(file.lower_bounds().clone())
            .upper_bounds(file.upper_bounds().clone())
            .split_offsets(file.split_offsets().map(<[_]>::to_vec)),
    )
}

fn build(file: &mut DataFileBuilder) -> DataFile {
    file.content(DataContentType::Data)
        .file_format(DataFileFormat::Parquet)
        .build()
        .expect("every field without a default is set")
}

fn measure(footer: &ParquetMetaData, schema: &Schema) -> DataFileBuilder {
    let (groups, rows) = (
        footer.row_groups(),
        footer.file_metadata().num_rows() as u64,
    );
    let (mut values, mut nulls) = (HashMap::new(), HashMap::new());
    let (mut lower, mut upper) = (HashMap::new(), HashMap::new());
    let leaves = footer.file_metadata().schema_descr().columns();
    for (at, leaf) in leaves.iter().enumerate() {
        let is_wanted = at < MAX_MEASURED_COLUMNS || leaf.path().parts()[0] == "_kafka";
        let id = leaf.self_type().get_basic_info().id();
        let kind = schema.field_by_id(id);
        let kind = kind.and_then(|field| field.field_type.as_primitive_type());
        let Some(kind) = kind.filter(|_| is_wanted && leaf.max_rep_level() == 0) else {
            continue;
        };
        let chunks = || groups.iter().map(|group| group.column(at));
        values.insert(id, rows);
        let null_count: Option<u64> = chunks().map(null_count).sum();
        nulls.extend(null_count.map(|count| (id, count)));
        let ranges: Option<Vec<_>> = chunks()
            .filter(|chunk| self::null_count(chunk) != Some(chunk.num_values() as u64))
            .map(|chunk| range(chunk.statistics()?, kind))
            .collect();
        let widest = ranges.into_iter().flatten().reduce(|all, one| {
            let low = if one.0 < all.0 { one.0 } else { all.0 };
            (low, if one.1 > all.1 { one.1 } else { all.1 })
        });
        if let Some((low, high)) = widest {
            lower.insert(id, low);
            upper.insert(id, high);
        }
    }
    let starts = groups.iter().map(|group| group.column(0).byte_range().0);
    let mut file = DataFileBuilder::default();
    file.record_count(rows)
        .value_counts(values)
        .null_value_counts(nulls)
        .lower_bounds(lower)
        .upper_bounds(upper)
        .split_offsets(Some(starts.map(|start| start as i64).collect()));
    file
}

fn null_count(chunk: &ColumnChunkMetaData) -> Option<u64> {
    chunk.statistics()?.null_count_opt()
}

/// Floats get none: Parquet's bounds leave NaN out, and some readers take NaN to be the greatest.
fn range(statistics: &Statistics, kind: &PrimitiveType) -> Option<(Datum, Datum)> {
    let bound = |bytes: Option<&[u8]>| {
        let mut bytes = bytes.filter(|one| one.len() <= MAX_BOUND_BYTES)?.to_vec();
        match (kind, statistics) {
            (PrimitiveType::Float | PrimitiveType::Double | PrimitiveType::Binary, _) => {
                return None;
            }
            // Iceberg has every decimal big-endian.
            (PrimitiveType::Decimal { .. }, Statistics::Int32(_) | Statistics::Int64(_)) => {
                bytes.reverse();
            }
            _ => {}
        }
        Datum::try_from_bytes(&bytes, kind.clone()).ok()
    };
    bound(statistics.min_bytes_opt()).zip(bound(statistics.max_bytes_opt()))
}
