//! `lake broker`.

mod access;

use std::ffi::OsString;
use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write as _};
use std::time::Duration;

use anyhow::{Context, bail};
use clap::ArgAction;
use clap::builder::BoolishValueParser;
use lake_broker::{Broker, Config, LakeFormat};
use rustix::process::{Resource, getrlimit, setrlimit};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::shared::interrupt::Signals;

/// Run the broker
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Where to listen; `localhost` is loopback on IPv4 and IPv6
    #[arg(long, env, value_name = "URL", default_value = Config::DEFAULT_LISTENER_URL)]
    listener_url: String,

    /// Where clients are told to connect [default: the listener's address]
    #[arg(long, env, value_name = "URL")]
    advertised_listener_url: Option<String>,

    /// Where the Schema Registry API, /health and /metrics listen; the default is left out if it is taken
    #[arg(long, env, value_name = "URL", default_value = Config::DEFAULT_HTTP_LISTENER_URL)]
    http_listener_url: String,

    /// Where the log is kept: a folder, memory://, s3://bucket/prefix or postgres://…
    #[arg(long, env, hide_env_values = true, value_name = "LOCATION", default_value = Config::DEFAULT_STORAGE_ENGINE)]
    storage_engine: OsString,

    /// Where a postgres:// engine keeps record bytes: s3://bucket/prefix [default: in the database]
    #[arg(long, env, value_name = "LOCATION")]
    segment_store: Option<OsString>,

    /// Where the schema files are: a folder, or s3://bucket/prefix
    #[arg(long, env, value_name = "LOCATION", default_value = Config::DEFAULT_SCHEMA_REGISTRY)]
    schema_registry: OsString,

    /// Where Parquet is written: a folder, or s3://bucket/prefix
    #[arg(long, env, value_name = "LOCATION", default_value = Config::DEFAULT_DATA_LAKE)]
    data_lake: OsString,

    /// The format of new tables: parquet or iceberg
    #[arg(long, env, value_name = "FORMAT", default_value_t)]
    lake_format: LakeFormat,

    /// The longest that a record waits for its file; 0 writes a file for each batch [default: 30s, or 5s for Iceberg]
    #[arg(long, env, value_name = "DURATION")]
    lake_flush_interval: Option<humantime::Duration>,

    /// How long an Iceberg table keeps the files that it no longer needs, for running queries
    #[arg(long, env, value_name = "DURATION", default_value_t = Config::DEFAULT_LAKE_GRACE_PERIOD.into())]
    lake_grace_period: humantime::Duration,

    /// The partitions of a topic that is created on first use [default: KAFKA_NUM_PARTITIONS, or 1]
    #[arg(long, env, value_name = "COUNT")]
    default_partitions: Option<i32>,

    /// The name that Kafka's container image has for --default-partitions
    #[arg(long, env, hide = true)]
    kafka_num_partitions: Option<i32>,

    /// Whether a topic is created on first use, or only on request
    #[arg(long, env, value_name = "BOOL", default_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    auto_create_topics: bool,

    /// How long an empty classic group waits for another member before it assigns partitions
    #[arg(long, env, value_name = "DURATION", default_value = "0s")]
    initial_rebalance_delay: humantime::Duration,

    /// Permit a listener beyond loopback, which anyone who reaches it can read and write
    #[arg(long, env, value_parser = BoolishValueParser::new())]
    allow_anonymous: bool,

    /// How much goes to the log on standard error: error, warn, info or debug
    #[arg(long, env, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,

    /// Whether the log is text, or one JSON object on each line
    #[arg(long, env, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    log_format: String,

    /// The most Kafka connections at once; further ones are closed
    #[arg(long, env, value_name = "COUNT", default_value_t = Config::DEFAULT_MAX_CONNECTIONS)]
    max_connections: usize,

    /// How long a stop may take to answer the writes in flight and flush the lake
    #[arg(long, env, value_name = "DURATION", default_value_t = Config::DEFAULT_SHUTDOWN_TIMEOUT.into())]
    shutdown_timeout: humantime::Duration,

    #[command(flatten)]
    access: access::AccessArgs,
}

const EXAMPLES: &str = "\
Examples:
  lake broker
  lake broker --storage-engine memory:// --default-partitions 3
  AWS_ENDPOINT=http://localhost:9000 AWS_ALLOW_HTTP=true lake broker --data-lake s3://lake/

S3 takes its keys and region from the usual AWS_* variables.";

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        self.start_logging();
        allow_more_files();
        let mut stops = Signals::new().context("cannot listen for signals")?;
        let broker = Broker::start(self.config()).await?;
        // A broker whose output has gone nowhere can still serve.
        let _ = io::stdout().write_all(banner(&broker).await?.as_bytes());

        tokio::select! {
            () = stops.next() => {}
            failure = broker.failed() => return Err(failure.into()),
            () = give_back_memory() => {}
        }
        tracing::info!("flushing the lake and stopping");
        tokio::select! {
            stopped = broker.shutdown() => Ok(stopped?),
            () = stops.next() => bail!("stopped before the lake was flushed; the next start does that"),
        }
    }

    fn config(self) -> Config {
        let mut config = Config::default()
            .listener_url(self.listener_url)
            .http_listener_url(self.http_listener_url)
            .storage_engine(self.storage_engine)
            .schema_registry(self.schema_registry)
            .data_lake(self.data_lake)
            .lake_format(self.lake_format)
            .lake_grace_period(self.lake_grace_period.into())
            .max_connections(self.max_connections)
            .shutdown_timeout(self.shutdown_timeout.into())
            .auto_create_topics(self.auto_create_topics)
            .initial_rebalance_delay(self.initial_rebalance_delay.into())
            .allow_anonymous(self.allow_anonymous);
        if let Some(interval) = self.lake_flush_interval {
            config = config.lake_flush_interval(Duration::from(interval));
        }
        if let Some(location) = self.segment_store {
            config = config.segment_store(location);
        }
        if let Some(url) = self.advertised_listener_url {
            config = config.advertised_listener_url(url);
        }
        if let Some(count) = self.default_partitions.or(self.kafka_num_partitions) {
            config = config.default_partitions(count);
        }
        self.access.apply(config)
    }

    fn start_logging(&self) {
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(io::stderr)
            .with_ansi(io::stderr().is_terminal())
            .with_target(false)
            .log_internal_errors(false);
        let lines = match &*self.log_format {
            "json" => lines.json().flatten_event(true).with_target(true).boxed(),
            _ => lines.boxed(),
        };
        let ours = Targets::new()
            .with_target("lake", self.log_level)
            .with_default(self.log_level.min(LevelFilter::WARN));
        tracing_subscriber::registry()
            .with(lines.with_filter(ours))
            .init();
    }
}

/// The usual soft limit of 1,024 is too few connections. If this fails, the broker takes fewer.
fn allow_more_files() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
}

/// The allocator returns freed memory to the system only while it is being used, which an idle
/// broker never does.
async fn give_back_memory() {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        mimalloc::collect(false);
    }
}

async fn banner(broker: &Broker) -> Result<String, std::fmt::Error> {
    let (lake, schemas) = (broker.data_lake(), broker.schemas());
    let mut banner = String::new();
    writeln!(banner, "listening   tcp://{}", broker.address())?;
    if let Some(url) = broker.http_url() {
        writeln!(banner, "registry    {url}")?;
    }
    writeln!(banner, "storage     {}", broker.storage_engine())?;
    writeln!(banner, "lake        {lake}")?;
    writeln!(banner, "schemas     {}", broker.schema_registry())?;
    for (topic, source) in &schemas {
        writeln!(banner, "              {topic}: {}", source.describe())?;
    }
    let example = schemas
        .iter()
        .find(|(topic, _)| topic == "orders")
        .or(schemas.first());
    match example {
        Some((topic, _)) if broker.table_format(topic).await == LakeFormat::Iceberg => {
            let folder = format!("{lake}/{topic}").replace('\'', "''");
            writeln!(
                banner,
                "query       SELECT * FROM iceberg_scan('{folder}');"
            )?;
            if let Some(url) = broker.http_url() {
                writeln!(banner, "catalog     {url}/iceberg")?;
            }
        }
        Some((topic, _)) => {
            let glob = format!("{lake}/{topic}/*/*.parquet").replace('\'', "''");
            writeln!(
                banner,
                "query       SELECT * FROM read_parquet('{glob}', union_by_name = true);"
            )?;
        }
        None => writeln!(
            banner,
            "              none: a topic is validated and written to the lake once TOPIC.json, .proto or .avsc is there"
        )?,
    }
    Ok(banner)
}
