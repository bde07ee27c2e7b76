//! What a broker reports about itself. `http` serves it.

pub(crate) mod health;
pub(crate) mod metrics;
