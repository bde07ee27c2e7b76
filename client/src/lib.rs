//! A small async Kafka client, for lake and for Apache Kafka.
//!
//! [`Client::connect`] gives a handle on a cluster, whose methods are the admin calls. A
//! [`Producer`] writes to a topic. A [`Reader`] reads chosen partitions, a [`Consumer`] reads as a
//! member of a group, and a [`Scan`] reads a range and ends.
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/example_broker.rs"));
//! # fn main() { with_broker(async |client| {
//! use lake_client::{NewRecord, Producer, ProducerConfig, Reader};
//!
//! let mut producer = Producer::new(&client, "greetings", ProducerConfig::default()).await?;
//! producer.send(NewRecord::new("hello").with_key("en")).await?;
//! producer.flush().await?;
//!
//! let mut reader = Reader::of_topic(&client, "greetings").await?;
//! let mut records = Vec::new();
//! while records.is_empty() {
//!     records = reader.poll().await?;
//! }
//! assert_eq!(records[0].value.as_deref(), Some(&b"hello"[..]));
//! # Ok(()) }) }
//! ```

mod admin;
mod cluster;
mod consumer;
mod control;
mod error;
mod group;
#[cfg(feature = "json")]
pub mod json;
mod producer;
mod protocol;
mod record;
#[cfg(feature = "retail")]
pub mod retail;

pub use admin::{GroupInfo, GroupOffset, Member, NewTopic, TopicConfig, UserInfo};
pub use cluster::{
    Client, ClientConfig, ClusterInfo, Isolation, Offsets, PartitionInfo, Position, Sasl, Tls,
    TopicInfo,
};
pub use consumer::{Origin, Reader, ReaderConfig, Scan, Selection};
pub use control::Rebuilding;
pub use error::{Error, Result};
pub use group::{Consumer, ConsumerConfig, Event};
pub use kafka_protocol::ResponseError as ErrorCode;
pub use lake_wire::batch::{Compression, Header};
pub use lake_wire::scram::{Hash, Mechanism};
pub use producer::{Producer, ProducerConfig, Report, Undelivered};
pub use record::{NewRecord, Record, TopicPartition};

#[cfg(doctest)]
#[doc = include_str!("../../docs/client.md")]
struct Manual;
