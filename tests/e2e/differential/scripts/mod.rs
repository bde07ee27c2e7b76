//! The requests that both brokers get, one function for each API.

pub(crate) mod classic_groups;
pub(crate) mod cluster;
pub(crate) mod commits;
pub(crate) mod configs;
pub(crate) mod consumer_groups;
pub(crate) mod fetch;
pub(crate) mod group_admin;
mod isolation;
pub(crate) mod metadata;
pub(crate) mod offsets;
pub(crate) mod produce;
pub(crate) mod security;
pub(crate) mod topics;
pub(crate) mod transaction_admin;
pub(crate) mod transactions;
