//! A small store and lake of format 1, in `tests/fixtures/`, which every later version must open.
//!
//! Until the format is released, `cargo test --workspace write_fixture -- --ignored` makes it again.
//! After that it never changes, and a new format gets a folder of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lake_wire::batch::ProducerStamp;

use super::rig::{Rig, offset, partition};
use super::*;
use crate::schemas::{SchemaLocation, Schemas};
use crate::state::{ClassicGeneration, Membership};
use crate::storage::{FileName, LogFile};

const IDEMPOTENT: ProducerStamp = ProducerStamp {
    producer_id: 1000,
    producer_epoch: 0,
    base_sequence: 0,
};

fn stored() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/format-1")
}

async fn open(folder: &Path) -> Rig {
    let storage = FileStorage::open(&folder.join("data")).await.unwrap();
    let lake = LakeStore::open(folder.join("lake").as_os_str(), &[]).unwrap();
    Rig::start(Arc::new(storage), lake).await.unwrap()
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// Gives the registry a subject, as a schema file does.
async fn register(rig: &Rig) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("notes.avsc"), r#""string""#).unwrap();
    let location = SchemaLocation::open(Some(folder.path().as_os_str()), &[]).unwrap();
    let files = location.load().await.unwrap();
    let schemas = Schemas::new(rig.test.journal.clone(), location, files);
    schemas.start().await.unwrap();
}

#[tokio::test]
#[ignore = "it replaces the stored fixture"]
async fn write_fixture() {
    let _ = fs::remove_dir_all(stored());
    let mut rig = open(&stored()).await;
    let journal = rig.test.journal.clone();
    let commit = async |entry| journal.commit(entry).await.unwrap();
    let group = |change| Entry::Group {
        id: GROUP.into(),
        change,
    };
    register(&rig).await;
    commit(create_topic(TOPIC, "t", 2, &COMPACT_AT_ONCE)).await;
    commit(next_schema(0)).await;
    for (id, key) in [(0, "twice"), (1, "once"), (2, "twice")] {
        let value = rig.value(id);
        let records = [(key, Some(&*value))];
        rig.test.append(partition(0), 1, &records).await.unwrap();
    }
    rig.lake.write_next(partition(0), false).await.unwrap();
    for second in 0..5 {
        rig.cleaner.pass(second * 1000).await.unwrap();
    }

    commit(next_schema(1)).await;
    let mut ana = TestProducer::new(&rig.test, "ana").await;
    for (id, key) in [(0, "committed"), (2, "aborted")] {
        let value = rig.value(id);
        let records = [(key, Some(&*value))];
        ana.append(&rig.test, partition(1), 1, &records)
            .await
            .unwrap();
        ana.end(&rig.test, key == "committed").await.unwrap();
    }
    let generation = ClassicGeneration {
        generation: 7,
        protocol_type: Some("consumer".into()),
        ..Default::default()
    };
    commit(group(GroupChange::CommitOffsets(offset(1)))).await;
    commit(group(GroupChange::Settle { generation, at: 1 })).await;
    journal.seal().await.unwrap();

    let records = [("idempotent", None)];
    rig.test
        .append_in(Some(IDEMPOTENT), None, partition(1), 1, &records)
        .await
        .unwrap();
    rig.lake.write_next(partition(1), false).await.unwrap();
    ana.append(&rig.test, partition(1), 1, &[("open", None)])
        .await
        .unwrap();
    commit(group(GroupChange::CommitOffsets(offset(2)))).await;

    // All but a few of the zeros after the last commit are left out.
    let last = FileName::segment(journal.open_segment());
    let last = stored().join("data").join(last.to_string());
    let bytes = fs::read(&last).unwrap();
    let end = bytes.iter().rposition(|byte| *byte != 0).unwrap() + 64;
    fs::write(last, &bytes[..end]).unwrap();
    fs::remove_file(stored().join("data/lock")).unwrap();
}

#[tokio::test]
async fn stored_fixture_opens_with_everything_in_it() {
    let folder = tempfile::tempdir().unwrap();
    copy(&stored(), folder.path());
    let rig = open(folder.path()).await;
    let row =
        |offset, key: &str, value: Option<&str>| (offset, key.into(), value.map(String::from));
    let compacted = [
        row(1, "once", Some(r#"{"id":1,"a":-1}"#)),
        row(2, "twice", Some(r#"{"id":2,"a":-2}"#)),
    ];
    assert_eq!(rig.test.rows(partition(0)).await.unwrap(), compacted);
    let committed = [
        row(0, "committed", Some(r#"{"id":0,"b":0}"#)),
        row(4, "idempotent", None),
    ];
    assert_eq!(rig.test.rows(partition(1)).await.unwrap(), committed);
    {
        let state = rig.test.journal.state();
        let log = |index| &state.stored_partition(partition(index)).unwrap().log;
        assert!(matches!(log(0).extents()[0].file, LogFile::Pack(_)));
        assert!(matches!(log(1).extents()[0].file, LogFile::Segment(_)));
        assert_eq!(
            (log(1).open_batches().len(), log(1).high_watermark()),
            (2, 6)
        );
        let group = &state.groups()[GROUP];
        assert_eq!(Vec::from_iter(group.offsets.clone()), offset(2));
        assert!(matches!(&group.membership, Membership::Classic(it) if it.generation == 7));
        assert_eq!(state.transactions().get("ana").unwrap().partitions.len(), 1);
        assert_eq!(state.registry().versions("notes-value").len(), 1);
    }
    assert_eq!((rig.schema_count(), rig.verify().await.rows), (2, 5));
    let again = [("idempotent", None)];
    let again = rig
        .test
        .append_in(Some(IDEMPOTENT), None, partition(1), 1, &again);
    assert_eq!(again.await.unwrap(), 4);
}

/// The stored checkpoint is what the rules of its day made of the segment before it.
#[tokio::test]
async fn stored_entries_still_lead_to_the_stored_checkpoint() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    folders
        .iter()
        .for_each(|folder| copy(&stored(), folder.path()));
    let loaded = open(folders[0].path()).await;
    let newest = FileName::Checkpoint(loaded.test.journal.open_segment());
    fs::remove_file(folders[1].path().join("data").join(newest.to_string())).unwrap();
    let replayed = open(folders[1].path()).await;
    assert_eq!(*replayed.test.journal.state(), *loaded.test.journal.state());
}
