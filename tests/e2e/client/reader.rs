//! Reading without a group: seeks and scans.

use std::time::Duration;

use lake_client::{Origin, Position, Reader, Record, Scan, Selection, TopicPartition};
use rand::RngExt;
use rdkafka::producer::BaseRecord;

use super::{connect, patiently, read, seeded, texts};
use crate::support::Cluster;
use crate::support::records::{now, numbers, timed_batch};
use crate::support::requests::delete_records;

/// Everything that a scan gives.
pub(super) async fn drain(mut scan: Scan) -> Vec<Record> {
    let mut records = Vec::new();
    while let Some(more) = patiently(scan.next()).await.unwrap() {
        records.extend(more);
    }
    scan.close().await.unwrap();
    records
}

#[tokio::test]
async fn records_from_librdkafka_are_read_in_every_codec() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, cluster.topic(1));
    let mut expected = Vec::new();
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let values = [codec.repeat(30_000), String::new(), codec.to_owned()];
        let records = values.iter().map(|value| {
            let record = BaseRecord::to(&topic).key(codec.as_bytes());
            record.payload(value.as_bytes())
        });
        cluster
            .producer(&[("compression.type", codec)])
            .send(records);
        expected.extend(values);
    }
    let records = read(&mut Reader::of_topic(&client, &topic).await.unwrap(), 15).await;
    assert!(texts(&records) == expected);
    assert_eq!(records[14].key.as_deref(), Some(&b"zstd"[..]));
    assert_eq!(records[14].offset, 14);
}

#[tokio::test]
async fn seek_goes_to_an_offset_inside_a_batch_or_to_a_time() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, cluster.topic(1));
    let times = [0, 10, 20, 30].map(|step| now() - 1000 + step * 10);
    cluster.connect().produce(&topic, 0, timed_batch(&times));
    let partition = [TopicPartition::new(&*topic, 0)];
    let mut reader = Reader::of_topic(&client, &topic).await.unwrap();
    for (position, offset) in [
        (Position::Offset(3), 3),
        (Position::Time(times[1]), 1),
        (Position::Time(times[1] + 1), 2),
        (Position::Start, 0),
    ] {
        reader.seek(&partition, position).await.unwrap();
        assert_eq!(read(&mut reader, 1).await[0].offset, offset, "{position:?}");
    }
    for position in [Position::End, Position::Time(times[3] + 1)] {
        reader.seek(&partition, position).await.unwrap();
        assert_eq!(reader.position(&partition[0]), Some(4));
    }
}

#[tokio::test]
async fn reader_whose_records_were_deleted_goes_on_from_the_oldest_kept() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, cluster.topic(1));
    let mut connection = cluster.connect();
    connection.append(&topic, 0, &numbers(5));
    let mut reader = Reader::of_topic(&client, &topic).await.unwrap();
    connection.call(2, &delete_records(&topic, &[(0, 3)]));
    assert_eq!(texts(&read(&mut reader, 2).await), ["3", "4"]);
}

#[tokio::test]
async fn cancelled_polls_lose_nothing() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, cluster.topic(1));
    let mut reader = Reader::of_topic(&client, &topic).await.unwrap();
    let (mut connection, mut records) = (cluster.connect(), Vec::new());
    for number in numbers(30) {
        connection.append(&topic, 0, &[number]);
        let polled = tokio::time::timeout(Duration::ZERO, reader.poll()).await;
        records.extend(polled.into_iter().flat_map(Result::unwrap));
    }
    let missing = 30 - records.len();
    records.extend(read(&mut reader, missing).await);
    assert_eq!(texts(&records), numbers(30));
}

/// The timestamps are out of order, as those of several producers are.
#[tokio::test]
async fn scan_gives_what_a_filter_over_the_log_would() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, cluster.topic(4));
    let (mut random, base) = (seeded(2), now() - 1000);
    let mut logs = [const { Vec::new() }; 4];
    for _ in 0..12 {
        let partition = random.random_range(0..3);
        let times: Vec<_> = (0..random.random_range(1..6))
            .map(|_| base + random.random_range(0..30))
            .collect();
        cluster
            .connect()
            .produce(&topic, partition as i32, timed_batch(&times));
        logs[partition].extend(times);
    }
    for _ in 0..40 {
        let mut time = || Some(base + random.random_range(0..32)).filter(|_| random.random());
        let (since, until) = (time(), time());
        let (count, is_last) = (random.random_range(0..20), random.random());
        let selection = Selection {
            partitions: (0..4).filter(|_| random.random_bool(0.3)).collect(),
            from: match is_last {
                true => Origin::Last(count),
                false => Origin::At(Position::Offset(count / 2)),
            },
            since,
            until,
            ..Selection::default()
        };
        let mut expected = Vec::new();
        for (partition, log) in (0..).zip(&logs) {
            let first = if is_last {
                log.len() as i64 - count
            } else {
                count / 2
            };
            let wanted =
                selection.partitions.is_empty() || selection.partitions.contains(&partition);
            let times = since.unwrap_or(0)..until.unwrap_or(i64::MAX);
            let kept = (0..).zip(log);
            let kept =
                kept.filter(|(offset, time)| wanted && *offset >= first && times.contains(time));
            expected.extend(kept.map(|(offset, _)| (partition, offset)));
        }
        let scan = Scan::start(&client, &topic, selection.clone()).await;
        let mut found: Vec<_> = (drain(scan.unwrap()).await.iter())
            .map(|record| (record.source.partition, record.offset))
            .collect();
        found.sort();
        assert_eq!(found, expected, "{selection:?}");
    }
}

#[tokio::test]
async fn scan_ends_where_the_topic_ended_when_it_began() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, cluster.topic(1));
    cluster.connect().append(&topic, 0, &["before"]);
    let scan = Scan::start(&client, &topic, Selection::default()).await;
    cluster.connect().append(&topic, 0, &["after"]);
    assert_eq!(texts(&drain(scan.unwrap()).await), ["before"]);
}

#[tokio::test]
async fn scan_that_follows_reads_partitions_that_are_added() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, cluster.topic(1));
    let selection = Selection {
        follow: true,
        limit: Some(1),
        ..Selection::default()
    };
    let scan = Scan::start(&client, &topic, selection).await.unwrap();
    client.add_partitions(&topic, 2).await.unwrap();
    cluster.wait_for_partitions(&topic, 2);
    cluster.connect().append(&topic, 1, &["new"]);
    assert_eq!(texts(&patiently(drain(scan)).await), ["new"]);
}
