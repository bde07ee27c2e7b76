//! `lake cat`.

mod consume;
mod produce;

use crate::shared::connect::BrokerArgs;

/// Send JSON to a topic, or print a topic as JSON
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake cat produce orders etc/data/orders.jsonl
  lake cat consume orders --since 15m")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    broker: BrokerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    Produce(produce::Args),
    Consume(consume::Args),
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Produce(args) => args.run(&self.broker).await,
            Command::Consume(args) => args.run(&self.broker).await,
        }
    }
}
