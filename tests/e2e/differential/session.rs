//! One run of a script on one broker, and what makes its replies comparable with another's.

use std::fmt::Debug;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::Request;
use uuid::Uuid;

use super::reply::{Transcript, Value};
use crate::support::{Cluster, Connection, requests};

/// Fields that hold a broker's id.
const NODE_FIELDS: &[&str] = &[
    "node_id",
    "broker_id",
    "controller_id",
    "leader_id",
    "replica_nodes",
    "isr_nodes",
];
/// Fields of which only "absent, zero or positive" can be compared.
const ARBITRARY_FIELDS: &[&str] = &[
    "log_append_time_ms",
    "session_id",
    "total_bytes",
    "usable_bytes",
    "port",
    "transaction_start_time_ms",
    "last_timestamp",
];
/// A topic id that no topic has.
pub(crate) const UNKNOWN_ID: Uuid = Uuid::from_u128(0xdead);

/// What a script sends through.
pub(crate) struct Session<'a> {
    pub cluster: &'a Cluster,
    /// The version under test.
    pub version: i16,
    /// About now, and the same for both brokers, so that both store the same bytes.
    pub time: i64,
    /// The broker's id.
    pub node: BrokerId,
    /// For setting the scene. Only what [`step`](Self::step) sends is compared.
    pub connection: Connection,
    prefix: &'a str,
    /// Texts that differ between brokers, and what stands for each.
    aliases: Vec<(String, String)>,
    replies: Vec<(String, String)>,
}

/// A topic that the session made.
pub(crate) struct Topic {
    pub name: String,
    pub id: Uuid,
}

impl<'a> Session<'a> {
    pub(crate) fn new(cluster: &'a Cluster, version: i16, prefix: &'a str, time: i64) -> Self {
        let mut connection = cluster.connect();
        let metadata = connection.call(12, &requests::metadata(&[]));
        let aliases = vec![
            (metadata.cluster_id.unwrap().to_string(), "<cluster>".into()),
            (format!("{prefix}-"), String::new()),
        ];
        let node = metadata.brokers[0].node_id;
        Self {
            cluster,
            version,
            time,
            node,
            connection,
            prefix,
            aliases,
            replies: Vec::new(),
        }
    }

    /// A name of this run's own, the same on both brokers.
    pub(crate) fn name(&self, short: &str) -> String {
        format!("{}-{short}", self.prefix)
    }

    /// Whether a name came from [`name`](Self::name). Others use the same Kafka.
    pub(crate) fn owns(&self, name: &str) -> bool {
        name.starts_with(self.prefix)
    }

    /// Creates a topic.
    pub(crate) fn topic(
        &mut self,
        short: &str,
        partitions: i32,
        configs: &[(&str, &str)],
    ) -> Topic {
        let name = self.name(short);
        self.cluster.create_topic(&name, partitions, configs);
        let id = self.connection.describe_topic(&name).topic_id;
        self.alias(id, &format!("id of {short}"));
        Topic { name, id }
    }

    /// A topic that does not exist.
    pub(crate) fn absent_topic(&self) -> Topic {
        Topic {
            name: self.name("absent"),
            id: UNKNOWN_ID,
        }
    }

    /// A group name whose coordinator is ready.
    pub(crate) fn group(&self, short: &str) -> String {
        let name = self.name(short);
        self.cluster.wait_for_coordinator(&name);
        name
    }

    /// Has `<name>` stand for a value that the broker chose.
    pub(crate) fn alias(&mut self, value: impl ToString, name: &str) {
        let value = value.to_string();
        if !value.is_empty() {
            self.aliases.insert(0, (value, format!("<{name}>")));
        }
    }

    /// Waits until earlier changes to topics show. Kafka applies them in order, after it answers.
    pub(crate) fn settle(&mut self) {
        self.cluster.topic(1);
    }

    /// Sends a request at the version under test, and records the reply.
    pub(crate) fn step<R: Request<Response: Debug + Default>>(
        &mut self,
        step: &str,
        request: &R,
    ) -> R::Response {
        self.step_at(step, self.version, request)
    }

    /// Sends a request at a given version, and records the reply or that the broker hung up.
    pub(crate) fn step_at<R: Request<Response: Debug + Default>>(
        &mut self,
        step: &str,
        version: i16,
        request: &R,
    ) -> R::Response {
        self.connection.send(version, request);
        let response = self.connection.try_receive(version);
        match &response {
            Some(response) => self.record(step, response),
            None => {
                self.record(step, &"connection closed");
                self.connection = self.cluster.connect();
            }
        }
        response.unwrap_or_default()
    }

    /// Records anything else that should be the same on both brokers.
    pub(crate) fn record(&mut self, step: &str, reply: &impl Debug) {
        assert!(
            self.replies.iter().all(|(earlier, _)| earlier != step),
            "two steps are called {step:?}"
        );
        self.replies.push((step.into(), format!("{reply:#?}")));
    }

    /// The replies, without what is bound to differ.
    pub(crate) fn transcript(&self) -> Transcript {
        let normalise = |field: &str, atom: &str| self.normalise(field, atom);
        self.replies
            .iter()
            .map(|(step, reply)| (step.clone(), Value::parse(reply, &normalise)))
            .collect()
    }

    fn normalise(&self, field: &str, atom: &str) -> String {
        let number = atom.parse::<i64>().ok();
        match number {
            Some(id) if NODE_FIELDS.contains(&field) && id == i64::from(self.node.0) => {
                "<node>".into()
            }
            Some(1..) if ARBITRARY_FIELDS.contains(&field) => "<positive>".into(),
            Some(0..) if field == "producer_id" => "<producer>".into(),
            Some(code) if field.ends_with("error_code") => {
                ResponseError::try_from_code(code as i16)
                    .map_or("ok".into(), |error| format!("{error:?}"))
            }
            // FindCoordinator spells out that there is no error.
            _ if field == "error_message" && atom == "\"NONE\"" => "None".into(),
            _ if field == "log_dir" => "<folder>".into(),
            _ => self
                .aliases
                .iter()
                .fold(atom.into(), |atom, (value, name)| atom.replace(value, name)),
        }
    }
}
