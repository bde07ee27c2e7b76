//! The APIs that manage topics and configs.

pub(super) mod alter_configs;
pub(super) mod create_partitions;
pub(super) mod create_topics;
pub(super) mod delete_records;
pub(super) mod delete_topics;
pub(super) mod describe_configs;
pub(super) mod incremental_alter_configs;
pub(super) mod list_config_resources;
mod resource;

use kafka_protocol::messages::BrokerId;

use crate::state::{Refusal, Roster};

/// Checks the replicas that a client chose for one partition. They bind nothing, since every broker
/// serves every partition.
fn check_replicas(roster: &Roster, replicas: &[BrokerId]) -> Result<(), Refusal> {
    let named = roster.ids().filter(|id| replicas.contains(&BrokerId(*id)));
    match !replicas.is_empty() && named.count() == replicas.len() {
        true => Ok(()),
        false => Err(Refusal::InvalidAssignment(
            "a partition's replicas must be live brokers, each named once",
        )),
    }
}

fn named_twice(what: &str) -> Refusal {
    Refusal::InvalidRequest(format!("Duplicate {what} in the request."))
}
