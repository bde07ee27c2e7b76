//! `lake cat`, on topics without a schema.

use lake_wire::batch::{BatchBuilder, Compression, Header};
use serde_json::json;

use super::shell::{Running, Shell};
use super::{ORDERS, assert_says, json_lines, pluck};
use crate::support::clients::consume;
use crate::support::records::{now, numbers, timed_batch, values};
use crate::support::{Cluster, unique};

#[test]
fn file_gives_the_same_records_however_it_was_saved() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), cluster.topic(1));
    let files = [
        "{\"a\":1}\n{\"b\":[2.50]}\n",
        "\u{feff}{\"a\":1}\r\n\r\n  \r\n{\"b\":[2.50]}",
        "[{\"a\":1},{\"b\":[2.50]}]",
        "\u{feff}[\r\n  {\r\n    \"a\": 1\r\n  },\r\n  {\r\n    \"b\": [2.50]\r\n  }\r\n]\r\n",
        "{\n  \"a\": 1\n}\n{\n  \"b\": [\n    2.50\n  ]\n}\n",
        "[{\"value\":{\"a\":1}},\n {\"key\":null,\"value\":{\"b\":[2.50]}}]",
    ];
    for file in files {
        shell.write("in.json", file);
        let notes = shell.run(&format!("cat produce {topic} in.json")).notes();
        assert_says(&notes, &["sent 2 records"]);
    }
    let received = consume(&cluster.consumer(&topic, &[]), 2 * files.len());
    let expected = [r#"{"a":1}"#, r#"{"b":[2.50]}"#].repeat(files.len());
    assert_eq!(values(&received), expected);
}

#[test]
fn key_field_keys_each_record_with_bare_text() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), cluster.topic(3));
    let produce = format!("cat produce {topic} {ORDERS} --key-field customer_id --compression lz4");
    shell.run(&produce).ok();
    let mut received = consume(&cluster.consumer(&topic, &[]), 100);
    for record in &received {
        let order = json_lines(record.value.as_ref().unwrap()).remove(0);
        assert_eq!(record.key.as_deref(), order["customer_id"].as_str());
    }
    let file = shell.read(ORDERS);
    received.sort_by_key(|record| file.find(record.value.as_ref().unwrap()));
    assert_eq!(values(&received), file.lines().collect::<Vec<_>>());
}

#[test]
fn bad_line_is_named_and_nothing_after_it_is_sent() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), cluster.topic(1));
    let produce = format!("cat produce {topic}");
    let error = shell.feed(&produce, "1\n\n2\n{\"a\": oops}\n3\n").error();
    assert_says(&error, &["line 4", "not JSON", "Sent 2 records"]);
    assert_eq!(values(&cluster.connect().read_all(&topic, 0)), ["1", "2"]);
}

#[test]
fn input_that_changes_its_mind_asks_for_a_choice() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), cluster.topic(1));
    let readings = "{\"value\":1,\"unit\":\"m\"}\n{\"value\":2}\n";
    let error = shell
        .feed(&format!("cat produce {topic}"), readings)
        .error();
    assert_says(&error, &["line 2", "--input value", "Sent 1 record "]);
    shell
        .feed(&format!("cat produce {topic} --input value"), readings)
        .ok();
    let printed = shell.run(&format!("cat consume {topic} --offset 1 --format values"));
    assert_eq!(printed.ok(), readings);
}

#[test]
fn record_that_the_broker_refuses_is_named_by_its_line() {
    let cluster = Cluster::start();
    let topic = cluster.topic_with(1, &[("max.message.bytes", "1000")]);
    let input = format!("1\n\"{}\"\n", "x".repeat(2000));
    let produced = Shell::on(&cluster).feed(&format!("cat produce {topic}"), input);
    assert_says(
        &produced.error(),
        &["line 2", "MESSAGE_TOO_LARGE", "Sent 1 record "],
    );
}

#[test]
fn consume_into_produce_copies_a_topic_byte_for_byte() {
    let cluster = Cluster::start();
    let (shell, from) = (Shell::on(&cluster), cluster.topic(1));
    let parts: [Option<&[u8]>; 10] = [
        None,
        Some(b""),
        Some(b"\xff\x00\xfe"),
        Some(b"null"),
        Some(b"\"quoted\""),
        Some(b"plain text\n"),
        Some(b"{ \"a\": 1.0,\r\n \"a\": 1e400 }"),
        Some(br#"{"key": 1, "value": 2}"#),
        Some(br#"{"$base64": "AA=="}"#),
        Some(b"007"),
    ];
    let mut batch = BatchBuilder::new();
    for (key, value) in parts
        .iter()
        .flat_map(|key| parts.map(|value| (*key, value)))
    {
        let headers = [value, key].map(|value| Header {
            key: b"twice",
            value,
        });
        batch.push(now(), key, value, headers);
    }
    let batch = batch.finish(Compression::None, None).unwrap();
    assert_eq!(cluster.connect().produce(&from, 0, batch).error_code, 0);

    for flags in ["", "--format jsonl --meta"] {
        let to = cluster.topic(1);
        let copy = format!("lake cat consume {from} {flags} | lake cat produce {to}");
        Running::new(&mut shell.script(&copy), b"").wait().ok();
        assert_eq!(stored_parts(&cluster, &to), stored_parts(&cluster, &from));
    }
}

/// The exact bytes of each record's key, value and headers.
fn stored_parts(cluster: &Cluster, topic: &str) -> Vec<String> {
    let fetched = cluster.connect().fetch(topic, 0, 0).records.unwrap();
    let (mut parts, mut scratch) = (Vec::new(), Vec::new());
    for batch in lake_wire::batch::batches(&fetched) {
        for record in batch.unwrap().records(&mut scratch, 1 << 20).unwrap() {
            let record = record.unwrap();
            let headers: Vec<_> = record.headers().collect();
            parts.push(format!("{:?} {:?} {headers:?}", record.key, record.value));
        }
    }
    parts
}

#[test]
fn each_format_lays_the_records_out_its_own_way() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), cluster.topic(1));
    let consume = |flags: &str| shell.run(&format!("cat consume {topic} {flags}"));
    assert_eq!(consume("").json(), json!([]));

    let lines = "Order #1: Pizza\n{\"n\": 2}\n";
    shell
        .feed(&format!("cat produce {topic} --format text"), lines)
        .ok();
    let envelopes = [
        json!({"key": null, "value": "Order #1: Pizza"}),
        json!({"key": null, "value": {"n": 2}}),
    ];
    assert_eq!(consume("").json(), json!(envelopes));
    assert_eq!(json_lines(&consume("--format jsonl").ok()), envelopes);
    assert_eq!(
        consume("--format values").ok(),
        "\"Order #1: Pizza\"\n{\"n\": 2}\n"
    );
    assert_eq!(consume("--format text").ok(), lines);
}

#[test]
fn flags_choose_records_by_partition_offset_time_and_count() {
    const MARCH_FIRST: i64 = 1_772_323_200_000;
    const DAY: i64 = 86_400_000;
    let cluster = Cluster::start();
    let (shell, topic) = (
        Shell::on(&cluster),
        cluster.topic_with(2, &[("retention.ms", "-1")]),
    );
    let recent = now() - 60_000;
    let mut connection = cluster.connect();
    connection.produce(
        &topic,
        0,
        timed_batch(&[MARCH_FIRST - 1, MARCH_FIRST, recent]),
    );
    connection.produce(
        &topic,
        1,
        timed_batch(&[MARCH_FIRST + DAY, MARCH_FIRST + DAY - 1]),
    );
    let places = |flags: &str| {
        let printed = shell.run(&format!(
            "cat consume {topic} --meta --format jsonl {flags}"
        ));
        let mut places: Vec<_> = (json_lines(&printed.ok()).iter())
            .map(|it| format!("{}@{}", it["meta"]["partition"], it["meta"]["offset"]))
            .collect();
        places.sort();
        places.join(" ")
    };
    assert_eq!(places("--since 2026-03-01 --until 2026-03-02"), "0@1 1@1");
    assert_eq!(places("--until 2026-03-01T01:00:00+01:00"), "0@0");
    assert_eq!(places("--since 15m"), "0@2");
    assert_eq!(places("--partition 1"), "1@0 1@1");
    assert_eq!(places("--offset 2"), "0@2");
    assert_eq!(places("--offset -1"), "0@2 1@1");
    assert_eq!(places("--offset end"), "");
    assert_eq!(places("--partition 0 --max-messages 2"), "0@0 0@1");

    let one = shell
        .run(&format!("cat consume {topic} --meta -p 0 --offset 1 -n 1"))
        .json();
    assert_eq!(
        pluck(&one, "/meta/timestamp"),
        json!(["2026-03-01T00:00:00.000Z"])
    );
    for (flags, cause) in [
        ("--partition 2", "no partition 2"),
        ("--since 5m --until 9m", "is after"),
    ] {
        assert_says(
            &shell.run(&format!("cat consume {topic} {flags}")).error(),
            &[cause],
        );
    }
}

#[test]
fn group_goes_on_after_the_last_record_that_was_printed() {
    let cluster = Cluster::start();
    let (shell, topic, group) = (Shell::on(&cluster), cluster.topic(1), unique("group"));
    cluster.connect().append(&topic, 0, &numbers(5));
    let consume = format!("cat consume {topic} --group {group} --format values");
    assert_eq!(shell.run(&format!("{consume} -n 2")).ok(), "0\n1\n");
    assert_eq!(shell.run(&consume).ok(), "2\n3\n4\n");
    assert_eq!(shell.run(&consume).ok(), "");
}

#[test]
fn follow_prints_records_as_they_come_until_ctrl_c() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), cluster.topic(1));
    let following = shell.start(&format!("cat consume {topic} --follow --format json"));
    for value in ["first", "second"] {
        cluster.connect().append(&topic, 0, &[value]);
        following.wait_to_say(value);
    }
    let printed = following.interrupt().json();
    assert_eq!(pluck(&printed, "/value"), json!(["first", "second"]));
}

#[test]
fn closed_pipe_is_quiet() {
    let cluster = Cluster::start();
    let (shell, topic) = (Shell::on(&cluster), cluster.topic(1));
    cluster
        .connect()
        .append(&topic, 0, &vec!["x".repeat(1000); 500]);
    let script = format!(
        "lake cat consume {topic} | head -1; lake retail produce --print -n 9999 | head -c 1"
    );
    let finished = Running::new(&mut shell.script(&script), b"").wait();
    assert_eq!(finished.stderr, "");
    assert_eq!(finished.ok(), "[\n{");
}

#[test]
fn consume_does_not_create_a_topic() {
    let cluster = Cluster::start();
    let topic = unique("absent");
    let error = Shell::on(&cluster)
        .run(&format!("cat consume {topic}"))
        .error();
    assert_says(&error, &["there is no topic", &topic]);
    assert_ne!(cluster.connect().describe_topic(&topic).error_code, 0);
}
