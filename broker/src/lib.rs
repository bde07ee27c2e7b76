//! An embeddable Kafka-compatible broker that lands validated records as Parquet.
