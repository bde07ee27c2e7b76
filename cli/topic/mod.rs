//! `lake topic`.

mod alter;
mod create;
mod delete;
mod describe;
mod list;

use crate::shared::connect::BrokerArgs;

/// Create, list, describe, alter and delete topics
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake topic create orders --partitions 3
  lake topic describe orders")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    broker: BrokerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    Create(create::Args),
    List(list::Args),
    Describe(describe::Args),
    Alter(alter::Args),
    Delete(delete::Args),
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Create(args) => args.run(&self.broker).await,
            Command::List(args) => args.run(&self.broker).await,
            Command::Describe(args) => args.run(&self.broker).await,
            Command::Alter(args) => args.run(&self.broker).await,
            Command::Delete(args) => args.run(&self.broker).await,
        }
    }
}

/// Reads `NAME=VALUE`.
fn parse_config(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .ok_or("give NAME=VALUE, such as retention.ms=3600000")?;
    Ok((name.to_owned(), value.to_owned()))
}
