//! TLS for both ports, and the name in a client's certificate.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use lake_wire::pem;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::server::WebPkiClientVerifier;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::{Access, LOGIN_TIMEOUT};
use crate::state::Principal;
use crate::{Config, Error};

/// A connection, with TLS on the right. What is written to it must be flushed.
pub(crate) type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// The other end of a [`Socket`].
pub(crate) struct Peer {
    pub(crate) address: SocketAddr,
    /// The subject of the certificate that it has proved to hold.
    pub(crate) certified: Option<Principal>,
}

impl Access {
    /// Shakes hands, if the broker has TLS.
    pub(crate) async fn secure(&self, socket: TcpStream) -> io::Result<(Socket, Peer)> {
        let address = socket.peer_addr()?;
        let mut peer = Peer {
            address,
            certified: None,
        };
        let Some(acceptor) = &self.tls else {
            return Ok((Either::Left(socket), peer));
        };
        let stream = timeout(LOGIN_TIMEOUT, Box::pin(acceptor.accept(socket))).await??;
        if let Some([own, ..]) = stream.get_ref().1.peer_certificates() {
            let certificate = Certificate::from_der(own).map_err(io::Error::other)?;
            let subject = certificate.tbs_certificate.subject.to_string();
            peer.certified = (!subject.is_empty()).then(|| self.principal(&subject, address));
        }
        Ok((Either::Right(Box::new(stream)), peer))
    }
}

pub(super) fn acceptor(config: &Config) -> Result<Option<TlsAcceptor>, Error> {
    let blame = |setting| move |reason: String| Error::setting(setting, reason);
    if config.tls_require_client_cert && config.tls_client_ca.is_none() {
        return Err(Error::setting(
            "--tls-require-client-cert",
            "it needs --tls-client-ca",
        ));
    }
    let Some((certificate, key)) = &config.tls else {
        return match config.tls_client_ca {
            Some(_) => Err(Error::setting(
                "--tls-client-ca",
                "it needs --tls-cert and --tls-key",
            )),
            None => Ok(None),
        };
    };
    let provider = Arc::new(aws_lc_rs::default_provider());
    let clients = match &config.tls_client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let roots = pem::roots(path).map_err(blame("--tls-client-ca"))?;
            let mut verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
            if !config.tls_require_client_cert {
                verifier = verifier.allow_unauthenticated();
            }
            verifier
                .build()
                .map_err(|error| Error::setting("--tls-client-ca", error))?
        }
    };
    let chain = pem::certificates(certificate).map_err(blame("--tls-cert"))?;
    let private = pem::key(key).map_err(blame("--tls-key"))?;
    let server = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| {
            builder
                .with_client_cert_verifier(clients)
                .with_single_cert(chain, private)
        })
        .map_err(|error| {
            let (key, certificate) = (key.display(), certificate.display());
            Error::setting(
                "--tls-key",
                format!("{key} cannot serve {certificate}: {error}"),
            )
        })?;
    Ok(Some(Arc::new(server).into()))
}
