//! Uses the broker and the client as libraries, with the system's allocator, for `library.py`.

use std::time::Instant;

use anyhow::{Result, bail};
use lake_broker::{Broker, Config};
use lake_client::{Client, Consumer, ConsumerConfig, Event, NewRecord, Producer, ProducerConfig};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["embed", engine, schemas, orders] => embed(engine, schemas, orders).await,
        ["produce", address, topic, count, size_bytes] => {
            let value = vec![b'x'; size_bytes.parse()?];
            produce(address, topic, std::iter::repeat_n(&value, count.parse()?)).await
        }
        ["consume", address, topic, count] => consume(address, topic, count.parse()?).await,
        _ => bail!("run this through `bench/run library`"),
    }
}

/// Lives as a test's broker does, in the working directory. Prints each step's seconds and name.
async fn embed(engine: &str, schemas: &str, orders: &str) -> Result<()> {
    let orders = std::fs::read_to_string(orders)?;
    let config = Config::default()
        .listener_url("tcp://127.0.0.1:0")
        .storage_engine(engine)
        .schema_registry(schemas);
    let broker = timed("start", Broker::start(config)).await?;
    let address = broker.address();
    timed("produce", produce(&address, "orders", orders.lines())).await?;
    let count = orders.lines().count();
    timed("consume", consume(&address, "orders", count)).await?;
    timed("flush", broker.flush()).await?;
    Ok(timed("shutdown", broker.shutdown()).await?)
}

async fn timed<T>(name: &str, step: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let outcome = step.await;
    println!("{} {name}", started.elapsed().as_secs_f64());
    outcome
}

async fn produce(
    address: &str,
    topic: &str,
    values: impl Iterator<Item = impl AsRef<[u8]>>,
) -> Result<()> {
    let client = Client::connect(address).await?;
    let mut producer = Producer::new(&client, topic, ProducerConfig::default()).await?;
    for value in values {
        producer.send(NewRecord::new(&value)).await?;
    }
    Ok(producer.flush().await?)
}

/// Takes `count` records as the one member of a new group.
async fn consume(address: &str, topic: &str, count: usize) -> Result<()> {
    let client = Client::connect(address).await?;
    let group = format!("reader-{}", std::process::id());
    let mut consumer = Consumer::new(&client, &group, &[topic], ConsumerConfig::default());
    let mut taken = 0;
    while taken < count {
        if let Event::Records(records) = consumer.poll().await? {
            taken += records.len();
        }
    }
    Ok(consumer.close().await?)
}
