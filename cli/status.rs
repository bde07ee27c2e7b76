//! `lake status`.

use lake_client::{Client, ClusterInfo};
use lake_wire::control::{Status, TopicStatus};
use serde::Serialize;

use crate::shared::listing::{ListingArgs, Page, counted, joined, or_dash};
use crate::shared::{connect::BrokerArgs, time};

/// How many of a topic's refusals are shown without `--json` or a topic's name.
const REFUSALS_AT_A_GLANCE: usize = 5;

/// Show each topic's schema, how far its lake has come, and why records were refused
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake status
  lake status orders
  lake status --json | jq '.topics[].lake.lag'")]
pub(crate) struct Args {
    /// One topic, with every refusal that the broker remembers
    topic: Option<String>,
    #[command(flatten)]
    listing: ListingArgs,
    #[command(flatten)]
    broker: BrokerArgs,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    cluster: ClusterInfo,
    /// Kafka has none.
    #[serde(flatten)]
    status: Option<Status>,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let client = self.broker.connect().await?;
        let report = Report {
            cluster: client.cluster().await?,
            status: self.status(&client).await?,
        };
        self.listing.print(&report, |page| {
            let ClusterInfo {
                cluster_id,
                brokers,
            } = &report.cluster;
            page.line(format_args!(
                "cluster  {} at {}",
                or_dash(cluster_id.as_ref()),
                joined(brokers.values())
            ));
            match &report.status {
                Some(status) => self.describe(status, page),
                None => drop(page.line("lake     none: this broker is not lake")),
            }
        })
    }

    async fn status(&self, client: &Client) -> anyhow::Result<Option<Status>> {
        if !client.is_lake().await? {
            return Ok(None);
        }
        let mut status = client.status().await?;
        if let Some(name) = &self.topic {
            status.topics.retain(|topic| topic.name == *name);
            anyhow::ensure!(
                !status.topics.is_empty(),
                lake_client::Error::UnknownTopic(name.clone())
            );
        }
        Ok(Some(status))
    }

    fn describe(&self, status: &Status, page: &mut Page) {
        page.line(format_args!(
            "lake     {}: {}",
            status.data_lake,
            verdict(&status.topics)
        ));
        let header = [
            "TOPIC",
            "SCHEMA",
            "RECORDS",
            "LAKE ROWS",
            "LAG",
            "REJECTED",
            "REFUSED",
        ];
        page.table(header, status.topics.iter().map(cells));

        let mut problems = Vec::from_iter(
            status
                .schema_error
                .iter()
                .map(|error| format!("schemas: {error}")),
        );
        for TopicStatus {
            name,
            schema_error,
            lake,
            ..
        } in &status.topics
        {
            problems.extend(
                schema_error
                    .iter()
                    .map(|error| format!("{name}: schema: {error}")),
            );
            let lake_error = lake.iter().flat_map(|lake| &lake.error);
            problems.extend(lake_error.map(|error| format!("{name}: lake: {error}")));
            problems.extend(lake.iter().filter_map(|lake| {
                let (format, wanted) = (&lake.format, lake.wanted_format.as_ref()?);
                Some(format!(
                    "{name}: its table stays {format} until `lake rebuild {name}` makes it {wanted}"
                ))
            }));
        }
        page.table(["PROBLEM"], problems.into_iter().map(|problem| [problem]));

        let open = status.topics.iter().filter_map(|topic| {
            let open = topic.lake.as_ref()?.held_by.as_ref()?;
            let [since, until] = [open.started_at, open.times_out_at].map(time::show);
            Some([
                topic.name.clone(),
                open.transactional_id.clone(),
                since,
                until,
            ])
        });
        page.table(
            ["TOPIC", "HELD BY TRANSACTION", "OPEN SINCE", "TIMES OUT AT"],
            open,
        );

        let shown = if self.topic.is_some() {
            usize::MAX
        } else {
            REFUSALS_AT_A_GLANCE
        };
        let refusals = status.topics.iter().flat_map(|topic| {
            topic.refusals.iter().rev().take(shown).map(|refusal| {
                let cells = [
                    time::show(refusal.timestamp),
                    topic.name.clone(),
                    refusal.client.clone(),
                    or_dash(Some(&refusal.path).filter(|path| !path.is_empty())),
                    refusal.rule.clone(),
                ];
                (cells, Some(&*refusal.reason))
            })
        });
        page.table_with_remarks(["REFUSED AT", "TOPIC", "CLIENT", "FIELD", "RULE"], refusals);
    }
}

fn verdict(topics: &[TopicStatus]) -> String {
    let tables: Vec<_> = topics.iter().flat_map(|topic| &topic.lake).collect();
    let lag = tables.iter().map(|table| table.lag.unsigned_abs()).sum();
    match lag {
        _ if tables.is_empty() => "no topic is written to it yet".to_owned(),
        _ if tables.iter().any(|table| table.error.is_some()) => {
            format!("FAILING, {} behind", counted(lag, "record"))
        }
        0 => "up to date".to_owned(),
        _ => format!("{} behind", counted(lag, "record")),
    }
}

fn cells(topic: &TopicStatus) -> [String; 7] {
    let lake = topic.lake.as_ref();
    [
        topic.name.clone(),
        topic.schema.clone().unwrap_or_else(|| "none".to_owned()),
        topic.records.to_string(),
        or_dash(lake.map(|lake| lake.rows)),
        or_dash(lake.map(|lake| lake.lag)),
        or_dash(lake.map(|lake| lake.rejected)),
        topic.refused.to_string(),
    ]
}
