//! The APIs of consumer groups.

pub(super) mod consumer_group_describe;
pub(super) mod consumer_group_heartbeat;
pub(super) mod delete_groups;
pub(super) mod describe_groups;
pub(super) mod find_coordinator;
pub(super) mod heartbeat;
pub(super) mod join_group;
pub(super) mod leave_group;
pub(super) mod list_groups;
pub(super) mod offset_commit;
pub(super) mod offset_delete;
pub(super) mod offset_fetch;
pub(super) mod sync_group;

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;

use super::Call;
use crate::group::Caller;
use crate::state::{MemberClient, PartitionId, State, TopicId};

pub(super) use offset_commit::Commits;

pub(super) fn caller<'a>(
    member_id: &'a str,
    instance_id: &'a Option<StrBytes>,
    epoch: i32,
) -> Caller<'a> {
    Caller {
        member_id,
        instance_id: instance_id.as_deref(),
        epoch,
    }
}

fn member_client(call: &Call<'_>, instance_id: Option<&StrBytes>) -> MemberClient {
    MemberClient {
        instance_id: instance_id.map(StrBytes::to_string),
        principal: call.principal.clone(),
        client_id: call.client_id.to_string(),
        host: format!("/{}", call.client.peer.ip().to_canonical()),
    }
}

/// A negative timeout counts as none.
fn timeout(milliseconds: i32) -> Duration {
    Duration::from_millis(milliseconds.max(0) as u64)
}

/// The lake shows as a group while it has a topic to read.
fn lake_group_exists(state: &State) -> bool {
    state.topics().any(|topic| topic.lands())
}

/// The indexes of each topic's partitions.
pub(super) fn by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
) -> impl Iterator<Item = (TopicId, Vec<i32>)> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    partitions
        .into_iter()
        .for_each(|id| topics.entry(id.topic).or_default().push(id.index));
    topics.into_iter()
}
