//! `lake verify`.

use anyhow::bail;

use crate::shared::listing::{ListingArgs, counted};
use crate::shared::{connect::BrokerArgs, progress};

/// Check the log's checksums, and the lake against the log
///
/// The broker reads all that it stores, and goes on serving meanwhile. Nothing is changed.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lake verify\n  lake verify orders --json")]
pub(crate) struct Args {
    /// Only this topic's batches and table [default: everything]
    topic: Option<String>,
    #[command(flatten)]
    listing: ListingArgs,
    #[command(flatten)]
    broker: BrokerArgs,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let client = self.broker.connect().await?;
        let spinner = progress::spinner("reading the log and the lake");
        let report = client.verify(self.topic.as_deref()).await?;
        drop(spinner);
        let printed = self.listing.print(&report, |page| {
            page.line(format_args!(
                "log   segments and checkpoints: {}, batches: {}",
                report.log_files, report.batches
            ));
            page.line(format_args!(
                "lake  files: {}, rows: {}, compared value by value: {}",
                report.lake_files, report.rows, report.compared_rows
            ));
            for problem in &report.problems {
                page.line(format_args!("problem: {problem}"));
            }
        });
        if !report.problems.is_empty() {
            bail!("found {}", counted(report.problems.len() as u64, "problem"));
        }
        printed
    }
}
