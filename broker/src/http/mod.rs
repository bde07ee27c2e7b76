//! The HTTP port: `/health`, `/metrics`, Confluent's Schema Registry API and Iceberg's catalog.

#[cfg(feature = "iceberg")]
mod catalog;
mod guard;
mod monitoring;
mod permit;
mod registry;

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::OptionFuture;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::access::Peer;
use crate::node::{Node, SCHEMA_TRIES};
use crate::registry::{RegistryError, Result};
use crate::server::Listener;
use crate::state::Refusal;
use crate::{Config, Error};

const SETTING: &str = "--http-listener-url";
const MAX_BODY_MEBIBYTES: usize = 4;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// Bounds the bodies that a process holds at once.
static BODIES: Semaphore = Semaphore::const_new(16);
const REGISTRY_JSON: &str = "application/vnd.schemaregistry.v1+json";

/// A request that has been read.
struct Call {
    method: Method,
    /// The path's segments, decoded.
    path: Vec<String>,
    query: Vec<(String, String)>,
    body: Bytes,
}

/// Binds the HTTP port if one is asked for. The broker does without the default one if it is taken.
pub(crate) async fn bind(config: &Config) -> std::result::Result<Option<Listener>, Error> {
    let Some(url) = &config.http_listener_url else {
        return Ok(None);
    };
    match Listener::bind_url(url, SETTING, config.may_leave_loopback()).await {
        Err(Error::Listen { address, cause, .. })
            if url == Config::DEFAULT_HTTP_LISTENER_URL
                && cause.kind() == io::ErrorKind::AddrInUse =>
        {
            warn!(
                "{address} is taken, so the broker runs without its HTTP port; {SETTING} names another"
            );
            Ok(None)
        }
        bound => bound.map(Some),
    }
}

/// Serves one connection. On `stop` it answers the request in hand, and closes.
pub(crate) async fn serve(socket: TcpStream, node: Arc<Node>, stop: CancellationToken) {
    let _ = socket.set_nodelay(true);
    let Some(Ok((socket, peer))) = stop.run_until_cancelled(node.access.secure(socket)).await
    else {
        return;
    };
    let service = hyper::service::service_fn(|request| {
        let (node, peer) = (node.clone(), &peer);
        async move {
            let answer = answer(&node, peer, request).await;
            Ok::<_, Infallible>(answer.unwrap_or_else(|error| respond(Err(error))))
        }
    });
    let mut builder = http1::Builder::new();
    let connection = builder
        .timer(TokioTimer::new())
        .serve_connection(TokioIo::new(socket), service);
    let mut connection = pin!(connection);
    // A connection's failure is its client's to report.
    if stop
        .run_until_cancelled(connection.as_mut())
        .await
        .is_none()
    {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

async fn answer(
    node: &Node,
    peer: &Peer,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let principal = guard::admit(node, peer, &head).await?;
    let has_body = !matches!(head.method, Method::GET | Method::HEAD);
    let _room = OptionFuture::from(has_body.then(|| BODIES.acquire())).await;
    let body = Limited::new(body, usize::from(has_body) * (MAX_BODY_MEBIBYTES << 20));
    let call = Call::read(Request::from_parts(head, body)).await?;
    #[cfg(feature = "iceberg")]
    if let Some(response) = catalog::answer(node, principal.as_ref(), &call).await {
        return Ok(response);
    }
    let permit = permit::authorize(node, principal.as_ref(), &call)?;
    if let Some(response) = monitoring::answer(node, &call) {
        return Ok(response);
    }
    let mut tries_left = SCHEMA_TRIES;
    loop {
        node.journal.catch_up().await?;
        tries_left -= 1;
        match registry::answer(&node.schemas, &call, &permit).await {
            Err(RegistryError::Store(Refusal::Overtaken)) if tries_left > 0 => {}
            answer => return Ok(respond(answer)),
        }
    }
}

fn respond(answer: Result<Value>) -> Response<Full<Bytes>> {
    let (status, body) = match answer {
        Ok(body) => (StatusCode::OK, body),
        Err(error) => (
            StatusCode::from_u16(error.status()).expect("every code begins with a status"),
            json!({"error_code": error.code(), "message": error.to_string()}),
        ),
    };
    let mut response = Response::new(Full::from(body.to_string()));
    *response.status_mut() = status;
    let json = HeaderValue::from_static(REGISTRY_JSON);
    response.headers_mut().insert(CONTENT_TYPE, json);
    if status == StatusCode::UNAUTHORIZED {
        let challenge = HeaderValue::from_static(r#"Basic realm="lake", charset="UTF-8""#);
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}

impl Call {
    async fn read(request: Request<Limited<Incoming>>) -> Result<Self> {
        let bad = |reason: &dyn std::fmt::Display| RegistryError::BadRequest(reason.to_string());
        let (head, body) = request.into_parts();
        let body = body.collect();
        let body = match tokio::time::timeout(BODY_TIMEOUT, body).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                return Err(RegistryError::TooLarge(MAX_BODY_MEBIBYTES));
            }
            Ok(Err(error)) => return Err(bad(&error)),
            Err(_) => return Err(bad(&"the request's body took too long to arrive")),
        };
        let decode = |segment| {
            let decoded = percent_decode_str(segment).decode_utf8();
            Ok(decoded
                .map_err(|_| bad(&"the path is not UTF-8"))?
                .into_owned())
        };
        let segments = head.uri.path().split('/').filter(|one| !one.is_empty());
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        Ok(Self {
            method: head.method,
            path: segments.map(decode).collect::<Result<_>>()?,
            query: query.into_owned().collect(),
            body,
        })
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        let found = self.query.iter().find(|(known, _)| known == name);
        found.map(|(_, value)| value.as_str())
    }

    fn flag(&self, name: &str) -> bool {
        self.parameter(name)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        let unreadable = |error| RegistryError::BadRequest(format!("the request's body: {error}"));
        let body = self.body.strip_prefix("\u{feff}".as_bytes());
        serde_json::from_slice(body.unwrap_or(&self.body)).map_err(unreadable)
    }
}
