//! Sockets: accepting connections, and moving frames between them and the API.

mod admission;
mod budget;
mod connection;
mod endpoint;
mod listener;
mod output;

pub(crate) use admission::Admission;
pub(crate) use budget::{Budget, ReplyRoom};
pub(crate) use connection::serve;
pub(crate) use endpoint::Endpoint;
pub(crate) use listener::Listener;
pub(crate) use output::Output;
