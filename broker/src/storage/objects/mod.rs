//! Stores of named objects that never change. All that brokers need of one, in order to share a
//! journal, is that a name can be created only once.

mod bucket;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(test)]
mod unreliable;

use std::io;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

pub(crate) use bucket::{Bucket, failed as explain_s3};
#[cfg(feature = "postgres")]
pub(crate) use postgres::{Postgres, PostgresUrl};
#[cfg(test)]
pub(crate) use unreliable::Unreliable;

/// A request that hangs holds up the whole journal, so it gets this long, and more for its bytes.
const PATIENCE: Duration = Duration::from_secs(5);
const SLOWEST_BYTES_A_SECOND: u64 = 256 << 10;

#[async_trait]
pub(crate) trait Objects: Send + Sync + 'static {
    /// Stores the object durably, unless the name is taken. Says whether it did. After a failure
    /// the object may be there, or may appear later.
    async fn create(&self, name: &str, bytes: Bytes) -> io::Result<bool>;

    /// The object, or as much of `range` as it has.
    async fn get(&self, name: &str, range: Option<Range<u64>>) -> io::Result<Option<Bytes>>;

    /// The name and size of each object under a folder, in any order.
    async fn list(&self, folder: &str) -> io::Result<Vec<(String, u64)>>;

    /// Removes those that are there.
    async fn delete(&self, names: Vec<String>) -> io::Result<()>;

    /// Whether each request costs money, so that few should be made.
    fn is_metered(&self) -> bool;

    /// How a message to the user names the store. It holds no secret.
    fn describe(&self) -> &str;
}

/// Gives up on a request that moves about `size_bytes`, if it takes too long.
async fn patiently<T>(
    size_bytes: u64,
    request: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let limit = PATIENCE + Duration::from_secs(size_bytes / SLOWEST_BYTES_A_SECOND);
    let silent = |_| {
        io::Error::new(
            io::ErrorKind::TimedOut,
            format!("no answer within {limit:?}"),
        )
    };
    tokio::time::timeout(limit, request).await.map_err(silent)?
}

/// Only small objects are read whole.
fn size_of_read(range: Option<&Range<u64>>) -> u64 {
    range.map_or(0, |range| range.end - range.start)
}
