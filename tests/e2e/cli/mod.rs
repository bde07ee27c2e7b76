//! The commands, run as a user would. All but `demo` and `on_lake` also run against Apache Kafka.

mod admin;
mod cat;
mod demo;
mod offline;
mod on_lake;
mod retail;
mod shell;

use serde_json::Value;

const ORDERS: &str = "etc/data/orders.jsonl";

fn json_lines(text: &str) -> Vec<Value> {
    let lines = text.lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// One field of each object, by its JSON pointer.
fn pluck(objects: &Value, pointer: &str) -> Value {
    let objects = objects.as_array().unwrap().iter();
    objects
        .map(|it| it.pointer(pointer).unwrap().clone())
        .collect()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
