//! Several brokers on one journal.

use futures_util::future::join_all;
use lake_wire::batch::ProducerStamp;

use super::tests::TestJournal;
use super::*;
use crate::cleaner::Cleaner;
use crate::state::tests::{PARTITION, TOPIC, create_topic};
use crate::state::{Card, PartitionId};
use crate::storage::{Objects, Unreliable};

type Broker = TestJournal<dyn Storage>;

async fn start(store: &Arc<Unreliable>, port: u16) -> Broker {
    let broker = TestJournal::open_on(store.open().await).await.unwrap();
    beat(&broker, port).await.unwrap();
    broker
}

async fn beat(broker: &Broker, port: u16) -> Result<(), Refusal> {
    let instance = broker.journal.instance();
    let card = Card {
        instance,
        host: "localhost".into(),
        port,
        data_lake: String::new(),
    };
    broker.journal.beat(card).await
}

async fn first_broker(store: &Arc<Unreliable>) -> Broker {
    let broker = start(store, 1).await;
    broker
        .journal
        .commit(create_topic(TOPIC, "t", 2, &[]))
        .await
        .unwrap();
    broker
}

async fn keys(broker: &Broker, partition: PartitionId) -> Vec<String> {
    broker.journal.catch_up().await.unwrap();
    Vec::from_iter(
        broker
            .rows(partition)
            .await
            .unwrap()
            .into_iter()
            .map(|row| row.1),
    )
}

/// Each broker has a producer that sends until it is acknowledged, and a cleaner at work.
#[tokio::test]
async fn racing_brokers_on_a_failing_store_keep_each_record_once_and_in_order() {
    for seed in 0..6 {
        let store = Unreliable::new(seed);
        let brokers = [
            first_broker(&store).await,
            start(&store, 2).await,
            start(&store, 3).await,
        ];
        store.fail(10 * u32::from(seed));
        let large = "x".repeat(40_000);
        let produce = async |(producer_id, broker): (i64, &Broker)| {
            let mut cleaner = Cleaner::new(broker.journal.clone(), 0);
            for base_sequence in 0..60 {
                let stamp = ProducerStamp {
                    producer_id,
                    producer_epoch: 0,
                    base_sequence,
                };
                let key = format!("{producer_id} {base_sequence}");
                let record = [(
                    &*key,
                    Some(if base_sequence % 3 == 0 {
                        &*large
                    } else {
                        "small"
                    }),
                )];
                while broker
                    .append_in(Some(stamp), None, PARTITION, 1, &record)
                    .await
                    .is_err()
                {}
                let _ = cleaner.pass(1).await;
            }
        };
        join_all((0..).zip(&brokers).map(produce)).await;
        store.fail(0);

        let newcomer = start(&store, 4).await;
        let stored = keys(&newcomer, PARTITION).await;
        for (producer_id, broker) in brokers.iter().enumerate() {
            let own = stored
                .iter()
                .filter(|key| key.starts_with(&format!("{producer_id} ")));
            assert!(
                own.cloned()
                    .eq((0..60).map(|n| format!("{producer_id} {n}"))),
                "seed {seed}"
            );
            assert_eq!(keys(broker, PARTITION).await, stored, "seed {seed}");
            assert_eq!(
                *broker.journal.state(),
                *newcomer.journal.state(),
                "seed {seed}"
            );
        }
    }
}

#[tokio::test]
async fn broker_that_slept_past_a_trim_acknowledges_nothing_and_then_rejoins() {
    let store = Unreliable::new(0);
    // It takes itself for alone, so it does not follow the other.
    let sleeper = first_broker(&store).await;
    let other = start(&store, 2).await;
    for _ in 0..20 {
        beat(&other, 2).await.unwrap();
        other.append(PARTITION, 1, &[("kept", None)]).await.unwrap();
    }
    Cleaner::new(other.journal.clone(), 0)
        .pass(1)
        .await
        .unwrap();

    let ghost = sleeper.append(PARTITION, 1, &[("ghost", None)]).await;
    assert!(matches!(ghost, Err(Refusal::Storage(_))), "{ghost:?}");
    let dropped = sleeper.append(PARTITION, 1, &[("dropped", None)]).await;
    assert!(matches!(dropped, Err(Refusal::Overtaken)), "{dropped:?}");
    beat(&sleeper, 1).await.unwrap();
    assert_eq!(
        sleeper
            .append(PARTITION, 1, &[("kept", None)])
            .await
            .unwrap(),
        20
    );
    for broker in [&sleeper, &other, &start(&store, 3).await] {
        assert_eq!(keys(broker, PARTITION).await, ["kept"; 21]);
    }
}

#[tokio::test]
async fn what_was_queued_before_a_broker_rejoined_is_refused() {
    let store = Unreliable::new(0);
    let (sleeper, other) = (first_broker(&store).await, start(&store, 2).await);
    for _ in 0..4 {
        beat(&other, 2).await.unwrap();
    }
    let queued = sleeper.journal.submit([Entry::AllocateProducerId]);
    beat(&sleeper, 1).await.unwrap();
    assert!(matches!(queued.await, Err(Refusal::Overtaken)));
}

#[tokio::test]
async fn nothing_is_acknowledged_after_commits_that_the_store_has_lost() {
    let store = Unreliable::new(0);
    let broker = first_broker(&store).await;
    broker
        .append(PARTITION, 1, &[("lost", None)])
        .await
        .unwrap();
    store
        .delete(vec!["segments/000000000000/commit-000002".into()])
        .await
        .unwrap();
    let refused = broker
        .append(PARTITION, 1, &[("refused", None)])
        .await
        .unwrap_err();
    assert!(
        refused.to_string().contains("has lost the commit before"),
        "{refused}"
    );

    let restarted = start(&store, 1).await;
    restarted
        .append(PARTITION, 1, &[("new", None)])
        .await
        .unwrap();
    assert_eq!(keys(&restarted, PARTITION).await, ["new"]);
    let diverged = broker.journal.catch_up().await.unwrap_err();
    assert!(
        diverged.to_string().contains("does not follow"),
        "{diverged}"
    );
}

#[tokio::test]
async fn entry_that_rests_on_an_old_roster_is_refused() {
    let store = Unreliable::new(0);
    let first = first_broker(&store).await;
    let as_of_now = first
        .journal
        .given(Premise::roster(first.journal.seat().unwrap().epoch));
    as_of_now.commit(Entry::AllocateProducerId).await.unwrap();
    let _second = start(&store, 2).await;
    let stale = as_of_now.commit(Entry::AllocateProducerId).await;
    assert!(matches!(stale, Err(Refusal::Overtaken)), "{stale:?}");
}

#[tokio::test]
async fn deleted_records_and_orphans_give_their_space_back() {
    let store = Unreliable::new(0);
    let broker = first_broker(&store).await;
    let large = "x".repeat(100_000);
    broker.storage.stage(0, large.clone().into()).await.unwrap();
    for _ in 0..20 {
        broker
            .append(PARTITION, 1, &[("key", Some(&large))])
            .await
            .unwrap();
    }
    broker
        .journal
        .commit(Entry::DeleteTopic { topic: TOPIC })
        .await
        .unwrap();
    let mut cleaner = Cleaner::new(broker.journal.clone(), 0);
    for _ in 0..6 {
        cleaner.pass(1).await.unwrap();
    }
    assert!(
        store.segment_bytes().await < 10_000,
        "{}",
        store.segment_bytes().await
    );
}
