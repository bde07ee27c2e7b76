//! Iceberg v2 tables that need no catalog: a table is its folder.
//!
//! A commit creates `metadata/vN.metadata.json` only if it is absent, and that file holds how far
//! each Kafka partition has landed. So of two writers one wins, and whoever comes after a crash or a
//! lost reply reads from the table where to go on.

mod append;
mod catalog;
mod commit;
mod compaction;
mod conform;
mod data_file;
mod digest;
mod head;
mod hint;
mod layout;
mod manifests;
mod marks;
mod merge;
mod names;
mod partition;
mod removal;
mod schema;
mod splitter;
mod sweep;
mod table;
mod tiers;
mod upkeep;
mod verify;

pub(super) use append::land;
pub(super) use layout::check_partitioning;
pub(super) use removal::{delete_table, set_aside};
pub(super) use table::Tables;
pub(super) use upkeep::keep_up;
pub(super) use verify::verify;

use super::LakeError;
use super::store::overlapped;

/// Whether this build has Iceberg.
pub(super) fn check_built() -> Result<(), String> {
    Ok(())
}

impl From<iceberg::Error> for LakeError {
    fn from(error: iceberg::Error) -> Self {
        Self::Schema(format!("cannot make Iceberg's metadata: {error}"))
    }
}

#[cfg(test)]
mod tests;
