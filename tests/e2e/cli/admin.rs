//! `lake topic` and `lake group`.

use serde_json::json;

use super::shell::Shell;
use super::{assert_says, pluck};
use crate::support::clients::consume;
use crate::support::records::{numbers, values};
use crate::support::{Cluster, unique, wait_until};

#[test]
fn topic_is_created_listed_altered_and_deleted() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), unique("topic"));
    let is_listed = || shell.run("topic list").ok().contains(&topic);
    let describe = || shell.run(&format!("topic describe {topic} --json")).json();

    let create = format!("topic create {topic} --partitions 2 --config retention.ms=3600000");
    shell.run(&create).ok();
    assert_says(&shell.run(&create).error(), &["TOPIC_ALREADY_EXISTS"]);
    shell.run(&format!("{create} --if-not-exists")).ok();
    assert!(is_listed());

    cluster.wait_for_partitions(&topic, 2);
    cluster.connect().append(&topic, 1, &numbers(3));
    assert_eq!(
        pluck(&describe()["partitions"], "/end_offset"),
        json!([0, 3])
    );
    assert_eq!(describe()["configs"], json!({"retention.ms": "3600000"}));

    let changes = "--partitions 3 --config cleanup.policy=compact --delete-config retention.ms";
    shell.run(&format!("topic alter {topic} {changes}")).ok();
    assert_eq!(cluster.connect().describe_topic(&topic).partitions.len(), 3);
    assert_eq!(describe()["configs"], json!({"cleanup.policy": "compact"}));
    let all = shell
        .run(&format!("topic describe {topic} --all-configs"))
        .ok();
    assert_says(&all, &["3 partitions", "max.message.bytes"]);

    shell.run(&format!("topic delete {topic}")).ok();
    wait_until("the topic to go", || !is_listed());
}

#[test]
fn refused_change_names_its_cause() {
    let cluster = Cluster::start();
    let (shell, topic, absent) = (Shell::on(&cluster), cluster.topic(2), unique("absent"));
    for (command, cause) in [
        (format!("topic create {absent}/x"), "INVALID_TOPIC"),
        (format!("topic create {absent} --config nope=1"), "nope"),
        (
            format!("topic alter {topic} --config retention.ms=soon"),
            "soon",
        ),
        (
            format!("topic alter {topic} --partitions 1"),
            "INVALID_PARTITIONS",
        ),
        (
            format!("topic alter {absent} --partitions 2"),
            "there is no topic",
        ),
        (format!("topic describe {absent}"), "there is no topic"),
        (format!("topic delete {absent}"), "there is no topic"),
        (format!("group describe {absent}"), "there is no group"),
        (format!("group delete {absent}"), "there is no group"),
        (format!("group reset {absent} --to 0"), "--topic"),
    ] {
        assert_says(&shell.run(&command).error(), &[cause]);
    }
}

#[test]
fn group_is_reset_listed_and_deleted() {
    let cluster = Cluster::start();
    let (shell, topic, group) = (Shell::on(&cluster), cluster.topic(1), unique("group"));
    cluster.connect().append(&topic, 0, &numbers(5));
    let reset = |flags: &str| {
        let moves = shell
            .run(&format!("group reset {group} --json {flags}"))
            .json();
        json!([moves[0]["from"], moves[0]["to"]])
    };
    assert_eq!(
        reset(&format!("--topic {topic} --to latest")),
        json!([null, 5])
    );
    assert_eq!(reset("--to 1h"), json!([5, 0]));
    assert_eq!(reset("--to 99 --dry-run"), json!([0, 5]));
    assert_eq!(reset("--to 3"), json!([0, 3]));

    let row = json!({"name": group, "state": "Empty", "members": 0, "lag": 2});
    assert!(
        shell
            .run("group list --json")
            .json()
            .as_array()
            .unwrap()
            .contains(&row)
    );
    let consumer = cluster.consumer(&topic, &[("group.id", &group)]);
    assert_eq!(values(&consume(&consumer, 2)), ["3", "4"]);
    drop(consumer);

    shell.run(&format!("group delete {group}")).ok();
    assert!(!shell.run("group list").ok().contains(&group));
}

#[test]
fn members_of_either_protocol_are_described_and_protect_their_group() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), cluster.topic(1));
    cluster.connect().append(&topic, 0, &["one"]);
    for protocol in ["classic", "consumer"] {
        let group = unique("group");
        let settings = [
            ("group.id", &*group),
            ("group.protocol", protocol),
            ("client.id", "till"),
        ];
        let consumer = cluster.consumer(&topic, &settings);
        consume(&consumer, 1);

        let described = shell.run(&format!("group describe {group} --json")).json();
        assert_eq!(pluck(&described["members"], "/client_id"), json!(["till"]));
        let partitions = json!([{"topic": topic, "partition": 0}]);
        assert_eq!(described["members"][0]["partitions"], partitions);
        assert_eq!(pluck(&described["offsets"], "/end"), json!([1]));
        for command in [
            format!("delete {group}"),
            format!("reset {group} --topic {topic} --to 0"),
        ] {
            assert_says(
                &shell.run(&format!("group {command}")).error(),
                &["has members"],
            );
        }
    }
}
