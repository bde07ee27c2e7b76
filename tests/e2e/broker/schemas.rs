//! Schemas that come late, change or break.

use std::fs;

use kafka_protocol::ResponseError;

use super::table::{self, binaries, ids, strings};
use super::*;
use crate::support::records::batch;
use crate::support::wait_until;

const FILE: &str = "etc/schema/events.json";

fn accepts(lake: &Lake, value: &str) -> bool {
    let code = lake
        .cluster()
        .connect()
        .produce(TOPIC, 0, batch(&[value]))
        .error_code;
    assert!([0, ResponseError::InvalidRecord.code()].contains(&code));
    code == 0
}

fn retyped() -> String {
    SCHEMA.replace(
        r#""note": {"type": "string"}"#,
        r#""note": {"type": "number"}"#,
    )
}

#[test]
fn added_field_applies_while_running_and_older_records_land_as_they_were_accepted() {
    let lake = with_topic(1, &[]);
    lake.write("lake/events", "keeps the lake down");
    assert!(accepts(&lake, r#"{"id": 1, "size": "large"}"#));
    lake.write(
        FILE,
        SCHEMA.replace(r#""note""#, r#""size": {"type": "integer"}, "note""#),
    );
    wait_until("the new schema", || {
        let topic = TOPIC.into();
        format!("{:?}", control(&lake, ControlRequest::Schema { topic })).contains("size")
    });
    assert!(
        !accepts(&lake, r#"{"id": 2, "size": "large"}"#)
            && accepts(&lake, r#"{"id": 2, "size": 9}"#)
    );

    fs::remove_file(lake.path("lake/events")).unwrap();
    flush(&lake);
    let files = table::rows(&lake.path("lake/events"));
    let extras = Vec::from_iter(files.iter().flat_map(|rows| strings(&rows["_extra"])));
    assert_eq!(extras, [Some(r#"{"size":"large"}"#), None]);
    let missing = files.iter().map(|rows| {
        // A file that was begun before the change has no such column.
        let column = rows.column_by_name("size");
        column.map_or(rows.num_rows(), |column| column.null_count())
    });
    assert_eq!(missing.sum::<usize>(), 1);
}

#[test]
fn broken_retyped_or_missing_file_leaves_the_last_good_schema_in_force() {
    let lake = with_topic(1, &[]);
    for (contents, named) in [
        (Some("{".into()), "events.json"),
        (Some(retyped()), "lake rebuild"),
        (None, "is gone"),
    ] {
        match contents {
            Some(contents) => lake.write(FILE, contents),
            None => fs::remove_file(lake.path(FILE)).unwrap(),
        }
        wait_until("the report", || {
            status(&lake)
                .schema_error
                .is_some_and(|error| error.contains(named))
        });
        assert!(
            accepts(&lake, r#"{"id": 1, "note": "text"}"#)
                && !accepts(&lake, r#"{"id": 1, "note": 2}"#)
        );
    }
}

#[test]
fn topic_whose_only_schema_is_broken_refuses_writes_until_it_is_mended() {
    let lake = Lake::new().started();
    lake.cluster().create_topic(TOPIC, 1, &[]);
    lake.write(FILE, "{");
    wait_until("the report", || status(&lake).schema_error.is_some());
    assert!(!accepts(&lake, &event(1)));
    lake.write(FILE, SCHEMA);
    wait_until("the schema", || {
        assert!(!accepts(&lake, "never valid"));
        status(&lake).schema.is_some()
    });
    assert!(accepts(&lake, &event(1)));
}

#[test]
fn changed_column_type_stops_the_start() {
    let mut lake = with_topic(1, &[]);
    lake.terminate();
    lake.write(FILE, retyped());
    assert!(lake.try_start().is_err());
    assert!(lake.log().contains("note"), "{}", lake.log());
}

#[test]
fn records_from_before_the_schema_are_backfilled_or_kept_as_rejects() {
    let lake = Lake::new().started();
    lake.cluster().create_topic(TOPIC, 1, &[]);
    lake.cluster().connect().append(
        TOPIC,
        0,
        &[event(1), "plain text".into(), event(-5), event(2)],
    );
    lake.write(FILE, SCHEMA);
    wait_until("the rows", || ids(&lake) == [1, 2]);

    let rejects = table::rows(&lake.path("lake/events@rejected")).remove(0);
    assert_eq!(
        binaries(&rejects["value"]),
        [Some(&b"plain text"[..]), Some(event(-5).as_bytes())]
    );
    assert!(strings(&rejects["reason"])[1].unwrap().contains("id"));

    // Each table is mended without doubling the other.
    for removed in ["lake/events", "lake/events@rejected"] {
        flush(&lake);
        fs::remove_dir_all(lake.path(removed)).unwrap();
        flush(&lake);
        let rejected: usize = table::rows(&lake.path("lake/events@rejected"))
            .iter()
            .map(|rows| rows.num_rows())
            .sum();
        assert_eq!((ids(&lake), rejected), (vec![1, 2], 2));
    }
}

#[test]
fn files_of_an_earlier_topic_are_never_joined_by_ones_of_another_type() {
    let mut lake = with_schema()
        .flag("--storage-engine", "memory://")
        .started();
    lake.cluster().create_topic(TOPIC, 1, &[]);
    append(&lake, [1]);
    lake.terminate();
    lake.write(FILE, retyped());
    lake.start();
    lake.cluster().create_topic(TOPIC, 1, &[]);
    append(&lake, [2]);
    assert!(flush_failure(&lake).contains("lake rebuild"));

    let ControlResponse::Rebuilding { set_aside, .. } = control(
        &lake,
        ControlRequest::Rebuild {
            topic: TOPIC.into(),
        },
    ) else {
        panic!("no rebuild");
    };
    flush(&lake);
    assert_eq!(
        (ids(&lake), table::ids_in(&lake.path(set_aside.unwrap()))),
        (vec![2], vec![1])
    );
}

#[test]
fn rebuild_is_the_way_to_a_schema_of_other_types() {
    let lake = with_topic(1, &[]);
    assert!(accepts(&lake, &event(1)) && accepts(&lake, r#"{"id": 2, "note": "text"}"#));
    flush(&lake);
    lake.write(FILE, retyped());
    wait_until("the report", || status(&lake).schema_error.is_some());

    control(
        &lake,
        ControlRequest::Rebuild {
            topic: TOPIC.into(),
        },
    );
    assert!(accepts(&lake, r#"{"id": 3, "note": 0.5}"#));
    flush(&lake);
    assert_eq!(
        (ids(&lake), status(&lake).lake.unwrap().rejected),
        (vec![1, 3], 1)
    );
}

fn alter(lake: &Lake, config: &str) {
    let mut command = lake.command();
    let output = command
        .args(["topic", "alter", TOPIC, "--config", config])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn quarantine_stores_invalid_records_and_lands_them_as_rejects_of_the_schema_they_met() {
    let mut lake = with_topic(1, &[("schema.on.invalid", "quarantine")]);
    lake.write("lake/events@rejected", "keeps the lake down");
    append(&lake, [1, -2, 3]);
    lake.kill();
    lake.write(FILE, SCHEMA.replace(r#""minimum": 0"#, r#""maximum": 0"#));
    fs::remove_file(lake.path("lake/events@rejected")).unwrap();
    lake.start();
    flush(&lake);
    let rejects = table::rows(&lake.path("lake/events@rejected")).remove(0);
    assert_eq!(binaries(&rejects["value"]), [Some(event(-2).as_bytes())]);
    assert_eq!(ids(&lake), [1, 3]);

    alter(&lake, "schema.on.invalid=refuse");
    assert!(!accepts(&lake, &event(4)));
}

#[test]
fn topic_with_its_lake_turned_off_is_still_validated_and_catches_up_when_it_is_turned_on() {
    let lake = with_topic(1, &[]);
    append(&lake, [1]);
    alter(&lake, "lake.enabled=false");
    assert!(accepts(&lake, &event(2)) && !accepts(&lake, &event(-1)));
    flush(&lake);
    assert_eq!((ids(&lake), status(&lake).lake.unwrap().lag), (vec![1], 0));
    alter(&lake, "lake.enabled=auto");
    flush(&lake);
    assert_eq!(ids(&lake), [1, 2]);
}

#[test]
fn topic_without_a_schema_lands_whole_values_once_its_lake_is_turned_on() {
    let mut lake = Lake::new().started();
    lake.cluster().create_topic(TOPIC, 1, &[]);
    assert!(accepts(&lake, "before"));
    alter(&lake, "lake.enabled=True");
    lake.kill();
    lake.start();
    assert!(accepts(&lake, "after"));
    flush(&lake);
    let files = table::rows(&lake.path("lake/events"));
    let values = Vec::from_iter(files.iter().flat_map(|rows| binaries(&rows["value"])));
    assert_eq!(values, [Some(&b"before"[..]), Some(b"after")]);
    assert_eq!((files[0].num_columns(), status(&lake).schema), (2, None));
}
