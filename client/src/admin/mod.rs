//! Administration, as calls on [`Client`](crate::Client).

mod groups;
mod topics;

pub use groups::{GroupInfo, GroupOffset, Member};
pub use topics::{NewTopic, TopicConfig};
