//! Iceberg's REST catalog, under `/iceberg`: the calls that a reader needs, and none that writes.
//!
//! It has one namespace. A table has the ACLs of its topic: listing it needs Describe, and loading
//! it needs Read, since its metadata leads to its rows.

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Response, StatusCode};
use serde_json::{Value, json};

use super::Call;
use super::monitoring::typed;
use crate::lake::topic_of_table;
use crate::node::Node;
use crate::state::{Guarded, Operation, Principal};

const NAMESPACE: &str = "lake";
const ENDPOINTS: [&str; 6] = [
    "GET /v1/{prefix}/namespaces",
    "GET /v1/{prefix}/namespaces/{namespace}",
    "HEAD /v1/{prefix}/namespaces/{namespace}",
    "GET /v1/{prefix}/namespaces/{namespace}/tables",
    "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}",
    "HEAD /v1/{prefix}/namespaces/{namespace}/tables/{table}",
];

enum Failure {
    ReadOnly,
    Denied(String),
    NoRoute,
    NoNamespace,
    NoTable(String),
    Lake(String),
}

/// None for a path that is not the catalog's.
pub(super) async fn answer(
    node: &Node,
    who: Option<&Principal>,
    call: &Call,
) -> Option<Response<Full<Bytes>>> {
    let path: Vec<_> = call.path.iter().map(String::as_str).collect();
    let path = path.strip_prefix(&["iceberg"])?;
    let answer = match (call.method.as_str(), path) {
        ("GET" | "HEAD", _) => get(node, who, call, path).await.map(Some),
        // Some clients report their scans whether or not they are asked to.
        ("POST", ["v1", "namespaces", _, "tables", _, "metrics"]) => Ok(None),
        _ => Err(Failure::ReadOnly),
    };
    let (status, body) = match answer {
        Ok(Some(body)) if call.method != "HEAD" => (StatusCode::OK, body.to_string()),
        Ok(_) => (StatusCode::NO_CONTENT, String::new()),
        Err(failure) => failure.describe(),
    };
    let mut response = typed("application/json", body);
    *response.status_mut() = status;
    Some(response)
}

async fn get(
    node: &Node,
    who: Option<&Principal>,
    call: &Call,
    path: &[&str],
) -> Result<Value, Failure> {
    let check = |operation, table: &str| {
        let state = node.journal.state();
        // A name that was cut to fit a folder does not say whose it is.
        let on = topic_of_table(table).map_or(Guarded::Cluster, Guarded::Topic);
        let allowed = state.acls().check(who, operation, on);
        allowed.map_err(|denied| Failure::Denied(denied.to_string()))
    };
    match path {
        ["v1", "config"] => Ok(json!({"defaults": {}, "overrides": {}, "endpoints": ENDPOINTS})),
        ["v1", "namespaces"] => match call.parameter("parent") {
            None | Some("") => Ok(json!({"namespaces": [[NAMESPACE]]})),
            Some(NAMESPACE) => Ok(json!({"namespaces": []})),
            Some(_) => Err(Failure::NoNamespace),
        },
        ["v1", "namespaces", NAMESPACE] => Ok(json!({"namespace": [NAMESPACE], "properties": {}})),
        ["v1", "namespaces", NAMESPACE, "tables"] => {
            let tables = node.lake.iceberg_tables().await.map_err(Failure::Lake)?;
            let visible = (tables.iter()).filter(|table| check(Operation::Describe, table).is_ok());
            let identifier = |name| json!({"namespace": [NAMESPACE], "name": name});
            Ok(json!({"identifiers": Value::from_iter(visible.map(identifier))}))
        }
        ["v1", "namespaces", namespace, "tables", table] => {
            let unknown = || Failure::NoTable(format!("{namespace:.255}.{table:.255}"));
            if *namespace != NAMESPACE {
                return Err(unknown());
            }
            check(Operation::Read, table)?;
            let loaded = node.lake.iceberg_table(table).await;
            loaded.map_err(Failure::Lake)?.ok_or_else(unknown)
        }
        ["v1", "namespaces", _] | ["v1", "namespaces", _, "tables"] => Err(Failure::NoNamespace),
        _ => Err(Failure::NoRoute),
    }
}

impl Failure {
    fn describe(self) -> (StatusCode, String) {
        let (status, kind, message) = match self {
            Self::ReadOnly => (
                StatusCode::FORBIDDEN,
                "ForbiddenException",
                "this catalog is read-only: rows reach a table through its topic".into(),
            ),
            Self::Denied(reason) => (StatusCode::FORBIDDEN, "ForbiddenException", reason),
            Self::NoRoute => (
                StatusCode::NOT_FOUND,
                "NotFoundException",
                "the catalog has no such path".into(),
            ),
            Self::NoNamespace => (
                StatusCode::NOT_FOUND,
                "NoSuchNamespaceException",
                format!("the only namespace is {NAMESPACE}"),
            ),
            Self::NoTable(name) => (
                StatusCode::NOT_FOUND,
                "NoSuchTableException",
                format!("there is no Iceberg table {name}"),
            ),
            Self::Lake(reason) => (
                StatusCode::SERVICE_UNAVAILABLE,
                "ServiceUnavailableException",
                reason,
            ),
        };
        let error = json!({"message": message, "type": kind, "code": status.as_u16()});
        (status, json!({"error": error}).to_string())
    }
}
