//! Which spelling of a name has the lake's folder. Some file systems take `Orders` and `orders` for
//! one folder, and a lake may be copied to such a one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Refusal;

/// By the name in lower case.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Folders(BTreeMap<String, Holder>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Holder {
    name: String,
    /// Whether a deleted topic of this name has left files there.
    has_leftovers: bool,
}

impl Folders {
    /// Refuses a name whose folder another spelling has.
    pub(crate) fn check(&self, name: &str) -> Result<(), Refusal> {
        match self.0.get(&name.to_ascii_lowercase()) {
            Some(Holder { name: other, .. }) if other != name => {
                Err(Refusal::InvalidTopic(format!(
                    "Topic '{name}' differs only by case from '{other}', and would share its folder in \
                 the lake; `lake topic delete {other} --purge-lake` frees the name"
                )))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn take(&mut self, name: &str) {
        let holder = Holder {
            name: name.into(),
            has_leftovers: false,
        };
        self.0.entry(name.to_ascii_lowercase()).or_insert(holder);
    }

    /// The topic is deleted. Its files keep the folder.
    pub(super) fn leave(&mut self, name: &str, has_files: bool) {
        let key = name.to_ascii_lowercase();
        match self.0.get_mut(&key) {
            Some(holder) if has_files || holder.has_leftovers => holder.has_leftovers = true,
            _ => drop(self.0.remove(&key)),
        }
    }

    /// The files of a deleted topic are gone too.
    pub(super) fn free(&mut self, name: &str) {
        if self.check(name).is_ok() {
            self.0.remove(&name.to_ascii_lowercase());
        }
    }
}
