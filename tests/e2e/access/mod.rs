//! Logins, ACLs and the HTTP port's guards. TLS and outside clients are in the interop suite.

mod http;
mod login;
mod names;
mod rules;

use std::process::Output;

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{
    CreateAclsRequest, DeleteAclsRequest, SaslAuthenticateRequest, SaslAuthenticateResponse,
    SaslHandshakeRequest,
};

use crate::support::{Connection, Lake, text};

/// Every user's.
const PASSWORD: &str = "correct horse";

/// A resource's type and name, and an operation, by Kafka's numbers.
type Grant = (i8, &'static str, i8);

const TOPIC: i8 = 2;
const GROUP: i8 = 3;
const CLUSTER: i8 = 4;
const TRANSACTIONAL_ID: i8 = 5;

const READ: i8 = 3;
const WRITE: i8 = 4;
const CREATE: i8 = 5;
const DELETE: i8 = 6;
const ALTER: i8 = 7;
const DESCRIBE: i8 = 8;
const CLUSTER_ACTION: i8 = 9;
const DESCRIBE_CONFIGS: i8 = 10;
const ALTER_CONFIGS: i8 = 11;
const IDEMPOTENT_WRITE: i8 = 12;

/// Starts a broker with the users `admin` and `ana`. Its commands run as `admin`.
fn secured(lake: Lake) -> Lake {
    let lake = lake
        .env("ADMIN_PASSWORD", PASSWORD)
        .env("SASL_USER", "admin")
        .env("SASL_PASSWORD", PASSWORD)
        .started();
    add_user(&lake, "ana");
    lake
}

fn add_user(lake: &Lake, name: &str) {
    lake.write("password", format!("\u{feff}{PASSWORD}\r\n"));
    let password = std::fs::File::open(lake.path("password")).unwrap();
    let mut command = lake.command();
    command
        .args(["user", "set", name, "--password-stdin"])
        .stdin(password);
    succeeded(command.output().unwrap());
}

fn run(lake: &Lake, arguments: &str) -> Output {
    lake.command().args(arguments.split(' ')).output().unwrap()
}

#[track_caller]
fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_fails(output: Output, reason: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && said.contains(reason),
        "{output:?}"
    );
}

fn connect_as(lake: &Lake, user: &str) -> Connection {
    let mut connection = lake.cluster().connect();
    assert_eq!(connection.log_in(user, PASSWORD).error_code, 0);
    connection
}

impl Connection {
    fn handshake(&mut self, mechanism: &str) -> i16 {
        self.call(
            1,
            &SaslHandshakeRequest::default().with_mechanism(text(mechanism)),
        )
        .error_code
    }

    fn authenticate(&mut self, message: String) -> SaslAuthenticateResponse {
        self.call(
            2,
            &SaslAuthenticateRequest::default().with_auth_bytes(message.into()),
        )
    }

    fn log_in(&mut self, user: &str, password: &str) -> SaslAuthenticateResponse {
        assert_eq!(self.handshake("PLAIN"), 0);
        self.authenticate(format!("\0{user}\0{password}"))
    }

    /// Leaves `ana` with these permissions and no others.
    fn grant_only(&mut self, grants: &[Grant]) {
        let all = DeleteAclsFilter::default()
            .with_resource_type_filter(1)
            .with_resource_name_filter(None)
            .with_pattern_type_filter(1)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(1)
            .with_permission_type(1);
        let deleted = self.call(3, &DeleteAclsRequest::default().with_filters(vec![all]));
        assert_eq!(deleted.filter_results[0].error_code, 0);
        let created = self.call(3, &allow_ana(grants));
        assert!(
            created.results.iter().all(|one| one.error_code == 0),
            "{created:?}"
        );
    }
}

fn allow_ana(grants: &[Grant]) -> CreateAclsRequest {
    let creations = grants.iter().map(|&(resource_type, name, operation)| {
        AclCreation::default()
            .with_resource_type(resource_type)
            .with_resource_name(text(name))
            .with_resource_pattern_type(3)
            .with_principal(text("User:ana"))
            .with_host(text("*"))
            .with_operation(operation)
            .with_permission_type(3)
    });
    CreateAclsRequest::default().with_creations(creations.collect())
}

fn on_cluster(operation: i8) -> Grant {
    (CLUSTER, "kafka-cluster", operation)
}
