//! The requests that both brokers get, one function for each API.

pub mod classic_groups;
pub mod cluster;
pub mod commits;
pub mod configs;
pub mod consumer_groups;
pub mod fetch;
pub mod group_admin;
mod isolation;
pub mod metadata;
pub mod offsets;
pub mod produce;
pub mod security;
pub mod topics;
pub mod transaction_admin;
pub mod transactions;
