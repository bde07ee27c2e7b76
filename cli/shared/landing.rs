//! The arguments of the commands that produce, and the wait until their records can be queried.

use std::time::Duration;

use anyhow::anyhow;
use lake_client::{Client, Compression, ProducerConfig};

use super::progress;

#[derive(clap::Args)]
pub(crate) struct LandingArgs {
    /// Compress batches with none, gzip, snappy, lz4 or zstd
    #[arg(long, default_value = "none", value_name = "CODEC")]
    compression: Compression,
    /// Return once the records are stored, without waiting for the lake
    #[arg(long)]
    no_wait: bool,
    /// How long to wait for the lake
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl LandingArgs {
    pub(crate) fn producer_config(&self) -> ProducerConfig {
        ProducerConfig {
            compression: self.compression,
            ..ProducerConfig::default()
        }
    }

    /// Waits for the topic's lake, if the broker has one.
    pub(crate) async fn wait(&self, client: &Client, topic: &str) -> anyhow::Result<()> {
        if self.no_wait || !client.is_lake().await? {
            return Ok(());
        }
        let _spinner = progress::spinner("waiting for the lake");
        let flushed = client.flush_lake(Some(topic), self.timeout).await;
        flushed.map_err(|error| anyhow!("{error}\nDo not send the records again: they are stored, and reach the lake when it can take them."))
    }
}
