//! Requests about the cluster as a whole.

use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, DescribeClusterRequest, DescribeLogDirsRequest,
    FindCoordinatorRequest, ListPartitionReassignmentsRequest,
};

use crate::differential::session::Session;
use crate::support::requests::TIMEOUT_MS;
use crate::support::text;

pub(crate) fn api_versions(session: &mut Session) {
    for (step, software) in [("plain", "e2e"), ("illegal software name", "no spaces!")] {
        let request = ApiVersionsRequest::default()
            .with_client_software_name(text(software))
            .with_client_software_version(text("1.0"));
        let mut response = session.connection.call(session.version, &request);
        // Each API's own script compares its range.
        response
            .api_keys
            .retain(|api| api.api_key == ApiKey::Produce as i16);
        response.finalized_features_epoch = response.finalized_features_epoch.min(0);
        session.record(step, &response);
    }
}

pub(crate) fn describe_cluster(session: &mut Session) {
    let request = DescribeClusterRequest::default;
    session.step("plain", &request());
    session.step(
        "operations",
        &request().with_include_cluster_authorized_operations(true),
    );
    if session.version >= 1 {
        session.step("controllers", &request().with_endpoint_type(2));
        session.step("unknown endpoint type", &request().with_endpoint_type(9));
    }
    if session.version >= 2 {
        session.step("fenced too", &request().with_include_fenced_brokers(true));
    }
}

pub(crate) fn find_coordinator(session: &mut Session) {
    let version = session.version;
    let find = |key_type, keys: &[&str]| {
        let request = FindCoordinatorRequest::default().with_key_type(key_type);
        match version {
            ..4 => request.with_key(text(keys[0])),
            _ => request.with_coordinator_keys(keys.iter().map(|key| text(key)).collect()),
        }
    };
    let groups = ["a", "b"].map(|name| session.group(name));
    session.step("groups", &find(0, &[&groups[0], &groups[1]]));
    session.step("empty name", &find(0, &[""]));
    if version >= 1 {
        session.cluster.wait_for_transaction_coordinator("a");
        session.step("transactional id", &find(1, &["a"]));
        session.step("unknown key type", &find(9, &["a"]));
    }
}

pub(crate) fn describe_log_dirs(session: &mut Session) {
    let topic = session.topic("t", 2, &[]).name;
    session.connection.append(&topic, 1, &["a", "b"]);
    let of = |topic: &str, partitions: &[i32]| {
        let topic = DescribableLogDirTopic::default()
            .with_topic(text(topic))
            .with_partitions(partitions.to_vec());
        DescribeLogDirsRequest::default().with_topics(Some(vec![topic]))
    };
    session.step("one partition", &of(&topic, &[1]));
    session.step("unknown partition", &of(&topic, &[0, 7]));
    session.step("unknown topic", &of(&session.name("absent"), &[0]));
    session.step(
        "no topics",
        &DescribeLogDirsRequest::default().with_topics(Some(vec![])),
    );

    let mut all = session.connection.call(
        session.version,
        &DescribeLogDirsRequest::default().with_topics(None),
    );
    all.results[0]
        .topics
        .retain(|topic| session.owns(&topic.name));
    session.record("all topics", &all);
}

pub(crate) fn list_partition_reassignments(session: &mut Session) {
    let all = ListPartitionReassignmentsRequest::default()
        .with_timeout_ms(TIMEOUT_MS)
        .with_topics(None);
    session.step("all topics", &all);
    let topics = [session.topic("t", 1, &[]), session.absent_topic()].map(|topic| {
        ListPartitionReassignmentsTopics::default()
            .with_name(text(&topic.name))
            .with_partition_indexes(vec![0, 7])
    });
    session.step("some topics", &all.with_topics(Some(topics.into())));
}
