//! `lake topic describe`.

use std::collections::BTreeMap;

use lake_client::{PartitionInfo, TopicPartition};
use serde::Serialize;

use crate::shared::connect::BrokerArgs;
use crate::shared::listing::{ListingArgs, counted, joined, or_dash};

/// Show a topic's partitions, offsets and configs
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  lake topic describe orders\n  lake topic describe orders --all-configs --json"
)]
pub(crate) struct Args {
    /// The topic
    topic: String,
    /// Include the configs that are at their defaults
    #[arg(long)]
    all_configs: bool,
    #[command(flatten)]
    listing: ListingArgs,
}

#[derive(Serialize)]
struct Description {
    name: String,
    partitions: Vec<Partition>,
    configs: BTreeMap<String, Option<String>>,
}

#[derive(Serialize)]
struct Partition {
    #[serde(flatten)]
    info: PartitionInfo,
    start_offset: Option<i64>,
    end_offset: Option<i64>,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let client = broker.connect().await?;
        let topic = client.topic(&self.topic).await?;
        let source = |info: &PartitionInfo| TopicPartition::new(&*self.topic, info.partition);
        let served = topic.partitions.iter().filter(|info| info.leader.is_some());
        let ranges = client
            .offset_ranges(&served.map(source).collect::<Vec<_>>())
            .await?;
        let partitions = topic.partitions.into_iter().map(|info| {
            let (start_offset, end_offset) = ranges
                .get(&source(&info))
                .map(|range| (range.start, range.end))
                .unzip();
            Partition {
                info,
                start_offset,
                end_offset,
            }
        });
        let mut configs = client.topic_configs(&self.topic).await?;
        configs.retain(|config| self.all_configs || !config.is_default);
        let description = Description {
            name: topic.name,
            partitions: partitions.collect(),
            configs: configs
                .into_iter()
                .map(|config| (config.name, config.value))
                .collect(),
        };
        self.listing.print(&description, |page| {
            let Description {
                name,
                partitions,
                configs,
            } = &description;
            page.line(format_args!(
                "{name}: {}",
                counted(partitions.len() as u64, "partition")
            ));
            let header = ["PARTITION", "LEADER", "REPLICAS", "IN SYNC", "START", "END"];
            page.table(header, partitions.iter().map(Partition::cells));
            let configs = configs
                .iter()
                .map(|(name, value)| [name.clone(), or_dash(value.as_ref())]);
            page.table(["CONFIG", "VALUE"], configs);
        })
    }
}

impl Partition {
    fn cells(&self) -> [String; 6] {
        [
            self.info.partition.to_string(),
            or_dash(self.info.leader),
            joined(&self.info.replicas),
            joined(&self.info.in_sync_replicas),
            or_dash(self.start_offset),
            or_dash(self.end_offset),
        ]
    }
}
