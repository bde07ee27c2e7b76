//! `lake verify`.

use std::io::{self, Write};

use anyhow::bail;

use crate::shared::listing::counted;
use crate::shared::terminal::{printable, write_json};
use crate::shared::{connect::BrokerArgs, progress};

/// Check the log's checksums, and the lake against the log
///
/// The broker reads all that it stores, and goes on serving meanwhile. Nothing is changed.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lake verify\n  lake verify orders --json")]
pub struct Args {
    /// Only this topic's batches and table [default: everything]
    topic: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    broker: BrokerArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = self.broker.connect().await?;
        let spinner = progress::spinner("reading the log and the lake");
        let report = client.verify(self.topic.as_deref()).await?;
        drop(spinner);
        let printed = if self.json {
            write_json(format!("{}\n", serde_json::to_string_pretty(&report)?).as_bytes())
        } else {
            let mut text = format!(
                "log   segments and checkpoints: {}, batches: {}\n\
                 lake  files: {}, rows: {}, compared value by value: {}\n",
                report.log_files,
                report.batches,
                report.lake_files,
                report.rows,
                report.compared_rows
            );
            for problem in &report.problems {
                text += &format!("problem: {}\n", printable(problem));
            }
            io::stdout().write_all(text.as_bytes())
        };
        if !report.problems.is_empty() {
            bail!("found {}", counted(report.problems.len() as u64, "problem"));
        }
        Ok(printed?)
    }
}
