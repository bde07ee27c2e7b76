//! The `lake` command: arguments and printing. The rules live in the libraries.

mod broker;
mod cat;
mod completions;
mod demo;
mod flush;
mod group;
mod rebuild;
mod retail;
mod schema;
mod shared;
mod status;
mod topic;
mod user;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use shared::{dotenv, terminal};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Kafka-compatible broker that validates records and lands them as Parquet.
#[derive(Parser)]
#[command(name = "lake", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  lake demo
  lake broker
  lake cat produce orders etc/data/orders.jsonl
  lake status
  duckdb -c \"FROM 'lake/orders/*/*.parquet'\"

Settings can also come from a .env file in the working directory.";

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Broker(broker::Args),
    Cat(cat::Args),
    Topic(topic::Args),
    Group(group::Args),
    User(user::Args),
    Schema(schema::Args),
    Status(status::Args),
    Flush(flush::Args),
    Rebuild(rebuild::Args),
    Verify(verify::Args),
    Retail(retail::Args),
    Completions(completions::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Demo(args) => args.run().await,
            Self::Broker(args) => args.run().await,
            Self::Cat(args) => args.run().await,
            Self::Topic(args) => args.run().await,
            Self::Group(args) => args.run().await,
            Self::User(args) => args.run().await,
            Self::Schema(args) => args.run().await,
            Self::Status(args) => args.run().await,
            Self::Flush(args) => args.run().await,
            Self::Rebuild(args) => args.run().await,
            Self::Verify(args) => args.run().await,
            Self::Retail(args) => args.run().await,
            Self::Completions(args) => args.run(),
        }
    }
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if terminal::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run() -> anyhow::Result<()> {
    // Before the runtime, because the environment may change only while there is one thread.
    dotenv::load()?;
    let command = Cli::parse().command;
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command.run());
    // A thread may be blocked on standard input, and would be waited for in vain.
    runtime.shutdown_background();
    outcome
}
