//! What stands for Iceberg in a build without it: each use is refused, naming the feature.

use std::sync::Arc;

use lake_schema::Columns;
use lake_wire::control::Verification;

use super::format::Partitioning;
use super::job::{Job, Start};
use super::store::TableName;
use super::verify::Audit;
use super::{LakeError, Shared};
use crate::state::LakeProgress;

const NOT_BUILT: &str = "this build has no Iceberg: lake-broker needs its cargo feature `iceberg`";

#[derive(Default)]
pub(super) struct Tables {}

pub(super) fn check_built() -> Result<(), String> {
    Err(NOT_BUILT.into())
}

pub(super) fn check_partitioning(_: &Arc<Columns>, _: &Partitioning) -> Result<(), String> {
    check_built()
}

pub(super) async fn land(_: &Shared, _: &[(Job, Start)]) -> Result<Vec<LakeProgress>, LakeError> {
    Err(LakeError::Schema(NOT_BUILT.into()))
}

pub(super) async fn keep_up(_: Arc<Shared>) {
    std::future::pending().await
}

pub(super) async fn verify(_: &[Audit<'_>], _: &mut Verification) -> Result<(), LakeError> {
    Err(LakeError::Schema(NOT_BUILT.into()))
}

pub(super) async fn delete_table(shared: &Shared, name: &TableName) -> Result<u64, LakeError> {
    match shared.store.holds_iceberg(name).await? {
        true => Err(LakeError::Schema(NOT_BUILT.into())),
        false => Ok(0),
    }
}

pub(super) async fn set_aside(
    shared: &Shared,
    name: &TableName,
    _: &str,
) -> Result<Option<String>, LakeError> {
    delete_table(shared, name).await.map(|_| None)
}
