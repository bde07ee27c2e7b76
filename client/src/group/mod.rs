//! Consumer groups, by Kafka's classic protocol.

mod assignor;
mod consumer;
mod coordinator;
mod membership;

pub(crate) use assignor::decode_assignment;
pub use consumer::{Consumer, ConsumerConfig, Event};
pub(crate) use coordinator::{Coordinator, Generation};
