//! Logging in with a password, and again before the session ends (KIP-368).

use std::time::Duration;
use std::{fmt, io};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
};
use lake_wire::scram::{Claim, Hash, Mechanism};
use tokio::time::Instant;

use super::connection::Line;

/// Kafka has had it for both requests since 2.2.
const VERSION: i16 = 1;

/// A user and its password.
#[derive(Clone)]
pub struct Sasl {
    /// The user's name.
    pub user: String,
    /// Its password.
    pub password: String,
    /// PLAIN is used only over TLS or loopback.
    pub mechanism: Mechanism,
}

impl Sasl {
    /// A login by SCRAM-SHA-256.
    pub fn new(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self {
            user: user.into(),
            password: password.into(),
            mechanism: Mechanism::Scram(Hash::Sha256),
        }
    }

    /// Gives the time to log in again, if the session has an end.
    pub(super) async fn log_in(&self, line: &mut Line) -> io::Result<Option<Instant>> {
        let name = self.mechanism.name();
        let handshake = SaslHandshakeRequest::default().with_mechanism(name.into());
        match ResponseError::try_from_code(line.call(handshake, VERSION).await?.error_code) {
            None => {}
            Some(ResponseError::IllegalSaslState) => {
                return Err(refused("the broker takes no passwords"));
            }
            Some(_) => return Err(refused(format!("the broker does not offer {name}"))),
        }
        let began = Instant::now();
        let last = match self.mechanism {
            Mechanism::Plain => say(line, format!("\0{}\0{}", self.user, self.password)).await?,
            Mechanism::Scram(hash) => {
                let claim = Claim::new(hash, &self.user);
                let challenge = say(line, claim.greeting()).await?.auth_bytes;
                let answer = claim.answer(&challenge, &self.password);
                let (answer, expected) =
                    answer.ok_or_else(|| refused("the broker's challenge is unsound"))?;
                let last = say(line, answer).await?;
                if last.auth_bytes != expected {
                    return Err(refused("the broker did not prove that it knows the user"));
                }
                last
            }
        };
        let lifetime_ms = u64::try_from(last.session_lifetime_ms)
            .ok()
            .filter(|ms| *ms > 0);
        Ok(lifetime_ms.and_then(|ms| began.checked_add(Duration::from_millis(ms) / 4 * 3)))
    }
}

impl fmt::Debug for Sasl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "Sasl({:?}, {})",
            self.user,
            self.mechanism.name()
        )
    }
}

async fn say(line: &mut Line, message: String) -> io::Result<SaslAuthenticateResponse> {
    let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
    let response = line.call(request, VERSION).await?;
    match response.error_code {
        0 => Ok(response),
        _ => Err(refused(
            response
                .error_message
                .as_deref()
                .unwrap_or("it was refused"),
        )),
    }
}

fn refused(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, reason.into())
}
