//! Broker addresses as people write them.

use crate::{Error, Result};

const DEFAULT_PORT: u16 = 9092;

/// Reads a list such as `tcp://a:9092,b`, and gives each entry as `host:port`.
pub(super) fn parse_list(list: &str) -> Result<Vec<String>> {
    list.split(',')
        .map(|entry| parse(entry.trim()).ok_or_else(|| Error::Address(entry.to_owned())))
        .collect()
}

/// Joins a host and a port, with brackets around an IPv6 host.
pub(crate) fn join(host: &str, port: i32) -> String {
    if host.contains(':') && !host.starts_with('[') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

fn parse(entry: &str) -> Option<String> {
    let bare = match entry.split_once("://") {
        Some(("tcp" | "PLAINTEXT", rest)) => rest.trim_end_matches('/'),
        Some(_) => return None,
        None => entry,
    };
    let (host, port) = match bare.rsplit_once(':') {
        Some((host, port)) if !bare.ends_with(']') => (host, port.parse().ok()?),
        _ if bare.is_empty() => return None,
        _ => (bare, DEFAULT_PORT),
    };
    // Kafka's scripts take `:9092`.
    let host = if host.is_empty() { "localhost" } else { host };
    Some(join(host, port.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_host_and_port() {
        let list = "a:1, tcp://b:2/,c,:3,[::1]:4,tcp://[::1]";
        let expected = [
            "a:1",
            "b:2",
            "c:9092",
            "localhost:3",
            "[::1]:4",
            "[::1]:9092",
        ];
        assert_eq!(parse_list(list).unwrap(), expected);
    }

    #[test]
    fn other_schemes_and_bad_ports_are_refused() {
        for text in ["http://a:1", "a:port", "a:70000", "", "a,"] {
            assert!(matches!(parse_list(text), Err(Error::Address(_))), "{text}");
        }
    }
}
