//! Fetch. Both brokers hold the same batches, so the bytes must match too.

use kafka_protocol::messages::FetchRequest;
use lake_wire::batch::{self, BatchBuilder, Compression};

use crate::differential::session::{Session, Topic};
use crate::support::records::timed_batch;
use crate::support::requests;

fn request(topic: &Topic, positions: &[(i32, i64)]) -> FetchRequest {
    let mut request = requests::fetch(&topic.name, positions);
    request.topics[0].topic_id = topic.id;
    request
}

pub(crate) fn fetch(session: &mut Session) {
    let (version, time) = (session.version, session.time);
    let topic = session.topic("t", 4, &[]);
    for partition in [0, 0, 1, 1] {
        session
            .connection
            .produce(&topic.name, partition, timed_batch(&[time, time + 1]));
    }
    session
        .connection
        .call(2, &requests::delete_records(&topic.name, &[(1, 3)]));
    let mut zstd = BatchBuilder::new();
    zstd.push(time, None, Some(b"a"), []);
    session.connection.produce(
        &topic.name,
        3,
        zstd.finish(Compression::Zstd, None).unwrap(),
    );

    let from = |positions: &[(i32, i64)]| request(&topic, positions);
    let limited = |max_bytes| {
        let mut request = from(&[(0, 0), (1, 3)]);
        request.topics[0]
            .partitions
            .iter_mut()
            .for_each(|partition| partition.partition_max_bytes = max_bytes);
        request
    };
    for (step, request) in [
        ("from the start", from(&[(0, 0)])),
        ("from inside a batch", from(&[(0, 3)])),
        ("from the end", from(&[(0, 4)]).with_max_wait_ms(10)),
        ("past the end", from(&[(0, 5)])),
        ("negative offset", from(&[(0, -1)])),
        ("below the log start", from(&[(1, 2)])),
        ("from the log start", from(&[(1, 3)])),
        ("empty partition", from(&[(2, 0)])),
        ("zstd", from(&[(3, 0)])),
        ("unknown partitions", from(&[(0, 2), (9, 0), (-1, 0)])),
        ("unknown topic", request(&session.absent_topic(), &[(0, 0)])),
        ("no partitions", from(&[])),
        ("no topics", from(&[]).with_topics(vec![])),
        (
            "read committed",
            from(&[(0, 0), (2, 0)]).with_isolation_level(1),
        ),
        (
            "response limit 1",
            from(&[(0, 0), (1, 3)]).with_max_bytes(1),
        ),
        (
            "response limit 0",
            from(&[(0, 0), (1, 3)]).with_max_bytes(0),
        ),
        ("partition limit 1", limited(1)),
        ("partition limit 0", limited(0)),
        ("limit inside the second batch", limited(150)),
        (
            "too few bytes",
            from(&[(0, 0)]).with_min_bytes(10_000).with_max_wait_ms(10),
        ),
    ] {
        let mut response = session.connection.call(version, &request);
        let topics = response.responses.iter_mut();
        for partition in topics.flat_map(|topic| &mut topic.partitions) {
            // Kafka fills a limit with the start of the next batch, which clients throw away.
            let records = partition.records.as_mut().unwrap();
            let whole = batch::batches(records).map_while(Result::ok);
            records.truncate(whole.map(|batch| batch.bytes().len()).sum());
        }
        session.record(step, &response);
    }
    super::isolation::fetch(session);
    if version >= 7 {
        session.step("new session", &from(&[(0, 4)]).with_session_epoch(0));
        session.step(
            "unknown session",
            &from(&[(0, 4)])
                .with_session_id(12_345)
                .with_session_epoch(1),
        );
    }
    for (step, since, current, last_fetched) in [
        ("current leader epoch", 9, 0, -1),
        ("future leader epoch", 9, 5, -1),
        ("last fetched epoch", 12, 0, 0),
    ] {
        if version >= since {
            let mut request = from(&[(0, 4)]);
            let partition = &mut request.topics[0].partitions[0];
            (partition.current_leader_epoch, partition.last_fetched_epoch) =
                (current, last_fetched);
            session.step(step, &request);
        }
    }
}
