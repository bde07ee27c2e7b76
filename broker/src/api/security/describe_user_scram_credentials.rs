//! DescribeUserScramCredentials, version 0.

use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};

use crate::api::error::Verdict;
use crate::api::{Call, distinct, repeated, text};
use crate::state::{Guarded, Operation, Refusal};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let response = DescribeUserScramCredentialsResponse::default();
    let state = call.node.journal.state();
    if let Err(refusal) = call.check(&state, Operation::Describe, Guarded::Cluster) {
        return response
            .with_error_code(refusal.code())
            .with_error_message(refusal.message());
    }
    let mut names = Vec::from_iter(
        request
            .users
            .iter()
            .flatten()
            .map(|user| user.name.as_str()),
    );
    if names.is_empty() {
        names.extend(state.users().names());
    }
    let repeated = repeated(names.iter().copied());
    let results = distinct(names, |name| *name).map(|name| {
        let user = match repeated.contains(name) {
            true => Err(Refusal::RepeatedUser),
            false => state.users().get(name).ok_or(Refusal::UnknownCredential),
        };
        let credentials = user.iter().flat_map(|user| user.credentials.values());
        let credentials = credentials.map(|credential| {
            CredentialInfo::default()
                .with_mechanism(credential.hash().code())
                .with_iterations(credential.iterations() as i32)
        });
        DescribeUserScramCredentialsResult::default()
            .with_user(text(name))
            .with_error_code(user.code())
            .with_error_message(user.message().or(Some(text(""))))
            .with_credential_infos(credentials.collect())
    });
    response.with_results(results.collect())
}
