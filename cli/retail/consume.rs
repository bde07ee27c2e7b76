//! `lake retail consume`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::HumanCount;
use lake_client::retail::{JsonConsumer, StatsConsumer, Subtotal, Totals};
use lake_client::{Client, Event, Isolation, Offsets, Position};

use super::StreamArgs;
use crate::shared::listing::{Page, counted, joined, or_dash};
use crate::shared::{connect::BrokerArgs, interrupt::Interrupt, terminal::note};

const TOTALS_EVERY: Duration = Duration::from_secs(1);

/// Write a topic's events to JSON Lines files, or keep running totals of them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake retail consume
  lake retail consume clickstream --output clicks --batch-size 1000 --exit-at-end
  lake retail consume --stats")]
pub(crate) struct Args {
    #[command(flatten)]
    stream: StreamArgs,
    /// The consumer group [default: TOPIC-json-writer, or TOPIC-stats with --stats]
    #[arg(long)]
    group: Option<String>,
    /// The folder for the files
    #[arg(long, default_value = super::JSON_FOLDER, value_name = "FOLDER")]
    output: PathBuf,
    /// The events in each file
    #[arg(long, default_value = "50", value_name = "COUNT")]
    batch_size: NonZeroUsize,
    /// Keep running totals instead of writing files, as a second group beside the writer's
    #[arg(long, conflicts_with_all = ["output", "batch_size"])]
    stats: bool,
    /// Exit at the end of the topic [default: at Ctrl-C]
    #[arg(long)]
    exit_at_end: bool,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let (client, topic) = (broker.connect().await?, self.stream.topic());
        let role = if self.stats { "stats" } else { "json-writer" };
        let group = self
            .group
            .clone()
            .unwrap_or_else(|| format!("{topic}-{role}"));
        let ends = self.ends(&client).await?;
        let interrupt = Interrupt::watch()?;
        let (worked, closed) = if self.stats {
            let mut consumer = StatsConsumer::new(&client, topic, &group);
            (
                keep_totals(&mut consumer, ends, interrupt).await,
                consumer.close().await,
            )
        } else {
            let mut consumer =
                JsonConsumer::new(&client, topic, &group, &self.output, self.batch_size)?;
            (
                write_files(&mut consumer, ends, interrupt).await,
                consumer.close().await,
            )
        };
        worked.and(closed.map_err(Into::into))
    }

    /// Where to stop, if anywhere.
    async fn ends(&self, client: &Client) -> lake_client::Result<Option<Offsets>> {
        if !self.exit_at_end {
            return Ok(None);
        }
        let partitions = client.topic(self.stream.topic()).await?.topic_partitions();
        client
            .offsets(&partitions, Position::End, Isolation::ReadCommitted)
            .await
            .map(Some)
    }
}

async fn write_files(
    consumer: &mut JsonConsumer,
    ends: Option<Offsets>,
    mut interrupt: Interrupt,
) -> anyhow::Result<()> {
    let (mut files, mut events, mut size_bytes) = (0, 0, 0);
    let mut goes_on = true;
    while goes_on {
        goes_on = announce(interrupt.or(consumer.poll()).await, ends.is_none())?
            && !ends.as_ref().is_some_and(|ends| consumer.has_reached(ends));
        if !goes_on {
            consumer.drain();
        }
        while let Some(file) = consumer.write().await? {
            let (count, size) = (file.events as u64, file.size_bytes as u64);
            note(format_args!(
                "wrote {} ({}, {} bytes)",
                file.path.display(),
                counted(count, "event"),
                HumanCount(size)
            ));
            (files, events, size_bytes) = (files + 1, events + count, size_bytes + size);
        }
    }
    let (events, files) = (counted(events, "event"), counted(files, "file"));
    note(format_args!(
        "wrote {events} in {files} ({} bytes)",
        HumanCount(size_bytes)
    ));
    Ok(())
}

async fn keep_totals(
    consumer: &mut StatsConsumer,
    ends: Option<Offsets>,
    mut interrupt: Interrupt,
) -> anyhow::Result<()> {
    let (mut shown, mut shown_at) = (Subtotal::default(), Instant::now());
    while announce(interrupt.or(consumer.poll()).await, ends.is_none())?
        && !ends.as_ref().is_some_and(|ends| consumer.has_reached(ends))
    {
        let Totals { all, by_kind } = consumer.totals();
        if *all != shown && shown_at.elapsed() >= TOTALS_EVERY {
            (shown, shown_at) = (*all, Instant::now());
            let kinds = joined(
                by_kind
                    .iter()
                    .map(|(kind, subtotal)| format!("{kind} {}", subtotal.events)),
            );
            let revenue = revenue(all)
                .map(|revenue| format!(", revenue {revenue}"))
                .unwrap_or_default();
            Page::default()
                .line(format_args!(
                    "{}{revenue} ({kinds})",
                    counted(all.events, "event")
                ))
                .print()?;
        }
    }
    let Totals { all, by_kind } = consumer.totals();
    let rows = by_kind
        .iter()
        .map(|(kind, subtotal)| (&**kind, subtotal))
        .chain([("total", all)]);
    let cells = rows.map(|(kind, subtotal)| {
        [
            kind.to_owned(),
            subtotal.events.to_string(),
            or_dash(revenue(subtotal)),
        ]
    });
    let mut page = Page::default();
    page.table(["KIND", "EVENTS", "REVENUE"], cells);
    Ok(page.print()?)
}

/// Tells the user of a rebalance or an outage, and says whether to go on.
fn announce(
    polled: Option<lake_client::Result<Event>>,
    waits_for_broker: bool,
) -> lake_client::Result<bool> {
    match polled {
        None => return Ok(false),
        Some(Ok(Event::Assigned(partitions))) if partitions.is_empty() => {
            note("assigned nothing: the topic does not exist yet, or other members have all of it");
        }
        Some(Ok(Event::Assigned(partitions))) => {
            note(format_args!("assigned {}", joined(partitions)))
        }
        Some(Ok(Event::Revoking(_))) => note("the group is rebalancing"),
        Some(Ok(Event::Records(_))) => {}
        Some(Err(error)) if waits_for_broker && error.is_retriable() => {
            note(format_args!("{error}; still trying"))
        }
        Some(Err(error)) => return Err(error),
    }
    Ok(true)
}

fn revenue(subtotal: &Subtotal) -> Option<String> {
    subtotal.revenue.map(|revenue| format!("{revenue:.2}"))
}
