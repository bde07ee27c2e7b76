//! Sends the same requests, wrong ones included, to Apache Kafka and to lake, and compares the replies.
//!
//! Each script runs once for every version of its API that both brokers serve. A difference fails
//! the test unless [`departures`] lists it. The tests need a one-node Kafka at `LAKE_TEST_KAFKA`,
//! which the interop suite provides.

mod departures;
mod reply;
mod scripts;
mod session;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::RwLock;

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};

use crate::support::{Cluster, Lake, records, unique};
use reply::Difference;
use session::Session;

type Script = fn(&mut Session);

/// Defines a test for each API from its script, and the list of APIs that have one.
macro_rules! compare {
    ($($api:ident: $module:ident::$script:ident,)*) => {
        const SCRIPTED: &[ApiKey] = &[$(ApiKey::$api),*];
        $(
            #[test]
            #[ignore = "needs Apache Kafka; tests/interop/run provides it"]
            fn $script() {
                compare(ApiKey::$api, scripts::$module::$script);
            }
        )*
    };
}

compare! {
    AddOffsetsToTxn: transactions::add_offsets_to_txn,
    AddPartitionsToTxn: transactions::add_partitions_to_txn,
    AlterConfigs: configs::alter_configs,
    AlterUserScramCredentials: security::alter_user_scram_credentials,
    ApiVersions: cluster::api_versions,
    ConsumerGroupDescribe: consumer_groups::consumer_group_describe,
    ConsumerGroupHeartbeat: consumer_groups::consumer_group_heartbeat,
    CreateAcls: security::create_acls,
    CreatePartitions: topics::create_partitions,
    CreateTopics: topics::create_topics,
    DeleteAcls: security::delete_acls,
    DeleteGroups: group_admin::delete_groups,
    DeleteRecords: offsets::delete_records,
    DeleteTopics: topics::delete_topics,
    DescribeAcls: security::describe_acls,
    DescribeCluster: cluster::describe_cluster,
    DescribeConfigs: configs::describe_configs,
    DescribeGroups: group_admin::describe_groups,
    DescribeLogDirs: cluster::describe_log_dirs,
    DescribeProducers: transaction_admin::describe_producers,
    DescribeTopicPartitions: metadata::describe_topic_partitions,
    DescribeTransactions: transaction_admin::describe_transactions,
    DescribeUserScramCredentials: security::describe_user_scram_credentials,
    EndTxn: transactions::end_txn,
    Fetch: fetch::fetch,
    FindCoordinator: cluster::find_coordinator,
    Heartbeat: classic_groups::heartbeat,
    IncrementalAlterConfigs: configs::incremental_alter_configs,
    InitProducerId: transactions::init_producer_id,
    JoinGroup: classic_groups::join_group,
    LeaveGroup: classic_groups::leave_group,
    ListConfigResources: configs::list_config_resources,
    ListGroups: group_admin::list_groups,
    ListOffsets: offsets::list_offsets,
    ListPartitionReassignments: cluster::list_partition_reassignments,
    ListTransactions: transaction_admin::list_transactions,
    Metadata: metadata::metadata,
    OffsetCommit: commits::offset_commit,
    OffsetDelete: commits::offset_delete,
    OffsetFetch: commits::offset_fetch,
    OffsetForLeaderEpoch: offsets::offset_for_leader_epoch,
    Produce: produce::produce,
    SaslAuthenticate: security::sasl_authenticate,
    SaslHandshake: security::sasl_handshake,
    SyncGroup: classic_groups::sync_group,
    TxnOffsetCommit: transactions::txn_offset_commit,
}

#[test]
fn every_api_that_lake_advertises_has_a_script() {
    let lake = Lake::new().started();
    let advertised = lake
        .cluster()
        .connect()
        .call(0, &ApiVersionsRequest::default())
        .api_keys;
    let apis = advertised
        .iter()
        .filter_map(|api| ApiKey::try_from(api.api_key).ok());
    assert_eq!(
        Vec::from_iter(apis.filter(|api| !SCRIPTED.contains(api))),
        []
    );
}

fn compare(api: ApiKey, script: Script) {
    // Kafka verifies the transactional writes of different clients together, and words a refusal
    // for the version of whichever came first. So the scripts that provoke one run alone.
    static TURN: RwLock<()> = RwLock::new(());
    let _turn = match api {
        ApiKey::Produce | ApiKey::TxnOffsetCommit => (Some(TURN.write()), None),
        _ => (None, Some(TURN.read())),
    };
    let kafka = Cluster::at(&std::env::var("LAKE_TEST_KAFKA").expect("LAKE_TEST_KAFKA is not set"));
    let lake = Cluster::owning(Lake::new().started());
    let (kafkas, lakes) = (versions(&kafka, api), versions(&lake, api));
    assert!(
        lakes.start() <= kafkas.start() && lakes.end() >= kafkas.end(),
        "Kafka serves {api:?} {kafkas:?}, lake only {lakes:?}"
    );

    let mut differences = BTreeMap::<Difference, Vec<i16>>::new();
    for version in kafkas {
        let (prefix, time) = (unique("diff"), records::now());
        let [expected, actual] = [&kafka, &lake].map(|cluster| {
            let mut session = Session::new(cluster, version, &prefix, time);
            script(&mut session);
            session.transcript()
        });
        for difference in reply::differences(&expected, &actual) {
            differences.entry(difference).or_default().push(version);
        }
    }

    let mut report = Vec::from_iter(departures::unseen(api, differences.keys()));
    for (difference, versions) in &differences {
        if !departures::is_listed(api, difference) {
            report.push(format!("{api:?} {versions:?} {difference}"));
        }
    }
    assert!(report.is_empty(), "\n{}\n", report.join("\n"));
}

/// The versions that a broker serves. Produce 0 to 2 are advertised, but neither broker takes them.
fn versions(cluster: &Cluster, api: ApiKey) -> RangeInclusive<i16> {
    let advertised = cluster
        .connect()
        .call(0, &ApiVersionsRequest::default())
        .api_keys;
    let range = advertised.iter().find(|range| range.api_key == api as i16);
    let range = range.unwrap_or_else(|| panic!("{} does not serve {api:?}", cluster.bootstrap()));
    range.min_version.max(api.valid_versions().min)..=range.max_version
}
