//! What a principal may do on the HTTP port. A path with no rule here is for super users alone.
//!
//! A subject has the ACLs of its topic, or else those that a topic of its own name would have.

use std::collections::HashSet;

use super::Call;
use crate::node::Node;
use crate::registry::{RegistryError, Result};
use crate::schemas::subjects::topic_of;
use crate::state::Operation::{AlterConfigs, Describe};
use crate::state::{Guarded, Principal, Registry, State};

/// What is left to check while a request is answered.
#[derive(Default)]
pub(super) struct Permit {
    /// The subjects that the principal may read, unless it may read all.
    visible: Option<HashSet<String>>,
    /// Why the request's subject may not get a new version.
    pub(super) no_new_version: Option<String>,
}

pub(super) fn authorize(node: &Node, who: Option<&Principal>, call: &Call) -> Result<Permit> {
    let Some(principal) = who.filter(|who| !who.is_super) else {
        return Ok(Permit::default());
    };
    let state = node.journal.state();
    let need = |operation, on| {
        let allowed = state.acls().check(who, operation, on);
        allowed.map_err(|denied| RegistryError::Denied(denied.to_string()))
    };
    let mut permit = Permit {
        visible: Some(visible(&state, principal)),
        no_new_version: None,
    };
    let path: Vec<_> = call.path.iter().map(String::as_str).collect();
    match (call.method.as_str(), &path[..]) {
        ("GET" | "HEAD", ["health"]) => {}
        ("GET" | "HEAD", ["metrics"]) => need(Describe, Guarded::Cluster)?,
        // These tell nothing of a subject, or only of the visible ones.
        ("GET", [] | ["contexts" | "subjects" | "config" | "mode"] | ["schemas", ..]) => {}
        ("GET", ["subjects" | "config" | "mode", subject, ..])
        | ("POST", ["subjects", subject] | ["compatibility", "subjects", subject, ..]) => {
            if !permit.sees(subject) {
                need(Describe, guarded(subject))?;
            }
        }
        ("POST", ["subjects", subject, "versions"]) => match need(AlterConfigs, guarded(subject)) {
            Err(denied) if permit.sees(subject) => permit.no_new_version = Some(denied.to_string()),
            allowed => allowed?,
        },
        ("PUT" | "DELETE", ["subjects" | "config", subject, ..]) => {
            need(AlterConfigs, guarded(subject))?
        }
        ("PUT" | "DELETE", ["config"]) => need(AlterConfigs, Guarded::Cluster)?,
        _ => {
            return Err(RegistryError::Denied(
                "only a super user may ask for this".into(),
            ));
        }
    }
    Ok(permit)
}

impl Permit {
    pub(super) fn sees(&self, subject: &str) -> bool {
        self.visible
            .as_ref()
            .is_none_or(|visible| visible.contains(subject))
    }

    /// Referring to a subject would make it visible.
    pub(super) fn check_sight(&self, subject: &str) -> Result<()> {
        let denied = || format!("subject {subject} is unknown, or needs the permission Describe");
        self.sees(subject)
            .then_some(())
            .ok_or_else(|| RegistryError::Denied(denied()))
    }

    pub(super) fn check_id(&self, registry: &Registry, id: u32) -> Result<()> {
        let mut versions = registry.all_versions();
        if self.visible.is_none()
            || versions.any(|(subject, one)| one.id == id && self.sees(subject))
        {
            return Ok(());
        }
        Err(RegistryError::Denied(format!(
            "schema {id} needs the permission Describe on one of its topics"
        )))
    }
}

fn guarded(subject: &str) -> Guarded<'_> {
    Guarded::Topic(topic_of(subject).unwrap_or(subject))
}

/// The subjects of the topics that `who` may describe, and all that those refer to.
fn visible(state: &State, who: &Principal) -> HashSet<String> {
    let registry = state.registry();
    let mut subjects: Vec<_> = registry
        .all_versions()
        .map(|(subject, _)| subject)
        .collect();
    subjects.dedup();
    subjects.retain(|subject| state.acls().allows(Some(who), Describe, guarded(subject)));
    let mut visible = HashSet::new();
    while let Some(subject) = subjects.pop() {
        if visible.insert(subject.to_owned()) {
            let schemas = registry
                .versions(subject)
                .iter()
                .map(|one| registry.schema_of(*one));
            let references = schemas.flat_map(|schema| &schema.references);
            subjects.extend(references.map(|reference| reference.subject.as_str()));
        }
    }
    visible
}
