//! Idempotent producers: sequences, epochs and retries.

use kafka_protocol::ResponseError::{InvalidProducerEpoch, OutOfOrderSequenceNumber};

use crate::support::Cluster;
use crate::support::records::{idempotent_batch, numbers, values};

#[test]
fn an_idempotent_producer_stores_each_record_once_and_in_order() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let sent = numbers(2000);
    let producer =
        cluster.producer(&[("enable.idempotence", "true"), ("batch.num.messages", "10")]);
    let reports = producer.send_values(&topic, &sent);
    assert_eq!(
        reports,
        Vec::from_iter((0..2000).map(|offset| Ok((0, offset))))
    );
    assert_eq!(values(&cluster.connect().read_all(&topic, 0)), sent);
}

#[test]
fn each_producer_gets_its_own_id() {
    let cluster = Cluster::start();
    let mut connection = cluster.connect();
    let (first, second) = (connection.init_producer(), connection.init_producer());
    assert_ne!(first.0, second.0);
    assert_eq!((first.1, second.1), (0, 0));
}

#[test]
fn a_retry_of_the_last_five_batches_gets_their_original_offsets() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let producer = cluster.connect().init_producer();
    let batches =
        [0, 2, 4, 6, 8, 10].map(|sequence| idempotent_batch(producer, sequence, &["a", "b"]));
    let send = |batch: &bytes::Bytes| {
        let response = cluster.connect().produce(&topic, 0, batch.clone());
        (response.error_code, response.base_offset)
    };
    let first = batches.each_ref().map(send);
    let again = batches.each_ref().map(send);

    assert_eq!(first, [0, 2, 4, 6, 8, 10].map(|offset| (0, offset)));
    assert_eq!(again[0], (OutOfOrderSequenceNumber.code(), -1));
    assert_eq!(again[1..], first[1..]);
    assert_eq!(cluster.connect().end_offset(&topic, 0), 12);
}

#[test]
fn a_gap_in_the_sequence_is_refused_until_it_is_filled() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut connection = cluster.connect();
    let producer = connection.init_producer();
    let errors = [0, 2, 1, 2].map(|sequence| {
        connection
            .produce(&topic, 0, idempotent_batch(producer, sequence, &["a"]))
            .error_code
    });
    assert_eq!(errors, [0, OutOfOrderSequenceNumber.code(), 0, 0]);
}

#[test]
fn a_new_epoch_starts_at_sequence_0_and_fences_the_old() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut connection = cluster.connect();
    let (id, _) = connection.init_producer();
    let errors = [(0, 0), (1, 1), (1, 0), (0, 1)].map(|(epoch, sequence)| {
        connection
            .produce(&topic, 0, idempotent_batch((id, epoch), sequence, &["a"]))
            .error_code
    });
    assert_eq!(
        errors,
        [
            0,
            OutOfOrderSequenceNumber.code(),
            0,
            InvalidProducerEpoch.code()
        ]
    );
}

#[test]
fn a_producer_whose_state_is_gone_goes_on_from_any_sequence() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut connection = cluster.connect();
    connection.append(&topic, 0, &["from somebody else"]);
    let producer = connection.init_producer();
    let response = connection.produce(&topic, 0, idempotent_batch(producer, 700, &["a"]));
    assert_eq!((response.error_code, response.base_offset), (0, 1));
}

#[test]
fn sequences_wrap_around() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut connection = cluster.connect();
    connection.append(&topic, 0, &["from somebody else"]);
    let producer = connection.init_producer();
    let offsets = [i32::MAX - 1, 1, i32::MAX - 1].map(|sequence| {
        connection
            .produce(
                &topic,
                0,
                idempotent_batch(producer, sequence, &["a", "b", "c"]),
            )
            .base_offset
    });
    assert_eq!(offsets, [1, 4, 1]);
}
