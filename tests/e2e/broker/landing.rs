//! When files appear, and what is in them.

use std::fs;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMillisecondType};
use lake_wire::batch::{BatchBuilder, Compression, Header};

use super::table::{self, binaries, ids, strings};
use super::*;
use crate::support::wait_until;

#[test]
fn one_record_then_silence_lands() {
    let lake = with_topic(1, &[]);
    append(&lake, [1]);
    wait_until("the row", || ids(&lake) == [1]);
}

#[test]
fn one_record_then_shutdown_lands() {
    let mut lake = with_topic(1, &[]);
    append(&lake, [1]);
    assert!(lake.terminate().success());
    assert_eq!(ids(&lake), [1]);
}

#[test]
fn topic_that_is_never_quiet_lands_at_the_flush_interval() {
    let lake = with_schema()
        .flag("--lake-flush-interval", "300ms")
        .started();
    lake.cluster().create_topic(TOPIC, 1, &[]);
    let mut sent = 0;
    wait_until("two files", || {
        append(&lake, [sent]);
        sent += 1;
        table::files(&lake.path("lake/events")).len() >= 2
    });
    flush(&lake);
    assert_eq!(ids(&lake), Vec::from_iter(0..sent));
}

#[test]
fn interval_of_zero_writes_a_file_for_each_batch() {
    let lake = with_schema().flag("--lake-flush-interval", "0").started();
    lake.cluster().create_topic(TOPIC, 1, &[]);
    (0..5).for_each(|batch| append(&lake, [2 * batch, 2 * batch + 1]));
    flush(&lake);
    assert_eq!(
        Vec::from_iter(
            table::rows(&lake.path("lake/events"))
                .iter()
                .map(|rows| rows.num_rows())
        ),
        [2; 5]
    );
}

#[test]
fn every_codec_of_librdkafka_gives_the_same_rows() {
    let lake = with_topic(3, &[]);
    for (run, codec) in (0..).zip(["none", "gzip", "snappy", "lz4", "zstd"]) {
        let events = Vec::from_iter((run * 2000..(run + 1) * 2000).map(event));
        lake.cluster()
            .producer(&[("compression.type", codec)])
            .send_values(TOPIC, &events);
    }
    flush(&lake);
    assert_eq!(ids(&lake), Vec::from_iter(0..10_000));
}

#[test]
fn keys_headers_tombstones_and_undeclared_fields_are_kept() {
    let lake = with_topic(1, &[]);
    let headers = [
        Header {
            key: b"trace",
            value: Some(b"a"),
        },
        Header {
            key: b"trace",
            value: None,
        },
    ];
    let mut batch = BatchBuilder::new();
    batch.push(
        1234,
        Some(b"CUST-1"),
        Some(br#"{"id": 1, "coupon": "X"}"#),
        headers,
    );
    batch.push(-1, Some(b"\xff\0"), None, []);
    lake.cluster()
        .connect()
        .produce(TOPIC, 0, batch.finish(Compression::None, None).unwrap());
    flush(&lake);

    let rows = table::rows(&lake.path("lake/events")).remove(0);
    assert_eq!(
        Vec::from_iter(rows.schema().fields().iter().map(|field| field.name())),
        ["id", "note", "_kafka", "_extra"]
    );
    assert_eq!(strings(&rows["_extra"]), [Some(r#"{"coupon":"X"}"#), None]);
    assert!(rows["id"].is_null(1));
    let kafka = rows["_kafka"].as_struct();
    assert_eq!(
        kafka["offset"].as_primitive::<Int64Type>().values()[..],
        [0, 1]
    );
    assert_eq!(
        Vec::from_iter(kafka["timestamp"].as_primitive::<TimestampMillisecondType>()),
        [Some(1234), None]
    );
    assert_eq!(strings(&kafka["key"]), [Some("CUST-1"), None]);
    assert_eq!(binaries(&kafka["key_bytes"]), [None, Some(&b"\xff\0"[..])]);
    assert_eq!(
        Vec::from_iter(kafka["tombstone"].as_boolean().values()),
        [false, true]
    );
    let headers = kafka["headers"].as_list::<i32>().value(0);
    assert_eq!(strings(&headers.as_struct()["key"]), [Some("trace"); 2]);
    assert_eq!(
        binaries(&headers.as_struct()["value"]),
        [Some(&b"a"[..]), None]
    );
}

#[test]
fn backlog_waits_in_the_log_while_the_lake_is_down_whatever_the_retention() {
    let lake = with_topic(1, &[("retention.ms", "1")]);
    lake.write("lake/events", "a file where the folder should be");
    append(&lake, 0..100);
    wait_until("retention to hide the records", || {
        status(&lake).records == 0
    });

    let reason = flush_failure(&lake);
    assert!(
        reason.contains("100 record(s) are stored") && reason.contains("lake/events"),
        "{reason}"
    );
    assert_eq!(status(&lake).lake.unwrap().lag, 100);

    fs::remove_file(lake.path("lake/events")).unwrap();
    wait_until("the rows", || ids(&lake) == Vec::from_iter(0..100));
}

#[test]
fn deleted_topic_still_lands_and_its_successor_overwrites_nothing() {
    let lake = with_topic(1, &[]);
    append(&lake, [1]);
    lake.cluster().connect().delete_topic(TOPIC);
    lake.cluster().create_topic(TOPIC, 1, &[]);
    append(&lake, [2]);
    flush(&lake);
    assert_eq!(ids(&lake), [1, 2]);
}

#[test]
fn emptied_lake_is_written_again_from_the_log() {
    let lake = with_topic(1, &[]);
    append(&lake, [1, 2]);
    flush(&lake);
    fs::remove_dir_all(lake.path("lake")).unwrap();
    flush(&lake);
    assert_eq!(
        (ids(&lake), status(&lake).lake.unwrap().rows),
        (vec![1, 2], 2)
    );
    assert!(lake.log().contains("is gone"));
}

#[test]
fn lake_that_has_moved_is_written_again_at_the_start() {
    let mut lake = with_topic(1, &[]);
    append(&lake, [1, 2]);
    lake.terminate();
    let lake = lake.flag("--data-lake", "elsewhere").started();
    wait_until("the rows", || {
        table::ids_in(&lake.path("elsewhere/events")) == [1, 2]
    });
}

#[test]
fn purge_deletes_the_topic_and_its_files_and_no_others() {
    let lake = with_topic(1, &[]);
    lake.write("lake/events2/kept", "");
    append(&lake, [1]);
    flush(&lake);
    assert_eq!(
        control(
            &lake,
            ControlRequest::Purge {
                topic: TOPIC.into()
            }
        ),
        ControlResponse::Purged { files: 1 }
    );
    assert!(matches!(
        control(&lake, ControlRequest::Purge { topic: "..".into() }),
        ControlResponse::Failed(_)
    ));
    assert_eq!(
        table::files(&lake.path("lake")),
        [lake.path("lake/events2/kept")]
    );
    assert_ne!(lake.cluster().connect().describe_topic(TOPIC).error_code, 0);
}
