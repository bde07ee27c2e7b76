//! One socket to one broker. Requests are pipelined, and leave in the order of the calls.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{io, time::Duration};

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::FutureExt;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use kafka_protocol::protocol::{Request, StrBytes};
use lake_wire::control::LOGIN_NEEDED_KEY;
use lake_wire::frame;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout, timeout_at};

use super::tls::{self, Socket};
use super::{ClientConfig, Sasl};
use crate::error::check;
use crate::{Error, Mechanism, Result, protocol};

/// Short enough that a command reports a missing broker within two seconds.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Past the longest wait that the protocol can ask for.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_RESPONSE_BYTES: usize = 256 << 20;
const TLS_ALERT: [u8; 2] = [21, 3];

type Reply = oneshot::Sender<Bytes>;

/// An open connection. It closes once it and every reply awaited from it are dropped.
#[derive(Debug)]
pub(crate) struct Connection {
    address: String,
    client_id: StrBytes,
    versions: HashMap<i16, RangeInclusive<i16>>,
    next_correlation_id: AtomicI32,
    /// Unbounded, because each caller bounds the requests that it has in flight.
    outbox: mpsc::UnboundedSender<(BytesMut, Reply)>,
    /// Why the socket closed.
    failure: Arc<parking_lot::Mutex<Option<io::Error>>>,
    task: AbortHandle,
}

impl Connection {
    /// Connects, logs in, and asks which versions the broker speaks.
    pub(super) async fn open(
        address: &str,
        config: &ClientConfig,
        tls: Option<Arc<rustls::ClientConfig>>,
    ) -> Result<Arc<Self>> {
        let connect = async {
            let socket = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await;
            let socket = socket.map_err(|_| io::ErrorKind::TimedOut)??;
            socket.set_nodelay(true).map(|()| socket)
        };
        let socket = connect.await.map_err(|cause| Error::Unreachable {
            address: address.to_owned(),
            cause: Arc::new(cause),
        })?;
        let is_private = tls.is_some()
            || socket
                .peer_addr()
                .is_ok_and(|peer| peer.ip().to_canonical().is_loopback());
        let sasl = config.sasl.clone();
        if !is_private
            && sasl
                .as_ref()
                .is_some_and(|sasl| sasl.mechanism == Mechanism::Plain)
        {
            return Err(Error::Access(format!(
                "PLAIN would send the password to {address} unencrypted: use TLS or SCRAM"
            )));
        }
        let socket = timeout(HANDSHAKE_TIMEOUT, tls::secure(socket, address, tls)).await;
        let socket = socket
            .unwrap_or_else(|late| Err(late.into()))
            .map_err(|cause| match cause.kind() {
                io::ErrorKind::InvalidData => failure_of(address, Some(&cause)),
                _ => Error::Disconnected {
                    address: address.to_owned(),
                    cause: format!(
                        "it did not finish the TLS handshake, and may have no TLS: {cause}"
                    ),
                },
            })?;
        let (outbox, requests) = mpsc::unbounded_channel();
        let failure = Arc::default();
        let task = tokio::spawn(exchange(socket, sasl, requests, Arc::clone(&failure)));
        let mut connection = Self {
            address: address.to_owned(),
            client_id: protocol::text(&config.client_id),
            versions: HashMap::from([(ApiVersionsRequest::KEY, 0..=0)]),
            next_correlation_id: AtomicI32::new(0),
            outbox,
            failure,
            task: task.abort_handle(),
        };
        let sent = connection.enqueue(&ApiVersionsRequest::default(), HANDSHAKE_TIMEOUT)?;
        let offered = connection.receive::<ApiVersionsRequest>(sent).await?;
        check(offered.error_code)?;
        let ranges = offered.api_keys.iter();
        connection.versions = ranges
            .map(|api| (api.api_key, api.min_version..=api.max_version))
            .collect();
        if connection.offers(LOGIN_NEEDED_KEY) {
            return Err(Error::Access(format!(
                "the broker at {address} needs a login: give a user and its password, or a client certificate"
            )));
        }
        Ok(Arc::new(connection))
    }

    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.outbox.is_closed() || self.failure.lock().is_some()
    }

    pub(crate) fn offers(&self, api_key: i16) -> bool {
        self.versions.contains_key(&api_key)
    }

    /// Queues a request at once; the future is its reply. Silence past `limit` closes the socket.
    pub(crate) fn send<R: Request>(
        self: &Arc<Self>,
        request: &R,
        limit: Duration,
    ) -> impl Future<Output = Result<R::Response>> + use<R> {
        let sent = self.enqueue(request, limit);
        let connection = Arc::clone(self);
        async move { connection.receive::<R>(sent?).await }
    }

    fn enqueue<R: Request>(&self, request: &R, limit: Duration) -> Result<Sent> {
        let version = self.version(R::KEY)?;
        let correlation_id = self.next_correlation_id.fetch_add(1, Ordering::Relaxed);
        let mut bytes = BytesMut::new();
        let client_id = self.client_id.clone();
        frame::put_request(&mut bytes, correlation_id, client_id, request, version)
            .map_err(|error| Error::Protocol(format!("cannot write the request: {error}")))?;
        let (reply, frame) = oneshot::channel();
        self.outbox.send((bytes, reply)).map_err(|_| self.lost())?;
        Ok(Sent {
            correlation_id,
            version,
            deadline: Instant::now() + limit.min(LONGEST_WAIT),
            frame,
        })
    }

    async fn receive<R: Request>(&self, sent: Sent) -> Result<R::Response> {
        let Ok(frame) = timeout_at(sent.deadline, sent.frame).await else {
            *self.failure.lock() = Some(io::Error::other("it did not answer in time"));
            self.task.abort();
            return Err(self.lost());
        };
        let cause = match frame::read_response(frame.map_err(|_| self.lost())?, sent.version) {
            Ok((id, response)) if id == sent.correlation_id => return Ok(response),
            Ok(_) => "it answers another request".to_owned(),
            Err(error) => error.to_string(),
        };
        self.task.abort();
        let address = &self.address;
        Err(Error::Protocol(format!(
            "cannot read the reply from {address}: {cause}"
        )))
    }

    /// The newest version that both sides speak.
    fn version(&self, api_key: i16) -> Result<i16> {
        let ours = protocol::versions(api_key);
        let shared = self.versions.get(&api_key).and_then(|theirs| {
            let newest = *ours.end().min(theirs.end());
            (ours.contains(&newest) && theirs.contains(&newest)).then_some(newest)
        });
        shared.ok_or_else(|| {
            let api =
                ApiKey::try_from(api_key).map_or(api_key.to_string(), |api| format!("{api:?}"));
            Error::Protocol(format!(
                "the broker at {} does not support {api} requests",
                self.address
            ))
        })
    }

    fn lost(&self) -> Error {
        failure_of(&self.address, self.failure.lock().as_ref())
    }
}

/// A refused login comes as `PermissionDenied`, and a fault of TLS as `InvalidData`.
fn failure_of(address: &str, cause: Option<&io::Error>) -> Error {
    let cause = match cause.map(|cause| (cause.kind(), cause)) {
        Some((io::ErrorKind::PermissionDenied, cause)) => {
            return Error::Access(format!("cannot log in at {address}: {cause}"));
        }
        Some((io::ErrorKind::InvalidData, cause)) => {
            return Error::Access(format!("TLS with {address} failed: {cause}"));
        }
        Some((io::ErrorKind::UnexpectedEof, _)) | None => "it closed the connection".to_owned(),
        Some((_, cause)) => cause.to_string(),
    };
    Error::Disconnected {
        address: address.to_owned(),
        cause,
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A request that awaits its reply.
struct Sent {
    correlation_id: i32,
    version: i16,
    deadline: Instant,
    frame: oneshot::Receiver<Bytes>,
}

/// Writes requests and hands out replies until the socket fails.
async fn exchange(
    socket: Socket,
    sasl: Option<Sasl>,
    mut requests: mpsc::UnboundedReceiver<(BytesMut, Reply)>,
    failure: Arc<parking_lot::Mutex<Option<io::Error>>>,
) {
    let (reader, writer) = tokio::io::split(socket);
    let (awaiting, mut awaited) = mpsc::unbounded_channel::<Reply>();
    let mut line = Line { writer, awaiting };
    let mut write = std::pin::pin!(async {
        let mut login_due = Some(Instant::now());
        while let Some((bytes, reply)) = requests.recv().await {
            if let Some(sasl) = &sasl
                && login_due.is_some_and(|due| due <= Instant::now())
            {
                match sasl.log_in(&mut line).await {
                    Ok(next) => login_due = next,
                    Err(error) => {
                        // Left with the others, so that its caller wakes only once the cause is set.
                        let _ = line.awaiting.send(reply);
                        return Err(error);
                    }
                }
            }
            line.write(&bytes, reply).await?;
        }
        Ok(())
    });
    let read = async {
        let mut reader = BufReader::new(reader);
        loop {
            let frame = read_frame(&mut reader).await?;
            let reply = awaited.try_recv().map_err(|_| not_kafka())?;
            let _ = reply.send(frame); // The caller may have stopped waiting.
        }
    };
    let ended: io::Result<()> = tokio::select! {
        ended = &mut write => ended,
        // A broker hangs up as soon as it has said why it refuses a login.
        ended = read => write.now_or_never().filter(is_refusal).unwrap_or(ended),
    };
    // Set before the waiting replies are dropped, which is what wakes their callers.
    *failure.lock() = ended.err();
}

fn is_refusal(ended: &io::Result<()>) -> bool {
    ended
        .as_ref()
        .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

/// The sending half of a socket.
pub(super) struct Line {
    writer: WriteHalf<Socket>,
    awaiting: mpsc::UnboundedSender<Reply>,
}

impl Line {
    /// Sends a request of the login, and nothing else until it is answered.
    pub(super) async fn call<R: Request>(
        &mut self,
        request: R,
        version: i16,
    ) -> io::Result<R::Response> {
        let mut bytes = BytesMut::new();
        frame::put_request(&mut bytes, 0, StrBytes::default(), &request, version)
            .map_err(io::Error::other)?;
        let (reply, frame) = oneshot::channel();
        self.write(&bytes, reply).await?;
        let frame = frame.await.map_err(io::Error::other)?;
        Ok(frame::read_response(frame, version)
            .map_err(io::Error::other)?
            .1)
    }

    async fn write(&mut self, bytes: &[u8], reply: Reply) -> io::Result<()> {
        let _ = self.awaiting.send(reply);
        self.writer.write_all(bytes).await?;
        self.writer.flush().await
    }
}

async fn read_frame(reader: &mut BufReader<ReadHalf<Socket>>) -> io::Result<Bytes> {
    let mut prefix = [0; frame::LENGTH_BYTES];
    reader.read_exact(&mut prefix).await?;
    if prefix.starts_with(&TLS_ALERT) {
        return Err(io::Error::other("it expects TLS"));
    }
    let length = frame::announced_length(&prefix, MAX_RESPONSE_BYTES);
    let length = length.ok().flatten().ok_or_else(not_kafka)?;
    let mut frame = Vec::with_capacity(length).limit(length);
    while frame.has_remaining_mut() {
        if reader.read_buf(&mut frame).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(frame.into_inner().into())
}

fn not_kafka() -> io::Error {
    io::Error::other("it does not speak Kafka's protocol")
}
