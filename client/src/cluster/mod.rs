//! The [`Client`]: connections to a cluster, and what is known of its leaders.

pub(crate) mod address;
mod backoff;
mod connection;
mod metadata;
mod offsets;
mod sasl;
mod tls;

use std::collections::{HashMap, HashSet};
use std::{sync::Arc, time::Duration};

use futures_util::future::select_ok;
use kafka_protocol::protocol::Request;
use parking_lot::Mutex;

pub(crate) use backoff::Backoff;
pub(crate) use connection::Connection;
pub use metadata::{ClusterInfo, PartitionInfo, TopicInfo};
pub use offsets::{Isolation, Offsets, Position};
pub use sasl::Sasl;
pub use tls::Tls;

use crate::{Error, Result};

/// A handle on a cluster. Clones are cheap and share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    shared: Arc<Shared>,
    connections: Arc<Mutex<HashMap<String, Arc<Slot>>>>,
}

/// Locked while its connection is being opened, so that callers share one.
type Slot = tokio::sync::Mutex<Option<Arc<Connection>>>;

#[derive(Debug)]
struct Shared {
    config: ClientConfig,
    tls: Option<Arc<rustls::ClientConfig>>,
    bootstrap: Vec<String>,
    /// The broker that last answered a request which any broker could.
    favourite: Mutex<Option<String>>,
    layout: Mutex<metadata::Layout>,
    /// The brokers whose present absence has been logged.
    missed: Mutex<HashSet<String>>,
}

/// The settings of a [`Client`].
#[derive(Clone, Debug)]
pub struct ClientConfig {
    /// The name in brokers' logs. The default is `lake`.
    pub client_id: String,
    /// How long to wait for a reply, and how long to go on retrying. The default is 30 seconds.
    pub timeout: Duration,
    /// Encrypts every connection. The default is not to.
    pub tls: Option<Tls>,
    /// Logs in with a password. The default is not to.
    pub sasl: Option<Sasl>,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self {
            client_id: "lake".to_owned(),
            timeout: Duration::from_secs(30),
            tls: None,
            sasl: None,
        }
    }
}

impl Client {
    /// Connects to one of `bootstrap`, a comma-separated list of `host:port` or `tcp://host:port`.
    ///
    /// This fails at once if none is listening. Later calls reconnect, with backoff.
    pub async fn connect(bootstrap: &str) -> Result<Self> {
        Self::connect_with(bootstrap, ClientConfig::default()).await
    }

    /// Like [`connect`](Self::connect), with other settings.
    pub async fn connect_with(bootstrap: &str, config: ClientConfig) -> Result<Self> {
        let shared = Shared {
            tls: config
                .tls
                .as_ref()
                .map(Tls::load)
                .transpose()
                .map_err(Error::Access)?,
            config,
            bootstrap: address::parse_list(bootstrap)?,
            favourite: Mutex::default(),
            layout: Mutex::default(),
            missed: Mutex::default(),
        };
        let client = Self {
            shared: Arc::new(shared),
            connections: Arc::default(),
        };
        client.any_connection().await?;
        Ok(client)
    }

    /// The same cluster over sockets of its own. A broker answers each socket in order, so a
    /// request that may wait, such as a fetch or a join, would hold up the others.
    pub(crate) fn with_own_connections(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            connections: Arc::default(),
        }
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.shared.config.timeout
    }

    pub(crate) fn backoff(&self) -> Backoff {
        Backoff::new(self.timeout())
    }

    /// The connection to `address`, opened afresh if the last one broke.
    pub(crate) async fn connection(&self, address: &str) -> Result<Arc<Connection>> {
        let slot = Arc::clone(
            self.connections
                .lock()
                .entry(address.to_owned())
                .or_default(),
        );
        let mut slot = slot.lock().await;
        if let Some(open) = slot.as_ref().filter(|open| !open.is_closed()) {
            return Ok(Arc::clone(open));
        }
        let opened = Connection::open(address, &self.shared.config, self.shared.tls.clone()).await;
        let opened = opened.inspect_err(|error| self.miss(address, error))?;
        self.shared.missed.lock().remove(address);
        Ok(Arc::clone(slot.insert(opened)))
    }

    /// Warns once that a broker which the cluster names cannot be reached. Retries are otherwise
    /// silent, and an advertised address that is wrong would look like a hang.
    fn miss(&self, address: &str, error: &Error) {
        let named = self.shared.layout.lock().broker_addresses();
        if named.iter().any(|it| it == address) && self.shared.missed.lock().insert(address.into())
        {
            tracing::warn!("{error}; trying again");
        }
    }

    /// A connection to the broker that answered last, or else to the first that answers now.
    pub(crate) async fn any_connection(&self) -> Result<Arc<Connection>> {
        let favourite = self.shared.favourite.lock().clone();
        if let Some(address) = favourite
            && let Ok(connection) = self.connection(&address).await
        {
            return Ok(connection);
        }
        let mut addresses = self.shared.layout.lock().broker_addresses();
        addresses.retain(|address| !self.shared.bootstrap.contains(address));
        addresses.extend(self.shared.bootstrap.iter().cloned());
        let attempts = addresses
            .iter()
            .map(|address| Box::pin(self.connection(address)));
        let (connection, _) = select_ok(attempts).await?;
        *self.shared.favourite.lock() = Some(connection.address().to_owned());
        Ok(connection)
    }

    /// Asks one broker, once.
    pub(crate) async fn ask<R: Request>(&self, address: &str, request: &R) -> Result<R::Response> {
        let connection = self.connection(address).await?;
        connection.send(request, self.timeout()).await
    }

    /// Asks any broker, once.
    pub(crate) async fn ask_any<R: Request>(&self, request: &R) -> Result<R::Response> {
        let connection = self.any_connection().await?;
        let response = connection.send(request, self.timeout()).await;
        response.inspect_err(|_| *self.shared.favourite.lock() = None)
    }

    /// Repeats `attempt` while it fails in a way that may pass, for at most the timeout.
    pub(crate) async fn retry<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut backoff = self.backoff();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => backoff.wait(error).await?,
            }
        }
    }
}
