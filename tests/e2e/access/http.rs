//! The HTTP port's logins, permissions and guards against web pages.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

const AS_ADMIN: &str = "Authorization: Basic YWRtaW46Y29ycmVjdCBob3JzZQ==";
const AS_ANA: &str = "Authorization: Basic YW5hOmNvcnJlY3QgaG9yc2U=";
const WRONG_PASSWORD: &str = "Authorization: Basic YW5hOndyb25n";

/// The status and the body of the reply to a request such as `GET /subjects`.
pub(super) fn ask(lake: &Lake, request: &str, headers: &[&str], body: &str) -> (u16, String) {
    let banner = lake.banner();
    let address = banner
        .lines()
        .find_map(|line| line.split_once("http://"))
        .unwrap()
        .1;
    let mut socket = TcpStream::connect(address).unwrap();
    let headers = String::from_iter(headers.iter().map(|header| format!("{header}\r\n")));
    let message = format!(
        "{request} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    socket.write_all(message.as_bytes()).unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).unwrap();
    (
        reply[9..12].parse().unwrap(),
        reply.split_once("\r\n\r\n").unwrap().1.into(),
    )
}

#[test]
fn web_pages_are_refused_by_origin_and_by_host() {
    let lake = Lake::new()
        .flag("--http-hosts", "a.example,registry.example")
        .started();
    for (header, status) in [
        ("Host: localhost:8081", 200),
        ("Host: [::1]:8081", 200),
        ("Host: Registry.example", 200),
        ("Sec-Fetch-Site: none", 200),
        ("Host: rebound.example:8081", 403),
        ("Host: localhost.rebound.example", 403),
        ("Host: 127.0.0.1.rebound.example", 403),
        ("Origin: null", 403),
        ("Sec-Fetch-Site: cross-site", 403),
        ("Sec-Fetch-Site: same-site", 403),
    ] {
        assert_eq!(
            ask(&lake, "GET /subjects", &[header], "").0,
            status,
            "{header}"
        );
    }
}

#[test]
fn subjects_have_the_acls_of_their_topics() {
    let lake = secured(Lake::new());
    let schema = |name: &str, field: &str, refers_to: &[&str]| {
        let text = format!(
            r#"{{"type": "record", "name": "{name}", "fields": [{{"name": "f", "type": "{field}"}}]}}"#
        );
        let references = refers_to
            .iter()
            .map(|subject| serde_json::json!({"name": field, "subject": subject, "version": 1}));
        serde_json::json!({"schema": text, "references": Vec::from_iter(references)}).to_string()
    };
    let mine = schema("Mine", "Common", &["common"]);
    for (subject, body) in [
        ("common", &schema("Common", "int", &[])),
        ("mine-value", &mine),
        ("secret-value", &schema("Secret", "int", &[])),
    ] {
        let (status, reply) = ask(
            &lake,
            &format!("POST /subjects/{subject}/versions"),
            &[AS_ADMIN],
            body,
        );
        assert_eq!(status, 200, "{reply}");
    }
    for (request, headers, status) in [
        ("GET /health", &[][..], 200),
        ("GET /subjects", &[], 401),
        ("GET /metrics", &[], 401),
        ("GET /metrics", &[AS_ADMIN], 200),
        ("GET /subjects", &[WRONG_PASSWORD], 401),
        ("GET /unknown", &[AS_ADMIN], 404),
    ] {
        assert_eq!(ask(&lake, request, headers, "").0, status, "{request}");
    }

    let mut admin = connect_as(&lake, "admin");
    admin.grant_only(&[(TOPIC, "mine", WRITE)]);
    let as_ana = |request, body: &str| ask(&lake, request, &[AS_ANA], body);
    assert_eq!(as_ana("GET /subjects", "").1, r#"["common","mine-value"]"#);
    assert!(!as_ana("GET /schemas", "").1.contains("Secret"));
    assert_eq!(as_ana("GET /schemas/ids/2", "").0, 200);
    assert_eq!(as_ana("GET /subjects/common/versions/1", "").0, 200);
    assert_eq!(
        as_ana("POST /subjects/mine-value/versions", &mine).1,
        r#"{"id":2}"#
    );
    let (other, level) = (schema("Key", "int", &[]), r#"{"compatibility": "NONE"}"#);
    for (request, body) in [
        ("GET /schemas/ids/3", ""),
        ("GET /schemas/ids/3/subjects", ""),
        ("GET /subjects/secret-value/versions/1", ""),
        ("GET /config/secret-value", ""),
        ("POST /subjects/secret-value", &other),
        ("POST /compatibility/subjects/secret-value/versions", &other),
        ("POST /subjects/mine-value/versions", &other),
        ("POST /subjects/mine-key/versions", &other),
        ("DELETE /subjects/mine-value", ""),
        ("PUT /config/mine-value", level),
        ("PUT /config", level),
        ("GET /metrics", ""),
        ("GET /unknown", ""),
    ] {
        assert_eq!(as_ana(request, body).0, 403, "{request}");
    }

    admin.grant_only(&[(TOPIC, "mine", WRITE), (TOPIC, "mine", ALTER_CONFIGS)]);
    assert_eq!(as_ana("GET /health", "").0, 200);
    let prying = schema("Key", "Secret", &["secret-value"]);
    assert_eq!(as_ana("POST /subjects/mine-key/versions", &prying).0, 403);
    assert_eq!(as_ana("POST /subjects/mine-key/versions", &other).0, 200);
    assert_eq!(as_ana("PUT /config/mine-value", level).0, 200);
}
