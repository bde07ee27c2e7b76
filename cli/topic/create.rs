//! `lake topic create`.

use lake_client::{ErrorCode, NewTopic};

use crate::shared::{connect::BrokerArgs, listing::counted, terminal::note};

/// Create a topic
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake topic create orders --partitions 3
  lake topic create prices --config cleanup.policy=compact --if-not-exists")]
pub(crate) struct Args {
    /// The topic
    topic: String,
    /// The number of partitions [default: the broker's]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// The number of copies [default: the broker's]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// Set a config; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = super::parse_config)]
    config: Vec<(String, String)>,
    /// Succeed, changing nothing, if the topic exists
    #[arg(long)]
    if_not_exists: bool,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let Self {
            topic,
            partitions,
            replication_factor,
            config: configs,
            if_not_exists,
        } = self;
        let wanted = NewTopic {
            partitions,
            replication_factor,
            configs,
        };
        match broker.connect().await?.create_topic(&topic, &wanted).await {
            Err(error) if if_not_exists && error.code() == Some(ErrorCode::TopicAlreadyExists) => {
                note(format_args!("{topic} exists already"));
            }
            created => {
                let partitions = counted(created?.partitions.len() as u64, "partition");
                note(format_args!("created {topic} with {partitions}"));
            }
        }
        Ok(())
    }
}
