//! Starts the parts of a broker, watches them, and stops them in order.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use lake_schema::SchemaSource;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::access::Access;
use crate::group::Coordinator;
use crate::ingest::{Ingest, RefusalLog};
use crate::journal::{Journal, SegmentLimits};
use crate::lake::{Lake, LakeFormat, LakeStore};
use crate::membership::Membership;
use crate::monitoring::health;
use crate::node::Node;
use crate::schemas::{SchemaLocation, Schemas};
use crate::server::{Admission, Budget, Endpoint, Listener};
use crate::state::MAX_PARTITIONS;
use crate::storage::Engine;
use crate::{Config, Error, cleaner, http};

/// How long the journal gets for its last checkpoint, after the time for draining and flushing.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// A running broker.
///
/// Dropping it begins the same orderly stop as [`Broker::shutdown`], but waits for nothing.
pub struct Broker {
    node: Arc<Node>,
    address: Endpoint,
    http_address: Option<Endpoint>,
    /// How the broker ended, once it has.
    ended: watch::Receiver<Option<Result<(), Error>>>,
    stop: DropGuard,
}

impl Broker {
    /// Recovers the log, loads the schemas, and returns once clients can connect.
    pub async fn start(config: Config) -> Result<Self, Error> {
        if !(1..=MAX_PARTITIONS as i32).contains(&config.default_partitions) {
            let reason = format!("it must be from 1 to {MAX_PARTITIONS}");
            return Err(Error::setting("--default-partitions", reason));
        }
        if config.max_connections == 0 {
            return Err(Error::setting("--max-connections", "it must be at least 1"));
        }
        config.lake.check()?;
        let access = Access::new(&config)?;
        let engine = Engine::of(&config)?;
        let listener = Listener::bind(&config).await?;
        let http_listener = http::bind(&config).await?;
        let schema_location =
            SchemaLocation::open(config.schema_registry.as_deref(), &config.s3_options)?;
        let schema_files = schema_location.load().await?;
        let lake_store = LakeStore::open(&config.data_lake, &config.s3_options)
            .map_err(|reason| Error::setting("--data-lake", reason))?;
        lake_store
            .check()
            .await
            .map_err(|reason| Error::setting("--data-lake", reason))?;
        let storage_location = engine.describe();
        let cluster_address = match (&engine, listener.advertised()) {
            (Engine::Shared(_), None) => {
                let reason = "other brokers need it to tell clients where this one is, as it listens on every interface";
                return Err(Error::setting("--advertised-listener-url", reason));
            }
            (Engine::Shared(_), address) => address,
            _ => None,
        };
        let (journal, writer) =
            Journal::open(engine.open().await?, SegmentLimits::default()).await?;
        let mut journal_task = JoinSet::new();
        journal_task.spawn(writer.run());

        let schemas = Arc::new(Schemas::new(journal.clone(), schema_location, schema_files));
        let (lake, lake_writer) =
            Lake::new(journal.clone(), schemas.clone(), lake_store, config.lake);
        let membership = match cluster_address {
            Some(address) => {
                Some(Membership::join(journal.clone(), address, lake.absolute_location()).await?)
            }
            None => None,
        };
        let mut upkeep = JoinSet::new();
        if let Some(membership) = membership.clone() {
            upkeep.spawn(membership.keep());
        }
        let started = async {
            access.start(&config, &journal).await?;
            schemas.start().await
        };
        if let Err(failure) = started.await {
            upkeep.shutdown().await;
            OptionFuture::from(membership.map(Membership::leave)).await;
            journal.close();
            journal_task.join_next().await;
            return Err(failure);
        }
        let node = Arc::new(Node {
            groups: Coordinator::restore(journal.clone()),
            journal,
            schemas,
            lake,
            access,
            ingest: Ingest::new(),
            budget: Budget::new(),
            admissions: Admission::both(config.max_connections),
            refusals: RefusalLog::default(),
            advertised: listener.advertised(),
            default_partitions: config.default_partitions,
            auto_create_topics: config.auto_create_topics,
            initial_rebalance_delay: config.initial_rebalance_delay,
            storage_location,
        });

        let stop = CancellationToken::new();
        let (end, ended) = watch::channel(None);
        let address = listener.address();
        let http_address = http_listener.as_ref().map(Listener::address);
        let running = supervise(
            node.clone(),
            (listener, http_listener),
            lake_writer,
            (journal_task, upkeep),
            membership,
            (stop.clone(), config.shutdown_timeout),
        );
        tokio::spawn(running.map(move |result| end.send_replace(Some(result))));
        Ok(Self {
            node,
            address,
            http_address,
            ended,
            stop: stop.drop_guard(),
        })
    }

    /// The listener's `host:port`, for a client's `bootstrap.servers`.
    pub fn address(&self) -> String {
        self.address.to_string()
    }

    /// The URL of the HTTP port, for a client's `schema.registry.url`, if the broker has one.
    pub fn http_url(&self) -> Option<String> {
        let scheme = if self.node.access.has_tls() {
            "https"
        } else {
            "http"
        };
        self.http_address
            .as_ref()
            .map(|address| format!("{scheme}://{address}"))
    }

    /// Where the log is kept.
    pub fn storage_engine(&self) -> &str {
        &self.node.storage_location
    }

    /// Where Parquet is written. A topic's table is `TOPIC/*/*.parquet` below it, or for Iceberg
    /// the folder `TOPIC`.
    pub fn data_lake(&self) -> String {
        self.node.lake.location()
    }

    /// The format that a topic's table has, or else would get.
    pub async fn table_format(&self, topic: &str) -> LakeFormat {
        self.node.lake.format_of(topic).await
    }

    /// Where schema files are read from.
    pub fn schema_registry(&self) -> String {
        self.node.schemas.location()
    }

    /// Each topic that the schema files describe, whether or not it exists yet, with its schema.
    pub fn schemas(&self) -> Vec<(String, SchemaSource)> {
        self.node.schemas.described()
    }

    /// Returns once every record that was committed before the call is in the lake.
    ///
    /// If a write fails, this reports it; the broker itself keeps trying. Committed records that
    /// lie behind an open transaction are waited for, until it ends or times out.
    pub async fn flush(&self) -> Result<(), Error> {
        self.node.lake.flush_once().await.map_err(Error::Lake)
    }

    /// Resolves if the broker stops by itself, which it does only when a part of it fails.
    pub async fn failed(&self) -> Error {
        let ended = wait_for_end(self.ended.clone()).await;
        ended
            .err()
            .unwrap_or_else(|| Error::Stopped("it was shut down".into()))
    }

    /// Answers the writes in flight, closes every connection, flushes the lake and releases the
    /// storage engine, within [`Config::shutdown_timeout`]. The log is safe whatever this returns.
    pub async fn shutdown(self) -> Result<(), Error> {
        let Self {
            node, ended, stop, ..
        } = self;
        drop((node, stop));
        wait_for_end(ended).await
    }
}

async fn wait_for_end(mut ended: watch::Receiver<Option<Result<(), Error>>>) -> Result<(), Error> {
    let result = ended
        .wait_for(Option::is_some)
        .await
        .ok()
        .and_then(|result| result.clone());
    result.unwrap_or_else(|| Err(Error::Stopped("its runtime has ended".into())))
}

/// Owns every task of the broker until `stop`, or until one of them ends by itself.
async fn supervise(
    node: Arc<Node>,
    (listener, http_listener): (Listener, Option<Listener>),
    lake_writer: impl Future<Output = ()> + Send + 'static,
    (mut journal_task, mut upkeep): (JoinSet<crate::storage::Result<()>>, JoinSet<()>),
    membership: Option<Membership>,
    (stop, shutdown_timeout): (CancellationToken, Duration),
) -> Result<(), Error> {
    let mut server = JoinSet::new();
    let [kafka, web] = node.admissions.clone();
    server.spawn(listener.serve(crate::server::serve, node.clone(), kafka, stop.clone()));
    if let Some(listener) = http_listener {
        server.spawn(listener.serve(http::serve, node.clone(), web, stop.clone()));
    }
    let mut lake = JoinSet::new();
    lake.spawn(lake_writer);
    upkeep.spawn(cleaner::run(node.journal.clone()));
    upkeep.spawn(cleaner::expiry::run(node.journal.clone()));
    upkeep.spawn(node.lake.upkeep());
    upkeep.spawn(health::probe(node.journal.clone()));
    upkeep.spawn(node.schemas.clone().follow());
    upkeep.spawn({
        let node = node.clone();
        async move { node.groups.run().await }
    });

    let failure = tokio::select! {
        biased;
        () = stop.cancelled() => None,
        ended = journal_task.join_next() => Some(format!("the journal ended: {ended:?}")),
        ended = server.join_next() => Some(format!("the listener ended: {ended:?}")),
        ended = lake.join_next() => Some(format!("the lake writer ended: {ended:?}")),
        ended = upkeep.join_next() => Some(format!("a background task ended: {ended:?}")),
    };
    stop.cancel();
    let flush = async {
        while server.join_next().await.is_some() {}
        upkeep.shutdown().await;
        OptionFuture::from(membership.map(Membership::leave)).await;
        match failure {
            None => node.lake.flush_last().await.map_err(Error::Lake),
            Some(failure) => Err(Error::Stopped(failure)),
        }
    };
    let flushed = timeout(shutdown_timeout, flush).await.unwrap_or_else(|_| {
        Err(Error::Lake(format!(
            "the lake was not flushed within {shutdown_timeout:?}; the next start does that"
        )))
    });
    let close = async {
        server.shutdown().await;
        upkeep.shutdown().await;
        node.lake.close();
        lake.join_next().await;
        node.journal.close();
        journal_task.join_next().await
    };
    match timeout(CLOSE_TIMEOUT, close).await {
        Ok(Some(Ok(closed))) => closed?,
        Ok(Some(Err(panic))) => return Err(Error::Stopped(panic.to_string())),
        Ok(None) => {}
        Err(_) => return Err(Error::Stopped("the storage engine does not answer".into())),
    }
    flushed
}
