//! DescribeCluster, versions 0 to 2.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::{CLUSTER_OPERATIONS, cluster_id, operations_if};
use crate::api::{Call, text};
use crate::node::NODE_ID;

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
    let broker = DescribeClusterBroker::default()
        .with_broker_id(NODE_ID.into())
        .with_host(text(&call.client.broker.host))
        .with_port(call.client.broker.port.into());
    DescribeClusterResponse::default()
        .with_cluster_id(cluster_id(call))
        .with_controller_id(NODE_ID.into())
        .with_brokers(vec![broker])
        .with_cluster_authorized_operations(operations_if(
            request.include_cluster_authorized_operations,
            CLUSTER_OPERATIONS,
        ))
}
