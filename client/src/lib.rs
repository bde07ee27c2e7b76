//! A small async Kafka client.
