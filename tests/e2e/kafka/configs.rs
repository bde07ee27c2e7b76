//! Topic configs: reading them, changing them, and their effect on Produce.

use kafka_protocol::ResponseError::{InvalidConfig, InvalidTimestamp, MessageTooLarge};
use rdkafka::admin::{AdminOptions, AlterConfig, ConfigSource, ResourceSpecifier};

use crate::support::records::{self, timed_batch};
use crate::support::requests::operation::{APPEND, DELETE, SET, SUBTRACT};
use crate::support::{Cluster, Connection, requests, wait_until};

fn alter(connection: &mut Connection, topic: &str, changes: &[(i8, &str, &str)]) -> i16 {
    connection
        .call(1, &requests::alter_configs(topic, changes))
        .responses[0]
        .error_code
}

#[track_caller]
fn wait_for_value(connection: &mut Connection, topic: &str, name: &str, value: &str) {
    wait_until(&format!("{name} to be {value}"), || {
        let response = connection.call(4, &requests::describe_configs(topic, &[name]));
        response.results[0].configs[0].value.as_deref() == Some(value)
    });
}

#[tokio::test]
async fn a_topic_shows_its_own_configs_and_kafkas_defaults() {
    let cluster = Cluster::start();
    let topic = cluster.topic_with(1, &[("retention.ms", "60000")]);
    let described = cluster
        .admin()
        .describe_configs([&ResourceSpecifier::Topic(&topic)], &AdminOptions::new())
        .await;
    let configs = described.unwrap().remove(0).unwrap();
    for (name, value, source) in [
        ("retention.ms", "60000", ConfigSource::DynamicTopic),
        ("retention.bytes", "-1", ConfigSource::Default),
        ("cleanup.policy", "delete", ConfigSource::Default),
        ("max.message.bytes", "1048588", ConfigSource::Default),
        (
            "message.timestamp.type",
            "CreateTime",
            ConfigSource::Default,
        ),
    ] {
        let entry = configs.get(name).unwrap();
        assert_eq!(
            (entry.value.as_deref(), &entry.source),
            (Some(value), &source),
            "{name}"
        );
    }
}

#[tokio::test]
async fn alter_configs_replaces_the_whole_set() {
    let cluster = Cluster::start();
    let topic = cluster.topic_with(1, &[("retention.ms", "60000")]);
    let change = AlterConfig::new(ResourceSpecifier::Topic(&topic)).set("retention.bytes", "5000");
    let results = cluster
        .admin()
        .alter_configs([&change], &AdminOptions::new())
        .await;
    assert!(results.unwrap()[0].is_ok());
    let mut connection = cluster.connect();
    wait_for_value(&mut connection, &topic, "retention.bytes", "5000");
    wait_for_value(&mut connection, &topic, "retention.ms", "604800000");
}

#[test]
fn incremental_changes_touch_only_what_they_name() {
    let cluster = Cluster::start();
    let topic = cluster.topic_with(1, &[("retention.ms", "60000")]);
    let mut connection = cluster.connect();
    for (operation, operand, result) in [
        (APPEND, "compact", "delete,compact"),
        (SUBTRACT, "delete", "compact"),
        (DELETE, "", "delete"),
        (SET, "compact", "compact"),
    ] {
        assert_eq!(
            alter(
                &mut connection,
                &topic,
                &[(operation, "cleanup.policy", operand)]
            ),
            0
        );
        wait_for_value(&mut connection, &topic, "cleanup.policy", result);
    }
    wait_for_value(&mut connection, &topic, "retention.ms", "60000");
}

#[test]
fn one_wrong_change_refuses_those_beside_it() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut connection = cluster.connect();
    for wrong in [
        (SET, "no.such.config", "1"),
        (SET, "cleanup.policy", "shred"),
        (APPEND, "retention.bytes", "1"),
    ] {
        let error_code = alter(
            &mut connection,
            &topic,
            &[(SET, "retention.ms", "1"), wrong],
        );
        assert_eq!(error_code, InvalidConfig.code(), "{wrong:?}");
    }
    wait_for_value(&mut connection, &topic, "retention.ms", "604800000");
}

#[test]
fn a_new_size_limit_applies_to_the_next_batch() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let batch = records::batch(&[vec![b'x'; 2 << 20]]);
    let mut connection = cluster.connect();
    assert_eq!(
        connection.produce(&topic, 0, batch.clone()).error_code,
        MessageTooLarge.code()
    );

    let exact_size = batch.len().to_string();
    assert_eq!(
        alter(
            &mut connection,
            &topic,
            &[(SET, "max.message.bytes", &exact_size)]
        ),
        0
    );
    wait_until("the batch to fit", || {
        connection.produce(&topic, 0, batch.clone()).error_code == 0
    });
    assert_eq!(connection.read_all(&topic, 0).len(), 1);
}

#[test]
fn log_append_time_replaces_the_producers_timestamps() {
    let cluster = Cluster::start();
    let topic = cluster.topic_with(1, &[("message.timestamp.type", "LogAppendTime")]);
    let mut connection = cluster.connect();
    let before = records::now();
    let appended_at = connection
        .produce(&topic, 0, timed_batch(&[1000, 2000]))
        .log_append_time_ms;
    assert!((before..=records::now()).contains(&appended_at));

    let stored = connection.read_all(&topic, 0);
    assert_eq!([stored[0].timestamp, stored[1].timestamp], [appended_at; 2]);
    assert_eq!(connection.list_offset(&topic, 0, before).offset, 0);
}

#[test]
fn a_timestamp_more_than_an_hour_ahead_is_refused() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let now = records::now();
    let response = cluster
        .connect()
        .produce(&topic, 0, timed_batch(&[now, now + 2 * 3_600_000]));
    assert_eq!(response.error_code, InvalidTimestamp.code());
    assert_eq!(response.record_errors[0].batch_index, 1);
}
