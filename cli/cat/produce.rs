//! `lake cat produce`.

use std::path::{Path, PathBuf};

use anyhow::bail;
use lake_client::json::{self, Codec, LoadError};
use lake_client::{Client, Producer};

use crate::shared::{
    connect::BrokerArgs, input::InputArgs, interrupt::Interrupt, landing::LandingArgs,
    listing::counted, progress, registry::RegistryArgs, terminal::note,
};

/// Send a JSON array or JSON Lines to a topic, and wait until it can be queried
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  lake cat produce orders etc/data/orders.jsonl --key-field customer_id
  echo '{"key": "a", "value": {"n": 1}, "headers": {"from": "me"}}' | lake cat produce events
  lake cat produce notes notes.txt --format text
  lake cat consume old --raw | lake cat produce new --raw"#)]
pub(crate) struct Args {
    /// The topic
    topic: String,
    /// The records [default: standard input]
    file: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
    /// Encode as if the topic had no schema; the broker still validates
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    landing: LandingArgs,
    #[command(flatten)]
    registry: RegistryArgs,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let topic = &self.topic;
        if self.file.is_none() && topic.contains('.') && Path::new(topic).is_file() {
            bail!("{topic} is a file, and the topic comes first: lake cat produce TOPIC {topic}");
        }
        let client = broker.connect().await?;
        let mut source = self.input.open(self.file.as_deref())?;
        let codec = if self.raw {
            Codec::default()
        } else {
            self.registry.codec(&client, topic).await?
        };
        warn_if_misspelt(&client, topic).await;
        let mut encoder = self.input.encoder(codec);
        let mut producer = Producer::new(&client, topic, self.landing.producer_config()).await?;

        let bar = (!source.is_terminal).then(|| progress::bytes(source.size_bytes));
        let advance = |bytes| bar.iter().for_each(|bar| bar.set_position(bytes));
        let load = json::load(&mut source.input, &mut encoder, &mut producer, advance);
        let mut interrupt = Interrupt::watch()?;
        let loaded = interrupt.or(load).await;
        let finished = json::finish(&mut producer).await;
        drop((bar, interrupt));

        let (name, sent) = (source.name, counted(producer.delivered(), "record"));
        match (finished, loaded) {
            (
                Err(
                    ref error @ LoadError::Undelivered {
                        count, ref cause, ..
                    },
                ),
                _,
            ) => {
                let fate = if cause.is_retriable() {
                    "went unconfirmed"
                } else {
                    "failed"
                };
                bail!("{name}: {error}\nSent {sent} to {topic}; {count} {fate}, from that one on.")
            }
            (Err(error), _) | (_, Some(Err(error))) => {
                bail!("{name}: {error}\nSent {sent} to {topic} before that.")
            }
            (Ok(()), None) if !source.is_terminal => {
                bail!("interrupted\nSent {sent} to {topic} before that.")
            }
            (Ok(()), _) => note(format_args!("sent {sent} to {topic}")),
        }
        self.landing.wait(&client, topic).await
    }
}

/// Only a hint, so a broker that cannot or may not say is no failure.
async fn warn_if_misspelt(client: &Client, topic: &str) {
    if let Ok(Some(file)) = client.near_miss(topic).await
        && let Ok(None) = client.schema(topic).await
    {
        note(format_args!(
            "warning: {topic} has no schema, so its records are not validated; its name is close to {file}"
        ));
    }
}
