//! `lake group describe`.

use crate::shared::connect::BrokerArgs;
use crate::shared::listing::{ListingArgs, counted, joined, or_dash};

/// Show a group's members, offsets and lag
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake group describe orders-json-writer
  lake group describe __lake    # how far the lake has come")]
pub(crate) struct Args {
    /// The group
    group: String,
    #[command(flatten)]
    listing: ListingArgs,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let group = broker.connect().await?.group(&self.group).await?;
        self.listing.print(&group, |page| {
            let members = counted(group.members.len() as u64, "member");
            page.line(format_args!(
                "{}: {}, {members}, lag {}",
                group.name,
                group.state,
                group.lag()
            ));
            let offsets = group.offsets.iter().map(|offset| {
                [
                    offset.source.topic.to_string(),
                    offset.source.partition.to_string(),
                    or_dash(offset.committed),
                    or_dash(offset.end),
                    or_dash(offset.lag),
                ]
            });
            page.table(["TOPIC", "PARTITION", "COMMITTED", "END", "LAG"], offsets);
            let members = group.members.iter().map(|member| {
                let partitions = joined(&member.partitions);
                [
                    member.member_id.clone(),
                    member.client_id.clone(),
                    member.host.clone(),
                    partitions,
                ]
            });
            page.table(["MEMBER", "CLIENT", "HOST", "PARTITIONS"], members);
        })
    }
}
