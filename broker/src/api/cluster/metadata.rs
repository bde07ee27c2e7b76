//! Metadata, versions 0 to 13.
//!
//! A topic that is created on first use is described in the same reply; Kafka has the client ask again.

use futures_util::future::join_all;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{MetadataRequest, MetadataResponse, TopicName};

use super::{brokers, cluster_id};
use crate::api::{Call, distinct, text};
use crate::node::LEADER_EPOCH;
use crate::state::{Configs, Duty, Guarded, Operation, Refusal, State, Topic, check_topic_name};

pub(in crate::api) async fn handle(call: &Call<'_>, request: MetadataRequest) -> MetadataResponse {
    // Version 0 has no null, and asks for every topic with an empty list.
    let wanted = request
        .topics
        .filter(|topics| call.version > 0 || !topics.is_empty())
        .map(|topics| {
            Vec::from_iter(distinct(topics, |topic| {
                (topic.name.clone(), topic.topic_id)
            }))
        });
    let creates = request.allow_auto_topic_creation && call.node.auto_create_topics;
    if let Some(wanted) = &wanted
        && creates
    {
        create_missing(call, wanted).await;
    }
    let cluster_id = cluster_id(call);
    let state = call.node.journal.state();
    let brokers = brokers(call, &state).into_iter().map(|broker| {
        MetadataResponseBroker::default()
            .with_node_id(broker.id.into())
            .with_host(broker.host)
            .with_port(broker.port)
    });
    let response = MetadataResponse::default()
        .with_brokers(brokers.collect())
        .with_cluster_id(Some(cluster_id))
        .with_controller_id(state.roster().holder(Duty::COMMON).into())
        .with_cluster_authorized_operations(call.operations_if(
            request.include_cluster_authorized_operations,
            &state,
            Guarded::Cluster,
        ));

    let mut topics: Vec<_> = match wanted {
        None => state
            .topics()
            .filter(|topic| call.may_see(&state, &topic.name))
            .map(|topic| describe(&state, topic))
            .collect(),
        Some(wanted) => wanted
            .into_iter()
            .map(|topic| look_up(call, &state, topic, creates))
            .collect(),
    };
    for topic in &mut topics {
        let name = topic.name.as_ref().map_or("", |name| name.as_str());
        topic.topic_authorized_operations = call.operations_if(
            request.include_topic_authorized_operations,
            &state,
            Guarded::Topic(name),
        );
    }
    response.with_topics(topics)
}

/// A topic that cannot be created stays unknown, and the client asks again.
async fn create_missing(call: &Call<'_>, wanted: &[MetadataRequestTopic]) {
    let named = wanted
        .iter()
        .filter(|topic| topic.topic_id.is_nil())
        .filter_map(|topic| topic.name.as_ref());
    let missing: Vec<_> = named
        .filter(|name| {
            let state = call.node.journal.state();
            state.topic_named(name).is_err()
                && call.may_see(&state, name)
                && call.check_creation(&state, name).is_ok()
        })
        .collect();
    let partition_count = call.node.default_partitions;
    join_all(missing.into_iter().map(|name| {
        call.node
            .create_topic(name, partition_count, Configs::new())
    }))
    .await;
}

fn look_up(
    call: &Call<'_>,
    state: &State,
    wanted: MetadataRequestTopic,
    creates: bool,
) -> MetadataResponseTopic {
    let by_name = |name: &str| match call.topic(state, Operation::Describe, name, None) {
        Err(Refusal::UnknownTopic) if creates => {
            // Say why it was not created, or the client would ask for ever.
            call.check_creation(state, name)?;
            state.folders().check(name).and(Err(Refusal::UnknownTopic))
        }
        found => found,
    };
    let (found, name) = match wanted.name {
        Some(name) if wanted.topic_id.is_nil() => (
            check_topic_name(&name).and_then(|()| by_name(&name)),
            Some(name),
        ),
        _ if call.version >= 12 => (
            call.topic(state, Operation::Describe, "", Some(wanted.topic_id)),
            None,
        ),
        name => (
            Err(Refusal::InvalidRequest("ids need version 12".into())),
            Some(name.unwrap_or_default()),
        ),
    };
    found
        .map(|topic| describe(state, topic))
        .unwrap_or_else(|refusal| {
            MetadataResponseTopic::default()
                .with_error_code(refusal.code())
                .with_name(name)
                .with_topic_id(wanted.topic_id)
        })
}

fn describe(state: &State, topic: &Topic) -> MetadataResponseTopic {
    let partitions = topic.each_partition().map(|(id, _)| {
        let leader = state.roster().holder(id);
        MetadataResponsePartition::default()
            .with_partition_index(id.index)
            .with_leader_id(leader.into())
            .with_leader_epoch(LEADER_EPOCH)
            .with_replica_nodes(vec![leader.into()])
            .with_isr_nodes(vec![leader.into()])
    });
    MetadataResponseTopic::default()
        .with_name(Some(TopicName(text(&topic.name))))
        .with_topic_id(topic.id.0)
        .with_partitions(partitions.collect())
}
