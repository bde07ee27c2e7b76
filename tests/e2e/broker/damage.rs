//! Flipped bits and lost files, as consumers, the start and `lake verify` meet them.

use std::fs;
use std::path::{Path, PathBuf};

use kafka_protocol::ResponseError::KafkaStorageError;

use super::*;

/// The outcome of `lake verify`, and all that it printed.
fn verify(lake: &Lake) -> (bool, String) {
    let output = lake.command().arg("verify").output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), printed)
}

#[track_caller]
fn assert_finds(lake: &Lake, file: &Path) {
    let (passed, printed) = verify(lake);
    let name = file.file_name().unwrap().to_str().unwrap();
    assert!(!passed && printed.contains(name), "{printed}");
}

fn flip(file: &Path, position: impl FnOnce(&[u8]) -> usize) {
    let mut bytes = fs::read(file).unwrap();
    let position = position(&bytes);
    bytes[position] ^= 1;
    fs::write(file, bytes).unwrap();
}

fn position_of(text: &str) -> impl FnOnce(&[u8]) -> usize {
    move |bytes| {
        let mut windows = bytes.windows(text.len());
        windows
            .position(|window| window == text.as_bytes())
            .unwrap()
    }
}

/// A stopped broker whose three records are in a sealed segment and in the lake, and that file.
fn stopped() -> (Lake, PathBuf) {
    let mut lake = with_topic(1, &[]);
    append(&lake, [11, 22, 33]);
    assert!(lake.terminate().success());
    let file = table::files(&lake.path("lake/events")).remove(0);
    (lake, file)
}

#[test]
fn verify_counts_what_it_compared_while_a_transaction_is_open() {
    let lake = with_topic(2, &[]);
    let mut ana = crate::support::transactions::Transactor::new(&lake.cluster(), "ana");
    ana.write(TOPIC, 0, &event(1));
    ana.end(3, false);
    append(&lake, [2, 3]);
    flush(&lake);
    ana.write(TOPIC, 0, &event(4));
    let (passed, printed) = verify(&lake);
    assert!(passed && printed.contains("batches: 4"), "{printed}");
    assert!(
        printed.contains("rows: 2, compared value by value: 2"),
        "{printed}"
    );
}

#[test]
fn flipped_bit_in_a_local_disk_batch_or_index_is_an_error_that_names_the_file() {
    for name in ["segment-000000000000.log", "segment-000000000000.index"] {
        let (mut lake, _) = stopped();
        let file = lake.path("data").join(name);
        match name.ends_with("log") {
            true => flip(&file, position_of(r#""id": 22"#)),
            false => flip(&file, |_| 0),
        }
        lake.start();
        let fetched = lake.cluster().connect().fetch(TOPIC, 0, 0);
        assert_eq!(fetched.error_code, KafkaStorageError.code());
        assert!(fetched.records.unwrap_or_default().is_empty());
        assert!(lake.log().contains(name), "{}", lake.log());
        assert_finds(&lake, &file);
    }
}

#[test]
fn flipped_bit_in_a_local_disk_checkpoint_gives_the_right_data_or_stops_the_start() {
    let (mut lake, _) = stopped();
    let [older, newer] = [0, 1].map(|n| lake.path(format!("data/checkpoint-{n:012}.state")));
    flip(&newer, |bytes| bytes.len() / 2);
    lake.start();
    assert_eq!(lake.cluster().connect().read_all(TOPIC, 0).len(), 3);
    assert_finds(&lake, &newer);
    lake.kill();
    flip(&older, |bytes| bytes.len() / 2);
    assert!(lake.try_start().is_err());
    let log = lake.log();
    assert!(
        log.lines()
            .last()
            .unwrap()
            .contains("checkpoint-000000000001.state"),
        "{log}"
    );
}

#[test]
fn verify_reads_the_local_disk_and_not_what_the_broker_remembers() {
    let lake = with_topic(1, &[]);
    append(&lake, [11]);
    let file = lake.path("data/segment-000000000000.log");
    let position = position_of(r#""id": 11"#)(&fs::read(&file).unwrap());
    let open = fs::File::options().write(true).open(&file).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&open, b"!", position as u64).unwrap();
    assert_finds(&lake, &file);
}

#[test]
fn verify_sees_a_local_disk_file_lost_and_then_restored_while_the_broker_had_it_open() {
    let (mut lake, _) = stopped();
    lake.start();
    for name in ["segment-000000000000.index", "segment-000000000000.log"] {
        let file = lake.path("data").join(name);
        let sound = fs::read(&file).unwrap();
        assert!(verify(&lake).0);
        fs::remove_file(&file).unwrap();
        assert_finds(&lake, &file);
        fs::write(&file, vec![0; sound.len()]).unwrap();
        assert_finds(&lake, &file);
        fs::remove_file(&file).unwrap();
        fs::write(&file, sound).unwrap();
        assert!(verify(&lake).0);
    }
}

#[test]
fn verify_finds_a_changed_value_and_a_lost_or_copied_file_in_the_lake() {
    let (mut lake, file) = stopped();
    lake.start();
    append(&lake, [44]);
    flush(&lake);
    let sound = fs::read(&file).unwrap();
    assert!(verify(&lake).0);

    flip(&file, position_of("\x16\0"));
    assert_finds(&lake, &file);
    fs::remove_file(&file).unwrap();
    assert_finds(&lake, &file);
    fs::write(&file, &sound).unwrap();
    let copy = PathBuf::from(file.to_str().unwrap().replace("00-", "01-"));
    fs::write(&copy, &sound).unwrap();
    assert_finds(&lake, &copy);
}
