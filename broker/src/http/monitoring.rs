//! The paths that monitors ask for. They are answered without the journal, which may be down.

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Method, Response, StatusCode};

use super::Call;
use crate::monitoring::{health, metrics};
use crate::node::Node;

pub(super) fn answer(node: &Node, call: &Call) -> Option<Response<Full<Bytes>>> {
    match (&call.method, &call.path[..]) {
        (&Method::GET | &Method::HEAD, [name]) if name == "health" => Some(health(node)),
        (&Method::GET | &Method::HEAD, [name]) if name == "metrics" => Some(metrics(node)),
        _ => None,
    }
}

fn health(node: &Node) -> Response<Full<Bytes>> {
    let (serves, report) = health::report(node);
    let mut response = typed("application/json", report.to_string());
    if !serves {
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    }
    response
}

fn metrics(node: &Node) -> Response<Full<Bytes>> {
    typed(metrics::CONTENT_TYPE, metrics::render(node))
}

pub(super) fn typed(content_type: &'static str, body: String) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body));
    let content_type = HeaderValue::from_static(content_type);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}
