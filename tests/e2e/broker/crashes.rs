//! `kill -9`, at the worst moments.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kafka_protocol::messages::ProduceResponse;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::table::{self, ids};
use super::*;
use crate::support::records::idempotent_batch;
use crate::support::requests::{self, PRODUCE};

#[test]
fn five_batches_sent_again_after_a_kill_keep_their_offsets() {
    let mut lake = with_topic(1, &[]);
    let producer = lake.cluster().connect().init_producer();
    let requests = Vec::from_iter((0..5).map(|id| {
        requests::produce(
            TOPIC,
            &[(0, idempotent_batch(producer, id, &[event(id.into())]))],
        )
    }));
    let mut connection = lake.cluster().connect();
    requests
        .iter()
        .for_each(|request| connection.send(PRODUCE, request));
    connection.receive::<ProduceResponse>(PRODUCE);
    lake.kill();
    lake.start();

    let mut connection = lake.cluster().connect();
    for (offset, request) in (0..).zip(&requests) {
        let answer = &connection.call(PRODUCE, request).responses[0].partition_responses[0];
        assert_eq!((answer.error_code, answer.base_offset), (0, offset));
    }
    flush(&lake);
    assert_eq!(ids(&lake), [0, 1, 2, 3, 4]);
}

#[test]
fn file_that_the_local_disk_journal_missed_in_a_kill_is_not_written_again() {
    let mut lake = with_topic(1, &[]);
    lake.write("lake/events", "keeps the lake down");
    append(&lake, [1, 2]);
    lake.kill();
    fs::remove_file(lake.path("lake/events")).unwrap();
    let before: Vec<_> = table::files(&lake.path("data"))
        .into_iter()
        .map(|path| (fs::read(&path).unwrap(), path))
        .collect();
    lake.start();
    flush(&lake);
    lake.kill();
    // The file is in the lake, and the journal is as if it had never heard of that.
    before
        .iter()
        .for_each(|(bytes, path)| fs::write(path, bytes).unwrap());

    lake.start();
    append(&lake, [3]);
    flush(&lake);
    assert_eq!(
        (ids(&lake), status(&lake).lake.unwrap().rows),
        (vec![1, 2, 3], 3)
    );
}

#[test]
fn each_record_is_in_the_log_and_the_lake_once_through_repeated_kills() {
    let mut lake = with_schema().flag("--lake-flush-interval", "1ms").started();
    let cluster = lake.cluster();
    cluster.create_topic(TOPIC, 3, &[]);
    let done = AtomicBool::new(false);

    let sent = std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let settings = [
                ("enable.idempotence", "true"),
                ("batch.num.messages", "7"),
                ("retry.backoff.ms", "5"),
                ("linger.ms", "0"),
            ];
            let producer = cluster.producer(&settings);
            let mut sent = 0;
            while !done.load(Ordering::Relaxed) {
                let reports =
                    producer.send_values(TOPIC, &Vec::from_iter((sent..sent + 200).map(event)));
                assert!(reports.iter().all(Result::is_ok), "{reports:?}");
                sent += 200;
            }
            sent
        });
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..12 {
            std::thread::sleep(Duration::from_millis(random.random_range(100..400)));
            lake.kill();
            lake.start();
        }
        done.store(true, Ordering::Relaxed);
        sender.join().unwrap()
    });

    flush(&lake);
    assert_eq!(status(&lake).records, sent);
    assert_eq!(ids(&lake), Vec::from_iter(0..sent));
}
