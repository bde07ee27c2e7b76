//! `lake topic delete`.

use crate::shared::{connect::BrokerArgs, listing::counted, progress, terminal::note};

/// Delete a topic; its lake files stay unless purged
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  lake topic delete scratch\n  lake topic delete scratch --purge-lake"
)]
pub(crate) struct Args {
    /// The topic
    topic: String,
    /// Delete its Parquet files too, even if the topic is gone already
    #[arg(long)]
    purge_lake: bool,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let (client, topic) = (broker.connect().await?, &self.topic);
        if self.purge_lake {
            let spinner = progress::spinner("deleting files");
            let files = counted(client.purge(topic).await?, "lake file");
            drop(spinner);
            note(format_args!("deleted {topic} and {files}"));
            return Ok(());
        }
        client.delete_topic(topic).await?;
        note(format_args!("deleted {topic}"));
        if client.is_lake().await? {
            // A user who may delete the topic need not be allowed the status.
            let status = client.status().await;
            let lake = status.map_or("DATA_LAKE".into(), |status| status.data_lake);
            let folder = format!("{}/{topic}", lake.trim_end_matches('/'));
            note(format_args!(
                "kept any lake files in {folder}; --purge-lake deletes them"
            ));
        }
        Ok(())
    }
}
