//! `lake schema`.

mod check;
mod infer;
mod list;

use lake_schema::{SchemaFolder, SchemaSource};

use crate::shared::connect::BrokerArgs;

/// List, check and draft schemas
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake schema infer events.jsonl > events.json
  lake schema check orders etc/data/orders.jsonl")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    broker: BrokerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::Args),
    Check(check::Args),
    Infer(infer::Args),
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::List(args) => args.run().await,
            Command::Check(args) => args.run(&self.broker).await,
            Command::Infer(args) => args.run(&self.broker).await,
        }
    }
}

/// The schema of `topic` in the folder at `location`, which must have one.
fn schema_in(folder: &SchemaFolder, location: &str, topic: &str) -> anyhow::Result<SchemaSource> {
    folder.schema_for(topic, |_| false)?.ok_or_else(|| {
        let hint = folder
            .near_miss(topic)
            .map(|file| format!("; is {file} meant for it?"));
        anyhow::anyhow!(
            "{location} has no schema for {topic:?}{}",
            hint.unwrap_or_default()
        )
    })
}
