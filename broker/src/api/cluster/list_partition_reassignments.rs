//! ListPartitionReassignments, version 0, which `kafka-topics --describe` calls. There are no
//! replicas to move, so none is ever under way.

use kafka_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

use crate::api::Call;

pub(in crate::api) async fn handle(
    _: &Call<'_>,
    _: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    ListPartitionReassignmentsResponse::default().with_error_message(None)
}
