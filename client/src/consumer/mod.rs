//! Reading partitions.

mod chunk;
mod fetch;
mod reader;
mod scan;

pub use reader::{Reader, ReaderConfig};
pub use scan::{Origin, Scan, Selection};
