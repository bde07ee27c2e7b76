//! A bootstrap address, which may be lake's or Apache Kafka's.

use super::{Connection, Lake, unique, wait_until};

/// A one-broker cluster. [`clients`](super::clients) adds its librdkafka clients.
pub(crate) struct Cluster {
    bootstrap: String,
    _process: Option<Lake>,
}

impl Cluster {
    /// The broker at `LAKE_TEST_BOOTSTRAP` if that is set, else a new lake that ends with this value.
    pub(crate) fn start() -> Self {
        match std::env::var("LAKE_TEST_BOOTSTRAP") {
            Ok(bootstrap) => Self::at(&bootstrap),
            Err(_) => Self::owning(Lake::new().started()),
        }
    }

    /// A started lake, which ends with this value.
    pub(crate) fn owning(lake: Lake) -> Self {
        Self {
            bootstrap: lake.address().into(),
            _process: Some(lake),
        }
    }

    /// A broker that somebody else runs.
    pub(crate) fn at(bootstrap: &str) -> Self {
        Self {
            bootstrap: bootstrap.into(),
            _process: None,
        }
    }

    /// The address, as `host:port`.
    pub(crate) fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// A new socket for raw requests.
    pub(crate) fn connect(&self) -> Connection {
        Connection::open(&self.bootstrap)
    }

    /// Creates a topic with a new name.
    pub(crate) fn topic(&self, partitions: i32) -> String {
        self.topic_with(partitions, &[])
    }

    /// Creates a topic with a new name and these configs.
    pub(crate) fn topic_with(&self, partitions: i32, configs: &[(&str, &str)]) -> String {
        let name = unique("topic");
        self.create_topic(&name, partitions, configs);
        name
    }

    /// Creates a topic and waits until it serves, which on Kafka is a moment later.
    pub(crate) fn create_topic(&self, name: &str, partitions: i32, configs: &[(&str, &str)]) {
        let created = self.connect().create_topic(name, partitions, configs);
        assert_eq!(created.error_code, 0, "{created:?}");
        self.wait_for_partitions(name, partitions);
    }

    /// Waits until the first `partitions` partitions of a topic serve.
    pub(crate) fn wait_for_partitions(&self, topic: &str, partitions: i32) {
        let mut connection = self.connect();
        for partition in 0..partitions {
            wait_until("the partition to serve", || {
                connection.list_offset(topic, partition, -1).error_code == 0
            });
        }
    }
}
