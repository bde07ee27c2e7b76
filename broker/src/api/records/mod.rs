//! The APIs that write and read records.

pub(super) mod fetch;
mod fetch_frame;
pub(super) mod list_offsets;
pub(super) mod offset_for_leader_epoch;
pub(super) mod produce;
pub(super) mod produce_bounds;

use crate::node::LEADER_EPOCH;
use crate::state::{Partition, Refusal};

const READ_COMMITTED: i8 = 1;

/// The offset at which a reader with this isolation level stops.
fn readable_end(partition: &Partition, isolation_level: i8) -> i64 {
    match isolation_level {
        READ_COMMITTED => partition.last_stable_offset(),
        _ => partition.log.high_watermark(),
    }
}

/// Checks the leader epoch that a client believes in (KIP-320). With -1 it believes in none.
fn check_leader_epoch(current_leader_epoch: i32) -> Result<(), Refusal> {
    match current_leader_epoch {
        -1 | LEADER_EPOCH => Ok(()),
        ..LEADER_EPOCH => Err(Refusal::FencedLeaderEpoch),
        _ => Err(Refusal::UnknownLeaderEpoch),
    }
}
