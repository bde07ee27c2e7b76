//! What transactions change about writing and reading, as parts of those APIs' scripts.

use kafka_protocol::messages::ProduceRequest;
use lake_wire::batch;

use super::transactions::{as_impostors, transactor};
use crate::differential::session::{Session, Topic};
use crate::support::groups::commit;
use crate::support::records::timed_batch;
use crate::support::requests;
use crate::support::transactions::{END_CLASSIC, END_V2, Transactor};

/// Records the batches of partition 0.
pub(crate) fn record_batches(session: &mut Session, step: &str, topic: &str) {
    let fetched = session.connection.fetch(topic, 0, 0);
    session.record(step, &outline(&fetched.records.unwrap()));
}

/// The batches, without the producer ids and marker times that each broker chooses.
fn outline(fetched: &[u8]) -> Vec<String> {
    let mut scratch = Vec::new();
    let batches = batch::batches(fetched).map(|batch| {
        let batch = batch.unwrap();
        batch.verify_crc().unwrap();
        let record = batch
            .records(&mut scratch, 1 << 20)
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        format!(
            "{}..{} control {} transactional {} {:?} key {:?} of {:?} bytes",
            batch.base_offset(),
            batch.end_offset(),
            batch.is_control(),
            batch.is_transactional(),
            batch
                .producer()
                .map(|stamp| (stamp.producer_epoch, stamp.base_sequence)),
            record.key,
            record.value.map(<[u8]>::len),
        )
    });
    batches.collect()
}

pub(crate) fn produce(session: &mut Session) {
    let topic = session.topic("transactional", 3, &[]);
    let send = |session: &mut Session, step: &str, mut request: ProduceRequest| {
        request.topic_data[0].topic_id = topic.id;
        session.step(&format!("transaction: {step}"), &request);
    };
    let mut holder = transactor(session, "x");
    send(
        session,
        "partition not added",
        holder.produce_request(&topic.name, 1, "a"),
    );
    holder.write(&topic.name, 0, "b");
    let next = holder.produce_request(&topic.name, 0, "c");
    send(
        session,
        "no transactional id",
        next.clone().with_transactional_id(None),
    );
    send(session, "next", next.clone());
    send(session, "repeated", next.clone());
    as_impostors(session, &mut holder, |session, step, impostor| {
        send(session, step, impostor.produce_request(&topic.name, 2, "d"));
    });
    let late = holder.produce_request(&topic.name, 0, "e");
    let end = if session.version >= 12 {
        END_V2
    } else {
        END_CLASSIC
    };
    holder.end(end, true);
    send(session, "repeated after the end", next);
    send(session, "late", late);
    record_batches(session, "transaction: log", &topic.name);
}

/// Partition 0 holds, from offset 0 on: a plain record; a committed one and an aborted one, then
/// their markers; another aborted one and its marker; an open one; and a plain one, 1 ms later.
fn mixed_topic(session: &mut Session) -> (Topic, Transactor) {
    let topic = session.topic("mixed", 1, &[]);
    let [mut first, mut second] = ["x", "y"].map(|id| transactor(session, id));
    session
        .connection
        .produce(&topic.name, 0, timed_batch(&[session.time - 1]));
    first.write(&topic.name, 0, "committed");
    second.write(&topic.name, 0, "aborted");
    first.end(END_CLASSIC, true);
    second.end(END_V2, false);
    first.write(&topic.name, 0, "aborted");
    first.end(END_CLASSIC, false);
    // Later than any marker.
    second.time += 600_000;
    second.write(&topic.name, 0, "open");
    session
        .connection
        .produce(&topic.name, 0, timed_batch(&[second.time + 1]));
    (topic, second)
}

pub(crate) fn fetch(session: &mut Session) {
    let (topic, _open) = mixed_topic(session);
    let from = |offset, max_bytes| (1, offset, max_bytes);
    let cases = (0..=9).map(|offset| from(offset, 1 << 20));
    for (isolation_level, offset, max_bytes) in
        cases.chain([from(0, 1), from(2, 1), (0, 0, 1 << 20)])
    {
        let mut request = requests::fetch(&topic.name, &[(0, offset)])
            .with_isolation_level(isolation_level)
            .with_max_bytes(max_bytes);
        request.topics[0].topic_id = topic.id;
        let mut response = session.connection.call(session.version, &request);
        let records = response.responses[0].partitions[0].records.take().unwrap();
        let step = format!("isolation {isolation_level} from {offset}, {max_bytes} bytes");
        session.record(&step, &response);
        session.record(&format!("{step}: batches"), &outline(&records));
    }
}

pub(crate) fn list_offsets(session: &mut Session) {
    let (topic, open) = mixed_topic(session);
    let queries = [
        ("end", -1),
        ("newest", -3),
        ("committed", session.time),
        ("open", open.time),
    ];
    for isolation_level in [0, 1] {
        for (name, timestamp) in queries {
            let request = requests::list_offsets(&topic.name, &[(0, timestamp)]);
            let step = format!("isolation {isolation_level}, {name}");
            session.step(&step, &request.with_isolation_level(isolation_level));
        }
    }
}

pub(crate) fn offset_fetch(session: &mut Session) {
    let (topic, group) = (session.topic("staged", 2, &[]), session.group("staging"));
    let look = |session: &mut Session, when: &str| {
        for (what, topic) in [("some", Some(&topic)), ("all", None)] {
            for stable in [false, true] {
                let request = super::commits::fetch(session.version, &group, topic);
                let step = format!("{what} offsets {when}, stable {stable}");
                session.step(&step, &request.with_require_stable(stable));
            }
        }
    };
    let mut holder = transactor(session, "x");
    holder.stage(&group, &topic.name, 1);
    look(session, "with only a staged one");
    holder.end(END_CLASSIC, true);
    look(session, "after a commit");
    holder.stage(&group, &topic.name, 2);
    look(session, "with a staged one");
    holder.end(END_V2, false);
    look(session, "after an abort");
    holder.stage(&group, &topic.name, 3);
    session
        .connection
        .commit(&commit(&group, &topic.name, &[(0, 4)]));
    holder.end(END_CLASSIC, true);
    look(session, "after a plain commit in between");
}
