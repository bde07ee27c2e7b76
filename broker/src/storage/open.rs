//! From the settings to an engine.

use std::sync::Arc;

use super::objects::{Bucket, Objects};
use super::shared::{SharedStorage, Stores};
use super::{FileStorage, MemoryStorage, Storage};
use crate::location::Location;
use crate::{Config, Error};

const ENGINE: &str = "--storage-engine";
const SEGMENT_STORE: &str = "--segment-store";

/// An engine whose settings have been read, and that nothing has touched yet.
pub(crate) enum Engine {
    Folder(std::path::PathBuf),
    Memory,
    Shared(Stores),
}

impl Engine {
    pub(crate) fn of(config: &Config) -> Result<Self, Error> {
        let wrong = |reason| Error::setting(ENGINE, reason);
        let is_postgres =
            |url: &&str| url.starts_with("postgres://") || url.starts_with("postgresql://");
        if let Some(url) = config.storage_engine.to_str().filter(is_postgres) {
            return postgres(url, config).map(Self::Shared);
        }
        if config.segment_store.is_some() {
            return Err(Error::setting(
                SEGMENT_STORE,
                "only a postgres:// storage engine takes one",
            ));
        }
        Ok(
            match Location::parse(&config.storage_engine).map_err(wrong)? {
                Location::Folder(path) => Self::Folder(path),
                Location::Memory => Self::Memory,
                location @ Location::S3 { .. } => {
                    let journal = bucket(&location, config).map_err(wrong)?;
                    Self::Shared(Stores {
                        records: journal.clone(),
                        journal,
                    })
                }
            },
        )
    }

    /// Where it is, with no secret.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Folder(path) => Location::Folder(path.clone()).to_string(),
            Self::Memory => Location::Memory.to_string(),
            Self::Shared(stores) if stores.are_apart() => {
                format!(
                    "{}, with records in {}",
                    stores.journal.describe(),
                    stores.records.describe()
                )
            }
            Self::Shared(stores) => stores.journal.describe().into(),
        }
    }

    pub(crate) async fn open(self) -> super::Result<Arc<dyn Storage>> {
        Ok(match self {
            Self::Folder(path) => Arc::new(FileStorage::open(&path).await?),
            Self::Memory => Arc::new(MemoryStorage::default()),
            Self::Shared(stores) => Arc::new(SharedStorage::open(stores).await?),
        })
    }
}

fn bucket(location: &Location, config: &Config) -> Result<Arc<dyn Objects>, String> {
    let store = location.object_store(&config.s3_options)?;
    Ok(Arc::new(Bucket::new(store, location.to_string())))
}

#[cfg(feature = "postgres")]
fn postgres(url: &str, config: &Config) -> Result<Stores, Error> {
    use super::objects::{Postgres, PostgresUrl};

    /// Besides the one for commits, which must not wait behind a large upload.
    const RECORD_CONNECTIONS: usize = 4;

    let url = PostgresUrl::parse(url).map_err(|reason| Error::setting(ENGINE, reason))?;
    let records = match config.segment_store.as_deref().map(Location::parse) {
        None => Ok(Arc::new(Postgres::new(url.clone(), RECORD_CONNECTIONS)) as _),
        Some(Ok(location @ Location::S3 { .. })) => bucket(&location, config),
        Some(_) => Err("it must be s3://bucket/prefix".into()),
    };
    Ok(Stores {
        journal: Arc::new(Postgres::new(url, 1)),
        records: records.map_err(|reason| Error::setting(SEGMENT_STORE, reason))?,
    })
}

#[cfg(not(feature = "postgres"))]
fn postgres(_url: &str, _config: &Config) -> Result<Stores, Error> {
    let reason = "this build has no PostgreSQL engine: turn on the cargo feature `postgres`";
    Err(Error::setting(ENGINE, reason))
}
