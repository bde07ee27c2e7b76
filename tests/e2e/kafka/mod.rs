//! Kafka's behaviour, as clients see it.
//!
//! Every test here passes on Apache Kafka as well: `LAKE_TEST_BOOTSTRAP` points them at any
//! one-broker cluster, and the interop suite runs them on a real one. Those of `retention` need
//! a Kafka that checks its logs often, as the one in `docker-compose.yml` does.

mod admin;
mod classic_groups;
mod commits;
mod configs;
mod consumer_groups;
mod consumers;
mod fetch;
mod idempotence;
mod offsets;
mod produce;
mod protocol;
mod retention;
mod topics;
mod transactions;
