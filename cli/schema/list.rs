//! `lake schema list`.

use lake_schema::TopicSchema;
use serde::Serialize;

use crate::shared::{listing::ListingArgs, registry::RegistryArgs, terminal::note};

/// Show the columns that each schema in the folder gives; needs no broker
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lake schema list\n  lake schema list orders --json")]
pub(crate) struct Args {
    /// One topic [default: all that have a schema]
    topic: Option<String>,
    #[command(flatten)]
    registry: RegistryArgs,
    #[command(flatten)]
    listing: ListingArgs,
}

#[derive(Serialize)]
struct Entry {
    topic: String,
    schema: String,
    columns: Vec<Column>,
}

#[derive(Serialize)]
struct Column {
    name: String,
    r#type: String,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (folder, location) = (
            self.registry.folder().await?,
            &self.registry.schema_registry,
        );
        for file in folder.unused_files() {
            note(format_args!("warning: {file} is not used as a schema"));
        }
        let mut entries = Vec::new();
        for topic in self
            .topic
            .map_or_else(|| folder.topics(), |topic| vec![topic])
        {
            let source = super::schema_in(&folder, location, &topic)?;
            let columns = TopicSchema::compile(&source)?
                .columns()
                .listing()
                .into_iter();
            let columns = columns
                .map(|(name, r#type)| Column { name, r#type })
                .collect();
            entries.push(Entry {
                topic,
                schema: source.describe(),
                columns,
            });
        }
        self.listing.print(&entries, |page| {
            if entries.is_empty() {
                note(format_args!("there are no schemas in {location}"));
            }
            for Entry {
                topic,
                schema,
                columns,
            } in &entries
            {
                page.gap().line(format_args!("{topic}: {schema}"));
                let cells = columns
                    .iter()
                    .map(|column| [column.name.clone(), column.r#type.clone()]);
                page.table(["COLUMN", "TYPE"], cells);
            }
        })
    }
}
