//! The rules of Confluent's Schema Registry: what may be registered, found and deleted.
//!
//! A change to `TOPIC-key` or `TOPIC-value` is stored together with that topic's new schema, so a
//! producer can use an id as soon as it has it.

mod error;

use std::sync::Arc;

use lake_schema::{Document, Format};
use serde::Deserialize;

pub(crate) use error::RegistryError;

use crate::schemas::{Schemas, Turn};
use crate::state::{
    CompatibilityLevel, Entry, Reference, RegisteredSchema, Registry, RegistryChange, Version,
};
use crate::task::blocking;

const MAX_SUBJECT_BYTES: usize = 1024;
/// Of one schema together with all that it refers to.
const MAX_SCHEMA_BYTES: usize = 1 << 20;
const MAX_REFERENCES: usize = 256;
const MAX_LIVE_VERSIONS: usize = 1000;
/// The registry is part of the state, which is in memory and in every checkpoint.
const MAX_REGISTRY_BYTES: usize = 64 << 20;

pub(crate) type Result<T> = std::result::Result<T, RegistryError>;

/// A schema as a client sends it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Submitted {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<SubmittedReference>>,
}

#[derive(Deserialize)]
struct SubmittedReference {
    name: String,
    subject: String,
    version: i64,
}

/// Whether deleted versions count.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Among {
    Live,
    All,
}

impl Among {
    pub(crate) fn has(self, version: &Version) -> bool {
        self == Self::All || !version.deleted
    }
}

/// Confluent's name for each format.
pub(crate) const SCHEMA_TYPES: [(&str, Format); 3] = [
    ("JSON", Format::JsonSchema),
    ("PROTOBUF", Format::Protobuf),
    ("AVRO", Format::Avro),
];

impl Submitted {
    /// The subjects that it refers to.
    pub(crate) fn subjects(&self) -> impl Iterator<Item = &str> {
        self.references
            .iter()
            .flatten()
            .map(|reference| reference.subject.as_str())
    }

    /// Compiles it, off the threads that serve clients.
    pub(crate) async fn compile(self, registry: Arc<Registry>) -> Result<Arc<RegisteredSchema>> {
        blocking(move || self.resolve(&registry).map(Arc::new)).await
    }

    fn resolve(self, registry: &Registry) -> Result<RegisteredSchema> {
        let invalid = RegistryError::InvalidSchema;
        let name = self.schema_type.as_deref().unwrap_or("AVRO");
        let known = SCHEMA_TYPES.iter().find(|(known, _)| *known == name);
        let (_, format) =
            known.ok_or(invalid("schemaType must be AVRO, PROTOBUF or JSON".into()))?;
        let submitted = self.references.unwrap_or_default();
        if submitted.len() > MAX_REFERENCES {
            return Err(invalid(format!(
                "it has more than {MAX_REFERENCES} references"
            )));
        }
        let (mut references, mut documents) = (Vec::new(), Vec::new());
        for SubmittedReference {
            name,
            subject,
            version,
        } in submitted
        {
            let version = find_version(registry, &subject, &version.to_string(), Among::Live)
                .map_err(|error| invalid(format!("the reference {name}: {error}")))?;
            documents.push(&registry.schema_of(version).document);
            references.push(Reference {
                name,
                subject,
                version: version.number,
                id: version.id,
            });
        }
        let names = references.iter().map(|reference| reference.name.as_str());
        let document = Document::new(*format, &self.schema, names.zip(documents));
        if document.size_bytes() > MAX_SCHEMA_BYTES {
            let mebibytes = MAX_SCHEMA_BYTES >> 20;
            return Err(invalid(format!(
                "with its references it takes more than {mebibytes} MiB"
            )));
        }
        let (schema, _) = RegisteredSchema::of(document)?;
        Ok(RegisteredSchema {
            references,
            ..schema
        })
    }
}

/// A subject's versions, of which there is at least one.
pub(crate) fn versions(registry: &Registry, subject: &str, among: Among) -> Result<Vec<Version>> {
    let versions = registry.versions(subject).iter().copied();
    let versions: Vec<_> = versions.filter(|version| among.has(version)).collect();
    match versions.is_empty() {
        true => Err(RegistryError::UnknownSubject(subject.into())),
        false => Ok(versions),
    }
}

/// The version that `wanted` names: a number, or `latest` or -1.
pub(crate) fn find_version(
    registry: &Registry,
    subject: &str,
    wanted: &str,
    among: Among,
) -> Result<Version> {
    let number = match (wanted, wanted.parse()) {
        ("latest" | "-1", _) => None,
        (_, Ok(number @ 1..)) => Some(number),
        _ => return Err(RegistryError::InvalidVersion(wanted.into())),
    };
    let mut versions = versions(registry, subject, among)?.into_iter();
    let found = versions.rfind(|version| number.is_none_or(|number| version.number == number));
    found.ok_or_else(|| RegistryError::UnknownVersion(wanted.into()))
}

/// The subject's newest version of this schema.
pub(crate) fn look_up(
    registry: &Registry,
    subject: &str,
    schema: &RegisteredSchema,
    among: Among,
) -> Result<Version> {
    let (id, mut versions) = (
        registry.id_of(schema),
        versions(registry, subject, among)?.into_iter(),
    );
    let found = versions.rfind(|version| Some(version.id) == id);
    found.ok_or(RegistryError::UnknownSchema)
}

/// The ids of the schemas in use that refer to a version.
pub(crate) fn referrers(registry: &Registry, subject: &str, number: u32) -> Vec<u32> {
    let refers = |version: &Version| {
        let mut references = registry.schema_of(*version).references.iter();
        !version.deleted && references.any(|to| to.subject == subject && to.version == number)
    };
    let versions = registry.all_versions().map(|(_, version)| version);
    let mut ids: Vec<_> = versions.filter(refers).map(|version| version.id).collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// Makes a schema the subject's next version, unless it is one of its versions already.
pub(crate) async fn register(
    schemas: &Schemas,
    subject: &str,
    schema: Arc<RegisteredSchema>,
) -> Result<Version> {
    check_subject(subject)?;
    let known = || look_up(&schemas.registry(), subject, &schema, Among::Live);
    if let Ok(version) = known() {
        return Ok(version);
    }
    let turn = schemas.turn().await;
    if let Ok(version) = known() {
        return Ok(version);
    }
    let registry = schemas.registry();
    check_writable(&registry, subject)?;
    check_room(&registry)?;
    if registry.live(subject).count() >= MAX_LIVE_VERSIONS {
        let reason = format!("a subject has at most {MAX_LIVE_VERSIONS} versions: delete some");
        return Err(RegistryError::Full(reason));
    }
    let faults = level_faults(registry, subject, schema.clone(), None).await?;
    if !faults.is_empty() {
        return Err(RegistryError::Incompatible(faults.join("; ")));
    }
    commit(schemas, &turn, addition(subject, schema.clone())).await?;
    known()
}

/// Why a schema could not follow one version of a subject, or the subject as it stands.
pub(crate) async fn incompatibilities(
    schemas: &Schemas,
    subject: &str,
    schema: Arc<RegisteredSchema>,
    version: Option<&str>,
) -> Result<Vec<String>> {
    let registry = schemas.registry();
    let version = match version.map(|one| (one, find_version(&registry, subject, one, Among::Live)))
    {
        None | Some(("latest", Err(RegistryError::UnknownSubject(_)))) => None,
        Some((_, found)) => Some(found?),
    };
    let mut faults = level_faults(registry, subject, schema.clone(), version).await?;
    if faults.is_empty() {
        faults.extend(schemas.consequence(addition(subject, schema)).await.err());
    }
    Ok(faults)
}

/// Deletes one version, or all of them. Gives their numbers.
pub(crate) async fn delete(
    schemas: &Schemas,
    subject: &str,
    version: Option<&str>,
    permanent: bool,
) -> Result<Vec<u32>> {
    let turn = schemas.turn().await;
    let registry = schemas.registry();
    check_writable(&registry, subject)?;
    let mut chosen = match version {
        Some(wanted @ ("latest" | "-1")) if !permanent => {
            vec![find_version(&registry, subject, wanted, Among::Live)?]
        }
        Some(wanted) => vec![find_version(&registry, subject, wanted, Among::All)?],
        None => versions(&registry, subject, Among::All)?,
    };
    let (first, any_live) = (chosen[0].number, chosen.iter().any(|one| !one.deleted));
    match (version, permanent, any_live) {
        (None, true, true) => return Err(RegistryError::SubjectNotDeleted(subject.into())),
        (None, false, false) => return Err(RegistryError::SubjectDeleted(subject.into())),
        (Some(_), true, true) => return Err(RegistryError::VersionNotDeleted(first)),
        (Some(_), false, false) => return Err(RegistryError::VersionDeleted(first)),
        _ => chosen.retain(|version| version.deleted == permanent),
    }
    let numbers: Vec<_> = chosen.iter().map(|version| version.number).collect();
    let mut referrers = numbers
        .iter()
        .flat_map(|number| referrers(&registry, subject, *number));
    if let Some(id) = referrers.next() {
        return Err(RegistryError::Referenced(id));
    }
    let change = RegistryChange::Delete {
        subject: subject.into(),
        versions: numbers.clone(),
        permanent,
    };
    commit(schemas, &turn, change).await?;
    Ok(numbers)
}

/// Sets the level of one subject or the default one, or unsets it.
pub(crate) async fn set_level(
    schemas: &Schemas,
    subject: Option<&str>,
    level: Option<CompatibilityLevel>,
) -> Result<()> {
    subject.map(check_subject).transpose()?;
    let turn = schemas.turn().await;
    if level.is_some() {
        check_room(&schemas.registry())?;
    }
    let subject = subject.map(str::to_owned);
    commit(schemas, &turn, RegistryChange::SetLevel { subject, level }).await
}

async fn commit(schemas: &Schemas, turn: &Turn<'_>, change: RegistryChange) -> Result<()> {
    let consequence = schemas.consequence(change.clone()).await;
    let mut entries = vec![Entry::Registry(change)];
    entries.extend(consequence.map_err(RegistryError::Incompatible)?);
    Ok(turn.commit(entries).await?)
}

fn addition(subject: &str, schema: Arc<RegisteredSchema>) -> RegistryChange {
    RegistryChange::Add {
        subject: subject.into(),
        schema,
        from_file: false,
    }
}

/// What the subject's level holds against a schema: as to `only` that version, if one is given.
async fn level_faults(
    registry: Arc<Registry>,
    subject: &str,
    schema: Arc<RegisteredSchema>,
    only: Option<Version>,
) -> Result<Vec<String>> {
    use CompatibilityLevel as Level;

    let level = registry.level(Some(subject));
    let (backward, forward) = match level {
        Level::None => (false, false),
        Level::Backward | Level::BackwardTransitive => (true, false),
        Level::Forward | Level::ForwardTransitive => (false, true),
        Level::Full | Level::FullTransitive => (true, true),
    };
    let count = match level {
        Level::BackwardTransitive | Level::ForwardTransitive | Level::FullTransitive => usize::MAX,
        _ => 1,
    };
    let versions = match only {
        Some(version) => vec![version],
        None => registry.live(subject).rev().take(count).collect(),
    };
    blocking(move || {
        let mut faults = Vec::new();
        for version in versions {
            let (new, old, number) = (
                &schema.document,
                &registry.schema_of(version).document,
                version.number,
            );
            if backward {
                let found = new.cannot_read(old)?.into_iter();
                faults
                    .extend(found.map(|fault| format!("it cannot read version {number}: {fault}")));
            }
            if forward {
                let found = old.cannot_read(new)?.into_iter();
                faults
                    .extend(found.map(|fault| format!("version {number} cannot read it: {fault}")));
            }
            if !faults.is_empty() {
                break;
            }
        }
        Ok(faults)
    })
    .await
}

fn check_subject(subject: &str) -> Result<()> {
    match (1..=MAX_SUBJECT_BYTES).contains(&subject.len()) && !subject.contains(char::is_control) {
        true => Ok(()),
        false => Err(RegistryError::InvalidSubject(MAX_SUBJECT_BYTES)),
    }
}

fn check_writable(registry: &Registry, subject: &str) -> Result<()> {
    match registry.is_read_only(subject) {
        true => Err(RegistryError::ReadOnly(subject.into())),
        false => Ok(()),
    }
}

fn check_room(registry: &Registry) -> Result<()> {
    if registry.size_bytes() < MAX_REGISTRY_BYTES {
        return Ok(());
    }
    let mebibytes = MAX_REGISTRY_BYTES >> 20;
    let reason =
        format!("the registry holds its limit of {mebibytes} MiB: delete subjects permanently");
    Err(RegistryError::Full(reason))
}
