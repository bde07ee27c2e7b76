//! The part of [`Config`] that governs access.

use std::path::PathBuf;
use std::time::Duration;

use crate::Config;

impl Config {
    /// Has every client log in, and denies what no ACL allows.
    pub fn authenticate(mut self, authenticate: bool) -> Self {
        self.authenticate = authenticate;
        self
    }

    /// Gives this password to the user `admin`, whom ACLs do not bind, and turns authentication on.
    pub fn admin_password(mut self, password: impl Into<String>) -> Self {
        self.admin_password = Some(password.into());
        self
    }

    /// Adds a user's name, or a certificate's subject, that ACLs do not bind.
    pub fn super_user(mut self, name: impl Into<String>) -> Self {
        self.super_users.push(name.into());
        self
    }

    /// How soon a connection must log in again. With zero, the default, it never has to.
    pub fn session_lifetime(mut self, lifetime: Duration) -> Self {
        self.session_lifetime = lifetime;
        self
    }

    /// Puts TLS on both ports, given the PEM files of a certificate chain and its key.
    pub fn tls(mut self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.tls = Some((certificate.into(), key.into()));
        self
    }

    /// Lets clients log in with a certificate from the authorities in this PEM file, and turns
    /// authentication on.
    pub fn tls_client_ca(mut self, authorities: impl Into<PathBuf>) -> Self {
        self.tls_client_ca = Some(authorities.into());
        self
    }

    /// Refuses a client that has no certificate, even if it has a password.
    pub fn tls_require_client_cert(mut self, require: bool) -> Self {
        self.tls_require_client_cert = require;
        self
    }

    /// Adds a name that the HTTP port answers to, besides `localhost` and those of the listeners.
    pub fn http_host(mut self, name: impl Into<String>) -> Self {
        self.http_hosts.push(name.into());
        self
    }

    pub(crate) fn authenticates(&self) -> bool {
        self.authenticate || self.admin_password.is_some() || self.tls_client_ca.is_some()
    }

    pub(crate) fn may_leave_loopback(&self) -> bool {
        self.allow_anonymous || self.authenticates()
    }
}
