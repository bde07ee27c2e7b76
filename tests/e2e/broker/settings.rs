//! Settings that stand for broker configs of Kafka's.

use kafka_protocol::ResponseError::UnknownTopicOrPartition;

use crate::support::groups::{Member, join};
use crate::support::{Lake, requests, wait_until};

#[test]
fn without_auto_creation_a_topic_exists_only_on_request() {
    let lake = Lake::new().env("AUTO_CREATE_TOPICS", "false").started();
    let mut connection = lake.cluster().connect();
    let first_use = requests::metadata(&["orders"]).with_allow_auto_topic_creation(true);
    assert_eq!(
        connection.call(12, &first_use).topics[0].error_code,
        UnknownTopicOrPartition.code()
    );
    assert_eq!(connection.create_topic("orders", 1, &[]).error_code, 0);
    assert_eq!(connection.call(12, &first_use).topics[0].error_code, 0);
}

#[test]
fn members_that_arrive_within_the_initial_delay_share_the_first_generation() {
    let lake = Lake::new()
        .flag("--initial-rebalance-delay", "3s")
        .started();
    let cluster = lake.cluster();
    let (group, mut connection) = (cluster.group(), cluster.connect());
    let mut members = Vec::new();
    for count in 1..=2 {
        let mut member = Member::new(&cluster, join(&group, "", "orders"));
        member.start_join();
        members.push(member);
        wait_until("the member to join", || {
            connection.describe_group(&group).members.len() == count
        });
    }
    for mut member in members {
        assert_eq!(member.finish_join().generation_id, 1);
    }
}
