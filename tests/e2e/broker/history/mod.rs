//! Seeded histories of transactions under kills and an unkind network, checked in the log and the lake.
//!
//! A seed fixes what each producer does; how they interleave is up to the machine.
//! `LAKE_TEST_SEEDS` sets how many are run.

mod check;
mod network;
mod producers;

use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};

use self::check::{Anomaly, Transaction};
use self::producers::Protocol;
use super::{TOPIC, flush, status, table, with_schema};
use crate::support::{Cluster, Lake, wait_until};

const PARTITIONS: i32 = 3;
/// The last record of each partition.
const LAST: &str = r#"{"id": 0}"#;

/// What the producers did, and what was made of it.
struct History {
    lake: Lake,
    transactions: Vec<Transaction>,
    /// What a consumer read while all this went on.
    read_live: Vec<i64>,
}

impl History {
    fn run(seed: u64, protocol: Protocol, mut kills: usize) -> Self {
        let mut lake = with_schema()
            .flag("--lake-flush-interval", "100ms")
            .started();
        let cluster = &lake.cluster();
        cluster.create_topic(TOPIC, PARTITIONS, &[]);
        let mut dice = StdRng::seed_from_u64(seed);
        let stop = &AtomicBool::new(false);
        let (transactions, read_live) = thread::scope(|scope| {
            let consumer = scope.spawn(|| read(cluster, "read_committed"));
            let producers = Vec::from_iter((1..=4).map(|producer| {
                let dice = StdRng::seed_from_u64(dice.random());
                scope.spawn(move || match producer {
                    1 => producers::run_librdkafka(cluster, producer, dice, stop),
                    _ => producers::run_raw(cluster, producer, protocol, dice, stop),
                })
            }));
            while kills > 0 {
                thread::sleep(Duration::from_millis(dice.random_range(50..600)));
                lake.kill();
                lake.start();
                kills -= 1;
            }
            stop.store(true, Ordering::Relaxed);
            let transactions =
                Vec::from_iter(producers.into_iter().flat_map(|each| each.join().unwrap()));
            for partition in 0..PARTITIONS {
                cluster.connect().append(TOPIC, partition, &[LAST]);
            }
            (transactions, consumer.join().unwrap())
        });
        flush(&lake);
        Self {
            lake,
            transactions,
            read_live,
        }
    }

    fn in_lake(&self) -> Vec<i64> {
        Vec::from_iter(table::ids(&self.lake).into_iter().filter(|id| *id != 0))
    }

    fn anomalies(&self, ids: &[i64]) -> BTreeSet<Anomaly> {
        check::anomalies(&self.transactions, ids)
    }
}

/// The id of every record, each partition's in order, as librdkafka reads them.
fn read(cluster: &Cluster, isolation_level: &str) -> Vec<i64> {
    let consumer: BaseConsumer = cluster
        .consumer_config(&[("isolation.level", isolation_level)])
        .create()
        .unwrap();
    let mut partitions = TopicPartitionList::new();
    for partition in 0..PARTITIONS {
        partitions
            .add_partition_offset(TOPIC, partition, Offset::Beginning)
            .unwrap();
    }
    consumer.assign(&partitions).unwrap();
    let (mut records, mut ended) = (Vec::new(), 0);
    wait_until("the last records", || {
        while let Some(Ok(message)) = consumer.poll(Duration::from_millis(100)) {
            let value: serde_json::Value =
                serde_json::from_slice(message.payload().unwrap()).unwrap();
            match value["id"].as_i64().unwrap() {
                0 => ended += 1,
                id => records.push((message.partition(), id)),
            }
        }
        ended >= PARTITIONS
    });
    records.sort_by_key(|(partition, _)| *partition);
    Vec::from_iter(records.into_iter().map(|(_, id)| id))
}

#[test]
fn no_write_is_lost_doubled_aborted_or_torn_in_the_log_or_the_lake() {
    let seeds = std::env::var("LAKE_TEST_SEEDS").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let history = History::run(seed, Protocol::V2, 6);
        println!("seed {seed}: {} transactions", history.transactions.len());
        let cluster = history.lake.cluster();
        let mut read_later = read(&cluster, "read_committed");
        assert_eq!(history.anomalies(&read_later), [].into(), "in the log");
        assert!(
            history.read_live == read_later,
            "the log changed under a consumer"
        );
        assert!(check::is_in_order(&history.transactions, &read_later));
        for (producer, number) in check::last_visible(&history.transactions, &read_later) {
            let committed = cluster
                .connect()
                .committed(&producers::name(producer), TOPIC, 0);
            assert_eq!(
                committed.committed_offset, number,
                "producer {producer}'s offset"
            );
        }
        assert_eq!(
            history.anomalies(&history.in_lake()),
            [].into(),
            "in the lake"
        );
        read_later.sort();
        assert!(
            history.in_lake() == read_later,
            "the lake differs from the log"
        );
        assert_eq!(status(&history.lake).lake.unwrap().lag, 0);
    }
}

/// The classic protocol cannot tell a late EndTxn from a timely one, on any broker (KIP-890).
#[test]
fn checker_catches_what_late_requests_do_to_the_classic_protocol() {
    assert!((0..10).any(|seed| {
        let history = History::run(seed, Protocol::Classic, 0);
        history
            .anomalies(&history.read_live)
            .contains(&Anomaly::Torn)
    }));
}

#[test]
fn checker_catches_an_aborted_read_and_a_doubled_or_lost_file() {
    let history = History::run(0, Protocol::V2, 0);
    let everything = read(&history.lake.cluster(), "read_uncommitted");
    assert!(
        history
            .anomalies(&everything)
            .contains(&Anomaly::AbortedRead)
    );

    let folder = history.lake.path("lake/events/000000");
    for file in table::files(&folder) {
        fs::copy(&file, file.with_extension("copy.parquet")).unwrap();
    }
    assert_eq!(
        history.anomalies(&history.in_lake()),
        [Anomaly::Duplicate].into()
    );
    fs::remove_dir_all(folder).unwrap();
    assert_eq!(
        history.anomalies(&history.in_lake()),
        [Anomaly::LostWrite, Anomaly::Torn].into()
    );
}
