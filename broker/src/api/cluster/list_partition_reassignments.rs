//! ListPartitionReassignments, version 0, which `kafka-topics --describe` calls. There are no
//! replicas to move, so none is ever under way.

use kafka_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

use crate::api::Call;
use crate::state::{Guarded, Operation};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    _: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    if let Err(denied) = call.demand(Operation::Describe, Guarded::Cluster).await {
        return ListPartitionReassignmentsResponse::default()
            .with_error_code(denied.code())
            .with_error_message(denied.message());
    }
    ListPartitionReassignmentsResponse::default().with_error_message(None)
}
