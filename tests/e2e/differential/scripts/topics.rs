//! Creating, growing and deleting topics.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsAssignment;
use kafka_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::{BrokerId, CreateTopicsRequest};

use super::configs::is_compared;
use crate::differential::session::{Session, UNKNOWN_ID};
use crate::support::requests::{self, new_topic};
use crate::support::text;

const NO_SUCH_BROKER: BrokerId = BrokerId(77);

pub(crate) fn create_topics(session: &mut Session) {
    let (node, existing) = (session.node, session.topic("existing", 1, &[]).name);
    let topic = |short: &str, partitions, configs: &[(&str, &str)]| {
        new_topic(&session.name(short), partitions, configs)
    };
    let assigned = |short, assignments: &[(i32, BrokerId)]| -> CreatableTopic {
        let assignments = assignments.iter().map(|&(partition, broker)| {
            CreatableReplicaAssignment::default()
                .with_partition_index(partition)
                .with_broker_ids(vec![broker])
        });
        topic(short, -1, &[])
            .with_replication_factor(-1)
            .with_assignments(assignments.collect())
    };
    let mut null_config = topic("null-config", 1, &[("retention.ms", "")]);
    null_config.configs[0].value = None;
    let topics = vec![
        topic(
            "plain",
            3,
            &[
                ("retention.ms", "1000"),
                ("cleanup.policy", "compact, delete"),
            ],
        ),
        topic("defaults", -1, &[]).with_replication_factor(-1),
        topic("no-partitions", 0, &[]),
        topic("negative-partitions", -2, &[]),
        topic("no-replicas", 1, &[]).with_replication_factor(0),
        topic("three-replicas", 1, &[]).with_replication_factor(3),
        topic("unknown-config", 1, &[("no.such.config", "1")]),
        topic("unreadable-config", 1, &[("retention.ms", "soon")]),
        topic("config-out-of-range", 1, &[("max.message.bytes", "-5")]),
        topic("twice", 1, &[]),
        topic("twice", 2, &[]),
        null_config,
        assigned("assigned", &[(0, node), (1, node)]),
        assigned("assigned-with-gap", &[(0, node), (2, node)]),
        assigned("assigned-twice", &[(0, node), (0, node)]),
        assigned("assigned-to-nobody", &[(0, NO_SUCH_BROKER)]),
        assigned("assigned-and-counted", &[(0, node)]).with_num_partitions(1),
        new_topic(&existing, 1, &[]),
        new_topic("a b", 1, &[]),
    ];
    let (dotted, underscored) = (topic("a.b", 1, &[]), topic("a_b", 1, &[]));
    let huge = topic("huge", 2_000_000, &[]);

    let request = requests::create_topics(topics);
    create(
        session,
        "validate",
        &request.clone().with_validate_only(true),
    );
    create(session, "create", &request);
    create(session, "dotted", &requests::create_topics(vec![dotted]));
    create(
        session,
        "colliding",
        &requests::create_topics(vec![underscored]),
    );
    create(
        session,
        "too many partitions",
        &requests::create_topics(vec![huge]),
    );
    create(session, "nothing", &requests::create_topics(vec![]));
    session.settle();
    let counts = ["plain", "defaults", "assigned", "twice"].map(|short| {
        let name = session.name(short);
        session.connection.describe_topic(&name).partitions.len()
    });
    session.record("partition counts", &format!("{counts:?}"));
}

fn create(session: &mut Session, step: &str, request: &CreateTopicsRequest) {
    let mut response = session.connection.call(session.version, request);
    for topic in &mut response.topics {
        if !topic.topic_id.is_nil() {
            session.alias(topic.topic_id, "new id");
        }
        if let Some(configs) = &mut topic.configs {
            configs.retain(|config| is_compared(&config.name));
        }
    }
    session.record(step, &response);
}

pub(crate) fn create_partitions(session: &mut Session) {
    let topic = session.topic("t", 2, &[]).name;
    let grow = |count| requests::create_partitions(&topic, count);
    let assigned = |count, brokers: &[BrokerId]| {
        let assignments = brokers
            .iter()
            .map(|&broker| CreatePartitionsAssignment::default().with_broker_ids(vec![broker]));
        let mut request = grow(count);
        request.topics[0].assignments = Some(assignments.collect());
        request
    };
    let mut twice = grow(9);
    twice.topics.push(twice.topics[0].clone());
    for (step, request) in [
        ("validate", grow(9).with_validate_only(true)),
        ("validate fewer", grow(1).with_validate_only(true)),
        ("as many", grow(2)),
        ("fewer", grow(1)),
        ("negative", grow(-1)),
        ("twice", twice),
        ("more", grow(3)),
        ("assigned", assigned(4, &[session.node])),
        ("too few assignments", assigned(6, &[session.node])),
        ("assigned to nobody", assigned(5, &[NO_SUCH_BROKER])),
        (
            "unknown topic",
            requests::create_partitions(&session.name("absent"), 2),
        ),
    ] {
        session.step(step, &request);
    }
    session.settle();
    session.step_at("result", 12, &requests::metadata(&[&topic]));
}

pub(crate) fn delete_topics(session: &mut Session) {
    let version = session.version;
    let [first, second] = ["first", "second"].map(|short| session.topic(short, 1, &[]));
    let absent = session.name("absent");
    for (step, names) in [
        ("named twice", &[first.name.as_str(), &first.name][..]),
        ("known, unknown and illegal", &[&first.name, &absent, "a b"]),
        ("nothing", &[]),
    ] {
        session.step(step, &requests::delete_topics(version, names));
    }
    if version >= 6 {
        let by_id = |id| {
            DeleteTopicState::default()
                .with_name(None)
                .with_topic_id(id)
        };
        let by_name = || DeleteTopicState::default().with_name(Some(text(&second.name)));
        for (step, topics) in [
            (
                "neither name nor id",
                vec![DeleteTopicState::default().with_name(None)],
            ),
            ("name and id", vec![by_name().with_topic_id(second.id)]),
            ("id twice", vec![by_id(second.id), by_id(second.id)]),
            ("by name and by id", vec![by_name(), by_id(second.id)]),
            ("by id", vec![by_id(second.id), by_id(UNKNOWN_ID)]),
        ] {
            session.step(
                step,
                &requests::delete_topics(version, &[]).with_topics(topics),
            );
        }
    }
    session.settle();
    let result =
        requests::metadata(&[&first.name, &second.name]).with_allow_auto_topic_creation(false);
    session.step_at("result", 12, &result);
}
