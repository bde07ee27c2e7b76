use super::proptests::TestProducer;
use super::*;
use crate::journal::tests::TestJournal;
use crate::state::tests::{PARTITION, TOPIC, create_topic, id_schema};
use crate::state::{Entry, LakeProgress, PartitionId, TopicId};

pub(crate) const COMPACT_AT_ONCE: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("segment.ms", "1"),
    ("min.cleanable.dirty.ratio", "0"),
    ("delete.retention.ms", "60000"),
];

/// Runs the cleaner for ten seconds from `now`.
async fn clean(test: &TestJournal, now: i64) {
    let mut cleaner = Cleaner::new(test.journal.clone(), now);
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
    let from = test
        .journal
        .state()
        .stored_partition(PARTITION)
        .unwrap()
        .lake;
    test.journal
        .commit(Entry::LakeProgress {
            from,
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
async fn compaction_leaves_a_large_extent_in_place_until_it_loses_a_record() {
    let test = TestJournal::new(&COMPACT_AT_ONCE).await;
    let large = "x".repeat(1 << 20);
    let extents = || {
        let state = test.journal.state();
        let log = &state.stored_partition(PARTITION).unwrap().log;
        log.extents().to_vec()
    };
    for records in [
        [("a", Some("1")), ("b", Some("1"))],
        [("c", Some(&*large)), ("d", Some("1"))],
        [("a", Some("2")), ("a", Some("3"))],
    ] {
        test.append(PARTITION, 1, &records).await.unwrap();
        test.journal.seal().await.unwrap();
    }
    let middle = extents()[1];
    clean(&test, 0).await;
    assert_eq!(offsets(&test).await, [1, 2, 3, 5]);
    assert!(extents().contains(&middle));

    test.append(PARTITION, 1, &[("d", Some("2"))])
        .await
        .unwrap();
    clean(&test, 20_000).await;
    assert!(!extents().contains(&middle));
    assert_eq!(offsets(&test.restart().await.unwrap()).await, [1, 2, 5, 6]);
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

#[tokio::test]
async fn compaction_stops_at_an_open_transaction_and_later_drops_what_is_aborted_and_the_markers() {
    let test = TestJournal::new(&COMPACT_AT_ONCE).await;
    let mut producer = TestProducer::new(&test, "ana").await;
    test.append(PARTITION, 1, &[("a", Some("kept"))])
        .await
        .unwrap();
    producer
        .append(&test, PARTITION, 1, &[("a", Some("aborted"))])
        .await
        .unwrap();
    for _ in 0..2 {
        test.append(PARTITION, 1, &[("b", Some("1"))])
            .await
            .unwrap();
    }
    let batches = async || {
        let batches = test
            .journal
            .reader()
            .await
            .read(PARTITION, 0..9, usize::MAX)
            .await
            .unwrap();
        Vec::from_iter(batches.iter().map(|stored| stored.index.base_offset))
    };
    clean(&test, 0).await;
    assert_eq!(batches().await, [0, 1, 2, 3]);

    producer.end(&test, false).await.unwrap();
    test.append(PARTITION, 1, &[("c", Some("1"))])
        .await
        .unwrap();
    clean(&test, 10_000).await;
    assert_eq!(batches().await, [0, 3, 4, 5]);
    clean(&test, 90_000).await;
    assert_eq!(batches().await, [0, 3, 5]);
    assert_eq!(
        test.journal
            .reader()
            .await
            .aborted(PARTITION, 0..9)
            .await
            .unwrap(),
        []
    );
}

#[tokio::test]
async fn scattered_segments_are_regrouped_into_one_extent_for_each_partition() {
    let test = TestJournal::new(&[]).await;
    let topic = TopicId::random();
    let created = test.journal.commit(create_topic(topic, "wide", 4, &[]));
    created.await.unwrap();
    let partitions = [0, 1, 2, 3].map(|index| PartitionId { topic, index });
    for _ in 0..7 {
        for partition in partitions {
            let record = [("key", Some(&*"x".repeat(1000)))];
            test.append(partition, now_ms(), &record).await.unwrap();
        }
        test.journal.seal().await.unwrap();
    }
    let extent_counts = |test: &TestJournal| {
        let state = test.journal.state();
        partitions.map(|id| state.stored_partition(id).unwrap().log.extents().len())
    };
    for (max_extents, expected) in [(28, 7), (27, 3)] {
        let mut cleaner = Cleaner::new(test.journal.clone(), now_ms());
        cleaner.reclaimer.scatter = scatter::Scatter {
            max_extents,
            min_extents_in_segment: 4,
            segments: 5,
        };
        cleaner.pass(now_ms()).await.unwrap();
        assert_eq!(extent_counts(&test), [expected; 4]);
    }
    let test = test.restart().await.unwrap();
    for partition in partitions {
        assert_eq!(test.rows(partition).await.unwrap().len(), 7);
    }
}
