//! Looking offsets up, and moving the log start.

use kafka_protocol::messages::OffsetForLeaderEpochRequest;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};

use crate::differential::session::Session;
use crate::support::records::timed_batch;
use crate::support::{requests, text};

/// Partition 0 has five records, 1 has the same less the first two, 2 is empty and 3 was emptied.
fn filled_topic(session: &mut Session) -> String {
    let topic = session.topic("t", 4, &[]).name;
    for partition in [0, 1, 3] {
        for times in [&[10, 40, 20][..], &[30, 40]] {
            let times = Vec::from_iter(times.iter().map(|time| session.time + time));
            session
                .connection
                .produce(&topic, partition, timed_batch(&times));
        }
    }
    session
        .connection
        .call(2, &requests::delete_records(&topic, &[(1, 2), (3, 5)]));
    topic
}

pub(crate) fn list_offsets(session: &mut Session) {
    let topic = filled_topic(session);
    let of_all = |timestamp| {
        requests::list_offsets(
            &topic,
            &[0, 1, 2, 3].map(|partition| (partition, timestamp)),
        )
    };
    for special in -7..=0 {
        session.step(&format!("timestamp {special}"), &of_all(special));
    }
    for later in [10, 11, 40, 41] {
        session.step(&format!("{later} ms in"), &of_all(session.time + later));
    }
    session.step(
        "unknown partitions",
        &requests::list_offsets(&topic, &[(9, -1), (-1, -1)]),
    );
    session.step(
        "partition twice",
        &requests::list_offsets(&topic, &[(0, -1), (0, -2), (1, -1)]),
    );
    session.step(
        "unknown topic",
        &requests::list_offsets(&session.name("absent"), &[(0, -1)]),
    );
    if session.version >= 2 {
        session.step("read committed", &of_all(-1).with_isolation_level(1));
        super::isolation::list_offsets(session);
    }
    if session.version >= 4 {
        let mut request = of_all(-1);
        request.topics[0].partitions[0].current_leader_epoch = 0;
        request.topics[0].partitions[1].current_leader_epoch = 5;
        session.step("leader epochs", &request);
    }
}

pub(crate) fn offset_for_leader_epoch(session: &mut Session) {
    let topic = filled_topic(session);
    let request = |topic: &str, current, asked| {
        let partitions = [0, 1, 2, 3, 9].map(|partition| {
            OffsetForLeaderPartition::default()
                .with_partition(partition)
                .with_current_leader_epoch(current)
                .with_leader_epoch(asked)
        });
        let topic = OffsetForLeaderTopic::default()
            .with_topic(text(topic))
            .with_partitions(partitions.into());
        OffsetForLeaderEpochRequest::default()
            .with_replica_id((-1).into())
            .with_topics(vec![topic])
    };
    for (current, asked) in [(-1, 0), (0, 0), (0, -1), (0, 5), (5, 0)] {
        session.step(
            &format!("epoch {asked} as of {current}"),
            &request(&topic, current, asked),
        );
    }
    session.step("unknown topic", &request(&session.name("absent"), -1, 0));
}

pub(crate) fn delete_records(session: &mut Session) {
    let topic = filled_topic(session);
    let compacted = session
        .topic("compacted", 1, &[("cleanup.policy", "compact")])
        .name;
    for (step, topic, positions) in [
        ("inside a batch", &topic, &[(0, 1)][..]),
        ("backwards", &topic, &[(1, 1)]),
        ("past the end", &topic, &[(0, 6), (2, 1)]),
        ("negative", &topic, &[(0, -2)]),
        ("everything", &topic, &[(1, -1), (2, -1)]),
        ("unknown partition", &topic, &[(9, 0)]),
        ("unknown topic", &session.name("absent"), &[(0, 0)]),
        ("compacted topic", &compacted, &[(0, 0)]),
    ] {
        session.step(step, &requests::delete_records(topic, positions));
    }
    session.step_at(
        "result",
        7,
        &requests::list_offsets(&topic, &[(0, -2), (1, -2), (2, -2)]),
    );
}
