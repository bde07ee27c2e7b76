//! The parts of a running broker that every request can reach.

use std::sync::Arc;
use std::time::Duration;

use lake_wire::control::Verification;
use tracing::info;

use crate::access::Access;
use crate::group::Coordinator;
use crate::ingest::{Ingest, RefusalLog};
use crate::journal::Journal;
use crate::lake::{Lake, check_configs};
use crate::schemas::Schemas;
use crate::server::{Admission, Budget, Endpoint};
use crate::state::{Configs, Entry, Refusal, TopicId};

/// The log never diverges, so no partition ever needs a second epoch.
pub(crate) const LEADER_EPOCH: i32 = 0;

/// How often a change that bears on schemas is tried, while other brokers get theirs in first.
pub(crate) const SCHEMA_TRIES: usize = 30;

pub(crate) struct Node {
    pub(crate) journal: Journal,
    pub(crate) schemas: Arc<Schemas>,
    pub(crate) lake: Lake,
    pub(crate) groups: Coordinator,
    pub(crate) access: Access,
    pub(crate) ingest: Ingest,
    pub(crate) budget: Arc<Budget>,
    /// For Kafka's port and for the HTTP port.
    pub(crate) admissions: [Arc<Admission>; 2],
    pub(crate) refusals: RefusalLog,
    /// Unset for a listener on every interface: each client is then told the address it came by.
    pub(crate) advertised: Option<Endpoint>,
    pub(crate) default_partitions: i32,
    pub(crate) auto_create_topics: bool,
    pub(crate) initial_rebalance_delay: Duration,
    pub(crate) storage_location: String,
}

impl Node {
    /// Creates a topic together with its schema, so that no record gets in ahead of it.
    pub(crate) async fn create_topic(
        &self,
        name: &str,
        partition_count: i32,
        configs: Configs,
    ) -> Result<TopicId, Refusal> {
        self.journal
            .state()
            .check_new_topic(name, partition_count)?;
        let id = TopicId::random();
        let (schema, _unchanged) = self.schemas.for_new_topic(name, &configs).await;
        let columns = schema.as_ref().map(|new| Arc::new(new.columns.clone()));
        check_configs(&configs, columns.as_ref())?;
        let described = schema
            .as_ref()
            .map_or("no schema".into(), |schema| schema.source.describe());
        let entry = Entry::CreateTopic {
            id,
            name: name.into(),
            partition_count,
            configs,
            schema,
        };
        self.journal.commit(entry).await?;
        info!("created topic {name} with {partition_count} partition(s) and {described}");
        Ok(id)
    }

    /// Checks the log and the lake, of one topic or of all.
    pub(crate) async fn verify(&self, topic: Option<&str>) -> Result<Verification, String> {
        if let Some(name) = topic.filter(|_| self.journal.partitions_of(topic).is_empty()) {
            return Err(format!("there is no topic {name}"));
        }
        let mut report = Verification::default();
        self.journal.verify(topic, &mut report).await;
        self.lake.verify(topic, &mut report).await;
        Ok(report)
    }

    /// Stores a change of configs, and then whatever it means for a topic's schema.
    pub(crate) async fn alter(&self, entry: Entry) -> Result<(), Refusal> {
        let Entry::AlterTopic { topic, .. } = entry else {
            return self.journal.commit(entry).await.map(drop);
        };
        // Both steps can be repeated.
        let attempt = async || {
            let turn = self.schemas.turn().await;
            turn.commit(vec![entry.clone()]).await?;
            turn.settle(topic).await
        };
        for _ in 1..SCHEMA_TRIES {
            match attempt().await {
                Err(Refusal::Overtaken) => {}
                done => return done,
            }
        }
        attempt().await
    }
}
