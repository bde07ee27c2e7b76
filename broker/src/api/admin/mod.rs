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

use crate::node::NODE_ID;
use crate::state::Refusal;

/// Checks the replicas that a client chose for one partition.
fn check_replicas(replicas: &[BrokerId]) -> Result<(), Refusal> {
    match replicas {
        [BrokerId(NODE_ID)] => Ok(()),
        _ => Err(Refusal::InvalidAssignment(
            "a partition's replicas must be the one broker, 1",
        )),
    }
}

fn named_twice(what: &str) -> Refusal {
    Refusal::InvalidRequest(format!("Duplicate {what} in the request."))
}
