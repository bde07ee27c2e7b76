//! SaslAuthenticate, versions 0 to 2, and the bare messages that older clients send in its place.

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};
use tracing::debug;

use super::login_code;
use crate::access::{Login, LoginError};
use crate::api::{Call, RequestError, text};
use crate::node::Node;
use crate::server::Output;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: SaslAuthenticateRequest,
) -> SaslAuthenticateResponse {
    let response = SaslAuthenticateResponse::default();
    let had_session = call.client.login.as_ref().is_some_and(Login::has_session);
    let step = match &call.client.login {
        Some(login) => login.step(call.node, &request.auth_bytes).await,
        None => Err(LoginError::OutOfTurn),
    };
    match step {
        Ok((message, lifetime)) => {
            if had_session && call.client.login.as_ref().is_some_and(Login::is_idle) {
                debug!("{} logged in again", call.sender());
            }
            // Clients turn it into nanoseconds, and some keep it in 32 bits.
            let lifetime_ms = lifetime.as_millis().min(i32::MAX as u128) as i64;
            response
                .with_auth_bytes(message.into())
                .with_session_lifetime_ms(call.since(1, lifetime_ms, 0))
        }
        Err(error) => response
            .with_error_code(login_code(&error))
            .with_error_message(Some(text(error.to_string()))),
    }
}

/// A bare message has no place for an error, so a failure only closes the connection.
pub(in crate::api) async fn handle_bare(
    node: &Node,
    login: &Login,
    message: Bytes,
) -> Result<Output, RequestError> {
    let (reply, _) = login.step(node, &message).await?;
    let mut framed = BytesMut::new();
    framed.put_u32(reply.len() as u32);
    framed.put_slice(reply.as_bytes());
    Ok(framed.into())
}
