//! What lake's broker and client share: Kafka's framing, its record batches, SCRAM, and lake's own requests.
//!
//! The messages themselves come from `kafka-protocol`. Its record codec is not used, because it
//! drops repeated header keys, decompresses without a bound and allocates for each record.

pub mod batch;
pub mod control;
pub mod frame;
pub mod pem;
pub mod scram;
