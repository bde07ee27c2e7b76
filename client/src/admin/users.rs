//! Users and their passwords, by Kafka's SCRAM admin APIs.

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest,
};
use lake_wire::scram::{DEFAULT_ITERATIONS, Hash, Mechanism, random_text};
use serde::Serialize;

use crate::error::{check_explained, only};
use crate::protocol::text;
use crate::{Client, Error, ErrorCode, Result};

/// A user who has a password.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct UserInfo {
    /// Its name, which an ACL gives as `User:NAME`.
    pub name: String,
    /// The SCRAM mechanisms that it has a credential for.
    pub mechanisms: Vec<&'static str>,
}

impl Client {
    /// Every user, by name.
    pub async fn users(&self) -> Result<Vec<UserInfo>> {
        let request = DescribeUserScramCredentialsRequest::default().with_users(None);
        let response = self.retry(|| self.ask_any(&request)).await?;
        check_explained(response.error_code, &response.error_message)?;
        let users = response.results.iter().map(|user| {
            let hashes = user
                .credential_infos
                .iter()
                .filter_map(|each| Hash::from_code(each.mechanism));
            UserInfo {
                name: user.user.to_string(),
                mechanisms: hashes.map(|hash| Mechanism::Scram(hash).name()).collect(),
            }
        });
        let mut users: Vec<_> = users.collect();
        users.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(users)
    }

    /// Creates a user or changes its password, for both SCRAM mechanisms. Only hashes are sent.
    pub async fn set_password(&self, user: &str, password: &str) -> Result<()> {
        // Kafka takes one change of a user in a request.
        for hash in Hash::ALL {
            let salt = random_text();
            let salted =
                hash.salt_password(password.as_bytes(), salt.as_bytes(), DEFAULT_ITERATIONS);
            let upsertion = ScramCredentialUpsertion::default()
                .with_name(text(user))
                .with_mechanism(hash.code())
                .with_iterations(DEFAULT_ITERATIONS as i32)
                .with_salt(salt.into())
                .with_salted_password(salted.into());
            self.alter_user(
                AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion]),
            )
            .await?;
        }
        Ok(())
    }

    /// Deletes a user's credentials. Its ACLs stay.
    pub async fn delete_user(&self, user: &str) -> Result<()> {
        let mut outcome = Err(Error::UnknownUser(user.to_owned()));
        for hash in Hash::ALL {
            let deletion = ScramCredentialDeletion::default()
                .with_name(text(user))
                .with_mechanism(hash.code());
            let request =
                AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion]);
            match self.alter_user(request).await {
                Err(error) if error.code() == Some(ErrorCode::ResourceNotFound) => {}
                deleted => outcome = Ok(deleted?),
            }
        }
        outcome
    }

    async fn alter_user(&self, request: AlterUserScramCredentialsRequest) -> Result<()> {
        let result = only(self.ask_any(&request).await?.results)?;
        check_explained(result.error_code, &result.error_message)
    }
}
