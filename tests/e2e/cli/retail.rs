//! `lake retail produce` and `consume`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::Value;

use super::shell::Shell;
use super::{assert_says, json_lines};
use crate::support::clients::consume;
use crate::support::records::{now, numbers, values};
use crate::support::{Cluster, unique, wait_until};

/// The text of each file that the JSON consumer has written, by name.
fn files(shell: &Shell) -> BTreeMap<String, String> {
    let entries = fs::read_dir(shell.path("output/json"))
        .into_iter()
        .flatten();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names
        .filter(|name| name.ends_with(".jsonl"))
        .map(|name| (name.clone(), shell.read(&format!("output/json/{name}"))))
        .collect()
}

fn line_counts(shell: &Shell) -> Vec<usize> {
    files(shell).values().map(|it| it.lines().count()).collect()
}

#[test]
fn each_kind_of_event_is_keyed_and_reported() {
    let cluster = Cluster::start();
    let shell = Shell::on(&cluster);
    for (kind, key, fields) in [
        ("orders", "customer_id", 11),
        ("clickstream", "user_id", 7),
        ("order-events", "order_id", 5),
    ] {
        let topic = cluster.topic(3);
        let reports = shell
            .run(&format!("retail produce {kind} --topic {topic} --count 20"))
            .ok();
        assert_eq!(reports.lines().count(), 20);
        for record in consume(&cluster.consumer(&topic, &[]), 20) {
            let event = json_lines(&record.value.unwrap()).remove(0);
            assert_eq!(event.as_object().unwrap().len(), fields);
            assert_eq!(event[key].as_str(), record.key.as_deref());
            let (key, partition, offset) = (record.key.unwrap(), record.partition, record.offset);
            let report =
                format!("key {key} delivered to {topic} [{partition}] at offset {offset}\n");
            assert_says(&reports, &[&report]);
        }
    }
}

#[test]
fn rate_spaces_events_out_and_ctrl_c_delivers_the_last() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), cluster.topic(1));
    let started_at = now();
    let producing = shell.start(&format!("retail produce --topic {topic} --rate 20"));
    producing.wait_to_say("event 5 ");
    let reported = producing.interrupt().ok().lines().count();
    let stored = cluster.connect().read_all(&topic, 0);
    assert_eq!(stored.len(), reported);
    assert!(stored[4].timestamp >= started_at + 4 * 50);
}

#[test]
fn consumer_writes_files_of_fifty_and_the_rest_at_ctrl_c() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), cluster.topic(1));
    let sent = numbers(130);
    cluster.connect().append(&topic, 0, &sent[..120]);
    let consuming = shell.start(&format!("retail consume --topic {topic}"));
    consuming.wait_to_say("_batch_0001.jsonl");
    let describe = format!("group describe {topic}-json-writer --json");
    assert_eq!(shell.run(&describe).json()["offsets"][0]["committed"], 100);
    assert_says(&consuming.interrupt().notes(), &["120 events in 3 files"]);

    cluster.connect().append(&topic, 0, &sent[120..]);
    shell
        .run(&format!("retail consume --topic {topic} --exit-at-end"))
        .ok();
    assert_eq!(line_counts(&shell), [50, 50, 20, 10]);
    let written: String = files(&shell).into_values().collect();
    assert_eq!(written.lines().collect::<Vec<_>>(), sent);
}

/// The group waits out the killed member's session, so this takes ten seconds.
#[test]
fn consumer_that_is_killed_loses_no_event_and_overwrites_no_file() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), cluster.topic(3));
    shell
        .run(&format!("retail produce --topic {topic} --count 1003"))
        .ok();
    let consume_all = format!("retail consume --topic {topic} --batch-size 10");
    let consuming = shell.start(&consume_all);
    consuming.wait_to_say("_batch_0003.jsonl");
    drop(consuming);
    let before = files(&shell);

    shell.run(&format!("{consume_all} --exit-at-end")).ok();
    let after = files(&shell);
    assert!(before.iter().all(|(name, text)| after[name] == *text));
    let written: Vec<_> = after.values().flat_map(|text| text.lines()).collect();
    assert!(
        written.len() <= 1003 + 10,
        "more than one file was repeated"
    );
    let sent = consume(&cluster.consumer(&topic, &[]), 1003);
    assert_eq!(
        BTreeSet::from_iter(written),
        BTreeSet::from_iter(values(&sent))
    );
}

#[test]
fn events_whose_file_cannot_be_written_are_not_committed() {
    let cluster = Cluster::start();
    let (shell, topic, group) = (Shell::on(&cluster), cluster.topic(1), unique("group"));
    let consuming = shell.start(&format!("retail consume --topic {topic} --group {group}"));
    consuming.wait_to_say("assigned");
    fs::remove_dir(shell.path("output/json")).unwrap();
    cluster.connect().append(&topic, 0, &numbers(50));
    assert_says(&consuming.wait().error(), &["output/json"]);

    shell
        .run(&format!(
            "retail consume --topic {topic} --group {group} --exit-at-end"
        ))
        .ok();
    assert_eq!(line_counts(&shell), [50]);
}

#[test]
fn two_consumers_share_a_topic_and_a_folder() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), cluster.topic(2));
    let start = || shell.start(&format!("retail consume --topic {topic} --batch-size 5"));
    let members = [start(), start()];
    for member in &members {
        wait_until("one partition each", || {
            let said = member.stderr();
            let latest = said.lines().last().unwrap_or_default();
            latest.starts_with("assigned") && latest.matches('[').count() == 1
        });
    }
    let sent = numbers(40);
    cluster.connect().append(&topic, 0, &sent[..20]);
    cluster.connect().append(&topic, 1, &sent[20..]);
    wait_until("every file", || files(&shell).len() == 8);
    for member in members {
        assert_says(&member.interrupt().notes(), &["20 events in 4 files"]);
    }
    let written: String = files(&shell).into_values().collect();
    let sent = BTreeSet::from_iter(sent.iter().map(String::as_str));
    assert_eq!(BTreeSet::from_iter(written.lines()), sent);
}

#[test]
fn stats_total_the_whole_topic_on_every_run() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), cluster.topic(3));
    shell
        .run(&format!("retail produce --topic {topic} --count 200"))
        .ok();
    let sent = consume(&cluster.consumer(&topic, &[]), 200);
    let orders = json_lines(&values(&sent).join("\n"));
    let row = |name: &str, wanted: fn(&&Value) -> bool| {
        let orders: Vec<_> = orders.iter().filter(wanted).collect();
        let revenue: f64 = orders
            .iter()
            .map(|it| it["total_amount"].as_f64().unwrap())
            .sum();
        format!("{name} {} {revenue:.2}", orders.len())
    };
    let rows = [
        row("total", |_| true),
        row("Home", |order| order["category"] == "Home"),
    ];
    for _ in 0..2 {
        let table = shell
            .run(&format!(
                "retail consume --topic {topic} --stats --exit-at-end"
            ))
            .ok();
        let table = table.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_says(&table, &[&rows[0], &rows[1]]);
    }
}
