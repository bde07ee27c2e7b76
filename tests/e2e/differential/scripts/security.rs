//! Logins, ACLs and users, as brokers without authentication answer them.

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::*;

use crate::differential::session::Session;
use crate::support::text;

pub(crate) fn sasl_handshake(session: &mut Session) {
    session.step(
        "plain",
        &SaslHandshakeRequest::default().with_mechanism(text("PLAIN")),
    );
}

pub(crate) fn sasl_authenticate(session: &mut Session) {
    session.step(
        "no handshake",
        &SaslAuthenticateRequest::default().with_auth_bytes("\0a\0b".into()),
    );
}

pub(crate) fn create_acls(session: &mut Session) {
    let acl = AclCreation::default()
        .with_resource_type(2)
        .with_resource_name(text("t"))
        .with_principal(text("User:a"))
        .with_host(text("*"))
        .with_operation(3)
        .with_permission_type(3);
    session.step(
        "one",
        &CreateAclsRequest::default().with_creations(vec![acl]),
    );
}

pub(crate) fn describe_acls(session: &mut Session) {
    let all = DescribeAclsRequest::default()
        .with_resource_type_filter(1)
        .with_operation(1)
        .with_permission_type(1);
    session.step("any", &all);
}

pub(crate) fn delete_acls(session: &mut Session) {
    let all = DeleteAclsFilter::default()
        .with_resource_type_filter(1)
        .with_operation(1)
        .with_permission_type(1);
    session.step("any", &DeleteAclsRequest::default().with_filters(vec![all]));
}

pub(crate) fn alter_user_scram_credentials(session: &mut Session) {
    let user = session.name("ana");
    let delete = |mechanism| {
        let deletion = ScramCredentialDeletion::default()
            .with_name(text(&user))
            .with_mechanism(mechanism);
        AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion])
    };
    session.step("unknown user", &delete(1));
    session.step("empty name", &upsert("", 1, 4096));
    session.step("unknown mechanism", &upsert(&user, 9, 4096));
    session.step("few iterations", &upsert(&user, 1, 4095));
    session.step("many iterations", &upsert(&user, 1, 16_385));
    session.step("created", &upsert(&user, 1, 4096));
    session.step(
        "twice",
        &delete(1).with_upsertions(upsert(&user, 1, 4096).upsertions),
    );
    session.step("other mechanism", &delete(2));
    session.step("deleted", &delete(1));
}

pub(crate) fn describe_user_scram_credentials(session: &mut Session) {
    let (user, absent) = (session.name("bo"), session.name("absent"));
    session.connection.call(0, &upsert(&user, 1, 5000));
    session.settle();
    for (step, names) in [
        ("known", &[&user][..]),
        ("unknown", &[&absent]),
        ("twice", &[&user, &user]),
    ] {
        let names = names
            .iter()
            .map(|name| UserName::default().with_name(text(name)));
        session.step(
            step,
            &DescribeUserScramCredentialsRequest::default().with_users(Some(names.collect())),
        );
    }
}

fn upsert(user: &str, mechanism: i8, iterations: i32) -> AlterUserScramCredentialsRequest {
    let upsertion = ScramCredentialUpsertion::default()
        .with_name(text(user))
        .with_mechanism(mechanism)
        .with_iterations(iterations)
        .with_salt("salt".into())
        .with_salted_password(vec![7; 32].into());
    AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion])
}
