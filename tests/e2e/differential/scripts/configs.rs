//! Reading and changing configs.

use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{AlterConfigsRequest, ListConfigResourcesRequest};

use crate::differential::session::Session;
use crate::support::requests::operation::{APPEND, DELETE, SET, SUBTRACT};
use crate::support::requests::{self, TOPIC_RESOURCE};
use crate::support::text;

/// The configs that lake acts on, whose every detail is compared.
const COMPARED: &[&str] = &[
    "cleanup.policy",
    "delete.retention.ms",
    "max.message.bytes",
    "message.timestamp.type",
    "retention.bytes",
    "retention.ms",
];
const BROKER_RESOURCE: i8 = 4;
const GROUP_RESOURCE: i8 = 32;
const UNKNOWN_RESOURCE: i8 = 99;

pub(crate) fn is_compared(name: &str) -> bool {
    COMPARED.contains(&name)
}

pub(crate) fn describe_configs(session: &mut Session) {
    let topic = session
        .topic(
            "t",
            1,
            &[("retention.ms", "1000"), ("cleanup.policy", "compact")],
        )
        .name;
    let describe = |resource_type, name: &str, keys: &[&str]| {
        let mut request = requests::describe_configs(name, keys);
        request.resources[0].resource_type = resource_type;
        request
    };
    let node = session.node.to_string();
    let known = || describe(TOPIC_RESOURCE, &topic, COMPARED);
    for (step, request) in [
        ("some keys", known()),
        ("synonyms", known().with_include_synonyms(true)),
        (
            "documentation",
            known().with_include_documentation(session.version >= 3),
        ),
        (
            "unknown key",
            describe(TOPIC_RESOURCE, &topic, &["no.such.config"]),
        ),
        (
            "unknown topic",
            describe(TOPIC_RESOURCE, &session.name("absent"), COMPARED),
        ),
        ("illegal topic", describe(TOPIC_RESOURCE, "a b", COMPARED)),
        (
            "broker defaults",
            describe(BROKER_RESOURCE, "", &["num.partitions"]),
        ),
        (
            "another broker",
            describe(BROKER_RESOURCE, "77", &["num.partitions"]),
        ),
        (
            "broker that is no number",
            describe(BROKER_RESOURCE, "x", &["num.partitions"]),
        ),
        (
            "group",
            describe(GROUP_RESOURCE, "g", &["consumer.session.timeout.ms"]),
        ),
        (
            "unknown resource type",
            describe(UNKNOWN_RESOURCE, "x", &["a"]),
        ),
    ] {
        session.step(step, &request);
    }
    let keys = [
        "num.partitions",
        "auto.create.topics.enable",
        "message.max.bytes",
    ];
    let mut broker = session
        .connection
        .call(session.version, &describe(BROKER_RESOURCE, &node, &keys));
    broker.results[0].resource_name = text("the broker");
    session.record("this broker", &broker);

    let mut all = known();
    all.resources[0].configuration_keys = None;
    session.step("all keys", &all);
}

pub(crate) fn alter_configs(session: &mut Session) {
    let topic = session.topic("t", 1, &[("retention.ms", "1000")]).name;
    let alter = |resource_type, name: &str, configs: &[(&str, Option<&str>)]| {
        let configs = configs.iter().map(|(name, value)| {
            AlterableConfig::default()
                .with_name(text(name))
                .with_value(value.map(text))
        });
        let resource = AlterConfigsResource::default()
            .with_resource_type(resource_type)
            .with_resource_name(text(name));
        AlterConfigsRequest::default()
            .with_resources(vec![resource.with_configs(configs.collect())])
    };
    let set = |configs: &[(&str, Option<&str>)]| alter(TOPIC_RESOURCE, &topic, configs);
    let small = ("retention.bytes", Some("5"));
    for (step, request) in [
        ("replace", set(&[("retention.bytes", Some("5000"))])),
        ("validate", set(&[small]).with_validate_only(true)),
        ("unknown key", set(&[small, ("no.such.config", Some("1"))])),
        (
            "unreadable value",
            set(&[("retention.bytes", Some("lots"))]),
        ),
        ("null value", set(&[("retention.ms", None)])),
        ("key twice", set(&[small, small])),
        (
            "unknown topic",
            alter(TOPIC_RESOURCE, &session.name("absent"), &[small]),
        ),
        (
            "unknown resource type",
            alter(UNKNOWN_RESOURCE, "x", &[small]),
        ),
    ] {
        session.step(step, &request);
    }
    show_result(session, "result", &topic);
}

pub(crate) fn incremental_alter_configs(session: &mut Session) {
    let topic = session.topic("t", 1, &[("retention.ms", "1000")]).name;
    let alter = |changes: &[(i8, &str, &str)]| requests::alter_configs(&topic, changes);
    let small = (SET, "retention.bytes", "5");
    let [mut twice, mut null, mut unknown_type] = [(); 3].map(|()| alter(&[small]));
    twice.resources.push(twice.resources[0].clone());
    null.resources[0].configs[0].value = None;
    unknown_type.resources[0].resource_type = UNKNOWN_RESOURCE;
    for (step, request) in [
        (
            "set and delete",
            alter(&[
                (SET, "retention.bytes", "5000"),
                (DELETE, "retention.ms", ""),
            ]),
        ),
        ("append", alter(&[(APPEND, "cleanup.policy", "compact")])),
        (
            "append again",
            alter(&[(APPEND, "cleanup.policy", "compact")]),
        ),
        ("validate", alter(&[small]).with_validate_only(true)),
        (
            "append to a number",
            alter(&[(APPEND, "retention.ms", "1")]),
        ),
        (
            "delete an unset key",
            alter(&[(DELETE, "max.message.bytes", "")]),
        ),
        (
            "delete an unknown key",
            alter(&[(DELETE, "no.such.config", "")]),
        ),
        ("unknown key", alter(&[small, (SET, "no.such.config", "1")])),
        ("out of range", alter(&[(SET, "retention.ms", "-2")])),
        (
            "unknown choice",
            alter(&[(SET, "message.timestamp.type", "createtime")]),
        ),
        (
            "padded number",
            alter(&[(SET, "delete.retention.ms", " 5 ")]),
        ),
        ("key twice", alter(&[small, small])),
        ("resource twice", twice),
        ("null value", null),
        ("unknown resource type", unknown_type),
        (
            "unknown topic",
            requests::alter_configs(&session.name("absent"), &[small]),
        ),
    ] {
        session.step(step, &request);
    }
    show_result(session, "result", &topic);
    session.step(
        "subtract everything",
        &alter(&[(SUBTRACT, "cleanup.policy", "delete,compact")]),
    );
    show_result(session, "result of subtracting", &topic);
}

fn show_result(session: &mut Session, step: &str, topic: &str) {
    session.settle();
    session.step_at(step, 4, &requests::describe_configs(topic, COMPARED));
}

pub(crate) fn list_config_resources(session: &mut Session) {
    session.topic("t", 1, &[]);
    let cases: &[&[i8]] = match session.version {
        0 => &[&[]],
        _ => &[
            &[],
            &[TOPIC_RESOURCE],
            &[GROUP_RESOURCE],
            &[UNKNOWN_RESOURCE],
        ],
    };
    for types in cases {
        let request = ListConfigResourcesRequest::default().with_resource_types(types.to_vec());
        let mut response = session.connection.call(session.version, &request);
        response
            .config_resources
            .retain(|resource| session.owns(&resource.resource_name));
        session.record(&format!("types {types:?}"), &response);
    }
}
