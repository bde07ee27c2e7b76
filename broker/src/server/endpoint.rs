//! A host and a port.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Endpoint {
    /// An IPv6 address stands here without its brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let address = url
            .strip_prefix("tcp://")
            .unwrap_or(url)
            .trim_end_matches('/');
        let parsed = address.rsplit_once(':').and_then(|(host, port)| {
            let host = host.trim_start_matches('[').trim_end_matches(']');
            let sound = !host.is_empty() && !host.contains('/');
            Some(Self {
                host: sound.then_some(host)?.into(),
                port: port.parse().ok()?,
            })
        });
        parsed.ok_or_else(|| format!("{url:?} is not of the form tcp://host:port"))
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self {
            host: address.ip().to_canonical().to_string(),
            port: address.port(),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(formatter, "[{}]:{}", self.host, self.port),
            false => write!(formatter, "{}:{}", self.host, self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_with_or_without_scheme_and_slash() {
        for (url, shown) in [
            ("tcp://[::]:9092/", "[::]:9092"),
            ("localhost:0", "localhost:0"),
        ] {
            assert_eq!(url.parse::<Endpoint>().unwrap().to_string(), shown);
        }
        for url in [
            "tcp://localhost",
            "http://localhost:1",
            ":9092",
            "tcp://a:70000",
        ] {
            assert!(url.parse::<Endpoint>().is_err(), "{url}");
        }
    }
}
