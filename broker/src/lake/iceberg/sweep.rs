//! Deletes the files that no reader can want any more.
//!
//! A query may hold any version that was the newest within the grace period, and any snapshot in
//! it. Call the oldest of those snapshots the base. A later snapshot's files are the base's, or are
//! stamped at the base's floor or after, since a commit with older files is refused. All others can
//! go, whoever wrote them and whatever the clocks say: merged files, and those of failed commits.
//!
//! But a file from before the table's first commit stays. It may be all that is left of an earlier
//! table, whose metadata was removed.

use std::collections::HashSet;

use futures_util::TryStreamExt;
use object_store::path::Path;

use super::head::{Head, floor_of};
use super::names::Name;
use super::overlapped;
use super::table::Table;
use crate::clock::now_ms;
use crate::lake::LakeError;

impl Table {
    /// Also reports a file that the table names but lacks.
    pub(super) async fn sweep(&self) -> Result<(), LakeError> {
        let Some(head) = self.head().await? else {
            return Ok(());
        };
        self.publish(&head).await?;
        let (mut named, mut of_base, mut distinct) = (HashSet::new(), Vec::new(), Vec::new());
        let (mut oldest_held, mut floor) = (0, 0);
        if let Some(held) = self.oldest_held(&head).await?
            && let Some(base) = (held.metadata.snapshots()).min_by_key(|one| one.sequence_number())
        {
            (oldest_held, floor) = (held.version, floor_of(base).unwrap_or(0));
            named.insert(self.path_of(base.manifest_list())?);
            of_base = self.manifests_of(base).await?;
        }
        for manifest in head.manifests.iter().chain(&of_base) {
            if named.insert(self.path_of(&manifest.manifest_path)?) {
                distinct.push(self.entries(manifest));
            }
        }
        let mut read = overlapped(distinct);
        while let Some(entries) = read.try_next().await? {
            named.extend(entries.into_iter().map(|(path, _)| path));
        }
        let stamps = head.first_stamp()..floor;
        let mut unwanted = Vec::<(Name, Path)>::new();
        for (name, path) in self.files().await? {
            let goes = match name {
                // The newest keeps its parent, by which its writer knows that it is no stray.
                Name::Version(version) => version.saturating_add(1) < oldest_held,
                Name::Hint => false,
                Name::Stamped(stamp) => !named.remove(&path) && stamps.contains(&stamp),
            };
            unwanted.extend(goes.then_some((name, path)));
        }
        if let Some(missing) = named.iter().next() {
            let reason = "it is gone; `lake rebuild` writes the table again from the log";
            return Err(self.damaged(missing, reason));
        }
        match unwanted.is_empty() {
            true => Ok(()),
            false => self.delete(unwanted).await,
        }
    }

    /// The version that was the newest when the grace period began, if the table is that old.
    async fn oldest_held(&self, head: &Head) -> Result<Option<Head>, LakeError> {
        let horizon = now_ms().saturating_sub(self.grace_ms());
        let versions = self.versions().await?;
        let held = versions.iter().rfind(|(version, file)| {
            *version <= head.version && file.last_modified.timestamp_millis() < horizon
        });
        match held {
            Some((version, _)) => Head::load(self, *version).await.map(Some),
            None => Ok(None),
        }
    }
}
