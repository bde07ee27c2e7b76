//! `lake demo`.

use std::fmt::Display;
use std::fs;
use std::io::{self, ErrorKind};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use chrono::Utc;
use indicatif::DecimalBytes;
use lake_broker::{Broker, Config};
use lake_client::retail::{self, Comparison, Generator, JsonConsumer, Measured, Pace, Stream};
use lake_client::{Client, Isolation, NewRecord, Position, Producer, ProducerConfig};
use serde_json::Value;

use crate::retail::JSON_FOLDER;
use crate::shared::listing::{Page, counted};
use crate::shared::progress;

const TOPIC: &str = "orders";
const SCHEMA: &str = include_str!("../etc/schema/orders.json");
const SEED: u64 = 1;
const ORDERS_PER_JSON_FILE: NonZeroUsize = NonZeroUsize::new(50_000).unwrap();
/// The longest bar in the comparison of sizes, in characters.
const BAR_WIDTH: u64 = 36;

/// See it all work: orders in, a bad one refused, Parquet out
///
/// It runs a broker of its own on a free port, and writes only to a new folder, lake-demo.
/// If that name is taken, it adds a number.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lake demo\n  lake demo --count 1000000")]
pub(crate) struct Args {
    /// How many orders to send
    #[arg(long, short = 'n', default_value_t = 50_000, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let folder = new_folder().context("cannot make a folder for the demo here")?;
        let broker = start_broker(&folder).await?;
        let shown = self.show(&broker, &folder).await;
        let stopped = broker.shutdown().await;
        shown?;
        stopped?;
        Ok(suggest_next(&folder)?)
    }

    async fn show(&self, broker: &Broker, folder: &Path) -> anyhow::Result<()> {
        let client = Client::connect(&broker.address()).await?;
        let mut producer = Producer::new(&client, TOPIC, ProducerConfig::default()).await?;
        send_orders(&mut producer, self.count).await?;
        send_bad_order(&mut producer).await?;

        let spinner = progress::spinner("reading the orders back");
        broker.flush().await?;
        let json = folder.join(JSON_FOLDER);
        save_as_json(&client, &json).await?;
        let comparison = retail::compare(TOPIC, &json, &folder.join("lake"), "total_amount")?;
        drop(spinner);
        let counts = [comparison.json.events, comparison.parquet.events];
        ensure!(
            counts == [self.count; 2],
            "sent {} orders, but the JSON and the Parquet hold {counts:?}",
            self.count
        );
        Ok(show_sizes(&comparison)?)
    }
}

/// Creates `lake-demo`, or else the first of `lake-demo-2`, `lake-demo-3`… that is free.
fn new_folder() -> io::Result<PathBuf> {
    let (mut folder, mut number) = (PathBuf::from("lake-demo"), 1);
    loop {
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            created => return created.map(|()| folder),
        }
        folder = format!("lake-demo-{number}").into();
    }
}

/// The folder is laid out as `lake broker` expects, so that the user can carry on in it.
async fn start_broker(folder: &Path) -> anyhow::Result<Broker> {
    let schemas = folder.join("etc/schema");
    let schema = schemas.join(format!("{TOPIC}.json"));
    fs::create_dir_all(&schemas)
        .and_then(|()| fs::write(&schema, SCHEMA))
        .with_context(|| format!("cannot write {}", schema.display()))?;
    let config = Config::default()
        .listener_url("tcp://127.0.0.1:0")
        .storage_engine(folder.join("data"))
        .schema_registry(schemas)
        .data_lake(folder.join("lake"));
    let broker = Broker::start(config).await?;
    Page::default()
        .line(format_args!(
            "1. Started a Kafka broker on {}.",
            broker.address()
        ))
        .line(format_args!("   Orders must fit {}.", schema.display()))
        .print()?;
    Ok(broker)
}

async fn send_orders(producer: &mut Producer, count: u64) -> anyhow::Result<()> {
    let (start, spinner) = (Instant::now(), progress::spinner("sending orders"));
    let pace = Pace {
        count: Some(count),
        ..Pace::default()
    };
    let mut orders = Generator::new(Stream::Orders, Some(SEED));
    retail::produce(producer, &mut orders, pace, |_, _| ()).await?;
    producer.flush().await?;
    drop(spinner);
    let mut page = step(format_args!(
        "2. Sent {} in {:.1} s, each validated and synced to disk. The first:",
        counted(count, "order"),
        start.elapsed().as_secs_f64()
    ));
    page.line(excerpt(&first_order()?));
    Ok(page.print()?)
}

async fn send_bad_order(producer: &mut Producer) -> anyhow::Result<()> {
    let mut order = first_order()?;
    order["quantity"] = "two".into();
    producer.send(NewRecord::new(&order.to_string())).await?;
    let Err(refusal) = producer.flush().await else {
        bail!("the broker took an order that breaks its schema");
    };
    let mut page = step("3. Sent a bad one. The broker refused it, and said why:");
    page.line(excerpt(&order))
        .line(format_args!("     {refusal}"));
    Ok(page.print()?)
}

/// Does what a pipeline without lake would: a consumer group that writes JSON Lines.
async fn save_as_json(client: &Client, folder: &Path) -> anyhow::Result<()> {
    let partitions = client.topic(TOPIC).await?.topic_partitions();
    let ends = client
        .offsets(&partitions, Position::End, Isolation::ReadCommitted)
        .await?;
    let group = format!("{TOPIC}-json-writer");
    let mut consumer = JsonConsumer::new(client, TOPIC, &group, folder, ORDERS_PER_JSON_FILE)?;
    while !consumer.has_reached(&ends) {
        consumer.poll().await?;
        while consumer.write().await?.is_some() {}
    }
    consumer.drain();
    consumer.write().await?;
    Ok(consumer.close().await?)
}

fn show_sizes(comparison: &Comparison) -> io::Result<()> {
    let Comparison { json, parquet, .. } = comparison;
    let largest = json.size_bytes.max(parquet.size_bytes);
    let row = |name: &str, form: &Measured| {
        [
            format!("     {name}"),
            indicatif::HumanCount(form.events).to_string(),
            format!("{:.2}", form.sum.unwrap_or_default()),
            DecimalBytes(form.size_bytes).to_string(),
            "█".repeat((form.size_bytes * BAR_WIDTH).div_ceil(largest) as usize),
        ]
    };
    let mut page =
        step("4. The broker wrote the good ones as Parquet. A consumer saved them as JSON:");
    page.table(
        ["", "ORDERS", "REVENUE", "SIZE", ""],
        [row("JSON", json), row("Parquet", parquet)],
    );
    match comparison.size_ratio() {
        Some(ratio @ 1.0..) => page
            .gap()
            .line(format_args!("   The Parquet is {ratio:.1} times smaller.")),
        _ => page.gap().line("   Parquet pays only with more orders."),
    };
    page.print()
}

fn suggest_next(folder: &Path) -> io::Result<()> {
    let folder = folder.display();
    step("5. Stopped the broker. The files are yours to query:")
        .gap()
        .line("     duckdb -c \"SELECT category, count(*) AS orders, round(sum(total_amount), 2) AS revenue")
        .line(format_args!(
            "       FROM '{folder}/lake/{TOPIC}/*/*.parquet' GROUP BY 1 ORDER BY 3 DESC\""
        ))
        .gap()
        .line(format_args!(
            "   To carry on with any Kafka client, on localhost:9092: cd {folder} && lake broker"
        ))
        .print()
}

fn step(heading: impl Display) -> Page {
    let mut page = Page::default();
    page.line("").line(heading);
    page
}

fn first_order() -> serde_json::Result<Value> {
    let mut orders = Generator::new(Stream::Orders, Some(SEED));
    serde_json::from_slice(orders.next(Utc::now()).1)
}

/// As much of an order as fits a line.
fn excerpt(order: &Value) -> String {
    let members = ["product_name", "quantity", "total_amount"];
    let members = members.map(|name| format!("\"{name}\": {}", order[name]));
    format!("     {{{}, …}}", members.join(", "))
}
