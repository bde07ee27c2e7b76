//! When the lake's folder holds something other than what the journal remembers.

use std::fs;
use std::process::Command;

use super::table::{self, ids};
use super::*;

fn copy(lake: &Lake, from: &str, to: &str) {
    let _ = fs::remove_dir_all(lake.path(to));
    let copied = Command::new("cp")
        .arg("-R")
        .args([lake.path(from), lake.path(to)])
        .status();
    assert!(copied.unwrap().success());
}

#[test]
fn local_disk_restored_from_a_backup_does_not_take_later_files_for_its_own() {
    for new_ids in [30..31, 30..33, 30..39] {
        let mut lake = with_topic(1, &[]);
        append(&lake, [1]);
        lake.terminate();
        copy(&lake, "data", "backup");
        lake.start();
        append(&lake, 20..23);
        lake.terminate();
        copy(&lake, "backup", "data");
        lake.start();
        append(&lake, new_ids.clone());

        let reason = flush_failure(&lake);
        assert!(
            reason.contains("other records than the log") && reason.contains("lake rebuild"),
            "{reason}"
        );
        control(
            &lake,
            ControlRequest::Rebuild {
                topic: TOPIC.into(),
            },
        );
        flush(&lake);
        assert_eq!(ids(&lake), Vec::from_iter([1].into_iter().chain(new_ids)));
    }
}

#[test]
fn earlier_lake_whose_last_file_is_shorter_is_filled_in() {
    let mut lake = with_topic(1, &[]);
    append(&lake, [1]);
    flush(&lake);
    copy(&lake, "lake", "earlier");
    append(&lake, [2]);
    flush(&lake);
    fs::remove_dir_all(lake.path("lake/events")).unwrap();
    flush(&lake);
    lake.terminate();
    copy(&lake, "earlier", "lake");
    lake.start();
    append(&lake, [3]);
    flush(&lake);
    assert_eq!(ids(&lake), [1, 2, 3]);
}

#[test]
fn purge_and_rebuild_leave_other_peoples_files_where_they_are() {
    let lake = with_topic(1, &[]);
    let theirs = ["lake/events/000000/notes.parquet", "lake/reports/q3.xlsx"];
    theirs.iter().for_each(|path| lake.write(path, "theirs"));
    control(
        &lake,
        ControlRequest::Rebuild {
            topic: TOPIC.into(),
        },
    );
    for topic in [TOPIC, "reports"] {
        control(
            &lake,
            ControlRequest::Purge {
                topic: topic.into(),
            },
        );
    }
    assert_eq!(
        table::files(&lake.path("lake")),
        theirs.map(|path| lake.path(path))
    );
}

#[test]
fn longest_topic_name_has_a_table_of_rejects_and_can_be_rebuilt() {
    let topic = "x".repeat(249);
    let lake = Lake::new()
        .schema(&format!("{topic}.json"), SCHEMA)
        .started();
    lake.cluster()
        .create_topic(&topic, 1, &[("schema.on.invalid", "quarantine")]);
    lake.cluster()
        .connect()
        .append(&topic, 0, &[event(-1), event(1)]);
    flush(&lake);
    let rebuilt = control(
        &lake,
        ControlRequest::Rebuild {
            topic: topic.clone(),
        },
    );
    assert!(
        matches!(rebuilt, ControlResponse::Rebuilding { .. }),
        "{rebuilt:?}"
    );
    flush(&lake);
    assert_eq!(table::ids_in(&lake.path("lake").join(topic)), [1]);
}
