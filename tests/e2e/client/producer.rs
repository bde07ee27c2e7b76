//! What the producer writes, and what it reports.

use std::collections::BTreeMap;
use std::time::Duration;

use lake_client::{Error, ErrorCode, Header, NewRecord, Producer, ProducerConfig};
use rand::RngExt;
use rand::distr::{Alphanumeric, SampleString};
use rdkafka::producer::BaseRecord;

use super::{Reports, connect, seeded};
use crate::support::clients::consume;
use crate::support::records::{Received, now, values};
use crate::support::{Cluster, unique};

#[tokio::test]
async fn librdkafka_reads_every_part_of_a_record_in_every_codec() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, cluster.topic(1));
    let timestamp = now() - 5000;
    let headers = [Some(&b"1"[..]), None].map(|value| Header { key: b"h", value });
    let mut expected = Vec::new();
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let config = ProducerConfig {
            compression: codec.parse().unwrap(),
            ..ProducerConfig::default()
        };
        let mut producer = Producer::new(&client, &topic, config).await.unwrap();
        let long = codec.repeat(20_000);
        for (key, value) in [
            (Some(codec), None),
            (None, Some("")),
            (Some(""), Some(&*long)),
        ] {
            let record = NewRecord {
                key: key.map(str::as_bytes),
                value: value.map(str::as_bytes),
                headers: &headers,
                timestamp: Some(timestamp),
                ..NewRecord::default()
            };
            producer.send(record).await.unwrap();
            expected.push(Received {
                partition: 0,
                offset: expected.len() as i64,
                timestamp,
                key: key.map(Into::into),
                value: value.map(Into::into),
                headers: vec![("h".into(), Some("1".into())), ("h".into(), None)],
            });
        }
        producer.flush().await.unwrap();
    }
    let received = consume(&cluster.consumer(&topic, &[]), expected.len());
    assert!(received == expected);
}

#[tokio::test]
async fn key_goes_to_the_partition_that_java_would_pick() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, cluster.topic(7));
    let mut random = seeded(1);
    let keys: Vec<Vec<u8>> = (0..300)
        .map(|index| (0..index % 23).map(|_| random.random()).collect())
        .collect();

    let like_java = cluster.producer(&[("partitioner", "murmur2")]);
    let theirs = like_java.send(keys.iter().map(|key| BaseRecord::to(&topic).key(&key[..])));
    let (mut producer, reports) = Reports::producer(&client, &topic, Default::default()).await;
    for (tag, key) in (0..).zip(&keys) {
        let record = NewRecord::new("").with_key(key).with_tag(tag);
        producer.send(record).await.unwrap();
    }
    producer.flush().await.unwrap();

    let ours: Vec<_> = reports.take().iter().map(|it| it.partition).collect();
    let theirs: Vec<_> = theirs.iter().map(|it| it.unwrap().0).collect();
    assert_eq!(ours, theirs);
}

/// Some records lack the key that a compacted topic needs, and some pass the topic's size limit.
#[tokio::test]
async fn reports_match_the_log_whatever_is_refused() {
    const LIMIT_BYTES: usize = 4000;
    let cluster = Cluster::start();
    let client = connect(&cluster).await;
    let limit = LIMIT_BYTES.to_string();
    let configs = [("cleanup.policy", "compact"), ("max.message.bytes", &limit)];
    for seed in 0..4 {
        let (mut random, topic) = (seeded(seed), cluster.topic_with(2, &configs));
        let config = ProducerConfig {
            batch_bytes: random.random_range(100..20_000),
            buffer_bytes: random.random_range(1000..100_000),
            linger: Duration::from_millis(random.random_range(0..3)),
            ..ProducerConfig::default()
        };
        let (mut producer, reports) = Reports::producer(&client, &topic, config).await;
        let mut sent = Vec::new();
        for tag in 0..300 {
            let (length, has_key, refusal) = match random.random_range(0..40) {
                0 => (LIMIT_BYTES, true, Some(ErrorCode::MessageTooLarge)),
                1 => (10, false, Some(ErrorCode::InvalidRecord)),
                _ => (random.random_range(0..300), true, None),
            };
            let (key, value) = (
                tag.to_string(),
                Alphanumeric.sample_string(&mut random, length),
            );
            let record = NewRecord {
                key: has_key.then_some(key.as_bytes()),
                ..NewRecord::new(&value).with_tag(tag)
            };
            producer.send(record).await.unwrap();
            sent.push((value, refusal));
        }
        let undelivered = producer.flush().await.unwrap_err();

        let (reports, mut logs) = (reports.take(), BTreeMap::<_, Vec<_>>::new());
        assert_eq!(reports.len(), sent.len());
        for (report, (value, refusal)) in reports.into_iter().zip(&sent) {
            let log = logs.entry(report.partition).or_default();
            let expected = refusal.map_or(Ok(log.len() as i64), |code| Err(Some(code)));
            assert_eq!(report.outcome.map_err(|error| error.code()), expected);
            log.extend(refusal.is_none().then_some(&**value));
        }
        for (partition, log) in logs {
            assert_eq!(values(&cluster.connect().read_all(&topic, partition)), log);
        }
        let first = sent.iter().position(|(_, refusal)| refusal.is_some());
        assert_eq!(Some(undelivered.tag as usize), first);
        assert_eq!(undelivered.count + producer.delivered(), 300);
    }
}

#[tokio::test]
async fn records_without_a_key_reach_every_partition() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, cluster.topic(3));
    let config = ProducerConfig {
        batch_bytes: 200,
        ..ProducerConfig::default()
    };
    let mut producer = Producer::new(&client, &topic, config).await.unwrap();
    for _ in 0..100 {
        producer.send(NewRecord::new("spread")).await.unwrap();
    }
    producer.flush().await.unwrap();
    let counts = [0, 1, 2].map(|partition| cluster.connect().end_offset(&topic, partition));
    assert!(!counts.contains(&0), "{counts:?}");
    assert_eq!(counts.iter().sum::<i64>(), 100);
}

#[tokio::test]
async fn topic_is_created_on_first_use_but_a_partition_is_not() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, unique("new"));
    let mut producer = Producer::new(&client, &topic, Default::default())
        .await
        .unwrap();
    let in_partition = |partition| NewRecord {
        partition: Some(partition),
        ..NewRecord::new("here")
    };
    let refused = producer.send(in_partition(1)).await;
    assert!(matches!(refused, Err(Error::UnknownPartition(_))));
    producer.send(in_partition(0)).await.unwrap();
    producer.flush().await.unwrap();
    assert_eq!(values(&cluster.connect().read_all(&topic, 0)), ["here"]);
}
