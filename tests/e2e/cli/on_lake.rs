//! What needs a lake of its own: schemas, Parquet and the commands that only lake answers.

use std::fs::{self, File};

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use super::shell::{Running, Shell};
use super::{ORDERS, assert_says, json_lines, pluck};
use crate::support::Lake;
use crate::support::records::batch;

const ORDERS_SCHEMA: &str = include_str!("../../../etc/schema/orders.json");
const CLICKS_SCHEMA: &str = include_str!("../../../etc/schema/clickstream.json");

fn start() -> (Lake, Shell) {
    let lake = Lake::new()
        .schema("orders.json", ORDERS_SCHEMA)
        .schema("clickstream.json", CLICKS_SCHEMA)
        .started();
    let shell = Shell::on(&lake.cluster());
    (lake, shell)
}

/// The rows in a table's files.
fn rows(lake: &Lake, table: &str) -> i64 {
    let entries = |folder| fs::read_dir(folder).into_iter().flatten();
    let files = entries(lake.path("lake").join(table)).flat_map(|it| entries(it.unwrap().path()));
    let readers =
        files.map(|it| SerializedFileReader::new(File::open(it.unwrap().path()).unwrap()));
    readers
        .map(|it| it.unwrap().metadata().file_metadata().num_rows())
        .sum()
}

#[test]
fn produce_and_flush_return_once_the_rows_are_in_the_lake() {
    let (lake, shell) = start();
    shell.run(&format!("cat produce orders {ORDERS}")).ok();
    assert_eq!(rows(&lake, "orders"), 100);
    shell.run("retail produce --count 300 --no-wait").ok();
    shell.run("flush").ok();
    assert_eq!(rows(&lake, "orders"), 400);
    assert_says(&shell.run("flush absent").error(), &["no topic", "absent"]);
}

#[test]
fn lake_that_is_down_is_named_and_the_records_are_said_to_be_stored() {
    let (lake, shell) = start();
    lake.write("lake/orders", "a file where the table's folder belongs");
    let error = shell
        .run(&format!("cat produce orders {ORDERS} --timeout 2s"))
        .error();
    assert_says(&error, &["sent 100 records", "lake/orders", "stored"]);
    assert_says(
        &shell.run("flush --timeout 1s").error(),
        &["lake/orders", "stored"],
    );
    assert_says(
        &shell.run("status").ok(),
        &["FAILING, 100 records behind", "lake/orders"],
    );

    fs::remove_file(lake.path("lake/orders")).unwrap();
    shell.run("flush orders").ok();
    assert_eq!(rows(&lake, "orders"), 100);
}

#[test]
fn record_that_breaks_the_schema_is_named_by_line_and_field() {
    let (lake, shell) = start();
    let mut orders = json_lines(&shell.read(ORDERS));
    orders[41]["quantity"] = json!(0);
    let lines: Vec<_> = orders.iter().map(ToString::to_string).collect();
    let error = shell.feed("cat produce orders", lines.join("\n")).error();
    assert_says(&error, &["line 42", "/quantity", "Sent 41 records"]);
    assert_eq!(lake.cluster().connect().end_offset("orders", 0), 41);

    let error = shell
        .feed("cat produce orders --raw", lines.join("\n"))
        .error();
    assert_says(&error, &["line 42", "/quantity", "INVALID_RECORD"]);
}

#[test]
fn produce_warns_of_a_topic_that_is_nearly_a_schemas_name() {
    let (_lake, shell) = start();
    let notes = |topic| shell.run(&format!("cat produce {topic} {ORDERS}")).notes();
    assert_says(
        &notes("ordres"),
        &["warning: ordres has no schema", "orders.json", "sent 100"],
    );
    for topic in ["orders", "notes"] {
        assert_eq!(notes(topic), format!("sent 100 records to {topic}\n"));
    }
}

#[test]
fn status_says_why_a_record_was_refused_and_that_the_lake_is_up_to_date() {
    let (lake, shell) = start();
    shell.run(&format!("cat produce orders {ORDERS}")).ok();
    shell.feed("cat produce notes", "1").ok();
    let escape = r#"{"user_id": "u", "event_type": "e", "event_timestamp": "\u001b[2J"}"#;
    lake.cluster().create_topic("clickstream", 1, &[]);
    lake.cluster()
        .connect()
        .produce("clickstream", 0, batch(&[escape]));

    let page = shell.run("status").ok();
    assert_says(
        &page,
        &["up to date", "none", "e2e", "/event_timestamp", "format"],
    );
    assert!(!page.contains('\u{1b}'));
    let topics = &shell.run("status --json").json()["topics"];
    assert_eq!(
        pluck(topics, "/name"),
        json!(["clickstream", "notes", "orders"])
    );
    assert_eq!(pluck(topics, "/records"), json!([0, 1, 100]));
    assert_eq!(pluck(topics, "/refused"), json!([1, 0, 0]));
    assert_eq!(topics[2]["lake"]["rows"], 100);
}

#[test]
fn delete_keeps_the_lake_files_unless_told_to_purge_them() {
    let (lake, shell) = start();
    shell.run(&format!("cat produce orders {ORDERS}")).ok();
    assert_says(
        &shell.run("topic delete orders").notes(),
        &["kept", "--purge-lake"],
    );
    assert_eq!(rows(&lake, "orders"), 100);
    shell.run("topic delete orders --purge-lake").ok();
    assert_eq!(rows(&lake, "orders"), 0);
}

#[test]
fn rebuild_sets_the_old_table_aside_and_writes_a_new_one() {
    let (lake, shell) = start();
    shell.run(&format!("cat produce orders {ORDERS}")).ok();
    let notes = shell.run("rebuild orders").notes();
    let set_aside = notes.lines().next().unwrap().rsplit('/').next().unwrap();
    assert!(set_aside.starts_with("orders@"), "{notes}");
    assert_eq!([rows(&lake, "orders"), rows(&lake, set_aside)], [100, 100]);
}

#[test]
fn compare_measures_the_same_events_in_both_forms() {
    let (lake, shell) = start();
    shell.run(&format!("cat produce orders {ORDERS}")).ok();
    let compare = format!("retail compare --data-lake {}", lake.path("lake").display());
    assert_says(&shell.run(&compare).error(), &["lake retail consume"]);
    shell.run("retail consume --exit-at-end").ok();

    let measured = shell
        .run(&format!("{compare} --column quantity --json"))
        .json();
    let orders = json_lines(&shell.read(ORDERS));
    let sum: f64 = orders
        .iter()
        .map(|it| it["quantity"].as_f64().unwrap())
        .sum();
    for form in ["json", "parquet"] {
        assert_eq!(measured[form]["events"], 100);
        assert_eq!(measured[form]["sum"], sum);
    }
    assert_eq!(measured["json"]["size_bytes"], shell.read(ORDERS).len());
    assert_eq!(measured["schema"][6], json!(["quantity", "int64"]));

    shell.run("retail produce --count 1").ok();
    assert_says(&shell.run(&compare).ok(), &["not the same events"]);
}

/// Runs each `sh` block of the tutorial, in a folder with nothing but what it makes itself.
#[test]
fn tutorial_runs_as_written() {
    let tutorial = include_str!("../../../docs/tutorial.md");
    let blocks = tutorial.split("```sh\n").skip(1);
    let script: String = blocks.map(|it| it.split_once("```").unwrap().0).collect();
    let (before, after) = script.split_once("lake broker\n").unwrap();
    let run = |lake: &Lake, script| {
        let shell = Shell::on(&lake.cluster());
        let mut bash = shell.script(&format!("exec 2>&1\n{script}"));
        Running::new(bash.current_dir(lake.path("")), b"")
            .wait()
            .ok()
    };
    let mut lake = Lake::new();
    let mut output = run(&lake, before);
    lake.start();
    output += &run(&lake, after);

    // Each `text` block is output, in which `…` stands for what varies.
    for block in tutorial.split("```text\n").skip(1) {
        let shown = block.split_once("```").unwrap().0;
        let parts: Vec<_> = shown.split(['\n', '…']).map(str::trim).collect();
        assert_says(&output, &parts);
    }
}
