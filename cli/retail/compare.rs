//! `lake retail compare`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use lake_client::retail::{self, Comparison, Measured};

use super::StreamArgs;
use crate::shared::listing::{ListingArgs, Page, or_dash};
use crate::shared::progress;

/// Measure the JSON consumer's files against the lake's Parquet; needs no broker
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  lake retail compare\n  lake retail compare --column quantity --json"
)]
pub(crate) struct Args {
    #[command(flatten)]
    stream: StreamArgs,
    /// The folder that `lake retail consume` wrote to
    #[arg(long, default_value = super::JSON_FOLDER, value_name = "FOLDER")]
    output: PathBuf,
    /// The lake: a path, file:// or s3://
    #[arg(
        long,
        env = "DATA_LAKE",
        default_value = "file://./lake",
        value_name = "LOCATION"
    )]
    data_lake: String,
    /// The column to sum
    #[arg(long, default_value = "total_amount")]
    column: String,
    #[command(flatten)]
    listing: ListingArgs,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (topic, json_folder) = (self.stream.topic(), self.output.display());
        let lake = &self.data_lake;
        let spinner = progress::spinner("reading both");
        let mut folder = Path::new(lake.strip_prefix("file://").unwrap_or(lake));
        // Both sums are timed on local files.
        let copy;
        if folder.to_string_lossy().contains("://") {
            copy = tempfile::tempdir().context("cannot make a temporary folder")?;
            lake_broker::download_table(lake, topic, copy.path()).await?;
            folder = copy.path();
        }
        let comparison = retail::compare(topic, &self.output, folder, &self.column)?;
        drop(spinner);
        ensure!(
            comparison.json.files > 0,
            "{json_folder} has no files of {topic}: run lake retail consume first"
        );
        ensure!(
            comparison.parquet.files > 0,
            "{lake} has no Parquet of {topic}: lake writes it for a topic with a schema, and an Iceberg table is not measured; is --data-lake where the broker writes?"
        );
        self.listing
            .print(&comparison, |page| self.describe(&comparison, page))
    }

    fn describe(&self, comparison: &Comparison, page: &mut Page) {
        let Comparison {
            json,
            parquet,
            schema,
        } = comparison;
        let row = |name: &str, cell: fn(&Measured) -> String| {
            [name.to_owned(), cell(json), cell(parquet)]
        };
        let mut rows = vec![
            row("files", |form| form.files.to_string()),
            row("events", |form| form.events.to_string()),
            row("bytes", |form| form.size_bytes.to_string()),
            row("bytes an event", |form| {
                or_dash(form.bytes_per_event().map(|size| format!("{size:.1}")))
            }),
        ];
        let has_sum = json.sum.or(parquet.sum).is_some();
        if has_sum {
            rows.extend([
                row(&format!("sum of {}", self.column), |form| {
                    or_dash(form.sum.map(|sum| format!("{sum:.2}")))
                }),
                row("bytes that hold it", |form| form.column_bytes.to_string()),
                row("milliseconds to sum", |form| {
                    format!("{:.1}", form.seconds * 1e3)
                }),
            ]);
        }
        page.table(["", "JSON", "PARQUET"], rows);
        page.gap();
        match comparison.size_ratio() {
            Some(ratio @ 1.0..) => page.line(format_args!(
                "An event is {ratio:.1} times smaller as Parquet."
            )),
            Some(ratio) => page.line(format_args!(
                "An event is {:.1} times larger as Parquet: its files hold too few.",
                ratio.recip()
            )),
            None => page.line("One form has no events."),
        };
        if json.events != parquet.events {
            page.line("These are not the same events. lake retail consume --exit-at-end and lake flush bring both up to date.");
        }
        if !has_sum {
            page.line(format_args!(
                "There is no column of numbers named {}: choose one with --column.",
                self.column
            ));
        }
        let columns = schema
            .iter()
            .map(|(name, kind)| [name.clone(), kind.clone()]);
        page.table(["EMBEDDED COLUMN", "TYPE"], columns);
    }
}
