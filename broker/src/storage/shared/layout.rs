//! The objects that make up a shared store, and their names.
//!
//! A segment begins as numbered commits, the larger of which point to uploads. Once no replay needs
//! it, it is merged: its small pieces are copied into one object, and a map says where each lies.

use std::fmt;

use bytes::Bytes;
use crc_fast::crc32_iscsi as crc;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::storage::FileName;

pub(super) const SEGMENTS: &str = "segments";
pub(super) const FILES: &str = "files";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// Ties the journal's store to the one that holds its records.
    Identity,
    File(FileName),
    /// A commit of a segment, by its number there.
    Commit(u64, u64),
    Upload(UploadId),
    Merged(u64),
    Map(u64),
    /// Made before a segment's first commit is deleted, and kept for ever. From then on its numbers
    /// can be created again, by a broker that was paused, so nothing found under them counts.
    Trimmed(u64),
}

/// Only a commit of `segment`, or of the one after it, may point to the upload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct UploadId {
    pub(super) segment: u64,
    pub(super) id: Uuid,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Commit {
    /// Lets a broker whose reply was lost know its own commit.
    pub(super) id: Uuid,
    pub(super) head: Bytes,
    /// The payload is here, or else in the uploads, each with its size.
    pub(super) inline: Bytes,
    pub(super) uploads: Vec<(UploadId, u64)>,
}

/// A stretch of a segment's payload bytes. A map is a list of these, in order.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Piece {
    pub(super) position: u64,
    pub(super) size_bytes: u64,
    pub(super) source: Source,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Source {
    Inline { number: u64, id: Uuid },
    Upload(UploadId),
    Merged { offset: u64 },
}

impl Key {
    /// The key that displays as `name`, if it is one of those that a listing can give.
    pub(super) fn parse(name: &str) -> Option<Self> {
        let key = match *name.split('/').collect::<Vec<_>>() {
            [FILES, file] => Self::File(FileName::parse(file)?),
            [SEGMENTS, segment, object] => {
                let segment = segment.parse().ok()?;
                match object.split_once('-') {
                    Some(("commit", number)) => Self::Commit(segment, number.parse().ok()?),
                    Some((_, id)) => Self::Upload(UploadId {
                        segment,
                        id: id.parse().ok()?,
                    }),
                    None if object == "map" => Self::Map(segment),
                    None => Self::Merged(segment),
                }
            }
            _ => return None,
        };
        (key.to_string() == name).then_some(key)
    }

    /// Whether it lies with the commits, rather than with the record bytes.
    pub(super) fn is_of_journal(self) -> bool {
        matches!(
            self,
            Self::Identity
                | Self::Commit(..)
                | Self::Trimmed(_)
                | Self::File(FileName::Checkpoint(_))
        )
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Identity => out.write_str("identity"),
            Self::File(name) => write!(out, "{FILES}/{name}"),
            Self::Commit(segment, number) => {
                write!(out, "{SEGMENTS}/{segment:012}/commit-{number:06}")
            }
            Self::Upload(UploadId { segment, id }) => {
                write!(out, "{SEGMENTS}/{segment:012}/upload-{}", id.simple())
            }
            Self::Merged(segment) => write!(out, "{SEGMENTS}/{segment:012}/merged"),
            Self::Map(segment) => write!(out, "{SEGMENTS}/{segment:012}/map"),
            Self::Trimmed(segment) => write!(out, "trimmed/{segment:012}"),
        }
    }
}

/// A commit or a map as it is stored: postcard's encoding, and then its CRC.
pub(super) fn encode(value: &impl Serialize) -> Bytes {
    let mut bytes = postcard::to_stdvec(value).expect("it always serialises");
    bytes.extend(crc(&bytes).to_le_bytes());
    bytes.into()
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (body, checksum) = bytes.split_last_chunk()?;
    (crc(body).to_le_bytes() == *checksum).then(|| postcard::from_bytes(body).ok())?
}
