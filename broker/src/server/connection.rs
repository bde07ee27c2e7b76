//! One client's connection.
//!
//! Produce requests are pipelined: each enters the journal as it arrives, and is answered in turn.
//! Any other request waits for the writes before it, and is then handled alone, as in Kafka.

use std::collections::VecDeque;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures_util::FutureExt;
use lake_wire::frame;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, interval_at, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::budget::{Intake, ReplyRoom};
use super::output::{KEPT_BYTES, Output};
use crate::access::{Login, Socket};
use crate::api::{self, Client, Incoming, PendingProduce, RequestError};
use crate::node::Node;

/// A connection that neither sends nor takes anything for this long is closed, as Kafka's would be.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// Past this many unanswered Produce requests, the connection is not read.
const MAX_PENDING: usize = 4096;

struct Connection {
    socket: Socket,
    input: Input,
    output: Output,
    reply_room: Arc<ReplyRoom>,
    pending: VecDeque<PendingProduce>,
}

struct Input {
    buffer: BytesMut,
    intake: Intake,
}

#[derive(Debug, thiserror::Error)]
enum Closed {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Refused(#[from] RequestError),
}

pub(crate) async fn serve(socket: TcpStream, node: Arc<Node>, stop: CancellationToken) {
    let (Ok(peer), Ok(local), Ok(())) = (
        socket.peer_addr(),
        socket.local_addr(),
        socket.set_nodelay(true),
    ) else {
        return;
    };
    let (socket, login) = match stop.run_until_cancelled(node.access.secure(socket)).await {
        Some(Ok((socket, peer))) => (socket, node.access.authenticates.then(|| Login::new(peer))),
        Some(Err(error))
            if error.kind() == io::ErrorKind::InvalidData && node.refusals.may_log() =>
        {
            return warn!("the TLS handshake with {peer} failed: {error}");
        }
        _ => return,
    };
    let broker = node.advertised.clone().unwrap_or_else(|| local.into());
    let seat = node.journal.seat();
    let client = Client {
        reply_room: ReplyRoom::new(node.budget.clone()).into(),
        node,
        peer,
        broker,
        seat,
        login,
    };
    let input = Input {
        buffer: BytesMut::new(),
        intake: Intake::new(client.node.budget.clone()),
    };
    let mut connection = Connection {
        socket,
        input,
        output: Output::default(),
        reply_room: client.reply_room.clone(),
        pending: VecDeque::new(),
    };
    let ended = tokio::select! {
        biased;
        ended = connection.run(&client, &stop) => ended,
        () = client.login_overdue(), if client.login.is_some() => return,
    };
    match ended {
        Ok(()) => {}
        Err(Closed::Io(error)) if error.kind() == io::ErrorKind::QuotaExceeded => {
            if client.node.refusals.may_log() {
                warn!("closing the connection from {peer}: {error}");
            }
            return;
        }
        Err(Closed::Io(error)) => debug!("lost the connection from {peer}: {error}"),
        Err(Closed::Refused(error)) => {
            if client.node.refusals.may_log() {
                warn!("closing the connection from {peer}: {error}");
            }
        }
    }
    // Whatever ended the connection, the writes before it are owed their answers.
    if connection.finish_writes().await.is_ok() {
        let _ = connection.send().await;
    }
    // Tells a TLS client that nothing was cut off, if that needs no waiting.
    let _ = connection.socket.shutdown().now_or_never();
}

impl Connection {
    async fn run(&mut self, client: &Client, stop: &CancellationToken) -> Result<(), Closed> {
        let mut stopped = pin!(stop.cancelled());
        let mut idle_check = interval_at(Instant::now() + IDLE_TIMEOUT, IDLE_TIMEOUT);
        let mut active = false;
        loop {
            while self.pending.len() < MAX_PENDING
                && let Some(frame) = self.input.next_frame(client)?
            {
                match api::accept(client, frame)? {
                    Incoming::Produce(call, request) => {
                        self.pending.push_back(api::produce(&call, request).await);
                    }
                    Incoming::Other(reply) => {
                        self.finish_writes().await?;
                        let Some(reply) = self.wait_for(reply, &mut stopped).await? else {
                            return Ok(());
                        };
                        self.output.append(reply);
                        client.check_login()?;
                        if self.output.remaining() > KEPT_BYTES {
                            self.send().await?;
                        }
                    }
                }
            }
            self.send().await?;

            let may_read = self.pending.len() < MAX_PENDING;
            tokio::select! {
                biased;
                () = &mut stopped => return Ok(()),
                () = oldest_stored(&mut self.pending) => self.answer_stored()?,
                count = self.input.read(&mut self.socket), if may_read => {
                    if count? == 0 {
                        return Ok(());
                    }
                    active = true;
                }
                _ = idle_check.tick() => {
                    if !std::mem::take(&mut active) {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// A request's reply, unless the client leaves or the broker stops while it waits.
    async fn wait_for(
        &mut self,
        mut reply: api::Reply<'_>,
        stopped: &mut (impl Future<Output = ()> + Unpin),
    ) -> Result<Option<Output>, Closed> {
        if let Some(reply) = (&mut reply).now_or_never() {
            return Ok(Some(reply?));
        }
        self.send().await?;
        let mut open = true;
        loop {
            tokio::select! {
                biased;
                reply = &mut reply => return Ok(Some(reply?)),
                () = &mut *stopped => return Ok(None),
                // A client that has only closed its sending half still gets a prompt reply.
                () = tokio::time::sleep(Duration::from_secs(1)), if !open => return Ok(None),
                count = self.input.intake.read_ahead(&mut self.socket, &mut self.input.buffer), if open => {
                    open = count? > 0;
                }
            }
        }
    }

    /// Queues the replies of the oldest Produce requests, as far as they are ready.
    fn answer_stored(&mut self) -> Result<(), RequestError> {
        while let Some(stored) = self
            .pending
            .pop_front_if(|oldest| oldest.stored().now_or_never().is_some())
        {
            stored.answer(self.output.end())?;
        }
        Ok(())
    }

    async fn finish_writes(&mut self) -> Result<(), RequestError> {
        while !self.pending.is_empty() {
            oldest_stored(&mut self.pending).await;
            self.answer_stored()?;
        }
        Ok(())
    }

    async fn send(&mut self) -> io::Result<()> {
        let size_bytes = self.output.remaining();
        if size_bytes == 0 {
            return Ok(());
        }
        let sending = self
            .reply_room
            .send(&mut self.socket, &mut self.output, &self.input.intake);
        let sent = timeout(IDLE_TIMEOUT, sending).await;
        if size_bytes > KEPT_BYTES || self.output.has_remaining() {
            self.output = Output::default();
        }
        sent?
    }
}

async fn oldest_stored(pending: &mut VecDeque<PendingProduce>) {
    match pending.front_mut() {
        Some(oldest) => oldest.stored().await,
        None => std::future::pending().await,
    }
}

impl Input {
    fn next_frame(&mut self, client: &Client) -> Result<Option<Bytes>, RequestError> {
        let max_bytes = client.max_frame_bytes(&self.buffer);
        Ok(frame::split(&mut self.buffer, max_bytes)?)
    }

    /// Cancelling it loses nothing.
    async fn read(&mut self, socket: &mut Socket) -> io::Result<usize> {
        let announced = frame::announced_length(&self.buffer, api::max_frame_bytes(&self.buffer));
        let frame_bytes = announced
            .ok()
            .flatten()
            .map_or(0, |length| frame::LENGTH_BYTES + length);
        self.intake
            .read(socket, &mut self.buffer, frame_bytes)
            .await
    }
}
