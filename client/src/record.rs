//! Records, on their way in and on their way out.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use lake_wire::batch::Header;

/// A record to produce. It is copied into a batch at once, so it only borrows.
#[derive(Clone, Copy, Debug, Default)]
pub struct NewRecord<'a> {
    /// The key. Equal keys go to the same partition, the one that Java's client would pick.
    pub key: Option<&'a [u8]>,
    /// The value; none is a tombstone.
    pub value: Option<&'a [u8]>,
    /// The headers, in order.
    pub headers: &'a [Header<'a>],
    /// Milliseconds since the Unix epoch; the present if none.
    pub timestamp: Option<i64>,
    /// A partition to use, whatever the key.
    pub partition: Option<i32>,
    /// The caller's name for this record, such as a line number. It comes back in its report.
    pub tag: u64,
}

impl<'a> NewRecord<'a> {
    /// A record with this value and no key.
    pub fn new(value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self {
            value: Some(value.as_ref()),
            ..Self::default()
        }
    }

    /// This record with a key.
    pub fn with_key(self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self {
            key: Some(key.as_ref()),
            ..self
        }
    }

    /// This record with a tag.
    pub fn with_tag(self, tag: u64) -> Self {
        Self { tag, ..self }
    }
}

/// A record that was read. Its bytes share the buffer of the fetch that brought it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Where it is stored.
    pub source: TopicPartition,
    /// Its place in the partition.
    pub offset: i64,
    /// Milliseconds since the Unix epoch, or -1 if it has none.
    pub timestamp: i64,
    /// The key.
    pub key: Option<Bytes>,
    /// The value; none is a tombstone.
    pub value: Option<Bytes>,
    /// The headers' keys and values, in order. Keys may repeat.
    pub headers: Vec<(Bytes, Option<Bytes>)>,
}

/// One partition of one topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct TopicPartition {
    /// The topic's name.
    pub topic: Arc<str>,
    /// The partition's number, from 0.
    pub partition: i32,
}

impl TopicPartition {
    /// Names a partition.
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self {
            topic: topic.into(),
            partition,
        }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} [{}]", self.topic, self.partition)
    }
}
