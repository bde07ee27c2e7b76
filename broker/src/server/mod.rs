//! Sockets: accepting connections, and moving frames between them and the API.

mod connection;
mod endpoint;
mod listener;

pub(crate) use connection::serve;
pub(crate) use endpoint::Endpoint;
pub(crate) use listener::Listener;
