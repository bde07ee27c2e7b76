//! SASL, sessions and users.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiVersionsRequest, MetadataResponse};
use lake_client::{Client, ClientConfig, Sasl};
use lake_wire::scram::{Claim, Hash};

use super::*;
use crate::support::{requests, wait_until};

const FAILED: i16 = ResponseError::SaslAuthenticationFailed.code();

/// Whether Metadata is answered, and the connection not closed.
fn is_served(connection: &mut Connection) -> bool {
    connection.send(12, &requests::metadata(&[]));
    connection.try_receive::<MetadataResponse>(12).is_some()
}

/// The broker's challenge, and the code that the answer gets.
fn scram(connection: &mut Connection, user: &str, password: &str) -> (String, i16) {
    assert_eq!(connection.handshake("SCRAM-SHA-512"), 0);
    let claim = Claim::new(Hash::Sha512, user);
    let challenge = connection.authenticate(claim.greeting()).auth_bytes;
    let (answer, _) = claim.answer(&challenge, password).unwrap();
    (
        String::from_utf8(challenge.into()).unwrap(),
        connection.authenticate(answer).error_code,
    )
}

#[test]
fn wrong_proof_closes_the_connection_and_tells_nothing_of_the_user() {
    let lake = secured(Lake::new());
    let salts = ["ana", "nobody", "nobody"].map(|user| {
        let mut connection = lake.cluster().connect();
        let (challenge, code) = scram(&mut connection, user, "wrong");
        assert_eq!(code, FAILED);
        assert!(!is_served(&mut connection));
        challenge.split_once(",s=").unwrap().1.to_owned()
    });
    assert_eq!((salts[0].len(), &salts[1]), (salts[1].len(), &salts[2]));
}

#[test]
fn second_handshake_logs_the_same_user_in_again() {
    let lake = secured(Lake::new());
    let mut connection = lake.cluster().connect();
    for _ in 0..2 {
        assert_eq!(scram(&mut connection, "ana", PASSWORD).1, 0);
        assert!(is_served(&mut connection));
    }
    assert_eq!(scram(&mut connection, "admin", PASSWORD).1, FAILED);
    assert!(connection.is_closed());
}

#[test]
fn nothing_is_served_before_a_login_is_whole() {
    let lake = secured(Lake::new());
    let connect = || lake.cluster().connect();
    let mut stranger = connect();
    assert_eq!(
        stranger
            .call(
                3,
                &ApiVersionsRequest::default()
                    .with_client_software_name(text("a"))
                    .with_client_software_version(text("1"))
            )
            .error_code,
        0
    );
    assert!(!is_served(&mut stranger));

    let mut halfway = connect_as(&lake, "ana");
    assert_eq!(halfway.handshake("PLAIN"), 0);
    assert!(!is_served(&mut halfway));

    let mut hasty = connect();
    let code = hasty.authenticate(format!("\0ana\0{PASSWORD}")).error_code;
    assert_eq!(code, ResponseError::IllegalSaslState.code());
    assert!(hasty.is_closed());

    assert_eq!(
        connect().handshake("GSSAPI"),
        ResponseError::UnsupportedSaslMechanism.code()
    );
    for message in [
        format!("admin\0ana\0{PASSWORD}"),
        "\0ana\0".into(),
        "ana".into(),
    ] {
        let mut connection = connect();
        connection.handshake("PLAIN");
        assert_eq!(connection.authenticate(message).error_code, FAILED);
    }

    let mut large = connect();
    large.write(&(1_u32 << 20).to_be_bytes());
    assert!(large.is_closed());
}

#[tokio::test(flavor = "multi_thread")]
async fn session_ends_unless_the_client_logs_in_again() {
    let lake = secured(Lake::new().flag("--session-lifetime", "1s"));
    let config = ClientConfig {
        sasl: Some(Sasl::new("admin", PASSWORD)),
        ..ClientConfig::default()
    };
    let client = Client::connect_with(lake.address(), config).await.unwrap();
    let mut lazy = lake.cluster().connect();
    assert_eq!(lazy.log_in("ana", PASSWORD).session_lifetime_ms, 1000);
    while is_served(&mut lazy) {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    // This call is never sent twice, so it fails if the broker hangs up.
    client.set_password("bo", PASSWORD).await.unwrap();
    wait_until("the log line", || {
        lake.log().contains("its session has ended")
    });
}

#[test]
fn users_and_acls_outlive_a_crash_and_no_password_is_stored() {
    let mut lake = secured(Lake::new());
    let generated = succeeded(run(&lake, "user set bo"));
    connect_as(&lake, "admin").grant_only(&[on_cluster(DESCRIBE)]);
    lake.kill();
    lake.start();
    assert_eq!(
        lake.cluster()
            .connect()
            .log_in("bo", generated.trim())
            .error_code,
        0
    );
    let users = succeeded(run(
        &lake,
        "user list --sasl-user ana --sasl-mechanism plain",
    ));
    let names = users
        .lines()
        .skip(1)
        .map(|line| line.split(' ').next().unwrap());
    assert_eq!(Vec::from_iter(names), ["admin", "ana", "bo"]);
    assert!(lake.terminate().success());
    let search = std::process::Command::new("grep")
        .args(["-rlF", PASSWORD, "."])
        .current_dir(lake.path(""))
        .output();
    assert_eq!(succeeded(search.unwrap()), "./password\n");

    let mut unguarded = lake.command();
    unguarded
        .env_remove("ADMIN_PASSWORD")
        .args(["broker", "--listener-url", "tcp://127.0.0.1:0"]);
    assert_fails(
        unguarded.output().unwrap(),
        "--authenticate: the log has users",
    );
}

#[test]
fn deleted_user_loses_its_connections_even_if_its_name_returns() {
    let lake = secured(Lake::new());
    let mut connection = connect_as(&lake, "ana");
    succeeded(run(&lake, "user delete ana"));
    assert_fails(run(&lake, "user delete ana"), "there is no user \"ana\"");
    add_user(&lake, "ana");
    assert!(!is_served(&mut connection));
}

#[test]
fn fetch_that_was_waiting_gives_a_deleted_user_nothing() {
    let lake = secured(Lake::new());
    succeeded(run(&lake, "topic create t"));
    let mut admin = connect_as(&lake, "admin");
    admin.grant_only(&[(TOPIC, "t", READ)]);
    let mut connection = connect_as(&lake, "ana");
    let fetch = crate::support::requests::fetch("t", &[(0, 0)])
        .with_min_bytes(1)
        .with_max_wait_ms(60_000);
    connection.send(11, &fetch);
    succeeded(run(&lake, "user delete ana"));
    admin.append("t", 0, &["secret"]);
    // If the broker saw the deletion first, it has closed the connection.
    let reply = connection.try_receive::<kafka_protocol::messages::FetchResponse>(11);
    assert!(reply.is_none_or(|reply| reply.responses[0].partitions[0].error_code != 0));
}

#[test]
fn commands_say_why_they_are_turned_away() {
    let lake = secured(Lake::new());
    assert_fails(
        run(&lake, "topic list --sasl-password wrong"),
        "wrong password",
    );
    assert_fails(
        run(&lake, "status --sasl-user ana"),
        "User:ana lacks the permission Describe on the cluster",
    );
    let mut anonymous = lake.command();
    anonymous
        .env_remove("SASL_USER")
        .env_remove("SASL_PASSWORD")
        .args(["topic", "list"]);
    assert_fails(anonymous.output().unwrap(), "needs a login");
}
