//! What a table's files are called.
//!
//! ```text
//! TABLE/metadata/vN.metadata.json
//! TABLE/metadata/version-hint.text
//! TABLE/metadata/STAMP-ID.avro       manifests, and lists of them
//! TABLE/data/LABEL/STAMP-ID.parquet  too deep for TABLE/*/*.parquet to match
//! ```
//!
//! `STAMP` is the time at which the commit that would add the file was begun.

use object_store::path::Path;
use uuid::Uuid;

use super::table::Table;
use crate::lake::LakeError;
use crate::lake::store::{METADATA, VERSION_HINT, version_name, version_of};

/// What a name of ours says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Name {
    Version(u64),
    Hint,
    Stamped(i64),
}

impl Name {
    /// None for somebody else's file.
    pub(super) fn of(path: &Path) -> Option<Self> {
        let stamped = |name: &str, extension| {
            let (stamp, id) = name.strip_suffix(extension)?.split_once('-')?;
            let (stamp, id) = (stamp.parse().ok()?, Uuid::try_parse(id).ok()?);
            (stamped_name(stamp, id, extension) == name).then_some(Self::Stamped(stamp))
        };
        match path.as_ref().split('/').collect::<Vec<_>>()[..] {
            [_, METADATA, VERSION_HINT] => Some(Self::Hint),
            [_, METADATA, name] => version_of(name)
                .map(Self::Version)
                .or_else(|| stamped(name, ".avro")),
            [_, "data", _, name] => stamped(name, ".parquet"),
            _ => None,
        }
    }
}

impl Table {
    pub(super) fn metadata_folder(&self) -> Path {
        self.name.path().join(METADATA)
    }

    pub(super) fn version_path(&self, version: u64) -> Path {
        self.metadata_folder().join(version_name(version))
    }

    pub(super) fn hint_path(&self) -> Path {
        self.metadata_folder().join(VERSION_HINT)
    }

    pub(super) fn new_avro_path(&self, stamp: i64) -> Path {
        self.metadata_folder()
            .join(stamped_name(stamp, Uuid::new_v4(), ".avro"))
    }

    pub(super) fn new_data_path(&self, label: &str, stamp: i64) -> Path {
        let folder = self.name.path().join("data").join(label);
        folder.join(stamped_name(stamp, Uuid::new_v4(), ".parquet"))
    }

    /// As readers are told it.
    pub(super) fn url_of(&self, path: &Path) -> String {
        self.store.url_of(path)
    }

    /// The file that a URL in the metadata means, wherever the table lay when that was written.
    pub(super) fn path_of(&self, url: &str) -> Result<Path, LakeError> {
        let depth = if url.ends_with(".parquet") { 3 } else { 2 };
        let mut parts: Vec<_> = url.rsplit('/').take(depth).collect();
        parts.reverse();
        let path = parts.into_iter().fold(self.name.path(), Path::join);
        match Name::of(&path) {
            Some(Name::Stamped(_)) => Ok(path),
            _ => Err(self.damaged(&path, "the table names it, but lake gives no such name")),
        }
    }
}

fn stamped_name(stamp: i64, id: Uuid, extension: &str) -> String {
    format!("{stamp}-{}{extension}", id.simple())
}
