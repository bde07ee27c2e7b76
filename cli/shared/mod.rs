//! What several commands use: common arguments, and ways to print.

pub(crate) mod connect;
pub(crate) mod dotenv;
pub(crate) mod input;
pub(crate) mod interrupt;
pub(crate) mod landing;
pub(crate) mod listing;
pub(crate) mod progress;
pub(crate) mod registry;
pub(crate) mod terminal;
pub(crate) mod time;
