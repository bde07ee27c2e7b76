//! Checks a topic's tables against the log: every live file, each offset once, and the rows' values.

use std::collections::HashMap;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use lake_wire::control::Verification;

use super::digest::{Digest, hashes};
use super::head::Head;
use super::layout::Layout;
use super::marks::Marks;
use super::merge::read;
use super::table::Table;
use crate::lake::LakeError;
use crate::lake::encoder::Encoder;
use crate::lake::store::TableName;
use crate::lake::verify::{Audit, Offsets, guarded};
use crate::state::LakeProgress;

/// What one table holds of one topic, by partition.
struct Survey {
    topic_id: String,
    partitions: HashMap<i32, Found>,
}

struct Found {
    offsets: Offsets,
    rows: u64,
    /// The offsets that the log holds and the journal counts as landed.
    compared: Range<i64>,
    compared_rows: u64,
    sum: u64,
}

/// `audits` are the partitions of one topic.
pub(in crate::lake) async fn verify(
    audits: &[Audit<'_>],
    report: &mut Verification,
) -> Result<(), LakeError> {
    let mut landed: Vec<_> = audits.iter().map(|_| Offsets::default()).collect();
    let first = &audits[0];
    for name in TableName::both(&first.topic) {
        let table = Table::of(first.shared, &name);
        let head = table.head().await?;
        let marks = Marks::read(&table, head.as_deref(), first.partition.topic)?;
        let mut survey = Survey::new(audits);
        if let Some(head) = &head {
            survey = survey.read(&table, head, report).await?;
        }
        for (audit, landed) in audits.iter().zip(&mut landed) {
            let found = survey.partitions.remove(&audit.partition.index);
            let found = found.expect("each partition is surveyed");
            let chain = marks.chain(audit.partition.index);
            if found.rows != chain.rows {
                let what = format!(
                    "ends {} rows, but the table counts {}",
                    found.rows, chain.rows
                );
                return Err(audit.mismatch(chain.end_offset, &what));
            }
            if let Some(head) = &head
                && let Some(sum) = sum_of_log(audit, head, found.compared.clone()).await?
            {
                if sum != found.sum {
                    let what = "begins rows that differ from the log's records";
                    return Err(audit.mismatch(found.compared.start, what));
                }
                report.compared_rows += found.compared_rows;
            }
            report.rows += found.rows;
            landed.0.extend(found.offsets.0);
        }
    }
    for (audit, landed) in audits.iter().zip(landed) {
        audit.check_offsets(landed).await?;
    }
    Ok(())
}

/// The checksum of the rows that the log gives for `offsets`, if it still holds all that decided them.
async fn sum_of_log(
    audit: &Audit<'_>,
    head: &Head,
    offsets: Range<i64>,
) -> Result<Option<u64>, LakeError> {
    let Some(columns) = head.columns.clone() else {
        return Ok(None);
    };
    let schema = Layout::of(&head.metadata)?.arrow;
    let sinks = [false, true].map(|is_idle| Digest {
        schema: schema.clone(),
        sum: 0,
        is_idle,
    });
    let new =
        |progress: LakeProgress| Encoder::with_sinks(audit.partition, columns, progress, sinks);
    let Some(encoder) = audit.encode_again(offsets, new).await? else {
        return Ok(None);
    };
    let [table, _] = encoder.into_sinks()?;
    Ok(Some(table.file.sum))
}

impl Survey {
    fn new(audits: &[Audit<'_>]) -> Self {
        let partitions = audits.iter().map(|audit| {
            let found = Found {
                offsets: Offsets::default(),
                rows: 0,
                compared: audit.extent_of_log().0..audit.progress.next_offset,
                compared_rows: 0,
                sum: 0,
            };
            (audit.partition.index, found)
        });
        Self {
            topic_id: audits[0].partition.topic.to_string(),
            partitions: partitions.collect(),
        }
    }

    async fn read(
        mut self,
        table: &Table,
        head: &Head,
        report: &mut Verification,
    ) -> Result<Self, LakeError> {
        let schema = Layout::of(&head.metadata)?.arrow;
        for manifest in &head.manifests {
            for (path, entry) in table.entries(manifest).await? {
                let (file, schema) = (table.store.get(&path).await?, schema.clone());
                let surveyed = guarded(move || {
                    let mut found = (file.len() as u64, 0);
                    for rows in read(file, &schema).map_err(|error| error.to_string())? {
                        let rows = rows.map_err(|error| error.to_string())?;
                        found.1 += rows.num_rows() as u64;
                        self.add(&rows).ok_or("it has no offsets")?;
                    }
                    match found == (entry.file_size_in_bytes(), entry.record_count()) {
                        true => Ok(self),
                        false => Err("its size or its rows are not what its manifest says".into()),
                    }
                });
                self = (surveyed.await).map_err(|reason| table.damaged(&path, reason))?;
                report.lake_files += 1;
            }
        }
        Ok(self)
    }

    fn add(&mut self, rows: &RecordBatch) -> Option<()> {
        let kafka = rows.column_by_name("_kafka")?.as_struct_opt()?;
        let member = |name| kafka.column_by_name(name);
        let topics = member("topic_id")?.as_string_opt::<i32>()?;
        let partitions = member("partition")?.as_primitive_opt::<Int32Type>()?;
        let offsets = member("offset")?.as_primitive_opt::<Int64Type>()?;
        for (row, hash) in hashes(rows).ok()?.into_iter().enumerate() {
            let found = self.partitions.get_mut(&partitions.value(row));
            let Some(found) = found.filter(|_| topics.value(row) == self.topic_id) else {
                continue;
            };
            let offset = offsets.value(row);
            found.offsets.push(offset..offset.saturating_add(1));
            found.rows += 1;
            if found.compared.contains(&offset) {
                found.compared_rows += 1;
                found.sum = found.sum.wrapping_add(hash);
            }
        }
        Some(())
    }
}
