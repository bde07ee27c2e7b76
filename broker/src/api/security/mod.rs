//! The APIs of logins, users and ACLs.

pub(super) mod alter_user_scram_credentials;
pub(super) mod create_acls;
pub(super) mod delete_acls;
pub(super) mod describe_acls;
pub(super) mod describe_user_scram_credentials;
pub(super) mod sasl_authenticate;
pub(super) mod sasl_handshake;

use kafka_protocol::ResponseError;

use super::Call;
use crate::access::LoginError;
use crate::state::{Guarded, Operation, Refusal};

/// Whether the client may do this with ACLs. Like Kafka without an authorizer, a broker without
/// authentication has none.
async fn demand_acls(call: &Call<'_>, operation: Operation) -> Result<(), Refusal> {
    match call.principal {
        Some(_) => call.demand(operation, Guarded::Cluster).await,
        None => Err(Refusal::SecurityDisabled),
    }
}

fn login_code(error: &LoginError) -> i16 {
    match error {
        LoginError::OutOfTurn => ResponseError::IllegalSaslState.code(),
        LoginError::Mechanism => ResponseError::UnsupportedSaslMechanism.code(),
        _ => ResponseError::SaslAuthenticationFailed.code(),
    }
}
