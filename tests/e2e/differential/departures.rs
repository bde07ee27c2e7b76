//! Where lake differs from Kafka on purpose. `docs/compatibility.md` gives each one's reason.

use kafka_protocol::messages::ApiKey::{self, *};

use super::reply::Difference;

/// An API, and texts that a difference's step and field path contain.
#[rustfmt::skip]
const DEPARTURES: &[(ApiKey, &str, &str)] = &[
    // Features that lake lacks.
    (ApiVersions, "plain", r#"["eligible.leader.replicas.version"]"#),
    (ApiVersions, "plain", r#"["kraft.version"]"#),
    (ApiVersions, "plain", r#"["metadata.version"]"#),
    (ApiVersions, "plain", r#"["share.version"]"#),
    (ApiVersions, "plain", r#"["streams.version"]"#),
    (DescribeConfigs, "documentation", ".documentation"),
    (DescribeConfigs, "this broker", ".read_only"),
    (DescribeLogDirs, "", ".total_bytes"),
    (DescribeLogDirs, "", ".usable_bytes"),
    (Fetch, "new session", ".session_id"),
    // lake has topic configs of its own.
    (DescribeConfigs, "", r#"["lake."#),
    (DescribeConfigs, "", r#"["schema."#),
    // Kafka's controller sets this one for the whole cluster as it starts.
    (DescribeConfigs, "all keys", r#"["min.insync.replicas"].config_source"#),
    // A waiting member is asked back sooner.
    (ConsumerGroupHeartbeat, "bo joins", ".heartbeat_interval_ms"),
    (ConsumerGroupHeartbeat, "bo waits", ".heartbeat_interval_ms"),
    // Both refuse a topic that is named twice, and Kafka adds its id.
    (DeleteTopics, "by name and by id", ".topic_id"),
    // Durability comes from the store.
    (CreateTopics, "", r#"["three-replicas"]"#),
    // Kafka may name a deleted record. Partitions 1 and 3 have some.
    (ListOffsets, "timestamp -3", ".partitions[1]"),
    (ListOffsets, "timestamp -3", ".partitions[3]"),
    // A malformed batch is always refused, and as the client's fault.
    (Produce, "claims log append time", ""),
    (Produce, "trailing bytes", ""),
    (Produce, "magic 3", ".error_code"),
    (Produce, "not really gzip", ".error_code"),
    (Produce, "unknown codec", ".error_code"),
    // Kafka leaves this out of some refusals, and puts a create time in a retry's answer.
    (Produce, "odd batch", ".log_start_offset"),
    (Produce, "zstd", ".log_start_offset"),
    (Produce, "repeated sequence", ".log_append_time_ms"),
    (Produce, "transaction", ".log_start_offset"),
    (Produce, "transaction: repeated", ".log_append_time_ms"),
    // Both refuse it, and to lake the empty id is merely not the producer's.
    (Produce, "transaction: empty transactional id", ".error_code"),
    // Kafka takes any id from a producer whose transaction already has the group.
    (TxnOffsetCommit, "transactional id", ".error_code"),
    // There is no coordinator to move, and no topic of offsets.
    (DescribeProducers, "", ".coordinator_epoch"),
    (DescribeTransactions, "with a group", r#"["__consumer_offsets"]"#),
    // Kafka also lists transactions that begin after the batches that it returns.
    (Fetch, ", 1 bytes", ".aborted_transactions["),
    // A new topic is described at once.
    (Metadata, "first use", r#".topics["created"]"#),
    // Before version 12 both refuse the topics, and Kafka also leaves out the cluster.
    (Metadata, "id too early", ".brokers"),
    (Metadata, "id too early", ".cluster_id"),
    (Metadata, "id too early", ".controller_id"),
];

/// Whether this difference is a known departure.
pub(crate) fn is_listed(api: ApiKey, difference: &Difference) -> bool {
    DEPARTURES
        .iter()
        .any(|departure| departure.0 == api && covers(departure, difference))
}

/// A complaint for each departure of this API that no longer occurs.
pub(crate) fn unseen<'a>(
    api: ApiKey,
    differences: impl Iterator<Item = &'a Difference> + Clone,
) -> impl Iterator<Item = String> {
    DEPARTURES
        .iter()
        .filter(move |departure| {
            departure.0 == api
                && !differences
                    .clone()
                    .any(|difference| covers(departure, difference))
        })
        .map(|departure| format!("listed, but no longer a difference: {departure:?}"))
}

fn covers((_, step, path): &(ApiKey, &str, &str), difference: &Difference) -> bool {
    difference.step.contains(step) && difference.path.contains(path)
}
