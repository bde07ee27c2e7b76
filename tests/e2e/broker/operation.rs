//! What an operator sees: metrics, health, logs, and a stop that keeps to its time.

use std::time::Instant;

use serde_json::{Value, json};

use super::*;
use crate::support::{groups, records, wait_until};

fn health(lake: &Lake) -> (u16, Value) {
    let (status, body) = lake.get("/health");
    (status, body.parse().unwrap())
}

#[test]
fn metrics_count_records_refusals_and_lag_whatever_a_group_is_called() {
    let lake = with_topic(1, &[]);
    append(&lake, [1, 2, 3]);
    let mut connection = lake.cluster().connect();
    connection.produce(TOPIC, 0, records::batch(&[event(-1)]));
    assert_eq!(
        connection.commit(&groups::commit("a\"}\n\\", TOPIC, &[(0, 1)])),
        0
    );
    flush(&lake);
    for (name, value) in [
        (r#"records_total{topic="events"}"#, 3.0),
        (r#"refused_records_total{topic="events"}"#, 1.0),
        (r#"table_rows_total{topic="events"}"#, 3.0),
        (r#"table_lag{topic="events"}"#, 0.0),
        (r#"group_lag{group="a\"}\n\\",topic="events"}"#, 2.0),
        (r#"produce_seconds_bucket{le="+Inf"}"#, 2.0),
        (r#"store_errors_total{operation="write"}"#, 0.0),
        ("journal_up", 1.0),
    ] {
        assert_eq!(lake.metric(name), value, "{name}");
    }
    assert!(lake.metric("journal_bytes_total") > 0.0);
}

#[test]
fn unwritable_lake_is_degraded_and_not_down() {
    let lake = with_topic(1, &[]);
    lake.write("lake/events", "keeps the lake down");
    append(&lake, [1, 2]);
    assert!(flush_failure(&lake).contains("lake/events"));
    let degraded = json!({"status": "degraded", "journal": "ok", "lake": "failing", "lake_lag": 2});
    assert_eq!(health(&lake), (200, degraded));
    assert_eq!(lake.metric(r#"table_failing{topic="events"}"#), 1.0);

    std::fs::remove_file(lake.path("lake/events")).unwrap();
    let well = json!({"status": "ok", "journal": "ok", "lake": "ok", "lake_lag": 0});
    wait_until("the lake to catch up", || {
        health(&lake) == (200, well.clone())
    });
    assert_eq!(table::ids(&lake), [1, 2]);
}

#[test]
fn json_log_has_one_object_on_each_line() {
    let mut lake = with_schema().flag("--log-format", "json").started();
    lake.cluster().create_topic(TOPIC, 1, &[]);
    let refused = records::batch(&["{\"id\": \"a\\nb\"}"]);
    lake.cluster().connect().produce(TOPIC, 0, refused);
    assert!(lake.terminate().success());
    let lines = Vec::from_iter(
        lake.log()
            .lines()
            .map(|line| line.parse::<Value>().unwrap()),
    );
    let warning = lines.iter().find(|line| line["level"] == "WARN").unwrap();
    assert!(
        warning["message"]
            .as_str()
            .unwrap()
            .contains("refused a batch for events")
    );
    assert!(warning["timestamp"].is_string());
}

#[test]
fn stop_keeps_to_its_time_while_the_lake_hangs_and_the_local_disk_loses_nothing() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut lake = with_schema()
        .flag("--shutdown-timeout", "1s")
        .env("DATA_LAKE", "s3://lake/")
        .env(
            "AWS_ENDPOINT",
            &format!("http://{}", silent.local_addr().unwrap()),
        )
        .env("AWS_ALLOW_HTTP", "true")
        .env("AWS_ACCESS_KEY_ID", "test")
        .env("AWS_SECRET_ACCESS_KEY", "test")
        .started();
    lake.cluster().create_topic(TOPIC, 1, &[]);
    append(&lake, [1, 2]);
    let asked = Instant::now();
    assert_eq!(lake.terminate().code(), Some(1));
    // The store's own timeout is 30 seconds.
    assert!(asked.elapsed().as_secs() < 20);
    assert!(
        lake.log().contains("not flushed within 1s"),
        "{}",
        lake.log()
    );

    let lake = lake.env("DATA_LAKE", "lake").started();
    flush(&lake);
    assert_eq!(table::ids(&lake), [1, 2]);
}
