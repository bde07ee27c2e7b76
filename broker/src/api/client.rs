//! The other end of a connection: what it may send, and what must hold before it is answered.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Buf;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ProduceRequest, SaslAuthenticateRequest, SaslHandshakeRequest,
};
use kafka_protocol::protocol::Request;
use lake_wire::frame;

use super::RequestError;
use crate::access::{LOGIN_TIMEOUT, Login, LoginError};
use crate::node::Node;
use crate::server::{Endpoint, ReplyRoom};
use crate::state::{Principal, Seat};

/// Kafka's `socket.request.max.bytes`.
const MAX_PRODUCE_BYTES: usize = 100 << 20;
/// Decoding can take a hundred times a request's size, so the others get far less.
pub(super) const MAX_REQUEST_BYTES: usize = 4 << 20;
/// The limit until a client has logged in.
const MAX_STRANGER_BYTES: usize = 8 << 10;

pub(crate) struct Client {
    pub(crate) node: Arc<Node>,
    pub(crate) reply_room: Arc<ReplyRoom>,
    pub(crate) peer: SocketAddr,
    /// Where this client is told that the broker is.
    pub(crate) broker: Endpoint,
    /// The broker's seat when the client connected.
    pub(crate) seat: Option<Seat>,
    /// Unset if the broker runs without authentication.
    pub(crate) login: Option<Login>,
}

impl Client {
    /// The largest frame that this client may send, given the start of `buffer`.
    pub(crate) fn max_frame_bytes(&self, buffer: &[u8]) -> usize {
        match self.is_stranger() {
            true => MAX_STRANGER_BYTES,
            false => max_frame_bytes(buffer),
        }
    }

    /// Fails once the client has been told that its login failed.
    pub(crate) fn check_login(&self) -> Result<(), RequestError> {
        let failure = self.login.as_ref().and_then(Login::failure);
        failure.map_or(Ok(()), |error| Err(error.into()))
    }

    /// Resolves if the client does not log in soon.
    pub(crate) async fn login_overdue(&self) {
        tokio::time::sleep(LOGIN_TIMEOUT).await;
        if !self.is_stranger() {
            std::future::pending().await
        }
    }

    pub(super) fn is_stranger(&self) -> bool {
        self.login.as_ref().is_some_and(|login| !login.is_known())
    }

    /// Only the APIs that lead up to a login are served without one.
    pub(super) fn principal_for(&self, key: i16) -> Result<Option<Arc<Principal>>, LoginError> {
        match (&self.login, key) {
            (None, _)
            | (
                _,
                ApiVersionsRequest::KEY | SaslHandshakeRequest::KEY | SaslAuthenticateRequest::KEY,
            ) => Ok(None),
            (Some(login), _) => login.principal(&self.node.journal.state()).map(Some),
        }
    }

    /// Takes in what other brokers have committed, for a request whose answer rests on it.
    pub(super) async fn prepare(&self, key: i16) -> Result<(), RequestError> {
        use ApiKey::{
            AddOffsetsToTxn, ApiVersions, ConsumerGroupHeartbeat, EndTxn, Fetch, FindCoordinator,
            Heartbeat, Metadata, SaslAuthenticate, SaslHandshake,
        };
        let journal = &self.node.journal;
        match ApiKey::try_from(key) {
            // The journal decides these, or being behind only makes the client ask again.
            Ok(
                AddOffsetsToTxn
                | ApiVersions
                | ConsumerGroupHeartbeat
                | EndTxn
                | Fetch
                | Heartbeat
                | SaslAuthenticate
                | SaslHandshake,
            ) => return Ok(()),
            // While the store is down, an old answer keeps the client trying.
            Ok(FindCoordinator | Metadata) => drop(journal.catch_up().await),
            _ => journal.catch_up().await.map_err(RequestError::Behind)?,
        }
        self.check_seat()
    }

    /// A request that waited out a stall may have been sent again elsewhere, and overtaken since.
    pub(super) fn check_seat(&self) -> Result<(), RequestError> {
        let (journal, since) = (&self.node.journal, |seat: Seat| seat.since);
        match !journal.is_shared() || journal.seat().map(since) == self.seat.map(since) {
            true => Ok(()),
            false => Err(RequestError::Dropped),
        }
    }
}

/// The largest frame allowed for the API that `buffer` starts with, length first.
pub(crate) fn max_frame_bytes(buffer: &[u8]) -> usize {
    match buffer
        .get(frame::LENGTH_BYTES..)
        .and_then(|mut rest| rest.try_get_i16().ok())
    {
        None | Some(ProduceRequest::KEY) => MAX_PRODUCE_BYTES,
        Some(_) => MAX_REQUEST_BYTES,
    }
}
