//! The arguments that every client command shares: where the broker is, and how to log in.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use lake_client::{Client, ClientConfig, Error, Mechanism, Sasl, Tls};

const LOGIN: &str = "TLS and login";

#[derive(clap::Args)]
pub(crate) struct BrokerArgs {
    /// The broker, as host:port or tcp://host:port; or several, with commas between
    /// [default: ADVERTISED_LISTENER_URL, else LISTENER_URL, else localhost:9092]
    #[arg(long, short, env = "BROKER", global = true, value_name = "ADDRESS")]
    #[arg(alias = "bootstrap-server", display_order = 100)]
    broker: Option<String>,

    /// Use TLS, and trust the system's authorities
    #[arg(long, env = "BROKER_TLS", global = true, help_heading = LOGIN, value_parser = BoolishValueParser::new())]
    tls: bool,

    /// Use TLS, and trust the authorities in this PEM file
    #[arg(long, env, global = true, help_heading = LOGIN, value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// Use TLS, and log in with this certificate
    #[arg(long, env, global = true, help_heading = LOGIN, value_name = "FILE")]
    tls_client_cert: Option<PathBuf>,

    /// The certificate's private key [default: in the same file]
    #[arg(long, env, global = true, help_heading = LOGIN, value_name = "FILE")]
    tls_client_key: Option<PathBuf>,

    /// Log in as this user
    #[arg(long, env, global = true, help_heading = LOGIN, value_name = "NAME")]
    sasl_user: Option<String>,

    /// The user's password; the variable keeps it out of process listings
    #[arg(long, env, global = true, help_heading = LOGIN, value_name = "PASSWORD", hide_env_values = true)]
    sasl_password: Option<String>,

    /// SCRAM-SHA-256, SCRAM-SHA-512 or PLAIN
    #[arg(long, env, global = true, help_heading = LOGIN, value_name = "NAME", default_value = "SCRAM-SHA-256")]
    sasl_mechanism: Mechanism,
}

impl BrokerArgs {
    pub(crate) async fn connect(&self) -> lake_client::Result<Client> {
        super::terminal::show_warnings();
        let [advertised, listener] =
            ["ADVERTISED_LISTENER_URL", "LISTENER_URL"].map(|name| std::env::var(name).ok());
        let mut given = [&self.broker, &advertised, &listener].into_iter().flatten();
        let address = given.find(|address| !address.is_empty());
        let config = ClientConfig {
            tls: self.tls(),
            sasl: self.sasl()?,
            ..ClientConfig::default()
        };
        Client::connect_with(address.map_or("localhost:9092", String::as_str), config).await
    }

    fn tls(&self) -> Option<Tls> {
        let identity = self.tls_client_cert.clone().map(|certificate| {
            let key = self.tls_client_key.as_ref().unwrap_or(&certificate).clone();
            (certificate, key)
        });
        let ca = self.tls_ca.clone();
        (self.tls || ca.is_some() || identity.is_some()).then_some(Tls { ca, identity })
    }

    fn sasl(&self) -> lake_client::Result<Option<Sasl>> {
        match (self.sasl_user.clone(), self.sasl_password.clone()) {
            (Some(user), Some(password)) => Ok(Some(Sasl {
                user,
                password,
                mechanism: self.sasl_mechanism,
            })),
            (None, None) => Ok(None),
            _ => Err(Error::Access(
                "a login needs both SASL_USER and SASL_PASSWORD, or their flags".into(),
            )),
        }
    }
}
