//! Produce, and the ids of idempotent producers.

use bytes::Bytes;
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest};
use lake_wire::batch::{BatchBuilder, Compression};

use crate::differential::session::{Session, Topic};
use crate::support::records::{self, altered, idempotent_batch, position, timed_batch};
use crate::support::{requests, text};

const MAGIC: usize = 16;

fn request(topic: &Topic, batches: &[(i32, Bytes)]) -> ProduceRequest {
    let mut request = requests::produce(&topic.name, batches);
    request.topic_data[0].topic_id = topic.id;
    request
}

fn send(session: &mut Session, step: &str, topic: &Topic, batch: Bytes) {
    session.step(step, &request(topic, &[(0, batch)]));
}

pub(crate) fn produce(session: &mut Session) {
    let topic = session.topic("t", 2, &[("max.message.bytes", "5000")]);
    let good = timed_batch(&[session.time, session.time + 1]);
    let one = || request(&topic, &[(0, good.clone())]);
    for (step, request) in [
        ("acks all", one()),
        ("acks 1", one().with_acks(1)),
        ("acks 2", one().with_acks(2)),
        ("no topics", one().with_topic_data(vec![])),
        (
            "unknown topic",
            request(&session.absent_topic(), &[(0, good.clone())]),
        ),
        (
            "partitions",
            request(
                &topic,
                &[1, 2, -1].map(|partition| (partition, good.clone())),
            ),
        ),
    ] {
        session.step(step, &request);
    }
    for codec in Compression::ALL {
        send(
            session,
            codec.name(),
            &topic,
            records::builder(&["a"]).finish(codec, None).unwrap(),
        );
    }
    for (step, batch) in odd_batches(&good, session.time) {
        // A topic's offsets would carry one difference into every later step.
        let mut response = session
            .connection
            .call(session.version, &request(&topic, &[(1, batch)]));
        let answer = &mut response.responses[0].partition_responses[0];
        answer.base_offset = answer.base_offset.min(0);
        session.record(&format!("odd batch: {step}"), &response);
    }

    let compacted = session.topic(
        "compacted",
        1,
        &[
            ("cleanup.policy", "compact"),
            ("message.timestamp.type", "LogAppendTime"),
        ],
    );
    send(
        session,
        "log append time",
        &compacted,
        records::keyed_batch(&[(Some("k"), None)]),
    );
    let keyless = records::keyed_batch(&[(Some("k"), Some("a")), (None, Some("b")), (None, None)]);
    send(session, "no key on a compacted topic", &compacted, keyless);
    sequences(session);
    super::isolation::produce(session);
}

fn odd_batches(good: &Bytes, time: i64) -> Vec<(&'static str, Bytes)> {
    let with_number = |position, number: i32| altered(good, position, &number.to_be_bytes());
    let with_flags = |flags| altered(good, position::FLAGS, &[flags]);
    let with_magic = |magic| {
        [&good[..MAGIC], &[magic], &good[MAGIC + 1..]]
            .concat()
            .into()
    };
    let large = || records::builder(&[[b'x'; 6000]]);
    vec![
        ("no bytes", Bytes::new()),
        ("half a header", good.slice(..30)),
        ("cut short", good.slice(..good.len() - 1)),
        ("trailing bytes", [&good[..], &[0; 5]].concat().into()),
        ("two batches", [&good[..], good].concat().into()),
        (
            "no records",
            BatchBuilder::new().finish(Compression::None, None).unwrap(),
        ),
        ("wrong CRC", records::corrupted(good)),
        ("magic 1", with_magic(1)),
        ("magic 3", with_magic(3)),
        (
            "base offset 5",
            altered(good, position::BASE_OFFSET, &5_i64.to_be_bytes()),
        ),
        ("count too high", with_number(position::RECORD_COUNT, 3)),
        ("count too low", with_number(position::RECORD_COUNT, 1)),
        (
            "last offset delta too high",
            with_number(position::LAST_OFFSET_DELTA, 5),
        ),
        (
            "more records promised than sent",
            altered(
                &with_number(position::RECORD_COUNT, 3),
                position::LAST_OFFSET_DELTA,
                &2_i32.to_be_bytes(),
            ),
        ),
        ("not really gzip", with_flags(1)),
        ("unknown codec", with_flags(7)),
        ("claims log append time", with_flags(1 << 3)),
        ("control batch", with_flags(1 << 5)),
        (
            "too large",
            large().finish(Compression::None, None).unwrap(),
        ),
        (
            "small once compressed",
            large().finish(Compression::Gzip, None).unwrap(),
        ),
        ("no timestamp", timed_batch(&[time, -1])),
        ("far future", timed_batch(&[time, time + 7_200_000])),
    ]
}

fn sequences(session: &mut Session) {
    let topic = session.topic("idempotent", 2, &[]);
    let (id, _) = session.connection.init_producer();
    for (step, epoch, sequence) in [
        ("first sequence", 0, 0),
        ("next sequence", 0, 2),
        ("repeated sequence", 0, 0),
        ("overlapping sequence", 0, 3),
        ("sequence gap", 0, 6),
        ("negative sequence", 0, -1),
        ("new epoch, old sequence", 1, 4),
        ("new epoch", 1, 0),
        ("old epoch", 0, 4),
    ] {
        send(
            session,
            step,
            &topic,
            idempotent_batch((id, epoch), sequence, &["a", "b"]),
        );
    }
    let stranger = session.connection.init_producer();
    send(
        session,
        "unknown producer, mid sequence",
        &topic,
        idempotent_batch(stranger, 7, &["a"]),
    );
    let on_empty_log = request(&topic, &[(1, idempotent_batch(stranger, 7, &["a"]))]);
    session.step("unknown producer, empty log", &on_empty_log);
    let transactional = altered(
        &idempotent_batch(stranger, 8, &["a"]),
        position::FLAGS,
        &[1 << 4],
    );
    send(
        session,
        "transactional without a transaction",
        &topic,
        transactional,
    );
}

pub(crate) fn idempotent_ids(session: &mut Session) {
    let (id, epoch) = session.connection.init_producer();
    let request = || InitProducerIdRequest::default().with_transactional_id(None);
    session.step("idempotent", &request());
    session.step(
        "empty id and no producer",
        &request().with_transactional_id(Some(text(""))),
    );
    if session.version >= 3 {
        session.step(
            "again",
            &request()
                .with_producer_id(id.into())
                .with_producer_epoch(epoch),
        );
        session.step("id without epoch", &request().with_producer_id(id.into()));
    }
}
