//! What lake does and Kafka does not: validation, the lake, schemas, and how the broker starts and ends.

mod cleaning;
mod crashes;
mod damage;
mod divergence;
mod embedded;
mod fuzz;
mod history;
mod landing;
mod limits;
mod operation;
mod schemas;
mod settings;
mod startup;
mod table;
mod transactions;
mod validation;

use lake_wire::control::{ControlRequest, ControlResponse, TopicStatus};

use crate::support::Lake;

/// The topic that [`SCHEMA`] belongs to.
const TOPIC: &str = "events";
const SCHEMA: &str = r#"{
    "type": "object",
    "properties": {"id": {"type": "integer", "minimum": 0}, "note": {"type": "string"}},
    "required": ["id"]
}"#;

/// A broker with [`SCHEMA`], not yet started.
fn with_schema() -> Lake {
    Lake::new().schema("events.json", SCHEMA)
}

/// A running broker with [`TOPIC`].
fn with_topic(partitions: i32, configs: &[(&str, &str)]) -> Lake {
    let lake = with_schema().started();
    lake.cluster().create_topic(TOPIC, partitions, configs);
    lake
}

fn event(id: i64) -> String {
    format!(r#"{{"id": {id}}}"#)
}

/// Stores one batch of events in partition 0.
fn append(lake: &Lake, ids: impl IntoIterator<Item = i64>) {
    lake.cluster()
        .connect()
        .append(TOPIC, 0, &Vec::from_iter(ids.into_iter().map(event)));
}

fn control(lake: &Lake, request: ControlRequest) -> ControlResponse {
    lake.cluster().connect().call(0, &request)
}

#[track_caller]
fn flush(lake: &Lake) {
    assert_eq!(
        control(
            lake,
            ControlRequest::Flush {
                topic: None,
                timeout_ms: 60_000
            }
        ),
        ControlResponse::Done
    );
}

/// Why a flush does not finish.
#[track_caller]
fn flush_failure(lake: &Lake) -> String {
    crate::support::wait_until("the write to fail", || {
        status(lake).lake.unwrap().error.is_some()
    });
    match control(
        lake,
        ControlRequest::Flush {
            topic: None,
            timeout_ms: 200,
        },
    ) {
        ControlResponse::Failed(reason) => reason,
        other => panic!("the flush gave {other:?}"),
    }
}

fn status(lake: &Lake) -> TopicStatus {
    let ControlResponse::Status(status) = control(lake, ControlRequest::Status) else {
        panic!("no status")
    };
    status
        .topics
        .into_iter()
        .find(|topic| topic.name == TOPIC)
        .unwrap()
}
