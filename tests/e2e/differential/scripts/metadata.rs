//! The two requests that describe topics.

use kafka_protocol::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{DescribeTopicPartitionsRequest, MetadataRequest};

use crate::differential::session::{Session, UNKNOWN_ID};
use crate::support::{requests, text};

pub(crate) fn metadata(session: &mut Session) {
    let version = session.version;
    let topic = session.topic("t", 2, &[]);
    let by_name = || requests::metadata(&[&topic.name]);
    session.step("by name", &by_name());
    session.step(
        "named twice",
        &requests::metadata(&[&topic.name, &topic.name]),
    );
    session.step("illegal names", &requests::metadata(&["a b", "", ".."]));

    let mut all = session.connection.call(
        version,
        &MetadataRequest::default().with_topics((version == 0).then(Vec::new)),
    );
    all.topics
        .retain(|topic| session.owns(topic.name.as_ref().unwrap()));
    session.record("all topics", &all);

    let created = session.name("created");
    session.step("first use", &requests::metadata(&[&created]));
    session.cluster.wait_for_partitions(&created, 1);
    let id = session.connection.describe_topic(&created).topic_id;
    session.alias(id, "id of created");
    session.step("second use", &requests::metadata(&[&created]));

    if version >= 1 {
        session.step("no topics", &requests::metadata(&[]));
    }
    if version >= 4 {
        let request = requests::metadata(&[&session.name("absent"), "a b"]);
        session.step(
            "no creation",
            &request.with_allow_auto_topic_creation(false),
        );
    }
    if version >= 8 {
        let request = by_name().with_include_topic_authorized_operations(true);
        session.step(
            "operations",
            &request.with_include_cluster_authorized_operations(version <= 10),
        );
    }
    if version >= 10 {
        let ids = [topic.id, UNKNOWN_ID].map(|id| {
            MetadataRequestTopic::default()
                .with_name(None)
                .with_topic_id(id)
        });
        session.step(
            if version < 12 {
                "id too early"
            } else {
                "by id"
            },
            &MetadataRequest::default().with_topics(Some(ids.into())),
        );
    }
}

pub(crate) fn describe_topic_partitions(session: &mut Session) {
    let names = [
        session.topic("b", 3, &[]).name,
        session.topic("a", 2, &[]).name,
    ];
    let describe = |names: &[String], limit, cursor: Option<(&str, i32)>| {
        let topics = names
            .iter()
            .map(|name| TopicRequest::default().with_name(text(name)));
        let cursor = cursor.map(|(name, partition)| {
            Cursor::default()
                .with_topic_name(text(name))
                .with_partition_index(partition)
        });
        DescribeTopicPartitionsRequest::default()
            .with_topics(topics.collect())
            .with_response_partition_limit(limit)
            .with_cursor(cursor)
    };
    session.step("whole", &describe(&names, 100, None));
    for limit in 1..=5 {
        session.step(&format!("limit {limit}"), &describe(&names, limit, None));
    }
    session.step("from a cursor", &describe(&names, 2, Some((&names[1], 1))));
    session.step(
        "cursor past the partitions",
        &describe(&names, 9, Some((&names[1], 7))),
    );
    session.step(
        "cursor outside the request",
        &describe(&names, 9, Some(("other", 0))),
    );
    session.step(
        "negative cursor",
        &describe(&names, 9, Some((&names[1], -1))),
    );
    session.step(
        "unknown and illegal",
        &describe(&[session.name("absent"), "a b".into()], 9, None),
    );
    session.step(
        "all topics, from a cursor",
        &describe(&[], 3, Some((&names[1], 0))),
    );
}
