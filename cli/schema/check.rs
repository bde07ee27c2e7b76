//! `lake schema check`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use lake_client::json::{Codec, RecordError};
use lake_schema::{SchemaFolder, SchemaSource, TopicSchema};

use crate::shared::listing::{Page, counted};
use crate::shared::registry::{self, RegistryArgs};
use crate::shared::{connect::BrokerArgs, input::InputArgs, progress};

/// Further bad records are only counted.
const MAX_LISTED: u64 = 100;

/// Test records, or a changed schema, against a topic's schema
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake schema check orders etc/data/orders.jsonl
  lake schema check orders --schema orders-v2.json
  lake schema check orders --schema etc/schema --live
  lake cat consume orders | lake schema check orders - --schema orders-v2.json")]
pub(crate) struct Args {
    /// The topic
    topic: String,
    /// The records; - is standard input, as is no file without --schema
    file: Option<PathBuf>,
    /// A changed schema: a file, or a folder if it refers to others. Records are tested against it
    #[arg(long, value_name = "PATH")]
    schema: Option<String>,
    /// Start from the schema that the broker enforces, not from the folder's
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    registry: RegistryArgs,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let topic = &self.topic;
        let Some(location) = &self.schema else {
            return self.check_records(&self.current(broker).await?).await;
        };
        let changed = super::schema_in(&read_changed(topic, location).await?, location, topic)?;
        let is_new = !self.live
            && self
                .registry
                .folder()
                .await?
                .schema_for(topic, |_| false)?
                .is_none();
        let current = if is_new {
            None
        } else {
            Some(self.current(broker).await?)
        };
        check_change(topic, current.as_ref(), &changed)?;
        match self.file {
            Some(_) => self.check_records(&changed).await,
            None => Ok(()),
        }
    }

    async fn current(&self, broker: &BrokerArgs) -> anyhow::Result<SchemaSource> {
        let topic = &self.topic;
        if self.live {
            let source = registry::in_force(&broker.connect().await?, topic).await?;
            return source.with_context(|| format!("the broker has no schema for {topic:?}"));
        }
        super::schema_in(
            &self.registry.folder().await?,
            &self.registry.schema_registry,
            topic,
        )
    }

    async fn check_records(&self, schema: &SchemaSource) -> anyhow::Result<()> {
        let mut source = self.input.open(self.file.as_deref())?;
        let mut encoder = self.input.encoder(Codec::new(schema)?);
        let (mut page, mut records, mut bad) = (Page::default(), 0, 0);
        let bar = progress::bytes(source.size_bytes);
        let read = loop {
            let (place, text) = match source.input.next().await {
                Ok(Some(record)) => record,
                ended => break ended.map(drop).map_err(anyhow::Error::from),
            };
            records += 1;
            match encoder.encode(text) {
                Ok(_) => {}
                Err(error @ RecordError::Ambiguous) => {
                    break Err(anyhow::anyhow!("{place}: {error}"));
                }
                Err(error) => {
                    bad += 1;
                    if bad <= MAX_LISTED {
                        page.line(format_args!("{place}: {error}"));
                    }
                }
            }
            bar.set_position(source.input.bytes_read());
        };
        drop(bar);
        page.print()?;
        read.context(source.name)?;
        let (records, schema) = (counted(records, "record"), schema.describe());
        ensure!(bad == 0, "{bad} of {records} would be refused by {schema}");
        Ok(Page::default()
            .line(format_args!("{records} checked: all fit {schema}"))
            .print()?)
    }
}

/// Reads a folder, or one file as if it were the topic's.
async fn read_changed(topic: &str, location: &str) -> anyhow::Result<SchemaFolder> {
    let path = Path::new(location);
    if path.is_dir() || location.contains("://") {
        return Ok(lake_broker::read_schema_folder(location).await?);
    }
    let text = fs::read(path).with_context(|| format!("cannot read {location}"))?;
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let part = ["-key", "-value"]
        .into_iter()
        .find(|part| stem.ends_with(part))
        .unwrap_or_default();
    let extension = path.extension().map_or("json".into(), |extension| {
        extension.to_string_lossy().to_lowercase()
    });
    let files = [(format!("{topic}{part}.{extension}"), text)];
    SchemaFolder::new(files.into()).with_context(|| format!("cannot use {location}"))
}

fn check_change(
    topic: &str,
    current: Option<&SchemaSource>,
    changed: &SchemaSource,
) -> anyhow::Result<()> {
    let changed = TopicSchema::compile(changed)?;
    let (after, mut before) = (changed.columns().listing(), Vec::new());
    let mut page = Page::default();
    if let Some(current) = current {
        let current = TopicSchema::compile(current)?;
        let evolved = current.columns().evolve(changed.columns());
        evolved.with_context(|| format!("the broker would refuse this change to {topic}"))?;
        before = current.columns().listing();
        page.line(format_args!(
            "the change keeps the type of every column of {topic}"
        ));
    } else {
        page.line(format_args!(
            "the schema loads, and {topic} has none to conflict with"
        ));
    }
    let has =
        |columns: &[(String, String)], name: &str| columns.iter().any(|(other, _)| other == name);
    let added = after.iter().filter(|column| !before.contains(column));
    let added = added.map(|column| {
        (
            column,
            if has(&before, &column.0) {
                "changed inside"
            } else {
                "added"
            },
        )
    });
    let dropped = before.iter().filter(|(name, _)| !has(&after, name));
    let changes = added.chain(dropped.map(|column| (column, "null from now on")));
    let cells =
        changes.map(|((name, kind), change)| [name.clone(), kind.clone(), change.to_owned()]);
    page.table(["COLUMN", "TYPE", "CHANGE"], cells);
    Ok(page.print()?)
}
