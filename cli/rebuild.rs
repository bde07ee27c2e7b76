//! `lake rebuild`.

use std::time::Duration;

use anyhow::anyhow;

use crate::shared::{connect::BrokerArgs, listing::counted, progress, terminal::note};

/// Set a topic's lake folder aside, and write it afresh from the log
///
/// This is the way out of a wrong schema: correct the schema's file, then rebuild. Nothing is
/// deleted.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lake rebuild orders")]
pub(crate) struct Args {
    /// The topic
    topic: String,
    /// How long to wait for the new table
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    broker: BrokerArgs,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (client, topic) = (self.broker.connect().await?, &self.topic);
        let rebuilding = client.rebuild(topic).await?;
        if let Some(folder) = rebuilding.set_aside {
            note(format_args!("the old files are now in {folder}"));
        }
        if rebuilding.dropped_offsets > 0 {
            let dropped = counted(rebuilding.dropped_offsets.unsigned_abs(), "offset");
            note(format_args!(
                "warning: retention has dropped {dropped} of {topic}, which the new table lacks"
            ));
        }
        if rebuilding.compacted {
            note(format_args!(
                "warning: {topic} is compacted, so the new table lacks its keys' older records"
            ));
        }
        let spinner = progress::spinner("writing the table");
        let flushed = client.flush_lake(Some(topic), self.timeout).await;
        drop(spinner);
        flushed.map_err(|error| {
            anyhow!("{error}\nThe rebuild goes on; lake status shows how far it is.")
        })?;
        note(format_args!("rebuilt {topic}"));
        Ok(())
    }
}
