//! Deletes a table's files, or moves them aside.

use futures_util::TryStreamExt;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::names::Name;
use super::overlapped;
use super::table::Table;
use crate::lake::store::TableName;
use crate::lake::{LakeError, Shared};

/// Gives the number of files deleted.
pub(in crate::lake) async fn delete_table(
    shared: &Shared,
    name: &TableName,
) -> Result<u64, LakeError> {
    let table = Table::of(shared, name);
    let files = table.files().await?;
    let count = files.len() as u64;
    table.delete_all(files).await?;
    Ok(count)
}

/// Moves a table to a folder of its name and `suffix`, which it names if there was one.
///
/// All is copied before any is deleted, so a move that is cut short loses nothing.
pub(in crate::lake) async fn set_aside(
    shared: &Shared,
    name: &TableName,
    suffix: &str,
) -> Result<Option<String>, LakeError> {
    let (store, table) = (&shared.store, Table::of(shared, name));
    let aside = Table::new(store, &name.with_suffix(suffix), table.grace_period);
    let files = table.files().await?;
    if files.is_empty() {
        return Ok(None);
    }
    let copy = async |path: Path| {
        let copy = (path.parts().skip(1)).fold(aside.name.path(), Path::join);
        let copied = store.objects().copy(&path, &copy).await;
        copied.map_err(store.failed("move", &path))
    };
    let copies = overlapped(files.iter().map(|(_, path)| copy(path.clone())));
    copies.try_collect::<()>().await?;
    // Damage may be the reason for the move.
    let relocated = async {
        match aside.head().await? {
            Some(head) => aside.relocate(&head).await,
            None => Ok(()),
        }
    };
    if let Err(failure) = relocated.await {
        tracing::warn!("{} keeps its old paths: {failure}", aside.location());
    }
    table.delete_all(files).await?;
    Ok(Some(format!("{}/{}", store.location(), aside.name.path())))
}

impl Table {
    /// Takes `files` in order. Versions go first and one by one, as finding the newest relies on it.
    pub(super) async fn delete(&self, mut files: Vec<(Name, Path)>) -> Result<(), LakeError> {
        let versions = files.partition_point(|(name, _)| matches!(name, Name::Version(_)));
        for (_, path) in files.drain(..versions) {
            self.store.delete(&path).await?;
        }
        let paths = files.into_iter().map(|(_, path)| path).collect();
        self.store.delete_all(&self.name, paths).await?;
        self.store
            .remove_empty_folders(&self.name.path().join("data"));
        Ok(())
    }

    async fn delete_all(&self, files: Vec<(Name, Path)>) -> Result<(), LakeError> {
        self.delete(files).await?;
        *self.known.lock().await = None;
        self.store.remove_empty_folders(&self.name.path());
        Ok(())
    }
}
