//! Kafka framing and record batches, shared by lake's broker and client.
