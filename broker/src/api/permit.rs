//! What a request's principal may do. Each handler asks before it reads or changes anything.
//!
//! Without authentication there is no principal, and each question is one branch.

use uuid::Uuid;

use super::Call;
use crate::state::{Guarded, Operation, Refusal, State, Topic, TopicId};

impl Call<'_> {
    pub(super) fn may(&self, state: &State, operation: Operation, on: Guarded<'_>) -> bool {
        state
            .acls()
            .allows(self.principal.as_deref(), operation, on)
    }

    pub(super) fn check(
        &self,
        state: &State,
        operation: Operation,
        on: Guarded<'_>,
    ) -> Result<(), Refusal> {
        state.acls().check(self.principal.as_deref(), operation, on)
    }

    /// Like [`Call::check`], for a handler that does not hold the state. Clients do not retry a
    /// denial, so none comes of being behind the broker that took the ACL.
    pub(super) async fn demand(
        &self,
        operation: Operation,
        on: Guarded<'_>,
    ) -> Result<(), Refusal> {
        let journal = &self.node.journal;
        if self.principal.is_none() || self.may(&journal.state(), operation, on) {
            return Ok(());
        }
        let _ = journal.catch_up().await;
        self.check(&journal.state(), operation, on)
    }

    pub(super) fn may_see(&self, state: &State, topic: &str) -> bool {
        self.may(state, Operation::Describe, Guarded::Topic(topic))
    }

    /// The topic that a request names: by id in the versions that have one (KIP-516), or else by
    /// name. A denial tells neither whether the name exists, nor which name the id has.
    pub(super) fn topic<'s>(
        &self,
        state: &'s State,
        operation: Operation,
        name: &str,
        id: Option<Uuid>,
    ) -> Result<&'s Topic, Refusal> {
        let Some(id) = id else {
            self.check(state, operation, Guarded::Topic(name))?;
            return state.topic_named(name);
        };
        let topic = state.topic(TopicId(id))?;
        match &self.principal {
            Some(who) if !self.may(state, operation, Guarded::Topic(&topic.name)) => {
                let name = match self.may_see(state, &topic.name) {
                    true => topic.name.clone(),
                    false => id.to_string(),
                };
                Err(who.denied(operation, Guarded::Topic(&name)))
            }
            _ => Ok(topic),
        }
    }

    pub(super) fn check_creation(&self, state: &State, topic: &str) -> Result<(), Refusal> {
        match self.may(state, Operation::Create, Guarded::Cluster) {
            true => Ok(()),
            false => self.check(state, Operation::Create, Guarded::Topic(topic)),
        }
    }

    /// What the client may do with a resource, as Kafka's bit field, or else its mark for "not asked".
    pub(super) fn operations_if(&self, asked: bool, state: &State, on: Guarded<'_>) -> i32 {
        if !asked {
            return i32::MIN;
        }
        let applicable = match on {
            Guarded::Topic(_) => 0b0_1101_1111_1000,
            Guarded::Group(_) => 0b0_1101_0100_1000,
            Guarded::TransactionalId(_) => 0b0_0001_0001_0000,
            Guarded::Cluster => 0b1_1111_1010_0000,
        };
        let allowed = Operation::EACH
            .into_iter()
            .filter(|each| self.may(state, *each, on));
        applicable & allowed.map(|each| 1 << each as i32).sum::<i32>()
    }
}
