//! Who is on the other end: TLS, passwords and a connection's login. What they may then do is in
//! `state::acl`.

mod login;
mod settings;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use lake_wire::scram::{Credential, Hash};
use tokio::sync::Semaphore;
use tracing::{info, warn};

pub(crate) use login::{Login, LoginError};
pub(crate) use tls::{Peer, Socket};

use crate::journal::Journal;
use crate::server::Endpoint;
use crate::state::{Entry, Principal, State};
use crate::task::blocking;
use crate::{Config, Error};

/// The user whom `--admin-password` makes, and whom ACLs never bind.
const ADMIN: &str = "admin";
/// How long a connection gets for its TLS handshake, and again to log in.
pub(crate) const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// Kafka's `connection.failed.authentication.delay.ms`.
pub(crate) const FAILURE_DELAY: Duration = Duration::from_millis(100);
/// How many passwords are hashed at a time, so that guessing cannot take every core.
const HASHING_THREADS: usize = 2;

/// A broker's settings for access.
pub(crate) struct Access {
    tls: Option<tokio_rustls::TlsAcceptor>,
    pub(crate) authenticates: bool,
    super_users: Vec<String>,
    /// Zero for no end.
    session_lifetime: Duration,
    /// The names that the HTTP port answers to.
    http_hosts: Vec<String>,
    hashing: Arc<Semaphore>,
}

impl Access {
    pub(crate) fn new(config: &Config) -> Result<Self, Error> {
        let is_unfit =
            |password: &String| password.is_empty() || password.contains(char::is_control);
        if config.admin_password.as_ref().is_some_and(is_unfit) {
            let reason = "it is empty, or holds a control character such as a line ending";
            return Err(Error::setting("--admin-password", reason));
        }
        let super_users = config.super_users.iter().map(|name| name.trim());
        let super_users = super_users.map(|name| name.strip_prefix("User:").unwrap_or(name));
        let urls = [
            Some(&config.listener_url),
            config.advertised_listener_url.as_ref(),
            config.http_listener_url.as_ref(),
        ];
        let own_hosts = urls
            .into_iter()
            .flatten()
            .flat_map(|url| url.parse::<Endpoint>());
        Ok(Self {
            tls: tls::acceptor(config)?,
            authenticates: config.authenticates(),
            super_users: super_users.chain([ADMIN]).map(Into::into).collect(),
            session_lifetime: config.session_lifetime,
            http_hosts: own_hosts
                .map(|endpoint| endpoint.host)
                .chain(config.http_hosts.iter().map(|host| host.trim().into()))
                .chain(["localhost".into()])
                .collect(),
            hashing: Arc::new(Semaphore::new(HASHING_THREADS)),
        })
    }

    /// Gives the administrator the configured password, and checks the settings against the log.
    pub(crate) async fn start(&self, config: &Config, journal: &Journal) -> Result<(), Error> {
        if let Some(password) = &config.admin_password {
            let stored = Hash::ALL.map(|hash| credential(&journal.state(), ADMIN, hash).0);
            let password = password.clone();
            let stale = blocking(move || {
                let stale = stored.iter().filter(|old| !old.fits(password.as_bytes()));
                Vec::from_iter(stale.map(|old| Credential::new(old.hash(), &password)))
            });
            let stale = stale.await;
            if !stale.is_empty() {
                let entries = stale.into_iter().map(|credential| Entry::SetCredential {
                    user: ADMIN.into(),
                    credential: credential.into(),
                });
                for outcome in journal.submit(entries).await? {
                    outcome?;
                }
                info!("set the password of the user {ADMIN}");
            }
        }
        let has_users = journal.state().users().names().next().is_some();
        if has_users && !self.authenticates && !config.allow_anonymous {
            let reason = "the log has users, and without this setting nobody would be asked to \
                          log in; pass it, or --allow-anonymous to accept that";
            return Err(Error::setting("--authenticate", reason));
        }
        if self.authenticates && !has_users && config.tls_client_ca.is_none() {
            warn!("nobody can log in yet; --admin-password makes the first user");
        }
        Ok(())
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Whether a password may be sent as it is: over TLS, or within this machine.
    pub(crate) fn is_private(&self, peer: SocketAddr) -> bool {
        self.has_tls() || peer.ip().to_canonical().is_loopback()
    }

    pub(crate) fn answers_to(&self, host: &str) -> bool {
        let mut hosts = self.http_hosts.iter();
        hosts.any(|known| known.eq_ignore_ascii_case(host))
    }

    pub(crate) fn principal(&self, name: &str, peer: SocketAddr) -> Principal {
        Principal {
            name: name.into(),
            host: peer.ip().to_canonical(),
            is_super: self.super_users.iter().any(|known| known == name),
        }
    }

    /// The user's number, if this is its password. It takes as long for a user who does not exist.
    pub(crate) async fn check_password(
        &self,
        journal: &Journal,
        user: &str,
        password: &[u8],
    ) -> Option<u64> {
        let turn = self.hashing.clone().acquire_owned().await.ok()?;
        let credentials = Hash::ALL.map(|hash| credential(&journal.state(), user, hash));
        let password = password.to_vec();
        blocking(move || {
            let _turn = turn;
            let mut credentials = credentials.into_iter();
            credentials
                .find(|(credential, _)| credential.fits(&password))?
                .1
        })
        .await
    }
}

/// A user's credential and number, or else a decoy.
fn credential(state: &State, name: &str, hash: Hash) -> (Credential, Option<u64>) {
    let user = state.users().get(name);
    match user.and_then(|user| Some((user.credentials.get(&hash)?, user.number))) {
        Some((credential, number)) => (credential.clone(), Some(number)),
        // Only those who have logged in are told the cluster's id.
        None => (
            Credential::decoy(hash, state.cluster_id().as_bytes(), name),
            None,
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_tls_only_loopback_may_send_a_password() {
        let access = Access::new(&Config::default()).unwrap();
        let peers = [
            "127.0.0.1:1",
            "[::1]:1",
            "[::ffff:127.0.0.1]:1",
            "192.0.2.1:1",
        ];
        let private = peers.map(|peer| access.is_private(peer.parse().unwrap()));
        assert_eq!(private, [true, true, true, false]);
    }
}
