//! AlterUserScramCredentials, version 0. The client salts the password, and never sends it.

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
};
use lake_wire::scram::{Credential, Hash, ITERATIONS};
use tracing::info;

use crate::api::error::Verdict;
use crate::api::{Call, distinct, repeated};
use crate::state::{Entry, Guarded, Operation, Refusal};

const MAX_NAME_BYTES: usize = 255;
const MAX_SALT_BYTES: usize = 1024;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let allowed = call.demand(Operation::Alter, Guarded::Cluster).await;
    let deletions = request
        .deletions
        .iter()
        .map(|each| (each.name.clone(), deletion(each)));
    let upsertions = request
        .upsertions
        .iter()
        .map(|each| (each.name.clone(), upsertion(each)));
    let changes: Vec<_> = deletions.chain(upsertions).collect();
    let repeated = repeated(changes.iter().map(|(name, _)| name.clone()));
    let changes: Vec<_> = distinct(changes, |(name, _)| name.clone()).collect();
    let mut response = AlterUserScramCredentialsResponse::default();
    for (name, entry) in changes {
        let changed = match allowed.clone().and(entry) {
            Ok(_) if repeated.contains(&name) => Err(Refusal::RepeatedUser),
            Ok(entry) => call.node.journal.commit(entry).await,
            Err(refusal) => Err(refusal),
        };
        if changed.is_ok() {
            info!(
                "{} changed a credential of the user {:?}",
                call.sender(),
                name.as_str()
            );
        }
        response.results.push(
            AlterUserScramCredentialsResult::default()
                .with_user(name)
                .with_error_code(changed.code())
                .with_error_message(changed.message()),
        );
    }
    response
}

fn deletion(wanted: &ScramCredentialDeletion) -> Result<Entry, Refusal> {
    let (user, hash) = identify(&wanted.name, wanted.mechanism)?;
    Ok(Entry::RemoveCredential { user, hash })
}

fn upsertion(wanted: &ScramCredentialUpsertion) -> Result<Entry, Refusal> {
    let (user, hash) = identify(&wanted.name, wanted.mechanism)?;
    let iterations = wanted.iterations.max(0) as u32;
    if !ITERATIONS.contains(&iterations) {
        return Err(Refusal::BadCredential(
            "a credential takes 4,096 to 16,384 iterations",
        ));
    }
    if !(1..=MAX_SALT_BYTES).contains(&wanted.salt.len())
        || wanted.salted_password.len() != hash.size_bytes()
    {
        return Err(Refusal::BadCredential(
            "a salt takes 1 to 1,024 bytes, and a salted password as many as its hash",
        ));
    }
    let credential = Credential::from_salted(
        hash,
        wanted.salt.to_vec(),
        iterations,
        &wanted.salted_password,
    )
    .into();
    Ok(Entry::SetCredential { user, credential })
}

fn identify(name: &str, mechanism: i8) -> Result<(String, Hash), Refusal> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name == "*" || name.contains(char::is_control)
    {
        return Err(Refusal::BadCredential(
            "a user's name takes 1 to 255 bytes with no control characters, and is not *",
        ));
    }
    Ok((
        name.into(),
        Hash::from_code(mechanism).ok_or(Refusal::UnknownMechanism)?,
    ))
}
