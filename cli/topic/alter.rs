//! `lake topic alter`.

use crate::shared::{connect::BrokerArgs, terminal::note};

/// Add partitions to a topic, or change its configs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake topic alter orders --partitions 6
  lake topic alter orders --config retention.ms=3600000 --delete-config cleanup.policy")]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub(crate) struct Args {
    /// The topic
    topic: String,
    /// Grow to this many partitions; keys then map to other partitions than before
    #[arg(long, group = "change", value_name = "COUNT", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// Set a config; may be repeated
    #[arg(long, group = "change", value_name = "NAME=VALUE", value_parser = super::parse_config)]
    config: Vec<(String, String)>,
    /// Put a config back to its default; may be repeated
    #[arg(long, group = "change", value_name = "NAME")]
    delete_config: Vec<String>,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let (client, topic) = (broker.connect().await?, &self.topic);
        let set = self
            .config
            .iter()
            .map(|(name, value)| (&**name, Some(&**value)));
        let changes: Vec<_> = set
            .chain(self.delete_config.iter().map(|name| (&**name, None)))
            .collect();
        if !changes.is_empty() {
            client.alter_topic(topic, &changes).await?;
            note(format_args!("changed the configs of {topic}"));
        }
        if let Some(total) = self.partitions {
            client.add_partitions(topic, total).await?;
            note(format_args!("{topic} now has {total} partitions"));
        }
        Ok(())
    }
}
