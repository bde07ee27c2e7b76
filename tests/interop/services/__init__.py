"""Starts Apache Kafka, MinIO and lake as child processes on loopback."""
