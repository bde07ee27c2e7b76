//! `lake group delete`.

use crate::shared::{connect::BrokerArgs, terminal::note};

/// Delete a group and its offsets; it must have no members
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lake group delete audit")]
pub(crate) struct Args {
    /// The group
    group: String,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        broker.connect().await?.delete_group(&self.group).await?;
        note(format_args!("deleted {}", self.group));
        Ok(())
    }
}
