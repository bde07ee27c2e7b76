//! The settings of `lake broker` for TLS and authentication.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use lake_broker::Config;

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub(crate) struct AccessArgs {
    /// Have every client log in, and deny what no ACL allows
    #[arg(long, env, value_parser = BoolishValueParser::new())]
    authenticate: bool,

    /// Give this password to the super user `admin`; implies --authenticate
    #[arg(long, env, hide_env_values = true, value_name = "PASSWORD")]
    admin_password: Option<String>,

    /// More users or certificate subjects that ACLs do not bind, with semicolons between
    #[arg(long, env, value_name = "NAMES", value_delimiter = ';')]
    super_users: Vec<String>,

    /// How soon a connection must log in again; 0 is never
    #[arg(long, env, value_name = "DURATION", default_value = "0s")]
    session_lifetime: humantime::Duration,

    /// The broker's certificate chain in PEM, which puts TLS on both ports
    #[arg(long, env, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// Its private key in PEM
    #[arg(long, env, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// The authorities whose certificates clients may log in with; implies --authenticate
    #[arg(long, env, value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,

    /// Refuse a client that has no certificate, even if it has a password
    #[arg(long, env, value_parser = BoolishValueParser::new())]
    tls_require_client_cert: bool,

    /// More host names that the HTTP port answers to, with commas between
    #[arg(long, env, value_name = "NAMES", value_delimiter = ',')]
    http_hosts: Vec<String>,
}

impl AccessArgs {
    pub(crate) fn apply(self, config: Config) -> Config {
        let mut config = config
            .authenticate(self.authenticate)
            .session_lifetime(self.session_lifetime.into())
            .tls_require_client_cert(self.tls_require_client_cert);
        if let Some(password) = self.admin_password {
            config = config.admin_password(password);
        }
        if let Some((certificate, key)) = self.tls_cert.zip(self.tls_key) {
            config = config.tls(certificate, key);
        }
        if let Some(authorities) = self.tls_client_ca {
            config = config.tls_client_ca(authorities);
        }
        config = self
            .super_users
            .into_iter()
            .fold(config, Config::super_user);
        self.http_hosts.into_iter().fold(config, Config::http_host)
    }
}
