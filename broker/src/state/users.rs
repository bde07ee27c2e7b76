//! The users who can log in with a password.

use std::collections::BTreeMap;

use lake_wire::scram::{Credential, Hash};
use serde::{Deserialize, Serialize};

use super::Refusal;

const MAX_USERS: usize = 100_000;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Users {
    by_name: BTreeMap<String, User>,
    created: u64,
}

/// A user exists while it has a credential.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct User {
    /// Tells it from an earlier user of the same name.
    pub(crate) number: u64,
    pub(crate) credentials: BTreeMap<Hash, Credential>,
}

impl Users {
    pub(crate) fn get(&self, name: &str) -> Option<&User> {
        self.by_name.get(name)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    pub(super) fn set(&mut self, name: String, credential: Credential) -> Result<(), Refusal> {
        if self.by_name.len() >= MAX_USERS && self.get(&name).is_none() {
            return Err(Refusal::PolicyViolation(
                "a cluster holds at most 100,000 users",
            ));
        }
        let user = self.by_name.entry(name).or_insert_with(|| {
            self.created += 1;
            User {
                number: self.created,
                credentials: BTreeMap::new(),
            }
        });
        user.credentials.insert(credential.hash(), credential);
        Ok(())
    }

    pub(super) fn remove(&mut self, name: &str, hash: Hash) -> Result<(), Refusal> {
        let user = self
            .by_name
            .get_mut(name)
            .ok_or(Refusal::UnknownCredential)?;
        user.credentials
            .remove(&hash)
            .ok_or(Refusal::UnknownCredential)?;
        if user.credentials.is_empty() {
            self.by_name.remove(name);
        }
        Ok(())
    }
}
