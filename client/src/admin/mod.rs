//! Administration, as calls on [`Client`](crate::Client).

mod groups;
mod topics;
mod users;

pub use groups::{GroupInfo, GroupOffset, Member};
pub use topics::{NewTopic, TopicConfig};
pub use users::UserInfo;
