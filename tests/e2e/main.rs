//! End-to-end tests: the `lake` binary as a child process, driven over its socket.

mod broker;
mod kafka;
#[allow(dead_code)]
mod support;
