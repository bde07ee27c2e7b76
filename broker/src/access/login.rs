//! One connection's way through SASL, for the first time or again (KIP-368). Any failure is final.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lake_wire::scram::{Challenge, Greeting, Mechanism};
use parking_lot::Mutex;

use super::{FAILURE_DELAY, Peer, credential};
use crate::node::Node;
use crate::state::{Principal, State};

pub(crate) struct Login {
    peer: SocketAddr,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    principal: Option<Arc<Principal>>,
    /// Unset while the principal is a certificate's.
    session: Option<Session>,
    stage: Stage,
    /// After version 0 of the handshake, SASL's messages come with no header of Kafka's.
    bare: bool,
}

#[derive(Clone, Copy)]
struct Session {
    user_number: u64,
    mechanism: Mechanism,
    ends_at: Option<Instant>,
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    Chosen(Mechanism),
    Challenged(Box<Challenge>),
    Failed(LoginError),
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum LoginError {
    #[error("it must log in first")]
    Needed,
    #[error("its session has ended, and it did not log in again")]
    Expired,
    #[error("its user was deleted")]
    UserDeleted,
    #[error("SASL's messages came out of turn")]
    OutOfTurn,
    #[error("the mechanisms are SCRAM-SHA-256, SCRAM-SHA-512 and, over TLS or loopback, PLAIN")]
    Mechanism,
    #[error("Authentication failed: the SASL message is malformed")]
    Malformed,
    #[error("Authentication failed: wrong password, or no user {0:?}")]
    Wrong(String),
    #[error("Authentication failed: a connection must keep its user and its mechanism")]
    Changed,
}

/// The broker's next message and, once the client has logged in, for how long. Zero is for ever.
pub(crate) type Step = (String, Duration);

impl Login {
    pub(crate) fn new(peer: Peer) -> Self {
        let progress = Progress {
            principal: peer.certified.map(Arc::new),
            ..Progress::default()
        };
        Self {
            peer: peer.address,
            progress: Mutex::new(progress),
        }
    }

    /// Whether the client has ever said who it is.
    pub(crate) fn is_known(&self) -> bool {
        self.progress.lock().principal.is_some()
    }

    /// Whether the client has logged in with a password.
    pub(crate) fn has_session(&self) -> bool {
        self.progress.lock().session.is_some()
    }

    /// Whether no exchange is under way.
    pub(crate) fn is_idle(&self) -> bool {
        matches!(self.progress.lock().stage, Stage::Idle)
    }

    pub(crate) fn awaits_bare_message(&self) -> bool {
        self.progress.lock().bare
    }

    /// Why the connection must close, if it must.
    pub(crate) fn failure(&self) -> Option<LoginError> {
        match &self.progress.lock().stage {
            Stage::Failed(error) => Some(error.clone()),
            _ => None,
        }
    }

    /// On whose behalf a request is made now.
    pub(crate) fn principal(&self, state: &State) -> Result<Arc<Principal>, LoginError> {
        let progress = self.progress.lock();
        let (Some(principal), Stage::Idle) = (&progress.principal, &progress.stage) else {
            return Err(LoginError::Needed);
        };
        if let Some(session) = progress.session {
            if session.ends_at.is_some_and(|end| end < Instant::now()) {
                return Err(LoginError::Expired);
            }
            if state.users().get(&principal.name).map(|user| user.number)
                != Some(session.user_number)
            {
                return Err(LoginError::UserDeleted);
            }
        }
        Ok(principal.clone())
    }

    pub(crate) fn mechanisms(&self, node: &Node) -> impl Iterator<Item = Mechanism> {
        let is_private = node.access.is_private(self.peer);
        Mechanism::ALL
            .into_iter()
            .filter(move |mechanism| is_private || *mechanism != Mechanism::Plain)
    }

    /// Begins an exchange.
    pub(crate) fn choose(&self, node: &Node, name: &str, bare: bool) -> Result<(), LoginError> {
        let mut progress = self.progress.lock();
        let chosen = match progress.stage {
            Stage::Idle => self
                .mechanisms(node)
                .find(|known| known.name() == name)
                .ok_or(LoginError::Mechanism),
            _ => Err(LoginError::OutOfTurn),
        };
        progress.stage = chosen.clone().map_or_else(Stage::Failed, Stage::Chosen);
        progress.bare = bare;
        chosen.map(drop)
    }

    /// Takes the client's next message.
    pub(crate) async fn step(&self, node: &Node, message: &[u8]) -> Result<Step, LoginError> {
        // Whatever cuts this short leaves the connection without a login.
        let stage = std::mem::replace(
            &mut self.progress.lock().stage,
            Stage::Failed(LoginError::OutOfTurn),
        );
        let step = self.advance(node, stage, message).await;
        if let Err(error) = &step {
            self.progress.lock().stage = Stage::Failed(error.clone());
            tokio::time::sleep(FAILURE_DELAY).await;
        }
        step
    }

    async fn advance(&self, node: &Node, stage: Stage, message: &[u8]) -> Result<Step, LoginError> {
        let wrong = |user: &str| LoginError::Wrong(format!("{user:.100}"));
        if let Stage::Chosen(_) = stage {
            // Another broker may have just made the user. While the store is down, the known ones serve.
            let _ = node.journal.catch_up().await;
        }
        match stage {
            Stage::Chosen(Mechanism::Plain) => {
                let (user, password) = read_plain(message).ok_or(LoginError::Malformed)?;
                let number = node
                    .access
                    .check_password(&node.journal, user, password.as_bytes())
                    .await;
                let lifetime = self.admit(
                    node,
                    user,
                    number.ok_or_else(|| wrong(user))?,
                    Mechanism::Plain,
                )?;
                Ok((String::new(), lifetime))
            }
            Stage::Chosen(Mechanism::Scram(hash)) => {
                let greeting = Greeting::read(message).ok_or(LoginError::Malformed)?;
                let (credential, _) = credential(&node.journal.state(), &greeting.user, hash);
                let challenge = greeting.challenge(credential);
                let reply = challenge.message().into();
                self.progress.lock().stage = Stage::Challenged(challenge.into());
                Ok((reply, Duration::ZERO))
            }
            Stage::Challenged(challenge) => {
                let (user, hash) = (challenge.user(), challenge.credential().hash());
                let (current, number) = credential(&node.journal.state(), user, hash);
                let number = number.filter(|_| current == *challenge.credential());
                let (reply, number) = challenge
                    .verify(message)
                    .zip(number)
                    .ok_or_else(|| wrong(user))?;
                Ok((
                    reply,
                    self.admit(node, user, number, Mechanism::Scram(hash))?,
                ))
            }
            Stage::Idle | Stage::Failed(_) => Err(LoginError::OutOfTurn),
        }
    }

    fn admit(
        &self,
        node: &Node,
        user: &str,
        user_number: u64,
        mechanism: Mechanism,
    ) -> Result<Duration, LoginError> {
        let mut progress = self.progress.lock();
        if let Some((session, principal)) = progress.session.zip(progress.principal.as_ref())
            && (session.mechanism != mechanism || principal.name != user)
        {
            return Err(LoginError::Changed);
        }
        let lifetime = node.access.session_lifetime;
        let ends_at = Instant::now()
            .checked_add(lifetime)
            .filter(|_| !lifetime.is_zero());
        *progress = Progress {
            principal: Some(node.access.principal(user, self.peer).into()),
            session: Some(Session {
                user_number,
                mechanism,
                ends_at,
            }),
            ..Progress::default()
        };
        Ok(lifetime)
    }
}

/// The user and the password of a PLAIN message (RFC 4616) that asks to act as no other user.
fn read_plain(message: &[u8]) -> Option<(&str, &str)> {
    let (acting_as, rest) = str::from_utf8(message).ok()?.split_once('\0')?;
    let (user, password) = rest.split_once('\0')?;
    (!password.is_empty() && (acting_as.is_empty() || acting_as == user))
        .then_some((user, password))
}
