//! What the lake makes of transactions.

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::table::ids;
use super::*;
use crate::support::{PATIENCE, wait_until};

fn producer(lake: &Lake, timeout_ms: &str) -> BaseProducer {
    let settings = [
        ("transactional.id", "writer"),
        ("transaction.timeout.ms", timeout_ms),
    ];
    let producer: BaseProducer = lake.cluster().config(&settings).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer
}

/// Begins a transaction, and stores one event in it.
fn begin(producer: &BaseProducer, id: i64) {
    producer.begin_transaction().unwrap();
    producer
        .send(BaseRecord::<(), _>::to(TOPIC).payload(&event(id)))
        .unwrap();
    producer.flush(PATIENCE).unwrap();
}

#[test]
fn transaction_that_is_open_during_a_flush_and_then_aborted_never_lands() {
    let mut lake = with_topic(1, &[]);
    let producer = producer(&lake, "60000");
    begin(&producer, 1);
    flush(&lake);
    producer.abort_transaction(PATIENCE).unwrap();
    begin(&producer, 2);
    producer.commit_transaction(PATIENCE).unwrap();
    lake.kill();
    lake.start();
    flush(&lake);
    assert_eq!(ids(&lake), [2]);
}

#[test]
fn lag_reaches_zero_in_a_partition_that_ends_in_an_aborted_transaction() {
    let lake = with_topic(1, &[]);
    append(&lake, [1]);
    let producer = producer(&lake, "60000");
    begin(&producer, 2);
    producer.abort_transaction(PATIENCE).unwrap();
    wait_until("the lag to go", || status(&lake).lake.unwrap().lag == 0);
    assert_eq!(ids(&lake), [1]);
}

#[test]
fn open_transaction_is_named_and_neither_holds_up_a_stop_nor_is_lost_to_it() {
    let mut lake = with_topic(1, &[]);
    let producer = producer(&lake, "600000");
    begin(&producer, 1);
    append(&lake, [2]);
    let timed_out = control(
        &lake,
        ControlRequest::Flush {
            topic: None,
            timeout_ms: 300,
        },
    );
    assert!(
        matches!(timed_out, ControlResponse::Failed(reason) if reason.contains("open transaction of \"writer\""))
    );
    let shown = lake.command().arg("status").output().unwrap().stdout;
    assert!(String::from_utf8(shown).unwrap().contains("writer"));

    assert!(lake.terminate().success() && ids(&lake).is_empty());
    lake.start();
    producer.commit_transaction(PATIENCE).unwrap();
    flush(&lake);
    assert_eq!(
        (ids(&lake), status(&lake).lake.unwrap().held_by),
        (vec![1, 2], None)
    );
}

#[test]
fn lake_goes_on_once_a_dead_producers_transaction_times_out() {
    let lake = with_topic(1, &[]);
    begin(&producer(&lake, "5000"), 1);
    append(&lake, [2]);
    flush(&lake);
    assert_eq!(ids(&lake), [2]);
}

#[test]
fn records_that_were_deleted_while_their_transaction_was_open_still_land() {
    let lake = with_topic(1, &[]);
    let producer = producer(&lake, "60000");
    begin(&producer, 1);
    lake.cluster().connect().delete_topic(TOPIC);
    producer.commit_transaction(PATIENCE).unwrap();
    flush(&lake);
    assert_eq!(ids(&lake), [1]);
}
