//! Copies a table out of a lake, for tools that read only local files.

use std::path::Path;

use futures_util::TryStreamExt;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::Error;
use crate::location::Location;

/// Copies the files of `topic` from the lake at `data_lake` to `folder/TOPIC`.
pub async fn download_table(data_lake: &str, topic: &str, folder: &Path) -> Result<(), Error> {
    let store = Location::parse(data_lake.as_ref())
        .and_then(|location| location.object_store(&[]))
        .map_err(|reason| Error::setting("--data-lake", reason))?;
    let copy = async {
        let mut files = store.list(Some(&topic.into()));
        // The store refuses a name with `..` in it, so each copy stays inside the folder.
        while let Some(file) = files.try_next().await? {
            let bytes = store.get(&file.location).await?.bytes().await?;
            let copy = folder.join(file.location.as_ref());
            tokio::fs::create_dir_all(copy.parent().unwrap_or(folder)).await?;
            tokio::fs::write(copy, bytes).await?;
        }
        std::io::Result::Ok(())
    };
    let failed = |cause| Error::Lake(format!("cannot copy {topic} from {data_lake}: {cause}"));
    copy.await.map_err(failed)
}
