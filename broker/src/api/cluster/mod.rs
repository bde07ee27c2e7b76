//! The APIs that describe the broker and its topics.

pub(super) mod api_versions;
pub(super) mod describe_cluster;
pub(super) mod describe_log_dirs;
pub(super) mod describe_topic_partitions;
pub(super) mod list_partition_reassignments;
pub(super) mod metadata;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kafka_protocol::protocol::StrBytes;

use super::{Call, text};
use crate::state::State;

/// A broker as a client is told of it.
pub(super) struct Listed {
    pub(super) id: i32,
    pub(super) host: StrBytes,
    pub(super) port: i32,
}

/// The live brokers, in order of id.
pub(super) fn brokers(call: &Call<'_>, state: &State) -> Vec<Listed> {
    let roster = state.roster();
    let listed = |(rank, id): (usize, i32)| {
        let (host, port) = match roster.members().get(rank) {
            Some(member) => (&member.card.host, member.card.port),
            None => (&call.client.broker.host, call.client.broker.port),
        };
        Listed {
            id,
            host: text(host),
            port: port.into(),
        }
    };
    roster.ids().enumerate().map(listed).collect()
}

/// The id of the broker that the client is talking to, or -1 while it is not on the roster.
pub(super) fn own_id(call: &Call<'_>) -> i32 {
    call.client.seat.map_or(-1, |seat| seat.id)
}

/// In the form that Kafka's tools show.
fn cluster_id(call: &Call<'_>) -> StrBytes {
    text(URL_SAFE_NO_PAD.encode(call.node.journal.state().cluster_id()))
}
