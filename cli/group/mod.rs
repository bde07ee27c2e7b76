//! `lake group`.

mod delete;
mod describe;
mod list;
mod reset;

use crate::shared::connect::BrokerArgs;

/// List, describe, reset and delete consumer groups
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake group describe orders-json-writer
  lake group reset orders-json-writer --to earliest")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    broker: BrokerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::Args),
    Describe(describe::Args),
    Reset(reset::Args),
    Delete(delete::Args),
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::List(args) => args.run(&self.broker).await,
            Command::Describe(args) => args.run(&self.broker).await,
            Command::Reset(args) => args.run(&self.broker).await,
            Command::Delete(args) => args.run(&self.broker).await,
        }
    }
}
