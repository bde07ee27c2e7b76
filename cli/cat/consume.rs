//! `lake cat consume`.

use lake_client::json::{Codec, Printer, Style};
use lake_client::{Client, Isolation, Origin, Position, Scan, Selection};

use crate::shared::{
    connect::BrokerArgs, interrupt::Interrupt, progress, registry::RegistryArgs, terminal, time,
};

/// Print a topic as JSON, and exit at its end
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake cat consume orders --max-messages 5
  lake cat consume orders --follow --offset end --meta
  lake cat consume orders --group audit --format jsonl
  lake cat consume clickstream --since 2026-03-01 --until 2026-03-02 --format values > day.jsonl")]
pub(crate) struct Args {
    /// The topic
    topic: String,
    /// How to lay the records out [default: json, or jsonl with --follow]
    #[arg(long)]
    format: Option<Format>,
    /// Wait for new records until Ctrl-C
    #[arg(long, short, conflicts_with = "until")]
    follow: bool,
    /// Read as a member of this group, from where it left off, and commit what is printed
    #[arg(long, conflicts_with_all = ["partition", "offset", "since", "until"])]
    group: Option<String>,
    /// Read only these partitions
    #[arg(long, short, value_delimiter = ',')]
    partition: Vec<i32>,
    /// Where each partition begins: an offset, -N for its last N, start or end
    #[arg(long, allow_negative_numbers = true, value_parser = parse_origin)]
    offset: Option<Origin>,
    /// Keep records from this time on: RFC 3339, a date in UTC, or an age such as 15m
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    since: Option<i64>,
    /// Keep records before this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    until: Option<i64>,
    /// Stop after this many records
    #[arg(long, short = 'n', value_name = "COUNT")]
    max_messages: Option<u64>,
    /// Add each record's topic, partition, offset and timestamp
    #[arg(long)]
    meta: bool,
    /// Decode as if the topic had no schema, so that `cat produce --raw` gives the same bytes
    #[arg(long)]
    raw: bool,
    /// Include the records of aborted and open transactions
    #[arg(long)]
    uncommitted: bool,
    #[command(flatten)]
    registry: RegistryArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One array of {"key", "value"}
    Json,
    /// One {"key", "value"} on each line
    Jsonl,
    /// One value on each line
    Values,
    /// Each value as it stands, with no quotes or escapes, and a line break
    Text,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let style = self.style()?;
        if let Some((since, until)) = self.since.zip(self.until) {
            let (from, to) = (time::show(since), time::show(until));
            anyhow::ensure!(since <= until, "--since ({from}) is after --until ({to})");
        }
        let client = broker.connect().await?;
        let mut scan = Scan::start(&client, &self.topic, self.selection()).await?;
        let codec = if self.raw {
            Codec::default()
        } else {
            self.registry.codec(&client, &self.topic).await?
        };
        let printed = self
            .print(&client, &mut scan, Printer::new(codec, style, self.meta))
            .await;
        let closed = scan.close().await;
        printed.and(closed.map_err(Into::into))
    }

    async fn print(
        &self,
        client: &Client,
        scan: &mut Scan,
        mut printer: Printer,
    ) -> anyhow::Result<()> {
        let total = (!self.follow).then(|| scan.expected_records());
        // Records on the same screen would tear a bar, and a pipe often leads there.
        let bar = terminal::output_is_a_file().then(|| progress::records(total));
        let mut interrupt = Interrupt::watch()?;
        let mut out = Vec::new();
        let is_whole = loop {
            let records = match interrupt.or(scan.next()).await.transpose()? {
                Some(Some(records)) => records,
                Some(None) => break true,
                None => break self.follow,
            };
            let codec = printer.codec_mut();
            if self.follow && !self.raw && records.iter().any(|one| codec.lacks_schema_of(one)) {
                // If the schema cannot be had, such records still print, as base64.
                if let Ok(newer) = self.registry.codec(client, &self.topic).await {
                    *codec = newer;
                }
            }
            records
                .iter()
                .for_each(|record| printer.write(record, &mut out));
            if let Err(error) = terminal::write_json(&out) {
                scan.give_back(&records).await?;
                return Err(error.into());
            }
            out.clear();
            bar.iter().for_each(|bar| bar.inc(records.len() as u64));
        };
        printer.finish(&mut out);
        terminal::write_json(&out)?;
        anyhow::ensure!(is_whole, "interrupted before the end of the topic");
        Ok(())
    }

    fn style(&self) -> anyhow::Result<Style> {
        Ok(match self.format {
            Some(Format::Values | Format::Text) if self.meta => {
                anyhow::bail!("--meta needs envelopes: use --format json or jsonl")
            }
            Some(Format::Values) => Style::Values,
            Some(Format::Text) => Style::Text,
            Some(Format::Jsonl) => Style::Lines,
            None if self.follow => Style::Lines,
            Some(Format::Json) | None => Style::Array,
        })
    }

    fn selection(&self) -> Selection {
        let group = self.group.clone().map(Origin::Group);
        Selection {
            partitions: self.partition.clone(),
            from: group.or_else(|| self.offset.clone()).unwrap_or_default(),
            since: self.since,
            until: self.until,
            limit: self.max_messages,
            follow: self.follow,
            isolation: if self.uncommitted {
                Isolation::ReadUncommitted
            } else {
                Isolation::ReadCommitted
            },
        }
    }
}

fn parse_origin(text: &str) -> Result<Origin, &'static str> {
    match (text, text.parse::<i64>()) {
        ("start" | "earliest", _) => Ok(Origin::At(Position::Start)),
        ("end" | "latest", _) => Ok(Origin::At(Position::End)),
        (_, Ok(offset @ 0..)) => Ok(Origin::At(Position::Offset(offset))),
        (_, Ok(back)) => Ok(Origin::Last(back.saturating_neg())),
        _ => Err("give an offset, -N for the last N, start or end"),
    }
}
