//! Reads the files of a schema location, local or in S3.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::sync::Arc;

use futures_util::TryStreamExt;
use lake_schema::SchemaFolder;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::location::Location;
use crate::{Config, Error};

/// The most that the schema files of one location may take together.
const MAX_BYTES: u64 = 64 << 20;
const SETTING: &str = "--schema-registry";

pub(crate) struct SchemaLocation {
    location: Location,
    /// Unset while the default folder is absent; it may appear later.
    store: Option<Arc<dyn ObjectStore>>,
}

/// What a location held when it was read.
pub(crate) struct SchemaFiles {
    pub(super) listing: Vec<ObjectMeta>,
    pub(super) folder: SchemaFolder,
}

/// Reads and compiles the schema files at a location: a path, `file://` or `s3://`.
pub async fn read_schema_folder(location: &str) -> Result<SchemaFolder, Error> {
    Ok(SchemaLocation::open(Some(location.as_ref()), &[])?
        .load()
        .await?
        .folder)
}

impl SchemaLocation {
    pub(crate) fn open(
        location: Option<&OsStr>,
        s3_options: &[(String, String)],
    ) -> Result<Self, Error> {
        let default = OsStr::new(Config::DEFAULT_SCHEMA_REGISTRY);
        let text = location.unwrap_or(default);
        let location = Location::parse(text).map_err(|reason| Error::setting(SETTING, reason))?;
        let store = match &location {
            Location::Folder(path) if text == default && !path.exists() => None,
            _ => Some(
                location
                    .object_store(s3_options)
                    .map_err(|reason| Error::setting(SETTING, reason))?,
            ),
        };
        Ok(Self { location, store })
    }

    pub(super) fn describe(&self) -> String {
        self.location.to_string()
    }

    /// Whether it is the default folder, and there is none.
    pub(super) fn is_absent(&self) -> bool {
        self.store.is_none() && matches!(&self.location, Location::Folder(path) if !path.is_dir())
    }

    pub(crate) async fn load(&self) -> Result<SchemaFiles, Error> {
        self.read(self.list().await?).await
    }

    pub(super) async fn list(&self) -> Result<Vec<ObjectMeta>, Error> {
        let Some(store) = self.store() else {
            return Ok(Vec::new());
        };
        let mut listing: Vec<_> =
            store
                .list(None)
                .try_collect()
                .await
                .map_err(|error| match self.location {
                    Location::S3 { .. } => self.failed(crate::storage::explain_s3(error)),
                    _ => self.failed(error),
                })?;
        // Version control, editors and Kubernetes keep their own files in hidden folders.
        listing.retain(|file| {
            !file
                .location
                .parts()
                .rev()
                .skip(1)
                .any(|part| part.as_ref().starts_with('.'))
        });
        listing.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        Ok(listing)
    }

    pub(super) async fn read(&self, listing: Vec<ObjectMeta>) -> Result<SchemaFiles, Error> {
        if listing.iter().map(|file| file.size).sum::<u64>() > MAX_BYTES {
            return Err(self.failed(format!("its files take more than {} MiB", MAX_BYTES >> 20)));
        }
        let mut files = BTreeMap::new();
        if let Some(store) = self.store() {
            for file in &listing {
                let read = async { store.get(&file.location).await?.bytes().await };
                let bytes = read.await.map_err(|error| self.failed(error))?;
                files.insert(file.location.to_string(), bytes.into());
            }
        }
        let folder = crate::task::blocking(|| SchemaFolder::new(files)).await;
        let folder =
            folder.map_err(|error| Error::Schema(format!("in {}: {error}", self.location)))?;
        Ok(SchemaFiles { listing, folder })
    }

    fn store(&self) -> Option<Arc<dyn ObjectStore>> {
        self.store
            .clone()
            .or_else(|| self.location.object_store(&[]).ok())
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::Schema(format!(
            "cannot read the schemas in {}: {cause}",
            self.location
        ))
    }
}
