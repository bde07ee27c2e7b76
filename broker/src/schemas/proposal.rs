//! What a topic's schema should be, given its files, its subjects and its configs.

use std::collections::BTreeSet;
use std::sync::Arc;

use lake_schema::{Columns, Format, Framing, Part, PartSource, SchemaSource, TopicSchema};

use super::subjects::subject_of;
use crate::state::{
    Entry, NewSchema, RegisteredSchema, Registry, Topic, TopicId, TopicSettings, Version,
};

/// All that bears on one topic's schema besides the registry, copied so that no lock is held
/// while schemas compile.
pub(super) struct Standing {
    pub(super) name: String,
    id: Option<TopicId>,
    on_file: Result<Option<SchemaSource>, String>,
    framing: Framing,
    lands_without_schema: bool,
    current: Option<Arc<SchemaSource>>,
    columns: Option<Arc<Columns>>,
    table_is_unused: bool,
    /// A Protobuf message of a registered schema that a producer has begun to send.
    pub(super) new_message: Option<(Part, String)>,
}

/// When a change is made.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Moment {
    /// Only now does a missing file end a topic's schema.
    Start,
    Running,
}

impl Standing {
    pub(super) fn of_new_topic(
        name: &str,
        settings: &TopicSettings,
        on_file: Result<Option<SchemaSource>, String>,
    ) -> Self {
        Self {
            name: name.into(),
            id: None,
            on_file,
            framing: settings.framing,
            lands_without_schema: settings.lake_enabled == Some(true),
            current: None,
            columns: None,
            table_is_unused: true,
            new_message: None,
        }
    }

    pub(super) fn of(topic: &Topic, on_file: Result<Option<SchemaSource>, String>) -> Self {
        Self {
            id: Some(topic.id),
            current: topic.schema().cloned(),
            columns: topic.table.as_ref().map(|table| table.columns.clone()),
            table_is_unused: topic.table_is_unused(),
            ..Self::of_new_topic(&topic.name, &topic.settings, on_file)
        }
    }

    /// The schema that the topic should have. One that describes neither part lands records whole.
    pub(super) fn wanted(&self, registry: &Registry) -> Result<Option<SchemaSource>, String> {
        let mut source = self.on_file.clone()?.unwrap_or_default();
        for part in Part::BOTH {
            self.complete(source.part_mut(part), part, registry);
        }
        Ok((!source.is_empty() || self.lands_without_schema).then_some(source))
    }

    /// The wanted schema with no columns but its own, for a table that starts now.
    pub(super) fn fresh(&self, registry: &Registry) -> Result<Option<Box<NewSchema>>, String> {
        let Some(mut source) = self.wanted(registry)? else {
            return Ok(None);
        };
        let schema = compile(&source).or_else(|_| {
            // A file that has changed its types leaves its earlier texts behind.
            for part in Part::BOTH {
                let part = source.part_mut(part);
                if part.file.is_some() {
                    part.registered.clear();
                }
            }
            compile(&source)
        });
        let columns = schema?.columns().clone();
        Ok(Some(Box::new(NewSchema { source, columns })))
    }

    /// The entry that gives the topic the wanted schema, unless it has that already.
    pub(super) fn change(&self, registry: &Registry, at: Moment) -> Result<Option<Entry>, String> {
        let (name, wanted) = (&self.name, self.wanted(registry)?);
        if wanted.as_ref() == self.current.as_deref() {
            return Ok(None);
        }
        let loses_file =
            self.current.as_deref().is_some_and(has_file) && !wanted.as_ref().is_some_and(has_file);
        if loses_file && at == Moment::Running {
            return Err(format!(
                "the schema file of topic {name} is gone; it applies until the broker restarts"
            ));
        }
        let set = |schema| Ok(self.id.map(|topic| Entry::SetSchema { topic, schema }));
        let Some(source) = wanted else {
            return set(None);
        };
        let misfit = |conflict: &dyn std::fmt::Display| {
            let described = source.describe();
            let remedy = match has_file(&source) || source.is_empty() {
                true => format!(
                    "To start the table again under it, run `lake rebuild {name}` while the broker \
                     runs with this change"
                ),
                false => format!(
                    "To start the table again, set lake.enabled=false, run `lake rebuild {name}` \
                     and delete the versions of the old type"
                ),
            };
            format!("{described} does not fit the table of topic {name}: {conflict}. {remedy}")
        };
        let schema = TopicSchema::compile(&source).map_err(|error| misfit(&error.reason()))?;
        let own = schema.columns().clone();
        let evolved = match &self.columns {
            Some(columns) => columns.evolve(&own),
            None => Ok(own.clone()),
        };
        // Serializers register a key's schema and a value's one after the other, and the table
        // that the first alone would give must not bind the second.
        if self.table_is_unused && !has_file(&source) && evolved.as_ref() != Ok(&own) {
            let columns = own;
            let schema = Box::new(NewSchema { source, columns });
            return Ok(self
                .id
                .map(|topic| Entry::ReplaceUnusedTable { topic, schema }));
        }
        match evolved {
            Ok(columns) => set(Some(Box::new(NewSchema { source, columns }))),
            Err(_) if loses_file && source.is_empty() => set(None),
            Err(conflict) => Err(misfit(&conflict)),
        }
    }

    /// Adds to a part what does not come from its file.
    fn complete(&self, source: &mut PartSource, part: Part, registry: &Registry) {
        let current = self.current.as_ref().map(|current| current.part(part));
        let versions = registry.live(&subject_of(&self.name, part));
        let (of_files, registered): (Vec<_>, _) = versions.partition(|version| version.from_file);
        let document = |version| registry.schema_of(version).document.clone();
        match &source.file {
            None => {
                source.registered = registered
                    .iter()
                    .map(|one| (one.id, document(*one)))
                    .collect()
            }
            Some(file) => {
                let ids = of_files.iter().map(|version| version.id);
                source.file_ids = ids.collect();
                source.registered = current.map_or_else(Vec::new, |one| one.registered.clone());
                // Avro can be read only with the schema that wrote it.
                if file.format() == Format::Avro {
                    let own =
                        RegisteredSchema::of(file.registered_form()).map(|(own, _)| own.document);
                    let is_own = |version: &Version| {
                        own.as_ref().is_ok_and(|own| *own == document(*version))
                    };
                    source.file_ids = Vec::from_iter(
                        of_files
                            .iter()
                            .copied()
                            .rfind(is_own)
                            .map(|version| version.id),
                    );
                    let earlier =
                        current.and_then(|one| one.file_ids.last().zip(one.file.as_ref()));
                    if let Some((id, earlier)) = earlier
                        && !source.file_ids.contains(id)
                    {
                        source.registered.push((*id, earlier.registered_form()));
                    }
                    source
                        .registered
                        .retain(|(id, _)| !source.file_ids.contains(id));
                }
            }
        }
        if !source.is_empty() {
            source.framing = self.framing;
            source.messages = current.map_or_else(BTreeSet::new, |one| one.messages.clone());
            let new = self.new_message.iter().filter(|(of, _)| *of == part);
            source.messages.extend(new.map(|(_, name)| name.clone()));
        }
    }
}

pub(super) fn has_file(source: &SchemaSource) -> bool {
    Part::BOTH
        .iter()
        .any(|part| source.part(*part).file.is_some())
}

pub(super) fn compile(source: &SchemaSource) -> Result<TopicSchema, String> {
    TopicSchema::compile(source).map_err(|error| error.to_string())
}
