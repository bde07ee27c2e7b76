//! A Kafka-compatible broker that refuses records which break their topic's schema, and lands the
//! rest exactly once as Parquet.
//!
//! The broker runs inside the caller's Tokio runtime, and several can share a process. It installs
//! no signal handler, logger or allocator; it logs through `tracing`.
//!
//! ```
//! use lake_broker::{Broker, Config};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let config = Config::default()
//!     .listener_url("tcp://127.0.0.1:0")
//!     .storage_engine("memory://")
//!     .data_lake(folder.path());
//! let broker = Broker::start(config).await?;
//! println!("bootstrap.servers={}", broker.address());
//! broker.flush().await?;
//! broker.shutdown().await?;
//! # Ok(())
//! # }
//! ```

#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct Manual;

mod access;
mod api;
mod broker;
mod cache;
mod cleaner;
mod clock;
mod config;
mod error;
mod group;
mod http;
mod ingest;
mod journal;
#[cfg_attr(not(feature = "iceberg"), allow(dead_code, unused_imports))]
mod lake;
mod location;
mod membership;
mod monitoring;
mod node;
mod registry;
mod schemas;
mod server;
#[cfg(test)]
mod simulation;
mod state;
mod storage;
mod task;

pub use broker::Broker;
pub use config::Config;
pub use error::Error;
pub use lake::{LakeFormat, download_table};
pub use schemas::read_schema_folder;
pub use storage::StorageError;
