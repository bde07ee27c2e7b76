//! DescribeCluster, versions 0 to 2.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::{brokers, cluster_id};
use crate::api::Call;
use crate::state::{Duty, Guarded};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    if request.endpoint_type != BROKERS {
        let error = match request.endpoint_type {
            CONTROLLERS => ResponseError::MismatchedEndpointType,
            _ => ResponseError::UnsupportedEndpointType,
        };
        let message = Some("This is a broker, and describes only brokers.".into());
        return DescribeClusterResponse::default()
            .with_error_code(error.code())
            .with_error_message(message);
    }
    let cluster_id = cluster_id(call);
    let state = call.node.journal.state();
    let brokers = brokers(call, &state).into_iter().map(|broker| {
        DescribeClusterBroker::default()
            .with_broker_id(broker.id.into())
            .with_host(broker.host)
            .with_port(broker.port)
    });
    DescribeClusterResponse::default()
        .with_cluster_id(cluster_id)
        .with_controller_id(state.roster().holder(Duty::COMMON).into())
        .with_brokers(brokers.collect())
        .with_cluster_authorized_operations(call.operations_if(
            request.include_cluster_authorized_operations,
            &state,
            Guarded::Cluster,
        ))
}
