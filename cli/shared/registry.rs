//! Where a command gets a topic's schema: from lake itself, or from a folder.

use anyhow::Context;
use lake_client::Client;
use lake_client::json::Codec;
use lake_schema::{SchemaFolder, SchemaSource};

#[derive(clap::Args)]
pub(crate) struct RegistryArgs {
    /// The schema folder: a path, file:// or s3://
    #[arg(
        long,
        env = "SCHEMA_REGISTRY",
        default_value = "file://./etc/schema",
        value_name = "LOCATION"
    )]
    pub schema_registry: String,
}

impl RegistryArgs {
    pub(crate) async fn folder(&self) -> anyhow::Result<SchemaFolder> {
        Ok(lake_broker::read_schema_folder(&self.schema_registry).await?)
    }

    /// The codec of the schema that lake enforces. Kafka enforces none, so the folder serves there.
    pub(crate) async fn codec(&self, client: &Client, topic: &str) -> anyhow::Result<Codec> {
        let source = if client.is_lake().await? {
            in_force(client, topic).await?
        } else {
            let topics = client.topics().await?;
            let exists = |name: &str| topics.iter().any(|topic| topic.name == name);
            self.folder().await?.schema_for(topic, exists)?
        };
        Ok(source
            .as_ref()
            .map(Codec::new)
            .transpose()?
            .unwrap_or_default())
    }
}

/// The schema that lake enforces for a topic.
pub(crate) async fn in_force(client: &Client, topic: &str) -> anyhow::Result<Option<SchemaSource>> {
    let source = client
        .schema(topic)
        .await?
        .map(serde_json::from_value)
        .transpose();
    source.context("the broker's schema is of a kind that this version of lake cannot read")
}
