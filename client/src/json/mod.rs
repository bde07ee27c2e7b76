//! Records to and from JSON text, as `lake cat` reads and prints them.
//!
//! JSON is never parsed into numbers and written again: it is checked, and passed on as text.

mod codec;
mod encoder;
mod input;
mod load;
mod printer;
#[cfg(test)]
mod tests;
pub(crate) mod text;

pub use codec::Codec;
pub use encoder::{Encoded, Encoder, Reading, RecordError};
pub use input::{Input, InputError, Layout, Place};
pub use load::{LoadError, finish, load};
pub use printer::{Printer, Style};
