//! `lake retail`.

mod compare;
mod consume;
mod produce;

use lake_client::retail::Stream;

use crate::shared::connect::BrokerArgs;

/// Run a retail pipeline with made-up events
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake retail produce --count 100000
  lake retail consume --exit-at-end
  lake retail compare")]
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
    Compare(compare::Args),
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Produce(args) => args.run(&self.broker).await,
            Command::Consume(args) => args.run(&self.broker).await,
            Command::Compare(args) => args.run().await,
        }
    }
}

/// Where the JSON consumer writes, and `compare` reads.
pub(crate) const JSON_FOLDER: &str = "output/json";

/// The events to work with, and their topic.
#[derive(clap::Args)]
struct StreamArgs {
    /// The kind of event
    #[arg(default_value = "orders")]
    events: Kind,
    /// The topic [default: named after the events]
    #[arg(long)]
    topic: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// Orders of eleven fields, keyed by customer
    Orders,
    /// Page views and the like, keyed by user
    Clickstream,
    /// The steps of food deliveries, keyed by order
    OrderEvents,
}

impl StreamArgs {
    fn stream(&self) -> Stream {
        match self.events {
            Kind::Orders => Stream::Orders,
            Kind::Clickstream => Stream::Clickstream,
            Kind::OrderEvents => Stream::OrderEvents,
        }
    }

    fn topic(&self) -> &str {
        self.topic.as_deref().unwrap_or(self.stream().topic())
    }
}
