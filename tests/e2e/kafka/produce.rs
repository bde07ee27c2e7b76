//! Produce: acknowledgements, codecs, pipelining and refusals.

use bytes::Bytes;
use kafka_protocol::ResponseError::{
    self, CorruptMessage, InvalidRecord, InvalidRequiredAcks, MessageTooLarge,
    UnknownTopicOrPartition,
};
use kafka_protocol::messages::ProduceResponse;
use lake_wire::batch::{self, Compression, HEADER_BYTES};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;

use crate::support::records::{self, altered, numbers, position, values};
use crate::support::requests::{self, PRODUCE};
use crate::support::{Cluster, wait_until};

#[test]
fn records_arrive_in_order_at_every_acks() {
    let cluster = Cluster::start();
    let sent = numbers(500);
    for acks in ["0", "1", "all"] {
        let topic = cluster.topic(1);
        let producer = cluster.producer(&[("acks", acks), ("batch.num.messages", "7")]);
        let reports = producer.send_values(&topic, &sent);
        if acks != "0" {
            assert_eq!(
                reports,
                Vec::from_iter((0..500).map(|offset| Ok((0, offset))))
            );
        }
        let mut connection = cluster.connect();
        wait_until("the records", || connection.end_offset(&topic, 0) == 500);
        assert_eq!(values(&connection.read_all(&topic, 0)), sent, "acks={acks}");
    }
}

#[test]
fn batches_are_served_as_the_producer_compressed_them() {
    let cluster = Cluster::start();
    let sent = vec!["a value that compresses well ".repeat(50); 20];
    for codec in Compression::ALL {
        let topic = cluster.topic(1);
        let producer = cluster.producer(&[("compression.type", codec.name())]);
        assert!(
            producer
                .send_values(&topic, &sent)
                .iter()
                .all(Result::is_ok)
        );

        let fetched = cluster.connect().fetch(&topic, 0, 0).records.unwrap();
        assert!(
            batch::batches(&fetched).all(|batch| batch.unwrap().compression().unwrap() == codec)
        );
        assert_eq!(values(&records::decode(0, &fetched)), sent, "{codec:?}");
    }
}

#[test]
fn raw_snappy_shorter_than_the_framed_header_is_read() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    // As librdkafka sends it: the length, then one literal, with no framing.
    let plain = records::batch(&["x"]);
    let (header, record) = plain.split_at(HEADER_BYTES);
    let length = record.len() as u8;
    let mut batch = [header, &[length, (length - 1) << 2], record].concat();
    let batch_length = batch.len() as i32 - 12;
    batch[8..12].copy_from_slice(&batch_length.to_be_bytes());
    assert!(batch.len() - HEADER_BYTES < 16);

    let mut connection = cluster.connect();
    let batch = altered(&batch, position::FLAGS, &[2]);
    assert_eq!(connection.produce(&topic, 0, batch).error_code, 0);
    assert_eq!(values(&connection.read_all(&topic, 0)), ["x"]);
}

#[test]
fn nulls_empties_timestamps_and_repeated_headers_survive() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let headers = [("trace", Some("a")), ("trace", Some("")), ("flag", None)];
    let owned_headers = headers
        .iter()
        .fold(OwnedHeaders::new(), |all, &(key, value)| {
            all.insert(Header { key, value })
        });
    let timestamp = records::now() - 1234;
    cluster.producer(&[]).send([
        BaseRecord::to(&topic)
            .key(&b"k"[..])
            .timestamp(timestamp)
            .headers(owned_headers),
        BaseRecord::to(&topic).key(&b""[..]).payload(&b""[..]),
        BaseRecord::to(&topic),
    ]);

    let stored = cluster.connect().read_all(&topic, 0);
    let contents = stored
        .iter()
        .map(|record| (record.key.as_deref(), record.value.as_deref()));
    assert_eq!(
        Vec::from_iter(contents),
        [(Some("k"), None), (Some(""), Some("")), (None, None)]
    );
    assert_eq!(stored[0].timestamp, timestamp);
    assert_eq!(
        stored[0].headers,
        headers.map(|(key, value)| (key.into(), value.map(Into::into)))
    );
}

#[test]
fn pipelined_requests_are_stored_and_answered_in_order() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut connection = cluster.connect();
    // Large and small batches alternate, so that a quick one has the chance to overtake.
    let sent =
        Vec::from_iter((0..40).map(|index| format!("{index} ").repeat(1 + index % 2 * 30_000)));
    for value in &sent {
        connection.send(
            PRODUCE,
            &requests::produce(&topic, &[(0, records::batch(&[value]))]),
        );
    }
    connection.send(7, &requests::list_offsets(&topic, &[(0, requests::LATEST)]));

    for offset in 0..40 {
        let response: ProduceResponse = connection.receive(PRODUCE);
        assert_eq!(
            response.responses[0].partition_responses[0].base_offset,
            offset
        );
    }
    let end: kafka_protocol::messages::ListOffsetsResponse = connection.receive(7);
    assert_eq!(end.topics[0].partitions[0].offset, 40);
    assert_eq!(values(&connection.read_all(&topic, 0)), sent);
}

#[test]
fn acks_0_gets_no_response_and_a_failure_closes_the_connection() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut connection = cluster.connect();
    let request =
        |partition| requests::produce(&topic, &[(partition, records::batch(&["a"]))]).with_acks(0);
    let frame = connection.frame(PRODUCE, &request(0));
    connection.write(&frame);
    assert_eq!(connection.end_offset(&topic, 0), 1);

    let frame = connection.frame(PRODUCE, &request(9));
    connection.write(&frame);
    assert!(connection.is_closed());
}

#[test]
fn a_bad_batch_gets_its_error_and_moves_no_offset() {
    let cluster = Cluster::start();
    let small = cluster.topic_with(1, &[("max.message.bytes", "51200")]);
    let compacted = cluster.topic_with(1, &[("cleanup.policy", "compact")]);
    let good = records::batch(&["a", "b"]);
    let cases: [(&str, Bytes, ResponseError); 5] = [
        (
            &small,
            records::batch(&[vec![0; 10 << 20]]),
            MessageTooLarge,
        ),
        (&compacted, good.clone(), InvalidRecord),
        (&small, records::corrupted(&good), CorruptMessage),
        (
            &small,
            altered(&good, position::LAST_OFFSET_DELTA, &5_i32.to_be_bytes()),
            InvalidRecord,
        ),
        (
            &small,
            altered(&good, position::RECORD_COUNT, &3_i32.to_be_bytes()),
            InvalidRecord,
        ),
    ];
    let mut connection = cluster.connect();
    for (topic, batch, error) in cases {
        let response = connection.produce(topic, 0, batch);
        assert_eq!(
            (response.error_code, response.base_offset),
            (error.code(), -1),
            "{error:?}"
        );
        assert_eq!(connection.end_offset(topic, 0), 0);
    }
}

#[test]
fn one_partitions_refusal_leaves_its_neighbours_alone() {
    let cluster = Cluster::start();
    let topic = cluster.topic(2);
    let good = records::batch(&["a"]);
    let batches = [(0, records::corrupted(&good)), (1, good.clone()), (2, good)];
    let response = cluster
        .connect()
        .call(PRODUCE, &requests::produce(&topic, &batches));

    let answers = response.responses[0].partition_responses.iter();
    let mut answers =
        Vec::from_iter(answers.map(|answer| (answer.index, answer.error_code, answer.base_offset)));
    answers.sort();
    assert_eq!(
        answers,
        [
            (0, CorruptMessage.code(), -1),
            (1, 0, 0),
            (2, UnknownTopicOrPartition.code(), -1)
        ]
    );
}

#[test]
fn acks_other_than_0_1_and_all_are_refused() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let request = requests::produce(&topic, &[(0, records::batch(&["a"]))]).with_acks(2);
    let response = cluster.connect().call(PRODUCE, &request);
    assert_eq!(
        response.responses[0].partition_responses[0].error_code,
        InvalidRequiredAcks.code()
    );
}
