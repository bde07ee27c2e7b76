//! `lake schema infer`.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use lake_client::json::Codec;
use lake_client::{Error, Scan, Selection};
use lake_schema::Inference;

use crate::shared::listing::{counted, print_json};
use crate::shared::{connect::BrokerArgs, input::InputArgs, progress, terminal::note};

/// Draft a JSON Schema from the values in a file or a topic
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake schema infer etc/data/order-events.jsonl
  lake schema infer --topic events --sample 1000 > events.json && mv events.json etc/schema/")]
pub(crate) struct Args {
    /// A file, or else a topic [default: standard input]
    source: Option<String>,
    /// A topic, even if a file has the same name
    #[arg(long, conflicts_with = "source")]
    topic: Option<String>,
    /// Look at no more than this many records [default: all]
    #[arg(long, value_name = "COUNT")]
    sample: Option<u64>,
    #[command(flatten)]
    input: InputArgs,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let mut inference = Inference::default();
        match (&self.topic, self.source.as_deref()) {
            (Some(topic), _) => self.sample_topic(broker, topic, &mut inference).await?,
            (None, Some(name)) if name != "-" && !name.contains(['/', '\\']) && !is_file(name) => {
                let sampled = self.sample_topic(broker, name, &mut inference).await;
                sampled.map_err(|error| match error.downcast_ref() {
                    Some(Error::UnknownTopic(_) | Error::Unreachable { .. }) => {
                        anyhow!("there is no file {name:?}, and {error}")
                    }
                    _ => error,
                })?;
            }
            (None, path) => {
                self.sample_file(path.map(Path::new), &mut inference)
                    .await?
            }
        }
        ensure!(
            inference.samples() > 0,
            "there are no values to draft a schema from"
        );
        note(format_args!(
            "drafted from {}",
            counted(inference.samples(), "value")
        ));
        print_json(&inference.schema())
    }

    async fn sample_topic(
        &self,
        broker: &BrokerArgs,
        topic: &str,
        inference: &mut Inference,
    ) -> anyhow::Result<()> {
        let selection = Selection {
            limit: self.sample,
            ..Selection::default()
        };
        let mut scan = Scan::start(&broker.connect().await?, topic, selection).await?;
        let bar = progress::records(Some(scan.expected_records()));
        while let Some(records) = scan.next().await? {
            for record in &records {
                let added = record
                    .value
                    .as_ref()
                    .map_or(Ok(()), |value| inference.add(value));
                added.with_context(|| format!("{} at offset {}", record.source, record.offset))?;
            }
            bar.inc(records.len() as u64);
        }
        Ok(())
    }

    async fn sample_file(
        &self,
        path: Option<&Path>,
        inference: &mut Inference,
    ) -> anyhow::Result<()> {
        let mut source = self.input.open(path)?;
        let mut encoder = self.input.encoder(Codec::json());
        let bar = progress::bytes(source.size_bytes);
        let name = &source.name;
        while self
            .sample
            .is_none_or(|sample| inference.samples() < sample)
            && let Some((place, text)) = source.input.next().await.with_context(|| name.clone())?
        {
            let place = || format!("{name}: {place}");
            if let Some(value) = encoder.encode(text).with_context(place)?.value {
                inference.add(&value).with_context(place)?;
            }
            bar.set_position(source.input.bytes_read());
        }
        Ok(())
    }
}

/// A folder does not count: the lake has one named after each topic.
fn is_file(name: &str) -> bool {
    Path::new(name)
        .metadata()
        .is_ok_and(|metadata| !metadata.is_dir())
}
