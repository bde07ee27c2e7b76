//! `lake topic list`.

use serde::Serialize;

use crate::shared::{connect::BrokerArgs, listing::ListingArgs, terminal::note};

/// List the topics
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lake topic list\n  lake topic list --json | jq -r '.[].name'")]
pub(crate) struct Args {
    /// Include the topics that the broker keeps for itself
    #[arg(long)]
    internal: bool,
    #[command(flatten)]
    listing: ListingArgs,
}

#[derive(Serialize)]
struct Row {
    name: String,
    partitions: usize,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let topics = broker.connect().await?.topics().await?.into_iter();
        let rows: Vec<_> = topics
            .filter(|topic| self.internal || !topic.internal)
            .map(|topic| Row {
                name: topic.name,
                partitions: topic.partitions.len(),
            })
            .collect();
        self.listing.print(&rows, |page| {
            if rows.is_empty() {
                note("there are no topics");
            }
            let cells = rows
                .iter()
                .map(|row| [row.name.clone(), row.partitions.to_string()]);
            page.table(["TOPIC", "PARTITIONS"], cells);
        })
    }
}
