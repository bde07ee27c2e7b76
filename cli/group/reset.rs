//! `lake group reset`.

use anyhow::ensure;
use lake_client::{Position, TopicPartition};
use serde::Serialize;

use crate::shared::listing::{ListingArgs, or_dash};
use crate::shared::{connect::BrokerArgs, terminal::note, time};

/// Set where a group goes on from; it must have no members
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake group reset audit --to earliest
  lake group reset audit --topic orders --to 2h --dry-run
  lake group reset audit --topic orders --partition 0 --to 1500")]
pub(crate) struct Args {
    /// The group
    group: String,
    /// earliest, latest, an offset, or a time: RFC 3339, a date in UTC, or an age such as 15m
    #[arg(long, value_name = "POSITION", value_parser = parse_position)]
    to: Position,
    /// The topic [default: wherever the group has offsets]
    #[arg(long)]
    topic: Option<String>,
    /// Only these partitions of the topic
    #[arg(long, short, requires = "topic", value_delimiter = ',')]
    partition: Vec<i32>,
    /// Show the new offsets without committing them
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    listing: ListingArgs,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    source: &'a TopicPartition,
    from: Option<i64>,
    to: i64,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let (client, group) = (broker.connect().await?, &self.group);
        let before = client.committed(group).await?;
        let partitions = match &self.topic {
            Some(topic) => client.topic(topic).await?.select(&self.partition)?,
            None => before.keys().cloned().collect(),
        };
        ensure!(
            !partitions.is_empty(),
            "group {group:?} has no offsets: name a topic with --topic"
        );
        let after = client.nearest_offsets(&partitions, self.to).await?;
        if self.dry_run {
            note("this is a dry run: nothing is committed");
        } else {
            client.reset_group(group, &after).await?;
        }
        let rows: Vec<_> = (after.iter())
            .map(|(source, to)| Row {
                source,
                from: before.get(source).copied(),
                to: *to,
            })
            .collect();
        self.listing.print(&rows, |page| {
            let cells = rows.iter().map(|Row { source, from, to }| {
                [
                    source.topic.to_string(),
                    source.partition.to_string(),
                    or_dash(*from),
                    to.to_string(),
                ]
            });
            page.table(["TOPIC", "PARTITION", "FROM", "TO"], cells);
        })
    }
}

fn parse_position(text: &str) -> Result<Position, String> {
    match (text, text.parse()) {
        ("earliest" | "start", _) => Ok(Position::Start),
        ("latest" | "end", _) => Ok(Position::End),
        (_, Ok(offset @ 0..)) => Ok(Position::Offset(offset)),
        _ => time::parse(text)
            .map(Position::Time)
            .map_err(|hint| format!("not earliest, latest or an offset; {hint}")),
    }
}
