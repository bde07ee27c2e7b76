//! The client library, checked against librdkafka. All but `on_lake` also run against Apache Kafka.

mod group;
mod on_lake;
mod producer;
mod reader;
mod transactions;

use std::sync::{Arc, Mutex};

use lake_client::{Client, Producer, ProducerConfig, Reader, Record, Report};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::support::{Cluster, PATIENCE};

async fn connect(cluster: &Cluster) -> Client {
    Client::connect(cluster.bootstrap()).await.unwrap()
}

/// Fails the test if `work` takes far longer than it should.
async fn patiently<T>(work: impl Future<Output = T>) -> T {
    let finished = tokio::time::timeout(PATIENCE, work).await;
    finished.expect("timed out")
}

/// A source of randomness, whose seed shows if the test fails.
fn seeded(seed: u64) -> Xoshiro256PlusPlus {
    println!("seed {seed}");
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

/// The delivery reports of one producer.
#[derive(Clone, Default)]
struct Reports(Arc<Mutex<Vec<Report>>>);

impl Reports {
    async fn producer(client: &Client, topic: &str, config: ProducerConfig) -> (Producer, Self) {
        let reports = Self::default();
        let kept = reports.clone();
        let keep = move |report| kept.0.lock().unwrap().push(report);
        let producer = Producer::with_reports(client, topic, config, keep).await;
        (producer.unwrap(), reports)
    }

    /// The reports so far, by tag.
    fn take(&self) -> Vec<Report> {
        let mut reports = std::mem::take(&mut *self.0.lock().unwrap());
        reports.sort_by_key(|report| report.tag);
        reports
    }
}

/// Polls until at least `count` records have come.
async fn read(reader: &mut Reader, count: usize) -> Vec<Record> {
    let mut records = Vec::new();
    patiently(async {
        while records.len() < count {
            records.extend(reader.poll().await.unwrap());
        }
    })
    .await;
    records
}

fn texts(records: &[Record]) -> Vec<&str> {
    let values = records.iter().map(|record| record.value.as_deref());
    values
        .map(|value| str::from_utf8(value.unwrap()).unwrap())
        .collect()
}
