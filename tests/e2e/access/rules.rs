//! The permissions that each API needs.

use std::collections::BTreeSet;
use std::fmt::Debug;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;
use lake_wire::control::ControlRequest;

use super::*;
use crate::support::{groups, records, requests, transactions};

/// How a reply shows that it was denied.
const DENIALS: [&str; 5] = [
    "error_code: 29",
    "error_code: 30",
    "error_code: 31",
    "error_code: 53",
    "lacks the permission",
];

/// Asks as `ana`, and keeps count of the APIs that were asked.
struct Trial {
    _lake: Lake,
    admin: Connection,
    ana: Connection,
    tried: BTreeSet<i16>,
}

impl Trial {
    /// With the topic `t`, the group `g` and the transactional id `x`.
    fn new() -> Self {
        let lake = secured(Lake::new());
        let (mut admin, ana) = (connect_as(&lake, "admin"), connect_as(&lake, "ana"));
        assert_eq!(admin.create_topic("t", 1, &[]).error_code, 0);
        assert_eq!(admin.commit(&groups::commit("g", "t", &[(0, 0)])), 0);
        assert_eq!(admin.call(4, &transactions::init("x")).error_code, 0);
        Self {
            _lake: lake,
            admin,
            ana,
            tried: BTreeSet::new(),
        }
    }

    /// The request is denied for want of any one of `grants`, and not with all of them.
    #[track_caller]
    fn needs<R: Request<Response: Debug>>(&mut self, version: i16, request: R, grants: &[Grant]) {
        self.judge(version, request, grants, |reply| {
            DENIALS.iter().any(|denial| reply.contains(denial))
        });
    }

    /// The reply leaves out `name` for want of any one of `grants`, and has it with all of them.
    #[track_caller]
    fn hides<R: Request<Response: Debug>>(
        &mut self,
        version: i16,
        request: R,
        name: &str,
        grants: &[Grant],
    ) {
        self.judge(version, request, grants, |reply| {
            !reply.contains(&format!("{name:?}"))
        });
    }

    #[track_caller]
    fn judge<R: Request<Response: Debug>>(
        &mut self,
        version: i16,
        request: R,
        grants: &[Grant],
        is_denied: impl Fn(&str) -> bool,
    ) {
        self.tried.insert(R::KEY);
        for wanting in grants.iter().map(Some).chain([None]) {
            let others = grants.iter().filter(|grant| Some(*grant) != wanting);
            self.admin.grant_only(&Vec::from_iter(others.copied()));
            let reply = format!("{:?}", self.ana.call(version, &request));
            assert_eq!(
                is_denied(&reply),
                wanting.is_some(),
                "for want of {wanting:?}: {reply}"
            );
        }
    }
}

fn on_topic(operation: i8) -> Grant {
    (TOPIC, "t", operation)
}

fn on_group(operation: i8) -> Grant {
    (GROUP, "g", operation)
}

fn on_id(operation: i8) -> Grant {
    (TRANSACTIONAL_ID, "x", operation)
}

#[test]
fn every_api_that_lake_advertises_has_a_rule() {
    let mut trial = Trial::new();
    for area in [
        try_records,
        try_transactions,
        try_groups,
        try_cluster,
        try_control,
        try_topics,
    ] {
        area(&mut trial);
    }
    // These lead up to a login. Any user may ask where the brokers are.
    let open = [
        ApiVersionsRequest::KEY,
        SaslHandshakeRequest::KEY,
        SaslAuthenticateRequest::KEY,
        DescribeClusterRequest::KEY,
    ];
    let advertised = trial.ana.call(0, &ApiVersionsRequest::default()).api_keys;
    let untried = advertised
        .iter()
        .map(|api| api.api_key)
        .filter(|key| !trial.tried.contains(key) && !open.contains(key));
    assert_eq!(Vec::from_iter(untried), [0; 0]);
}

fn try_records(trial: &mut Trial) {
    use offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
    let id = trial.admin.describe_topic("t").topic_id;
    let mut produce = requests::produce("t", &[(0, records::batch(&["a"]))]);
    trial.needs(9, produce.clone(), &[on_topic(WRITE)]);
    trial.needs(
        9,
        produce.clone().with_transactional_id(Some(text(""))),
        &[on_topic(WRITE)],
    );
    produce.topic_data[0].topic_id = id;
    trial.needs(
        13,
        produce.with_transactional_id(Some(text("x"))),
        &[on_topic(WRITE), on_id(WRITE)],
    );
    assert_eq!(trial.admin.end_offset("t", 0), 3);
    let mut fetch = requests::fetch("t", &[(0, 0)]);
    trial.needs(12, fetch.clone(), &[on_topic(READ)]);
    fetch.topics[0].topic_id = id;
    trial.needs(13, fetch, &[on_topic(READ)]);
    trial.needs(
        7,
        requests::list_offsets("t", &[(0, -1)]),
        &[on_topic(DESCRIBE)],
    );
    let topic = OffsetForLeaderTopic::default()
        .with_topic(text("t"))
        .with_partitions(vec![OffsetForLeaderPartition::default()]);
    trial.needs(
        4,
        OffsetForLeaderEpochRequest::default().with_topics(vec![topic]),
        &[on_topic(DESCRIBE)],
    );
}

fn try_transactions(trial: &mut Trial) {
    use txn_offset_commit_request::{TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic};
    let idempotent = InitProducerIdRequest::default().with_transactional_id(None);
    trial.needs(4, idempotent.clone(), &[on_topic(WRITE)]);
    trial.needs(4, idempotent, &[on_cluster(IDEMPOTENT_WRITE)]);
    trial.needs(4, transactions::init("x"), &[on_id(WRITE)]);
    let topic = add_partitions_to_txn_request::AddPartitionsToTxnTopic::default()
        .with_name(text("t"))
        .with_partitions(vec![0]);
    let add = AddPartitionsToTxnRequest::default()
        .with_v3_and_below_transactional_id(text("x"))
        .with_v3_and_below_topics(vec![topic]);
    trial.needs(3, add, &[on_id(WRITE), on_topic(WRITE)]);
    trial.needs(
        4,
        AddPartitionsToTxnRequest::default(),
        &[on_cluster(CLUSTER_ACTION)],
    );
    let add = AddOffsetsToTxnRequest::default()
        .with_transactional_id(text("x"))
        .with_group_id(text("g"));
    trial.needs(3, add, &[on_id(WRITE), on_group(READ)]);
    let topic = TxnOffsetCommitRequestTopic::default()
        .with_name(text("t"))
        .with_partitions(vec![TxnOffsetCommitRequestPartition::default()]);
    let commit = TxnOffsetCommitRequest::default()
        .with_transactional_id(text("x"))
        .with_group_id(text("g"))
        .with_topics(vec![topic]);
    trial.needs(3, commit, &[on_id(WRITE), on_group(READ), on_topic(READ)]);
    trial.needs(
        3,
        EndTxnRequest::default().with_transactional_id(text("x")),
        &[on_id(WRITE)],
    );
    trial.needs(
        0,
        DescribeTransactionsRequest::default().with_transactional_ids(vec![text("x")]),
        &[on_id(DESCRIBE)],
    );
    trial.hides(
        0,
        ListTransactionsRequest::default(),
        "x",
        &[on_id(DESCRIBE)],
    );
    let topic = describe_producers_request::TopicRequest::default()
        .with_name(text("t"))
        .with_partition_indexes(vec![0]);
    trial.needs(
        0,
        DescribeProducersRequest::default().with_topics(vec![topic]),
        &[on_topic(READ)],
    );
}

fn try_groups(trial: &mut Trial) {
    use offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
    let (read, describe) = (&[on_group(READ)], &[on_group(DESCRIBE)]);
    trial.needs(
        3,
        FindCoordinatorRequest::default().with_key(text("g")),
        describe,
    );
    trial.needs(
        3,
        FindCoordinatorRequest::default()
            .with_key(text("x"))
            .with_key_type(1),
        &[on_id(DESCRIBE)],
    );
    trial.needs(
        9,
        groups::commit("g", "t", &[(0, 1)]),
        &[on_group(READ), on_topic(READ)],
    );
    let fetch = OffsetFetchRequest::default().with_group_id(text("g"));
    trial.hides(
        7,
        fetch.clone().with_topics(None),
        "t",
        &[on_group(DESCRIBE), on_topic(DESCRIBE)],
    );
    let topic = offset_fetch_request::OffsetFetchRequestTopic::default()
        .with_name(text("t"))
        .with_partition_indexes(vec![0]);
    trial.needs(
        7,
        fetch.with_topics(Some(vec![topic])),
        &[on_group(DESCRIBE), on_topic(DESCRIBE)],
    );
    trial.hides(4, ListGroupsRequest::default(), "g", describe);
    trial.hides(
        4,
        ListGroupsRequest::default(),
        "g",
        &[on_cluster(DESCRIBE)],
    );
    let topic = OffsetDeleteRequestTopic::default()
        .with_name(text("t"))
        .with_partitions(vec![OffsetDeleteRequestPartition::default()]);
    trial.needs(
        0,
        OffsetDeleteRequest::default()
            .with_group_id(text("g"))
            .with_topics(vec![topic]),
        &[on_group(DELETE), on_topic(READ)],
    );
    trial.needs(7, groups::join("g", "stranger", "t"), read);
    trial.needs(
        4,
        SyncGroupRequest::default().with_group_id(text("g")),
        read,
    );
    trial.needs(
        4,
        HeartbeatRequest::default().with_group_id(text("g")),
        read,
    );
    trial.needs(
        2,
        LeaveGroupRequest::default().with_group_id(text("g")),
        read,
    );
    trial.needs(
        5,
        DescribeGroupsRequest::default().with_groups(vec![text("g")]),
        describe,
    );
    trial.needs(
        1,
        groups::first_heartbeat("g", "m", &["t"]),
        &[on_group(READ), on_topic(DESCRIBE)],
    );
    trial.needs(
        1,
        ConsumerGroupDescribeRequest::default().with_group_ids(vec![text("g")]),
        &[on_group(DESCRIBE), on_topic(DESCRIBE)],
    );
    trial.needs(
        2,
        DeleteGroupsRequest::default().with_groups_names(vec![text("g")]),
        &[on_group(DELETE)],
    );
}

fn try_cluster(trial: &mut Trial) {
    let (describe, alter) = (&[on_cluster(DESCRIBE)], &[on_cluster(ALTER)]);
    trial.needs(4, DescribeLogDirsRequest::default(), describe);
    trial.hides(
        1,
        DescribeLogDirsRequest::default().with_topics(None),
        "t",
        describe,
    );
    trial.needs(0, ListPartitionReassignmentsRequest::default(), describe);
    trial.needs(
        1,
        ListConfigResourcesRequest::default(),
        &[on_cluster(DESCRIBE_CONFIGS)],
    );
    trial.needs(3, DescribeAclsRequest::default(), describe);
    trial.needs(3, allow_ana(&[on_topic(READ)]), alter);
    trial.needs(
        3,
        DeleteAclsRequest::default().with_filters(vec![DeleteAclsFilter::default()]),
        alter,
    );
    trial.needs(0, DescribeUserScramCredentialsRequest::default(), describe);
    let deletion = alter_user_scram_credentials_request::ScramCredentialDeletion::default()
        .with_name(text("bo"))
        .with_mechanism(1);
    trial.needs(
        0,
        AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion]),
        alter,
    );
}

fn try_control(trial: &mut Trial) {
    let flush = |topic| ControlRequest::Flush {
        topic,
        timeout_ms: 1000,
    };
    trial.needs(
        0,
        ControlRequest::Verify { topic: None },
        &[on_cluster(ALTER)],
    );
    trial.needs(0, flush(None), &[on_cluster(ALTER)]);
    trial.needs(0, flush(Some("t".into())), &[on_topic(WRITE)]);
    let near_miss = ControlRequest::NearMiss { topic: "t".into() };
    trial.needs(0, near_miss, &[on_cluster(DESCRIBE)]);
    trial.needs(0, ControlRequest::Status, &[on_cluster(DESCRIBE)]);
    trial.hides(
        0,
        ControlRequest::Status,
        "t",
        &[on_cluster(DESCRIBE), on_topic(DESCRIBE)],
    );
    trial.needs(
        0,
        ControlRequest::Schema { topic: "t".into() },
        &[on_topic(DESCRIBE)],
    );
    trial.needs(
        0,
        ControlRequest::Rebuild { topic: "t".into() },
        &[on_cluster(ALTER), on_topic(ALTER)],
    );
    trial.needs(
        0,
        ControlRequest::Purge {
            topic: "old".into(),
        },
        &[on_cluster(ALTER), (TOPIC, "old", DELETE)],
    );
}

fn try_topics(trial: &mut Trial) {
    let describe = &[on_topic(DESCRIBE)];
    trial.needs(12, requests::metadata(&["t"]), describe);
    trial.hides(
        12,
        MetadataRequest::default().with_topics(None),
        "t",
        describe,
    );
    let by_id = metadata_request::MetadataRequestTopic::default()
        .with_name(None)
        .with_topic_id(trial.admin.describe_topic("t").topic_id);
    trial.hides(
        12,
        MetadataRequest::default().with_topics(Some(vec![by_id])),
        "t",
        describe,
    );
    trial.needs(
        12,
        requests::metadata(&["absent"]).with_allow_auto_topic_creation(false),
        &[(TOPIC, "absent", DESCRIBE)],
    );
    trial.needs(
        12,
        requests::metadata(&["new"]).with_allow_auto_topic_creation(true),
        &[(TOPIC, "new", DESCRIBE), (TOPIC, "new", CREATE)],
    );
    trial.hides(0, DescribeTopicPartitionsRequest::default(), "t", describe);
    let topic = describe_topic_partitions_request::TopicRequest::default().with_name(text("t"));
    trial.needs(
        0,
        DescribeTopicPartitionsRequest::default().with_topics(vec![topic]),
        describe,
    );
    let create = |name| requests::create_topics(vec![requests::new_topic(name, 1, &[])]);
    trial.needs(4, create("u"), &[on_cluster(CREATE)]);
    trial.needs(
        7,
        create("v").with_validate_only(true),
        &[(TOPIC, "v", CREATE), (TOPIC, "v", DESCRIBE_CONFIGS)],
    );
    trial.needs(3, requests::create_partitions("t", 2), &[on_topic(ALTER)]);
    trial.needs(
        4,
        requests::describe_configs("t", &[]),
        &[on_topic(DESCRIBE_CONFIGS)],
    );
    trial.needs(
        1,
        requests::alter_configs("t", &[(0, "retention.ms", "-1")]),
        &[on_topic(ALTER_CONFIGS)],
    );
    for (kind, name, grant) in [
        (32, "g", on_group(ALTER_CONFIGS)),
        (4, "", on_cluster(ALTER_CONFIGS)),
    ] {
        let resource = alter_configs_request::AlterConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(name));
        trial.needs(
            2,
            AlterConfigsRequest::default().with_resources(vec![resource]),
            &[grant],
        );
    }
    trial.needs(
        2,
        requests::delete_records("t", &[(0, 1)]),
        &[on_topic(DELETE)],
    );
    trial.needs(6, requests::delete_topics(6, &["t"]), &[on_topic(DELETE)]);
}

#[test]
fn pattern_subscribes_only_to_the_topics_that_the_member_may_see() {
    let Trial {
        mut admin,
        mut ana,
        _lake,
        ..
    } = Trial::new();
    admin.create_topic("secret", 1, &[]);
    admin.grant_only(&[(GROUP, "p", READ), on_topic(READ)]);
    let join = groups::first_heartbeat("p", "m", &[]).with_subscribed_topic_regex(Some(text(".*")));
    let assigned = ana.call(1, &join).assignment.unwrap().topic_partitions;
    assert_eq!(
        Vec::from_iter(assigned.iter().map(|topic| topic.topic_id)),
        [admin.describe_topic("t").topic_id]
    );
}

#[test]
fn topic_delete_needs_no_permission_on_the_cluster() {
    let lake = secured(Lake::new());
    succeeded(run(&lake, "topic create notes"));
    connect_as(&lake, "admin").grant_only(&[(TOPIC, "notes", DELETE)]);
    succeeded(run(&lake, "topic delete notes --sasl-user ana"));
    assert_fails(run(&lake, "topic describe notes"), "no topic");
}
