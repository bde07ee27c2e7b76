//! A small async Kafka client, for lake and for Apache Kafka.
//!
//! ```no_run
//! use lake_client::{Client, NewRecord, Producer, ProducerConfig, Reader};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::connect("localhost:9092").await?;
//!
//! let mut producer = Producer::new(&client, "greetings", ProducerConfig::default()).await?;
//! producer.send(NewRecord::new("hello").with_key("en")).await?;
//! producer.flush().await?;
//!
//! let mut reader = Reader::of_topic(&client, "greetings").await?;
//! for record in reader.poll().await? {
//!     println!("{} at {}: {:?}", record.source, record.offset, record.value);
//! }
//! # Ok(())
//! # }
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

pub use admin::{GroupInfo, GroupOffset, Member, NewTopic, TopicConfig};
pub use cluster::{
    Client, ClientConfig, ClusterInfo, Isolation, Offsets, PartitionInfo, Position, TopicInfo,
};
pub use consumer::{Origin, Reader, ReaderConfig, Scan, Selection};
pub use control::Rebuilding;
pub use error::{Error, Result};
pub use group::{Consumer, ConsumerConfig, Event};
pub use kafka_protocol::ResponseError as ErrorCode;
pub use lake_wire::batch::{Compression, Header};
pub use producer::{Producer, ProducerConfig, Report, Undelivered};
pub use record::{NewRecord, Record, TopicPartition};
