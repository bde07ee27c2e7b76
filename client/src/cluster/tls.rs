//! TLS to a broker. Its certificate and its name are always checked.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use lake_wire::pem;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

pub(super) type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// The PEM files for TLS, which are read when the client connects.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// The authorities that vouch for brokers. The default is the system's.
    pub ca: Option<PathBuf>,
    /// The client's own certificate chain, and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    pub(super) fn load(&self) -> Result<Arc<ClientConfig>, String> {
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        let builder = match &self.ca {
            Some(path) => builder.with_root_certificates(pem::roots(path)?),
            None => builder
                .with_platform_verifier()
                .map_err(|error| format!("cannot use the system's authorities for TLS: {error}"))?,
        };
        let config = match &self.identity {
            Some((certificate, key)) => builder
                .with_client_auth_cert(pem::certificates(certificate)?, pem::key(key)?)
                .map_err(|error| {
                    format!(
                        "{} cannot serve {}: {error}",
                        key.display(),
                        certificate.display()
                    )
                })?,
            None => builder.with_no_client_auth(),
        };
        Ok(config.into())
    }
}

/// Shakes hands with the broker at `address`, if there is a `config`.
pub(super) async fn secure(
    socket: TcpStream,
    address: &str,
    config: Option<Arc<ClientConfig>>,
) -> io::Result<Socket> {
    let Some(config) = config else {
        return Ok(Either::Left(socket));
    };
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())
        .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
    let stream = Box::pin(TlsConnector::from(config).connect(name, socket)).await?;
    Ok(Either::Right(Box::new(stream)))
}
