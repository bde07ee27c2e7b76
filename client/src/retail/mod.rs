//! A retail pipeline to try lake with: made-up events, a consumer that writes them as JSON Lines,
//! running totals, and a comparison of that JSON with the lake's Parquet.

mod catalogue;
mod compare;
mod events;
mod files;
mod json_consumer;
mod produce;
mod totals;

use std::{io, path::PathBuf};

pub use compare::{Comparison, Measured, compare};
pub use events::{Generator, Stream};
pub use files::Written;
pub use json_consumer::JsonConsumer;
pub use produce::{Pace, produce};
pub use totals::{StatsConsumer, Subtotal, Totals};

/// Why the pipeline stopped.
#[derive(Debug, thiserror::Error)]
pub enum RetailError {
    /// A call to the broker failed.
    #[error(transparent)]
    Client(#[from] crate::Error),
    /// A file or a folder cannot be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// Which one.
        path: PathBuf,
        /// Why.
        cause: io::Error,
    },
}

/// Names the file in an error.
fn in_file<E: Into<io::Error>>(path: impl Into<PathBuf>) -> impl FnOnce(E) -> RetailError {
    |cause| RetailError::File {
        path: path.into(),
        cause: cause.into(),
    }
}
