//! Transactions: librdkafka's on the classic protocol, and raw requests on that of KIP-890.

use kafka_protocol::ResponseError::{InvalidTransactionTimeout, ProducerFenced};
use kafka_protocol::messages::FetchResponse;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, Producer as _};

use crate::support::clients::{Producer, Settings, consume};
use crate::support::records::{numbers, values};
use crate::support::requests::{self, FETCH, LATEST};
use crate::support::transactions::{END_CLASSIC, END_V2, Transactor, init};
use crate::support::{Cluster, PATIENCE, unique, wait_until};

const UNCOMMITTED: Settings = &[("isolation.level", "read_uncommitted")];

/// A producer that has begun its first transaction.
fn begun(cluster: &Cluster, id: &str, settings: Settings) -> Producer {
    let producer = cluster.producer(&[&[("transactional.id", id)], settings].concat());
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    producer
}

/// Writes a record outside any transaction, and gives what a new consumer reads before it.
fn read_to_end(cluster: &Cluster, topic: &str, settings: Settings) -> Vec<String> {
    let last = unique("last");
    cluster.connect().append(topic, 0, &[&last]);
    let consumer = cluster.consumer(topic, settings);
    let read = std::iter::repeat_with(|| consume(&consumer, 1).remove(0).value.unwrap());
    read.take_while(|value| *value != last).collect()
}

fn stable_offset(cluster: &Cluster, topic: &str) -> i64 {
    let request = requests::list_offsets(topic, &[(0, LATEST)]).with_isolation_level(1);
    cluster.connect().call(7, &request).topics[0].partitions[0].offset
}

#[test]
fn a_consumer_sees_committed_records_and_aborted_ones_only_if_it_asks() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let producer = begun(&cluster, &unique("id"), &[]);
    for (value, committed) in [("a", true), ("b", false), ("c", true)] {
        producer.send_values(&topic, &[value]);
        match committed {
            true => producer.commit_transaction(PATIENCE).unwrap(),
            false => producer.abort_transaction(PATIENCE).unwrap(),
        }
        producer.begin_transaction().unwrap();
    }
    assert_eq!(read_to_end(&cluster, &topic, &[]), ["a", "c"]);
    assert_eq!(
        values(&consume(&cluster.consumer(&topic, UNCOMMITTED), 3)),
        ["a", "b", "c"]
    );
}

#[test]
fn a_transaction_ends_in_all_its_partitions_with_one_marker_in_each() {
    let cluster = Cluster::start();
    let topic = cluster.topic(3);
    let producer = begun(&cluster, &unique("id"), &[]);
    producer.send([0, 1, 2].map(|partition| {
        BaseRecord::to(&topic)
            .partition(partition)
            .payload(&b"a"[..])
    }));
    producer.commit_transaction(PATIENCE).unwrap();
    assert_eq!(
        values(&consume(&cluster.consumer(&topic, &[]), 3)),
        ["a"; 3]
    );
    let mut connection = cluster.connect();
    assert_eq!(
        [0, 1, 2].map(|partition| connection.end_offset(&topic, partition)),
        [2; 3]
    );
}

#[test]
fn an_open_transaction_holds_back_later_records_until_its_end_wakes_the_fetch() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut holder = Transactor::new(&cluster, &unique("id"));
    holder.write(&topic, 0, "open");
    cluster.connect().append(&topic, 0, &["plain"]);
    assert_eq!(stable_offset(&cluster, &topic), 0);

    let mut reader = cluster.connect();
    let request = requests::fetch(&topic, &[(0, 0)]).with_isolation_level(1);
    reader.send(FETCH, &request.with_max_wait_ms(i32::MAX));
    holder.end(END_CLASSIC, true);
    let response: FetchResponse = reader.receive(FETCH);
    assert_eq!(response.responses[0].partitions[0].last_stable_offset, 3);
}

#[test]
fn a_second_producer_fences_the_first_and_aborts_its_transaction() {
    let cluster = Cluster::start();
    let (topic, id) = (cluster.topic(1), unique("id"));
    let old = begun(&cluster, &id, &[]);
    old.send_values(&topic, &["old"]);
    let new = begun(&cluster, &id, &[]);
    new.send_values(&topic, &["new"]);

    let Err(KafkaError::Transaction(error)) = old.commit_transaction(PATIENCE) else {
        panic!("the old producer committed");
    };
    assert_eq!(
        (error.code(), error.is_fatal()),
        (RDKafkaErrorCode::Fenced, true)
    );
    new.commit_transaction(PATIENCE).unwrap();
    assert_eq!(read_to_end(&cluster, &topic, &[]), ["new"]);
}

#[test]
fn a_transaction_that_outlasts_its_timeout_is_aborted() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let producer = begun(
        &cluster,
        &unique("id"),
        &[("transaction.timeout.ms", "3000")],
    );
    assert_eq!(producer.send_values(&topic, &["slow"]), [Ok((0, 0))]);
    wait_until("the abort", || stable_offset(&cluster, &topic) == 2);
    assert!(producer.commit_transaction(PATIENCE).is_err());
    assert!(read_to_end(&cluster, &topic, &[]).is_empty());
}

/// Each run is a new process, which copies ten records. The second dies before it commits.
fn copy_exactly_once(settings: Settings) {
    let cluster = Cluster::start();
    let (input, output) = (cluster.topic(1), cluster.topic(1));
    let (group, id, sent) = (cluster.group(), unique("id"), numbers(20));
    cluster.connect().append(&input, 0, &sent);
    for commits in [true, false, true] {
        let producer = begun(&cluster, &id, &[]);
        let consumer = cluster.consumer(&input, &[&[("group.id", &*group)], settings].concat());
        producer.send_values(&output, &values(&consume(&consumer, 10)));
        let (offsets, member) = (
            consumer.position().unwrap(),
            consumer.group_metadata().unwrap(),
        );
        producer
            .send_offsets_to_transaction(&offsets, &member, PATIENCE)
            .unwrap();
        if commits {
            producer.commit_transaction(PATIENCE).unwrap();
        }
    }
    assert_eq!(read_to_end(&cluster, &output, &[]), sent);
}

#[test]
fn a_classic_member_copies_each_record_once() {
    copy_exactly_once(&[]);
}

#[test]
fn a_kip_848_member_copies_each_record_once() {
    copy_exactly_once(&[("group.protocol", "consumer")]);
}

#[test]
fn a_commit_with_no_writes_succeeds() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut holder = Transactor::new(&cluster, &unique("id"));
    holder.connection.call(3, &holder.add_request(&topic, &[0]));
    holder.end(END_CLASSIC, true);
    assert_eq!(stable_offset(&cluster, &topic), 1);
    assert!(read_to_end(&cluster, &topic, &[]).is_empty());
}

#[test]
fn a_timeout_over_15_minutes_is_refused() {
    let cluster = Cluster::start();
    let request = init(&unique("id")).with_transaction_timeout_ms(900_001);
    assert_eq!(
        cluster.connect().call(4, &request).error_code,
        InvalidTransactionTimeout.code()
    );
}

#[test]
fn under_kip_890_a_delayed_copy_of_a_commit_ends_nothing() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut holder = Transactor::new(&cluster, &unique("id"));
    let write = |holder: &mut Transactor, value| {
        let request = holder.produce_request(&topic, 0, value);
        let stored = holder.connection.call(12, &request);
        assert_eq!(stored.responses[0].partition_responses[0].error_code, 0);
    };
    write(&mut holder, "first");
    let delayed = holder.end_request(true);
    holder.end(END_V2, true);
    write(&mut holder, "second");

    assert_eq!(
        cluster.connect().call(END_V2, &delayed).error_code,
        ProducerFenced.code()
    );
    holder.end(END_V2, false);
    assert_eq!(read_to_end(&cluster, &topic, &[]), ["first"]);
}
