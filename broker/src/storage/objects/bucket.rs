//! Objects in S3, or in anything else that `object_store` reaches.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{Error, GetOptions, ObjectStore, PutMode};

use super::{Objects, patiently, size_of_read};

pub(crate) struct Bucket {
    store: Arc<dyn ObjectStore>,
    location: String,
}

impl Bucket {
    pub(crate) fn new(store: Arc<dyn ObjectStore>, location: String) -> Self {
        Self { store, location }
    }
}

#[async_trait]
impl Objects for Bucket {
    async fn create(&self, name: &str, bytes: Bytes) -> io::Result<bool> {
        patiently(bytes.len() as u64, async {
            match self
                .store
                .put_opts(&name.into(), bytes.into(), PutMode::Create.into())
                .await
            {
                Ok(_) => Ok(true),
                Err(Error::AlreadyExists { .. }) => Ok(false),
                Err(error) => Err(failed(error)),
            }
        })
        .await
    }

    async fn get(&self, name: &str, range: Option<Range<u64>>) -> io::Result<Option<Bytes>> {
        patiently(size_of_read(range.as_ref()), async {
            match self
                .store
                .get_opts(&name.into(), GetOptions::new().with_range(range))
                .await
            {
                Ok(found) => Ok(Some(found.bytes().await.map_err(failed)?)),
                Err(Error::NotFound { .. }) => Ok(None),
                Err(error) => Err(failed(error)),
            }
        })
        .await
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<(String, u64)>> {
        let listed = self.store.list(Some(&folder.into()));
        let named = listed.map_ok(|object| (object.location.into(), object.size));
        named.try_collect().await.map_err(failed)
    }

    async fn delete(&self, names: Vec<String>) -> io::Result<()> {
        let paths = stream::iter(names).map(|name| Ok(name.into())).boxed();
        let mut deletions = self.store.delete_stream(paths);
        while let Some(deleted) = deletions.next().await {
            match deleted {
                Ok(_) | Err(Error::NotFound { .. }) => {}
                Err(error) => return Err(failed(error)),
            }
        }
        Ok(())
    }

    fn is_metered(&self) -> bool {
        true
    }

    fn describe(&self) -> &str {
        &self.location
    }
}

/// Names the usual causes in words. S3's own reply is XML, which may quote the access key. A wrong
/// setting is [`io::ErrorKind::InvalidInput`].
pub(crate) fn failed(error: Error) -> io::Error {
    let text = error.to_string();
    let causes = std::iter::successors(std::error::Error::source(&error), |cause| cause.source());
    let from_the_system = causes
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .last();
    let (kind, reason) = match from_the_system {
        Some(cause) => (
            io::ErrorKind::Other,
            format!("the store cannot be reached: {cause}"),
        ),
        None if text.contains("NoSuchBucket") => (
            io::ErrorKind::InvalidInput,
            "the bucket does not exist".into(),
        ),
        None if text.contains("403 Forbidden") || text.contains("401 Unauthorized") => (
            io::ErrorKind::InvalidInput,
            "access is denied; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into(),
        ),
        None => (io::ErrorKind::Other, text),
    };
    io::Error::new(kind, reason)
}
