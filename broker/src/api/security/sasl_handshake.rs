//! SaslHandshake, versions 0 and 1. On a connection that has logged in, it begins a new login.

use kafka_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use super::login_code;
use crate::access::LoginError;
use crate::api::Call;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: SaslHandshakeRequest,
) -> SaslHandshakeResponse {
    let response = SaslHandshakeResponse::default();
    let Some(login) = &call.client.login else {
        return response.with_error_code(login_code(&LoginError::OutOfTurn));
    };
    let chosen = login.choose(call.node, &request.mechanism, call.version == 0);
    let offered = login.mechanisms(call.node).map(|each| each.name().into());
    response
        .with_error_code(chosen.err().as_ref().map_or(0, login_code))
        .with_mechanisms(offered.collect())
}
