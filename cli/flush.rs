//! `lake flush`.

use std::time::Duration;

use crate::shared::{connect::BrokerArgs, progress};

/// Wait until everything committed is in the lake
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lake flush\n  lake flush orders --timeout 5m")]
pub(crate) struct Args {
    /// The topic [default: all of them]
    topic: Option<String>,
    /// How long to wait for the lake
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    broker: BrokerArgs,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let client = self.broker.connect().await?;
        let _spinner = progress::spinner("waiting for the lake");
        Ok(client
            .flush_lake(self.topic.as_deref(), self.timeout)
            .await?)
    }
}
