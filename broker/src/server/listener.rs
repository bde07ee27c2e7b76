//! Binds the listener's addresses and owns the connections that arrive on them.

use std::future::poll_fn;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{error, warn};

use super::{Admission, Endpoint};
use crate::node::Node;
use crate::{Config, Error};

/// How long connections get to take their last replies when the broker stops.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// The pause after `accept` fails, as it does while the process is out of file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(200);

/// Connections that the system holds until they are accepted. A fleet reconnects all at once.
const BACKLOG: u32 = 4096;

pub(crate) struct Listener {
    sockets: Vec<TcpListener>,
    address: Endpoint,
    advertised: Option<Endpoint>,
}

impl Listener {
    /// The listener for Kafka's protocol.
    pub(crate) async fn bind(config: &Config) -> Result<Self, Error> {
        let advertised = config
            .advertised_listener_url
            .as_deref()
            .map(str::parse::<Endpoint>);
        let advertised = advertised
            .transpose()
            .map_err(|reason| Error::setting("--advertised-listener-url", reason))?;
        let url = &config.listener_url;
        let mut listener =
            Self::bind_url(url, "--listener-url", config.may_leave_loopback()).await?;
        listener.advertised = advertised.or(listener.advertised);
        Ok(listener)
    }

    /// A listener at `url`, which `setting` gave.
    pub(crate) async fn bind_url(
        url: &str,
        setting: &'static str,
        allow_anonymous: bool,
    ) -> Result<Self, Error> {
        let mut address: Endpoint = url
            .parse()
            .map_err(|reason| Error::setting(setting, reason))?;
        let shown = address.to_string();
        let failed = |cause: io::Error| Error::Listen {
            setting,
            address: shown.clone(),
            cause: cause.into(),
        };

        let addresses = resolve(&address).await.map_err(failed)?;
        if !allow_anonymous && !addresses.iter().all(|address| address.ip().is_loopback()) {
            let reason = format!(
                "{address} reaches beyond this machine, and anyone who can connect could read and \
                 write what the broker holds; pass --authenticate, or --allow-anonymous to accept that"
            );
            return Err(Error::setting(setting, reason));
        }
        let sockets = bind_all(&addresses).map_err(failed)?;
        address.port = sockets[0].local_addr().map_err(failed)?.port();
        let everywhere = addresses
            .iter()
            .any(|address| address.ip().is_unspecified());
        let advertised = (!everywhere).then(|| address.clone());
        Ok(Self {
            sockets,
            address,
            advertised,
        })
    }

    pub(crate) fn address(&self) -> Endpoint {
        self.address.clone()
    }

    pub(crate) fn advertised(&self) -> Option<Endpoint> {
        self.advertised.clone()
    }

    /// Serves until `stop`, and returns once every connection has ended.
    pub(crate) async fn serve<F: Future<Output = ()> + Send + 'static>(
        self,
        connection: fn(TcpStream, Arc<Node>, CancellationToken) -> F,
        node: Arc<Node>,
        admission: Arc<Admission>,
        stop: CancellationToken,
    ) {
        let mut connections = JoinSet::new();
        loop {
            admission.count(connections.len());
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(ended) = connections.join_next() => {
                    if let Err(panic) = ended {
                        error!("a connection failed: {panic}");
                    }
                }
                accepted = self.accept() => match accepted {
                    Ok(_) if !admission.admits() => {
                        if node.refusals.may_log() {
                            let limit = admission.limit;
                            warn!("refused a connection to {}: {limit} are open, which is the limit", self.address);
                        }
                    }
                    Ok(socket) => {
                        connections.spawn(connection(socket, node.clone(), stop.child_token()));
                    }
                    Err(error) => {
                        warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(ACCEPT_BACKOFF).await;
                    }
                },
            }
        }
        drop(self);
        let drained = async { while connections.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, drained).await;
        connections.shutdown().await;
    }

    async fn accept(&self) -> io::Result<TcpStream> {
        poll_fn(|context| {
            let ready = self
                .sockets
                .iter()
                .map(|socket| socket.poll_accept(context))
                .find(Poll::is_ready);
            ready.unwrap_or(Poll::Pending).map_ok(|(socket, _)| socket)
        })
        .await
    }
}

async fn resolve(endpoint: &Endpoint) -> io::Result<Vec<SocketAddr>> {
    // Clients differ in which family they try first, whatever this machine's hosts file says.
    if endpoint.host == "localhost" {
        let port = endpoint.port;
        return Ok(vec![
            (Ipv4Addr::LOCALHOST, port).into(),
            (Ipv6Addr::LOCALHOST, port).into(),
        ]);
    }
    let mut addresses: Vec<_> = tokio::net::lookup_host((&*endpoint.host, endpoint.port))
        .await?
        .collect();
    addresses.sort_unstable();
    addresses.dedup();
    Ok(addresses)
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Binds every address that this machine has, all on one port.
fn bind_all(addresses: &[SocketAddr]) -> io::Result<Vec<TcpListener>> {
    let mut sockets: Vec<TcpListener> = Vec::new();
    let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
    for &(mut address) in addresses {
        if let Some(first) = sockets.first() {
            address.set_port(first.local_addr()?.port());
        }
        match listen(address) {
            Ok(socket) => sockets.push(socket),
            // Half of the clients would reach whoever holds the port on the other family.
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
            Err(error) => failure = error,
        }
    }
    if sockets.is_empty() {
        Err(failure)
    } else {
        Ok(sockets)
    }
}
