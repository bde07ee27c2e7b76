//! What the REST catalog asks of the lake. It reads the folders, so any broker gives the same answer.

use futures_util::TryStreamExt;
use serde_json::{Value, json};

use super::overlapped;
use super::table::Table;
use crate::lake::store::TableName;
use crate::lake::{Lake, LakeError};

impl Lake {
    /// The names of the Iceberg tables, in order.
    pub(crate) async fn iceberg_tables(&self) -> Result<Vec<String>, String> {
        let store = &self.shared.store;
        let keep = async |name: String| {
            let holds = match TableName::of_folder(&name) {
                Some(table) => store.holds_iceberg(&table).await?,
                None => false,
            };
            Ok::<_, LakeError>(holds.then_some(name))
        };
        let tables = async {
            let checks = overlapped(store.folders(None).await?.into_iter().map(keep));
            checks.try_collect::<Vec<_>>().await
        };
        let tables = tables.await.map_err(|failure| failure.to_string())?;
        Ok(tables.into_iter().flatten().collect())
    }

    /// The catalog's answer for one table, if there is one.
    pub(crate) async fn iceberg_table(&self, name: &str) -> Result<Option<Value>, String> {
        let (shared, Some(name)) = (&self.shared, TableName::of_folder(name)) else {
            return Ok(None);
        };
        let known = shared.iceberg.0.lock().get(&name).cloned();
        let new = || Table::new(&shared.store, &name, shared.settings.grace_period).into();
        let table = known.unwrap_or_else(new);
        let head = table.head().await.map_err(|failure| failure.to_string())?;
        Ok(head.map(|head| {
            json!({
                "metadata-location": table.url_of(&table.version_path(head.version)),
                "metadata": head.metadata,
                "config": {},
            })
        }))
    }
}
