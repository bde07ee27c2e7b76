//! What needs a lake of its own: schemas, and a broker that is killed.

use lake_client::{Consumer, ConsumerConfig, ErrorCode, NewRecord, ProducerConfig};
use rand::RngExt;

use super::{Reports, connect, group, seeded, texts};
use crate::support::Lake;
use crate::support::records::{numbers, values};

const COUNTS: &str = r#"{"type": "object", "properties": {"count": {"type": "integer"}}}"#;

#[tokio::test]
async fn each_record_that_breaks_the_schema_is_reported_with_its_field() {
    let lake = Lake::new().schema("counts.json", COUNTS).started();
    let (client, mut random) = (connect(&lake.cluster()).await, seeded(3));
    let config = ProducerConfig {
        batch_bytes: 400,
        ..ProducerConfig::default()
    };
    let (mut producer, reports) = Reports::producer(&client, "counts", config).await;
    let sent: Vec<_> = (0..400)
        .map(|count| match random.random_bool(0.9) {
            true => format!(r#"{{"count":{count}}}"#),
            false => format!(r#"{{"count":{count}.5}}"#),
        })
        .collect();
    for (tag, value) in (0..).zip(&sent) {
        let record = NewRecord::new(value).with_tag(tag);
        producer.send(record).await.unwrap();
    }
    producer.flush().await.unwrap_err();

    let mut stored = Vec::new();
    let reports = reports.take();
    assert_eq!(reports.len(), sent.len());
    for (report, value) in reports.into_iter().zip(&sent) {
        if value.contains('.') {
            let error = report.outcome.unwrap_err();
            assert_eq!(error.code(), Some(ErrorCode::InvalidRecord));
            assert!(error.to_string().contains("count"), "{error}");
        } else {
            assert_eq!(report.outcome.unwrap(), stored.len() as i64);
            stored.push(value);
        }
    }
    let log = lake.cluster().connect().read_all("counts", 0);
    assert_eq!(values(&log), stored);
}

#[tokio::test(flavor = "multi_thread")]
async fn records_in_flight_when_the_broker_is_killed_are_stored_once_and_in_order() {
    let mut lake = Lake::new().started();
    let (client, mut random) = (connect(&lake.cluster()).await, seeded(4));
    let config = ProducerConfig {
        batch_bytes: 200,
        buffer_bytes: 2000,
        ..ProducerConfig::default()
    };
    let (mut producer, reports) = Reports::producer(&client, "numbers", config).await;
    let sent = numbers(2000);
    for (tag, value) in (0..).zip(&sent) {
        let record = NewRecord::new(value).with_tag(tag);
        producer.send(record).await.unwrap();
        if tag == 1000 || random.random_ratio(1, 500) {
            lake.kill();
            lake.start();
        }
    }
    producer.flush().await.unwrap();

    let offsets = reports.take().into_iter().map(|it| it.outcome.unwrap());
    assert_eq!(offsets.collect::<Vec<_>>(), Vec::from_iter(0..2000));
    let log = lake.cluster().connect().read_all("numbers", 0);
    assert_eq!(values(&log), sent);
}

#[tokio::test(flavor = "multi_thread")]
async fn group_member_goes_on_through_a_restart_of_the_broker() {
    let mut lake = Lake::new().started();
    let cluster = lake.cluster();
    let (client, topic) = (connect(&cluster).await, cluster.topic(1));
    let mut consumer = Consumer::new(&client, "steady", &[&topic], ConsumerConfig::default());
    cluster.connect().append(&topic, 0, &["before"]);
    assert_eq!(texts(&group::read(&mut consumer, 1).await), ["before"]);
    consumer.commit().await.unwrap();

    lake.kill();
    lake.start();
    cluster.connect().append(&topic, 0, &["after"]);
    assert_eq!(texts(&group::read(&mut consumer, 1).await), ["after"]);
    consumer.close().await.unwrap();
    assert_eq!(client.group("steady").await.unwrap().lag(), 0);
}
