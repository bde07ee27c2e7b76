//! What several commands use: common arguments, and ways to print.

pub mod connect;
pub mod dotenv;
pub mod input;
pub mod interrupt;
pub mod landing;
pub mod listing;
pub mod progress;
pub mod registry;
pub mod terminal;
pub mod time;
