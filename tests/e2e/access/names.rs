//! Names that would lead out of a folder, or into another topic's.

use kafka_protocol::ResponseError;
use lake_wire::control::{ControlRequest, ControlResponse};

use super::*;

#[test]
fn one_spelling_has_the_lake_folder_until_its_files_are_purged() {
    let lake = Lake::new().started();
    let mut connection = lake.cluster().connect();
    let create = |name| {
        lake.cluster()
            .connect()
            .create_topic(name, 1, &[("lake.enabled", "true")])
            .error_code
    };
    let invalid = ResponseError::InvalidTopicException.code();
    assert_eq!([create("Orders"), create("orders")], [0, invalid]);
    connection.append("Orders", 0, &["a"]);
    succeeded(run(&lake, "flush"));
    let purge = |topic: &str| ControlRequest::Purge {
        topic: topic.into(),
    };
    assert!(
        matches!(connection.call(0, &purge("orders")), ControlResponse::Failed(why) if why.contains("only by case"))
    );
    connection.delete_topic("Orders");
    assert_eq!([create("orders"), create("Orders")], [invalid, 0]);
    connection.delete_topic("Orders");
    assert_eq!(create("orders"), invalid);
    assert_eq!(
        connection.call(0, &purge("Orders")),
        ControlResponse::Purged { files: 1 }
    );
    assert_eq!(create("orders"), 0);
    connection.delete_topic("orders");
    assert_eq!(create("ORDERS"), 0);
}

#[test]
fn no_name_reaches_outside_its_folder() {
    let lake = Lake::new().schema("inside.json", "{}").started();
    let bait = lake.path("outside/000000/00000000000000000000-000000000000.parquet");
    lake.write(&bait, "bait");
    lake.write("etc/outside.json", r#"{"type": "object"}"#);
    lake.write(
        "etc/outside.proto",
        "syntax = \"proto3\"; message Outside {}",
    );
    let mut connection = lake.cluster().connect();
    for name in ["../outside", "..", lake.path("outside").to_str().unwrap()] {
        assert_ne!(connection.create_topic(name, 1, &[]).error_code, 0);
        let topic = || name.to_owned();
        for request in [
            ControlRequest::Purge { topic: topic() },
            ControlRequest::Rebuild { topic: topic() },
            ControlRequest::Schema { topic: topic() },
        ] {
            let response = connection.call(0, &request);
            assert!(
                matches!(
                    response,
                    ControlResponse::Failed(_) | ControlResponse::Schema(None)
                ),
                "{response:?}"
            );
        }
    }
    assert!(bait.exists());

    let absolute = format!("file://{}", lake.path("etc/outside.json").display());
    for (kind, schema) in [
        ("JSON", r#"{"$ref": "../outside.json"}"#.into()),
        ("JSON", format!(r#"{{"$ref": "{absolute}"}}"#)),
        (
            "PROTOBUF",
            r#"syntax = "proto3"; import "../outside.proto"; message M { Outside o = 1; }"#.into(),
        ),
    ] {
        let body = serde_json::json!({"schemaType": kind, "schema": schema}).to_string();
        let (status, reply) = http::ask(&lake, "POST /subjects/..%2Fx-value/versions", &[], &body);
        assert_eq!(status, 422, "{schema}: {reply}");
    }
}
