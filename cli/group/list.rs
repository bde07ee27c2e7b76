//! `lake group list`.

use futures_util::{StreamExt, stream};
use lake_client::Error;
use serde::Serialize;

use crate::shared::{connect::BrokerArgs, listing::ListingArgs, terminal::note};

/// Each takes several round trips.
const GROUPS_AT_ONCE: usize = 32;

/// List the consumer groups and their lag
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  lake group list\n  lake group list --json | jq '.[] | select(.lag > 0)'"
)]
pub(crate) struct Args {
    #[command(flatten)]
    listing: ListingArgs,
}

#[derive(Serialize)]
struct Row {
    name: String,
    state: String,
    members: usize,
    lag: i64,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let client = broker.connect().await?;
        let mut rows = Vec::new();
        let names = client.groups().await?;
        let mut groups = stream::iter(&names)
            .map(|name| client.group(name))
            .buffered(GROUPS_AT_ONCE);
        while let Some(group) = groups.next().await {
            let group = match group {
                // Deleted since, or of a kind that has no offsets, such as a share group.
                Err(Error::UnknownGroup(_)) => continue,
                group => group?,
            };
            rows.push(Row {
                lag: group.lag(),
                name: group.name,
                state: group.state,
                members: group.members.len(),
            });
        }
        self.listing.print(&rows, |page| {
            if rows.is_empty() {
                note("there are no groups");
            }
            let cells = rows.iter().map(|row| {
                [
                    row.name.clone(),
                    row.state.clone(),
                    row.members.to_string(),
                    row.lag.to_string(),
                ]
            });
            page.table(["GROUP", "STATE", "MEMBERS", "LAG"], cells);
        })
    }
}
