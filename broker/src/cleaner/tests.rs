use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::journal::tests::{Row, TestJournal};
use crate::state::tests::{PARTITION, TOPIC, create_topic, id_schema};
use crate::state::{LakeProgress, PartitionId, TopicId};

const COMPACT_AT_ONCE: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("segment.ms", "1"),
    ("min.cleanable.dirty.ratio", "0"),
    ("delete.retention.ms", "60000"),
];

/// Runs the cleaner for ten seconds from `now`.
async fn clean(test: &TestJournal, now: i64) {
    let mut cleaner = Cleaner::new(test.journal.clone());
    for second in 0..10 {
        cleaner.pass(now + second * 1000).await.unwrap();
    }
}

async fn offsets(test: &TestJournal) -> Vec<i64> {
    test.rows(PARTITION)
        .await
        .unwrap()
        .iter()
        .map(|row| row.0)
        .collect()
}

async fn land(test: &TestJournal, next_offset: i64) {
    let progress = LakeProgress {
        next_offset,
        ..Default::default()
    };
    test.journal
        .commit(Entry::LakeProgress {
            partition: PARTITION,
            progress,
        })
        .await
        .unwrap();
}

#[tokio::test]
async fn short_lived_topic_gives_back_the_space_it_shares_with_a_lasting_one() {
    let test = TestJournal::new(&[("retention.ms", "1000")]).await;
    let lasting = PartitionId {
        topic: TopicId::random(),
        index: 0,
    };
    test.journal
        .commit(create_topic(
            lasting.topic,
            "lasting",
            1,
            &[("retention.ms", "-1")],
        ))
        .await
        .unwrap();
    for _ in 0..20 {
        test.append(PARTITION, 1000, &[("key", Some(&"x".repeat(100_000)))])
            .await
            .unwrap();
        test.append(lasting, 1000, &[("key", Some("kept"))])
            .await
            .unwrap();
    }
    clean(&test, 5000).await;
    assert!(test.size_bytes().await < 20_000);
    let test = test.restart().await.unwrap();
    assert_eq!(
        (
            offsets(&test).await.len(),
            test.rows(lasting).await.unwrap().len()
        ),
        (0, 20)
    );
}

#[tokio::test]
async fn retention_by_age_stops_at_the_first_young_batch() {
    let test = TestJournal::new(&[("retention.ms", "20000")]).await;
    for at in [1000, 2000, 90_000, 3000] {
        test.append(PARTITION, at, &[("key", None)]).await.unwrap();
    }
    clean(&test, 90_000).await;
    assert_eq!(offsets(&test).await, [2, 3]);
}

#[tokio::test]
async fn old_records_under_the_default_retention_can_be_read_before_they_go() {
    let test = TestJournal::new(&[]).await;
    test.append(PARTITION, 1000, &[("key", None)])
        .await
        .unwrap();
    clean(&test, now_ms()).await;
    assert_eq!(offsets(&test).await, [0]);
}

#[tokio::test]
async fn retention_by_size_keeps_just_enough_batches_to_fill_it() {
    for total in [4, 7, 8, 9, 10, 30] {
        let test = TestJournal::new(&[("retention.bytes", "2500")]).await;
        for _ in 0..total {
            test.append(PARTITION, 1000, &[("key", Some(&"x".repeat(1000)))])
                .await
                .unwrap();
        }
        clean(&test, 1000).await;
        assert_eq!(offsets(&test).await, Vec::from_iter(total - 3..total));
    }
}

#[tokio::test]
async fn space_comes_back_only_once_the_lake_has_the_records() {
    let test = TestJournal::new(&[("retention.ms", "1000")]).await;
    test.journal
        .commit(Entry::SetSchema {
            topic: TOPIC,
            schema: Some(id_schema()),
        })
        .await
        .unwrap();
    test.append(PARTITION, 1000, &[("key", Some(&"x".repeat(100_000)))])
        .await
        .unwrap();
    clean(&test, 5000).await;
    assert!(offsets(&test).await.is_empty() && test.size_bytes().await > 100_000);
    land(&test, 1).await;
    clean(&test, 20_000).await;
    assert!(test.size_bytes().await < 10_000);
}

#[tokio::test]
async fn compaction_keeps_a_tombstone_for_its_time_and_the_end_offset_for_good() {
    let test = TestJournal::new(&COMPACT_AT_ONCE).await;
    test.append(
        PARTITION,
        1,
        &[("a", Some("1")), ("b", Some("1")), ("a", Some("2"))],
    )
    .await
    .unwrap();
    test.append(PARTITION, 1, &[("b", None)]).await.unwrap();
    clean(&test, 0).await;
    assert_eq!(offsets(&test).await, [2, 3]);
    clean(&test, 70_000).await;
    assert_eq!(offsets(&test).await, [2]);
    let last = test
        .journal
        .reader()
        .await
        .read(PARTITION, 3..4, 0)
        .await
        .unwrap();
    assert_eq!(
        (last[0].batch().record_count(), last[0].index.end_offset()),
        (0, 4)
    );
}

#[tokio::test]
async fn compaction_waits_for_the_lake_and_for_the_minimum_lag() {
    let test =
        TestJournal::new(&[&COMPACT_AT_ONCE[..], &[("min.compaction.lag.ms", "50000")]].concat())
            .await;
    test.journal
        .commit(Entry::SetSchema {
            topic: TOPIC,
            schema: Some(id_schema()),
        })
        .await
        .unwrap();
    for at in [1, 1, 1, 100_000] {
        test.append(PARTITION, at, &[("a", Some("1"))])
            .await
            .unwrap();
    }
    land(&test, 2).await;
    clean(&test, 100_000).await;
    assert_eq!(offsets(&test).await, [1, 2, 3]);
    land(&test, 4).await;
    clean(&test, 110_000).await;
    assert_eq!(offsets(&test).await, [2, 3]);
}

#[derive(Clone, Debug)]
enum Operation {
    Append {
        partition: i32,
        keys: Vec<u8>,
        size_bytes: Option<usize>,
    },
    DeleteRecords {
        partition: i32,
        count: i64,
    },
    Clean,
    FailAfter(i64),
    Heal,
    Restart,
}

fn operation() -> impl Strategy<Value = Operation> {
    let size = prop::option::weighted(0.8, prop_oneof![0..20usize, 20_000..40_000usize]);
    prop_oneof![
        8 => (0..2, prop::collection::vec(0..6u8, 1..4), size)
            .prop_map(|(partition, keys, size_bytes)| Operation::Append { partition, keys, size_bytes }),
        1 => (0..2, 1..8i64).prop_map(|(partition, count)| Operation::DeleteRecords { partition, count }),
        4 => Just(Operation::Clean),
        1 => (0..8i64).prop_map(Operation::FailAfter),
        2 => Just(Operation::Heal),
        1 => Just(Operation::Restart),
    ]
}

/// Every acknowledged record of a partition, and where its log starts.
#[derive(Default)]
struct Model {
    rows: Vec<Row>,
    start_offset: i64,
}

impl Model {
    fn check(&self, actual: &[Row], compacts: bool) {
        let expected = &self.rows[self.start_offset as usize..];
        if !compacts {
            return assert!(actual == expected, "the log differs from the model");
        }
        assert!(actual.is_sorted_by(|a, b| a.0 < b.0));
        assert!(actual.iter().all(|row| *row == self.rows[row.0 as usize]));
        // A reader that keeps each key's last value, and forgets it on a tombstone, ends up the same.
        let table = |rows: &[Row]| {
            let latest: BTreeMap<_, _> = rows
                .iter()
                .map(|row| (row.1.clone(), row.2.is_some().then_some(row.0)))
                .collect();
            Vec::from_iter(latest.into_values().flatten())
        };
        assert_eq!(table(actual), table(expected));
    }
}

async fn follow_the_model(operations: Vec<Operation>, compacts: bool) {
    let mut test = TestJournal::new(if compacts {
        &COMPACT_AT_ONCE
    } else {
        &[("retention.ms", "-1")]
    })
    .await;
    let mut cleaner = Cleaner::new(test.journal.clone());
    let mut models = [Model::default(), Model::default()];
    let id = |index| PartitionId {
        topic: TOPIC,
        index,
    };
    for (now, operation) in (0..)
        .step_by(10_000)
        .zip(operations.into_iter().chain([Operation::Restart]))
    {
        match operation {
            Operation::Append {
                partition,
                keys,
                size_bytes,
            } => {
                let value = size_bytes.map(|size| format!("{now:size$}"));
                let keys: Vec<_> = keys.iter().map(u8::to_string).collect();
                let records: Vec<_> = keys
                    .iter()
                    .map(|key| (key.as_str(), value.as_deref()))
                    .collect();
                if let Ok(base_offset) = test.append(id(partition), now, &records).await {
                    let rows = &mut models[partition as usize].rows;
                    assert_eq!(base_offset, rows.len() as i64);
                    rows.extend(
                        (base_offset..)
                            .zip(keys)
                            .map(|(offset, key)| (offset, key, value.clone())),
                    );
                }
            }
            Operation::DeleteRecords { partition, count } => {
                let model = &mut models[partition as usize];
                let offset = (model.start_offset + count).min(model.rows.len() as i64);
                if test
                    .journal
                    .commit(Entry::AdvanceLogStart {
                        partition: id(partition),
                        offset,
                    })
                    .await
                    .is_ok()
                {
                    model.start_offset = offset;
                }
            }
            Operation::Clean => drop(cleaner.pass(now).await),
            Operation::FailAfter(count) => test.storage.fail_after(count),
            Operation::Heal => test.storage.heal(),
            Operation::Restart => {
                test = test.restart().await.unwrap();
                cleaner = Cleaner::new(test.journal.clone());
            }
        }
        for (index, model) in (0..).zip(&models) {
            model.check(&test.rows(id(index)).await.unwrap(), compacts);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn log_follows_a_model_through_cleaning_failed_writes_and_restarts(
        operations in prop::collection::vec(operation(), 0..100), compacts: bool,
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(follow_the_model(operations, compacts));
    }
}
