//! The schema and the partitioning that new files are written under.
//!
//! Nothing is stored until the files are committed, so a table appears with its first rows, and a
//! column with the first commit after its schema changed.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::Field;
use iceberg::arrow::schema_to_arrow_schema;
use iceberg::spec::{
    FormatVersion, PartitionSpec, PartitionSpecRef, SchemaRef, SortOrder, TableMetadata,
    TableMetadataBuilder,
};
use lake_schema::Columns;
use uuid::Uuid;

use super::head::{COLUMNS, Head};
use super::{partition, schema};
use crate::lake::LakeError;
use crate::lake::encoder::Encoder;
use crate::lake::format::Partitioning;
use crate::lake::rejects::Rejects;
use crate::state::{LakeProgress, PartitionId, TopicId};

const PROPERTIES: [(&str, &str); 3] = [
    ("write.metadata.previous-versions-max", "20"),
    ("write.parquet.compression-codec", "zstd"),
    // Before Iceberg 1.10, Spark's vectorised reader fails on delta-coded timestamps.
    ("read.parquet.vectorization.enabled", "false"),
];

/// What a topic asks of one of its tables.
#[derive(Clone, Default)]
pub(super) struct Wish {
    /// Absent for a table of rejects.
    pub(super) columns: Option<Arc<Columns>>,
    pub(super) by: Partitioning,
}

/// A table's metadata with a wish applied.
pub(super) struct Draft {
    pub(super) metadata: TableMetadata,
    /// Those wished for, after any that earlier topics of the same name gave the table.
    pub(super) columns: Option<Arc<Columns>>,
    /// To be set along with the snapshot. By themselves they would take their time from the clock,
    /// which Iceberg refuses if it is behind the last commit's.
    pub(super) properties: HashMap<String, String>,
}

pub(super) struct Layout {
    pub(super) schema: SchemaRef,
    pub(super) arrow: arrow_schema::SchemaRef,
    pub(super) spec: PartitionSpecRef,
}

impl Draft {
    pub(super) fn of(head: &Head) -> Self {
        Self {
            metadata: head.metadata.clone(),
            columns: head.columns.clone(),
            properties: HashMap::new(),
        }
    }

    pub(super) fn new(head: Option<&Head>, wish: &Wish, location: &str) -> Result<Self, LakeError> {
        let stored = head.and_then(|head| head.columns.as_ref());
        let columns = match (stored, &wish.columns) {
            (Some(stored), Some(wished)) if stored != wished => {
                Some(stored.evolve(wished).map_err(LakeError::Inherited)?.into())
            }
            _ => wish.columns.clone(),
        };
        let mut metadata = match head {
            Some(head) if head.columns == columns => head.metadata.clone(),
            _ => with_columns(head.map(|head| &head.metadata), &columns, location)?,
        };
        if let Some(spec) = partition::new_spec(&metadata, &wish.by)? {
            let builder = metadata.into_builder(None);
            metadata = builder.add_default_partition_spec(spec)?.build()?.metadata;
        }
        Ok(Self {
            metadata,
            columns,
            properties: HashMap::new(),
        })
    }
}

impl Layout {
    pub(super) fn of(metadata: &TableMetadata) -> Result<Self, LakeError> {
        Ok(Self {
            schema: metadata.current_schema().clone(),
            arrow: schema_to_arrow_schema(metadata.current_schema())?.into(),
            spec: metadata.default_partition_spec().clone(),
        })
    }

    /// Whether files written under it mean the same in `metadata`.
    pub(super) fn suits(&self, metadata: &TableMetadata) -> bool {
        *metadata.current_schema() == self.schema && *metadata.default_partition_spec() == self.spec
    }
}

/// Refuses a `lake.partition.by` that these columns cannot serve.
pub(in crate::lake) fn check_partitioning(
    columns: &Arc<Columns>,
    by: &Partitioning,
) -> Result<(), String> {
    let (columns, by) = (Some(columns.clone()), by.clone());
    let draft = Draft::new(None, &Wish { columns, by }, "table");
    draft.map(drop).map_err(|error| error.to_string())
}

/// A new table has no partitioning, so spec 0 is always there for rows that get no partition.
fn with_columns(
    table: Option<&TableMetadata>,
    columns: &Option<Arc<Columns>>,
    location: &str,
) -> Result<TableMetadata, LakeError> {
    let schema = schema::evolve(table, &fields(columns)?)?;
    let builder = match table {
        Some(table) => (table.clone().into_builder(None)).add_current_schema(schema)?,
        None => TableMetadataBuilder::new(
            schema,
            PartitionSpec::unpartition_spec(),
            SortOrder::unsorted_order(),
            location.into(),
            FormatVersion::V2,
            PROPERTIES
                .map(|(name, value)| (name.into(), value.into()))
                .into(),
        )?,
    };
    let json = |columns| serde_json::to_string(columns).expect("columns always serialise");
    let stored = columns.iter().map(|one| (COLUMNS.into(), json(one)));
    let builder = builder.set_properties(HashMap::from_iter(stored))?;
    Ok(builder.build()?.metadata)
}

/// The columns as the encoder hands them over.
fn fields(columns: &Option<Arc<Columns>>) -> Result<Vec<Field>, LakeError> {
    let topic = TopicId(Uuid::nil());
    let partition = PartitionId { topic, index: 0 };
    let no_rows = match columns.clone() {
        Some(columns) => Encoder::new(partition, columns, LakeProgress::default()).take_rows()?,
        None => Rejects::new(partition).finish()?,
    };
    Ok(no_rows.into_iter().map(|(field, _)| field).collect())
}
