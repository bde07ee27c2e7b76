//! Who may ask the HTTP port anything: no web page, and with authentication only those who log in.

use std::net::IpAddr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::Method;
use hyper::header::{AUTHORIZATION, HOST, HeaderValue, ORIGIN};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use tracing::warn;

use crate::access::{Access, FAILURE_DELAY, Peer};
use crate::node::Node;
use crate::registry::{RegistryError, Result};
use crate::state::Principal;

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(2);

/// The request's principal, before its body is read. There is none without authentication, and
/// none for a probe of `/health`.
pub(super) async fn admit(node: &Node, peer: &Peer, head: &Parts) -> Result<Option<Principal>> {
    let (access, headers) = (&node.access, &head.headers);
    // A browser adds one of these to whatever a page sends, and `none` to what the user types.
    let site = headers.get("sec-fetch-site");
    if headers.contains_key(ORIGIN) || site.is_some_and(|site| site != "none") {
        return Err(RegistryError::FromBrowser);
    }
    // A page whose own name has been pointed at this machine could otherwise read the replies.
    if !headers
        .get_all(HOST)
        .iter()
        .all(|host| is_own(access, host))
    {
        return Err(RegistryError::ForeignHost);
    }
    if !access.authenticates {
        return Ok(None);
    }
    let authorization = headers.get(AUTHORIZATION);
    let is_probe =
        head.uri.path() == "/health" && matches!(head.method, Method::GET | Method::HEAD);
    if is_probe {
        return Ok(None);
    }
    let refused = RegistryError::Unauthenticated;
    // Another broker may have just changed a user or an ACL. But `/metrics` must outlast the store.
    let _ = tokio::time::timeout(CATCH_UP_TIMEOUT, node.journal.catch_up()).await;
    let Some(authorization) = authorization else {
        let certified = peer.certified.clone();
        return certified
            .map(Some)
            .ok_or(refused("log in, with Basic authentication"));
    };
    if !access.is_private(peer.address) {
        return Err(refused("a password is taken only over TLS or loopback"));
    }
    let (user, password) =
        read_basic(authorization).ok_or(refused("only Basic authentication is taken"))?;
    if access
        .check_password(&node.journal, &user, password.as_bytes())
        .await
        .is_none()
    {
        if node.refusals.may_log() {
            warn!(
                "refused the HTTP login of {:?} from {}",
                format!("{user:.100}"),
                peer.address
            );
        }
        tokio::time::sleep(FAILURE_DELAY).await;
        return Err(refused("wrong password, or no such user"));
    }
    Ok(Some(access.principal(&user, peer.address)))
}

/// An address cannot be pointed elsewhere, so every one passes.
fn is_own(access: &Access, host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.parse::<IpAddr>().is_ok() || access.answers_to(host)
    })
}

fn read_basic(authorization: &HeaderValue) -> Option<(String, String)> {
    let (scheme, encoded) = authorization.to_str().ok()?.split_once(' ')?;
    let pair = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = pair.split_once(':')?;
    scheme
        .eq_ignore_ascii_case("basic")
        .then(|| (user.into(), password.into()))
}
