//! The paths and the JSON of Confluent's Schema Registry API. The rules are in `crate::registry`.

use std::collections::BTreeSet;
use std::sync::Arc;

use lake_schema::Format;
use serde_json::{Value, json};

use super::Call;
use super::permit::Permit;
use crate::registry::{self, Among, RegistryError, Result, SCHEMA_TYPES, Submitted};
use crate::schemas::Schemas;
use crate::state::{CompatibilityLevel, Registry, Version};
use crate::task::blocking;

pub(super) async fn answer(schemas: &Schemas, call: &Call, permit: &Permit) -> Result<Value> {
    let view = View {
        permit,
        registry: schemas.registry(),
        among: if call.flag("deleted") {
            Among::All
        } else {
            Among::Live
        },
        serialized: call.parameter("format") == Some("serialized"),
    };
    let path: Vec<_> = call.path.iter().map(String::as_str).collect();
    let submitted = async || {
        let submitted = call.json::<Submitted>()?;
        submitted
            .subjects()
            .try_for_each(|subject| permit.check_sight(subject))?;
        submitted.compile(schemas.registry()).await
    };
    let permanent = call.flag("permanent");
    Ok(match (call.method.as_str(), &path[..]) {
        ("GET", _) => page(view.get(&path, call).await?, call),
        // Serializers register their schema as they start, though it is mostly there already.
        ("POST", ["subjects", subject, "versions"]) if permit.no_new_version.is_some() => {
            let schema = submitted().await?;
            let known = registry::look_up(&view.registry, subject, &schema, Among::Live);
            let denied = RegistryError::Denied(permit.no_new_version.clone().unwrap_or_default());
            json!({"id": known.or(Err(denied))?.id})
        }
        ("POST", ["subjects", subject, "versions"]) => {
            let version = registry::register(schemas, subject, submitted().await?).await?;
            json!({"id": version.id})
        }
        ("POST", ["subjects", subject]) => {
            let schema = submitted().await?;
            let version = registry::look_up(&view.registry, subject, &schema, view.among)?;
            view.version(subject, version).await?
        }
        (
            "POST",
            [
                "compatibility",
                "subjects",
                subject,
                "versions",
                version @ ..,
            ],
        ) if version.len() < 2 => {
            let (schema, version) = (submitted().await?, version.first().copied());
            let faults = registry::incompatibilities(schemas, subject, schema, version).await?;
            match call.flag("verbose") {
                true => json!({"is_compatible": faults.is_empty(), "messages": faults}),
                false => json!({"is_compatible": faults.is_empty()}),
            }
        }
        ("DELETE", ["subjects", subject]) => registry::delete(schemas, subject, None, permanent)
            .await?
            .into(),
        ("DELETE", ["subjects", subject, "versions", version]) => {
            registry::delete(schemas, subject, Some(version), permanent).await?[0].into()
        }
        ("PUT", ["config", subject @ ..]) if subject.len() < 2 => {
            let level = level_in(&call.json()?).ok_or(RegistryError::InvalidLevel)?;
            registry::set_level(schemas, subject.first().copied(), Some(level)).await?;
            json!({"compatibility": level})
        }
        ("DELETE", ["config", subject @ ..]) if subject.len() < 2 => {
            let subject = subject.first().copied();
            registry::set_level(schemas, subject, None).await?;
            json!({"compatibilityLevel": view.registry.level(subject)})
        }
        _ => return Err(RegistryError::NoRoute),
    })
}

/// The registry as one request sees it.
struct View<'a> {
    permit: &'a Permit,
    registry: Arc<Registry>,
    among: Among,
    /// Whether Protobuf is given as a descriptor in base64.
    serialized: bool,
}

impl View<'_> {
    async fn get(&self, path: &[&str], call: &Call) -> Result<Value> {
        let (registry, among) = (&*self.registry, self.among);
        let find = |subject, version| registry::find_version(registry, subject, version, among);
        let visible = || {
            registry
                .all_versions()
                .filter(move |(subject, version)| among.has(version) && self.permit.sees(subject))
        };
        let prefix = call.parameter("subjectPrefix").unwrap_or_default();
        // Java's client asks for the subjects of every context with this wildcard.
        let prefix = prefix.trim_start_matches(":*:");
        let listed = || visible().filter(move |(subject, _)| subject.starts_with(prefix));
        let users = |id| {
            self.id(id)
                .map(|id| visible().filter(move |(_, one)| one.id == id))
        };
        Ok(match *path {
            [] => json!({}),
            ["contexts"] => json!(["."]),
            ["schemas", "types"] => json!(SCHEMA_TYPES.map(|(name, _)| name)),
            ["schemas"] => {
                let is_latest = |subject, version| find(subject, "latest").ok() == Some(version);
                let mut found = Vec::new();
                for (subject, version) in listed() {
                    if !call.flag("latestOnly") || is_latest(subject, version) {
                        found.push(self.version(subject, version).await?);
                    }
                }
                found.into()
            }
            ["schemas", "ids", id] => self.schema(self.id(id)?).await?,
            ["schemas", "ids", id, "schema"] => bare(self.schema(self.id(id)?).await?),
            ["schemas", "ids", id, "subjects"] => {
                json!(BTreeSet::from_iter(users(id)?.map(|(subject, _)| subject)))
            }
            ["schemas", "ids", id, "versions"] => users(id)?
                .map(|(subject, version)| json!({"subject": subject, "version": version.number}))
                .collect(),
            ["subjects"] => json!(BTreeSet::from_iter(listed().map(|(subject, _)| subject))),
            ["subjects", subject, "versions"] => {
                let versions = registry::versions(registry, subject, among)?;
                versions.iter().map(|version| version.number).collect()
            }
            ["subjects", subject, "versions", version] => {
                self.version(subject, find(subject, version)?).await?
            }
            ["subjects", subject, "versions", version, "schema"] => {
                bare(self.schema(find(subject, version)?.id).await?)
            }
            ["subjects", subject, "versions", version, "referencedby"] => {
                registry::referrers(registry, subject, find(subject, version)?.number).into()
            }
            ["config"] => json!({"compatibilityLevel": registry.level(None)}),
            ["config", subject] => {
                if registry.own_level(Some(subject)).is_none() && !call.flag("defaultToGlobal") {
                    return Err(RegistryError::NoOwnLevel(subject.into()));
                }
                json!({"compatibilityLevel": registry.level(Some(subject))})
            }
            ["mode", subject] if registry.is_read_only(subject) => json!({"mode": "READONLY"}),
            ["mode"] | ["mode", _] => json!({"mode": "READWRITE"}),
            _ => return Err(RegistryError::NoRoute),
        })
    }

    fn id(&self, text: &str) -> Result<u32> {
        let id = text
            .parse()
            .ok()
            .filter(|id| self.registry.schema(*id).is_some());
        let id = id.ok_or(RegistryError::UnknownSchema)?;
        self.permit.check_id(&self.registry, id).map(|()| id)
    }

    async fn schema(&self, id: u32) -> Result<Value> {
        let schema = self
            .registry
            .schema(id)
            .ok_or(RegistryError::UnknownSchema)?;
        let format = schema.document.format();
        let text = match format {
            Format::Protobuf => {
                let (document, serialized) = (schema.document.clone(), self.serialized);
                blocking(move || document.protobuf_text(serialized)).await?
            }
            _ => schema.text.clone(),
        };
        let name = SCHEMA_TYPES.iter().find(|(_, known)| *known == format);
        let mut body = json!({"schemaType": name.map(|(name, _)| name), "schema": text});
        if !schema.references.is_empty() {
            body["references"] = (schema.references.iter())
                .map(|to| json!({"name": to.name, "subject": to.subject, "version": to.version}))
                .collect();
        }
        Ok(body)
    }

    async fn version(&self, subject: &str, version: Version) -> Result<Value> {
        let mut body = self.schema(version.id).await?;
        body["subject"] = subject.into();
        body["version"] = version.number.into();
        body["id"] = version.id.into();
        Ok(body)
    }
}

/// A schema alone: Avro's and JSON's as they stand, and Protobuf's as a string.
fn bare(mut body: Value) -> Value {
    let text = body["schema"].take();
    let parsed = text.as_str().and_then(|text| text.parse().ok());
    parsed.unwrap_or(text)
}

/// The part of a list that `offset` and `limit` ask for.
fn page(mut body: Value, call: &Call) -> Value {
    let number = |name| call.parameter(name)?.parse::<usize>().ok();
    if let Value::Array(items) = &mut body {
        items.drain(..number("offset").unwrap_or(0).min(items.len()));
        items.truncate(number("limit").unwrap_or(usize::MAX));
    }
    body
}

fn level_in(body: &Value) -> Option<CompatibilityLevel> {
    let level = body["compatibility"]
        .as_str()
        .or(body["compatibilityLevel"].as_str())?;
    serde_json::from_value(level.to_uppercase().into()).ok()
}
