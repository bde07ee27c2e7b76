//! End-to-end tests: the `lake` binary as a child process, driven over its socket.

mod access;
mod broker;
mod cli;
mod client;
mod differential;
mod groups;
mod kafka;
mod support;
