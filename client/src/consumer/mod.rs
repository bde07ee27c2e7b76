//! Reading: alone with a [`Reader`], or as a member of a group.

mod chunk;
mod fetch;
mod reader;

pub use reader::{Reader, ReaderConfig};
