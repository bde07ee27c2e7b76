//! What only lake can be asked: its status, its schemas, and work on its Parquet files.

use std::time::Duration;

use lake_wire::control::{API_KEY, ControlRequest, ControlResponse, Status, Verification};

use crate::protocol::millis;
use crate::{Client, Error, Result};

/// Moving or deleting a table takes a call for each of its files.
const FILE_WORK_TIMEOUT: Duration = Duration::from_secs(3600);

/// What [`Client::rebuild`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rebuilding {
    /// Where the old files are now, if there were any.
    pub set_aside: Option<String>,
    /// How many offsets retention had dropped, which the new table lacks.
    pub dropped_offsets: i64,
    /// Whether compaction had dropped records, which it lacks too.
    pub compacted: bool,
}

impl Client {
    /// Whether the broker is lake. The other calls here fail with [`Error::NotLake`] if not.
    pub async fn is_lake(&self) -> Result<bool> {
        Ok(self.retry(|| self.any_connection()).await?.offers(API_KEY))
    }

    /// Returns once everything committed to `topic`, or to every topic, is in the lake.
    /// After `timeout` it fails with what holds the lake back.
    pub async fn flush_lake(&self, topic: Option<&str>, timeout: Duration) -> Result<()> {
        let request = ControlRequest::Flush {
            topic: topic.map(str::to_owned),
            timeout_ms: millis(timeout).unsigned_abs(),
        };
        match self.retry(|| self.control(&request, timeout)).await? {
            ControlResponse::Done => Ok(()),
            other => Err(unexpected(&other)),
        }
    }

    /// Each topic's schema, lake and recent refusals.
    pub async fn status(&self) -> Result<Status> {
        match self
            .retry(|| self.control(&ControlRequest::Status, Duration::ZERO))
            .await?
        {
            ControlResponse::Status(status) => Ok(status),
            other => Err(unexpected(&other)),
        }
    }

    /// The schema in force for `topic`, as the JSON of a `lake_schema::SchemaSource`.
    pub async fn schema(&self, topic: &str) -> Result<Option<serde_json::Value>> {
        let request = ControlRequest::Schema {
            topic: topic.to_owned(),
        };
        match self
            .retry(|| self.control(&request, Duration::ZERO))
            .await?
        {
            ControlResponse::Schema(source) => Ok(source),
            other => Err(unexpected(&other)),
        }
    }

    /// The schema file with nearly the name of `topic`, if that has no file of its own.
    pub async fn near_miss(&self, topic: &str) -> Result<Option<String>> {
        let request = ControlRequest::NearMiss {
            topic: topic.to_owned(),
        };
        match self.control(&request, Duration::ZERO).await? {
            ControlResponse::NearMiss(file) => Ok(file),
            other => Err(unexpected(&other)),
        }
    }

    /// Deletes a topic and its lake files, and counts the files.
    pub async fn purge(&self, topic: &str) -> Result<u64> {
        let request = ControlRequest::Purge {
            topic: topic.to_owned(),
        };
        match self.control(&request, FILE_WORK_TIMEOUT).await? {
            ControlResponse::Purged { files } => Ok(files),
            other => Err(unexpected(&other)),
        }
    }

    /// Sets a topic's lake folder aside and starts it afresh from the log.
    /// [`flush_lake`](Self::flush_lake) waits for the new table.
    pub async fn rebuild(&self, topic: &str) -> Result<Rebuilding> {
        let request = ControlRequest::Rebuild {
            topic: topic.to_owned(),
        };
        match self.control(&request, FILE_WORK_TIMEOUT).await? {
            ControlResponse::Rebuilding {
                set_aside,
                dropped_offsets,
                compacted,
            } => Ok(Rebuilding {
                set_aside,
                dropped_offsets,
                compacted,
            }),
            other => Err(unexpected(&other)),
        }
    }

    /// Has the broker check its log's checksums, and its lake against the log.
    pub async fn verify(&self, topic: Option<&str>) -> Result<Verification> {
        let topic = topic.map(str::to_owned);
        match self
            .control(&ControlRequest::Verify { topic }, 24 * FILE_WORK_TIMEOUT)
            .await?
        {
            ControlResponse::Verified(report) => Ok(report),
            other => Err(unexpected(&other)),
        }
    }

    /// Sends one request, over a socket of its own if the broker may take `work` to answer.
    async fn control(&self, request: &ControlRequest, work: Duration) -> Result<ControlResponse> {
        let connection = if work.is_zero() {
            self.any_connection().await?
        } else {
            self.with_own_connections().any_connection().await?
        };
        if !connection.offers(API_KEY) {
            return Err(Error::NotLake(connection.address().to_owned()));
        }
        match connection
            .send(request, work.saturating_add(self.timeout()))
            .await?
        {
            ControlResponse::Failed(reason) => Err(Error::Lake(reason)),
            response => Ok(response),
        }
    }
}

fn unexpected(response: &ControlResponse) -> Error {
    Error::Protocol(format!(
        "the broker gave an answer to another question: {response:?}"
    ))
}
