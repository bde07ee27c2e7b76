//! Records that break their schema.

use kafka_protocol::ResponseError;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::support::records::{batch, idempotent_batch, keyed_batch};
use crate::support::requests::{self, PRODUCE};

const INVALID_RECORD: i16 = ResponseError::InvalidRecord.code();

#[test]
fn batch_with_bad_records_is_refused_whole_and_its_neighbour_is_stored() {
    let lake = with_topic(2, &[]);
    let mut connection = lake.cluster().connect();
    let mixed = [
        event(0),
        event(-1),
        event(2),
        r#"{"id": 3, "note": 7}"#.into(),
        event(4),
    ];
    let request = requests::produce(TOPIC, &[(0, batch(&mixed)), (1, batch(&[event(9)]))]);

    let answers = connection
        .call(PRODUCE, &request)
        .responses
        .remove(0)
        .partition_responses;

    assert_eq!(
        (answers[0].error_code, answers[0].base_offset),
        (INVALID_RECORD, -1)
    );
    let faults = &answers[0].record_errors;
    assert_eq!(
        Vec::from_iter(faults.iter().map(|fault| fault.batch_index)),
        [1, 3]
    );
    for (fault, field) in faults.iter().zip(["id", "note"]) {
        assert!(
            fault
                .batch_index_error_message
                .as_ref()
                .unwrap()
                .contains(field),
            "{fault:?}"
        );
    }
    assert_eq!(
        (answers[1].error_code, connection.end_offset(TOPIC, 0)),
        (0, 0)
    );
    flush(&lake);
    assert_eq!(table::ids(&lake), [9]);
    assert!(
        lake.log()
            .contains(faults[0].batch_index_error_message.as_deref().unwrap())
    );
    assert_eq!(status(&lake).refused, 2);
}

#[test]
fn idempotent_producer_of_good_and_bad_records_gets_reports_that_match_the_log() {
    for seed in 0..4 {
        let lake = with_topic(1, &[]);
        let mut random = StdRng::seed_from_u64(seed);
        // The first record is bad on even seeds: the broker then knows nothing of the producer yet.
        let is_bad = |id: i64, random: &mut StdRng| {
            if id == 1 {
                seed % 2 == 0
            } else {
                random.random_ratio(1, 25)
            }
        };
        let ids: Vec<_> = (1..=200)
            .map(|id| if is_bad(id, &mut random) { -id } else { id })
            .collect();
        let batch_size = ["1", "1", "3", "10"][seed as usize];
        let settings = [
            ("enable.idempotence", "true"),
            ("batch.num.messages", batch_size),
            ("retry.backoff.ms", "1"),
        ];

        let reports = lake
            .cluster()
            .producer(&settings)
            .send_values(TOPIC, &Vec::from_iter(ids.iter().copied().map(event)));

        let delivered: Vec<_> = ids
            .iter()
            .zip(&reports)
            .filter_map(|(id, report)| Some((report.ok()?.1, *id)))
            .collect();
        let log = lake.cluster().connect().read_all(TOPIC, 0);
        let stored = log
            .into_iter()
            .map(|record| (record.offset, record.value.unwrap()));
        assert_eq!(
            Vec::from_iter(delivered.iter().map(|(offset, id)| (*offset, event(*id)))),
            Vec::from_iter(stored),
            "seed {seed}"
        );
        if batch_size == "1" {
            assert_eq!(
                delivered.len(),
                ids.iter().filter(|id| **id > 0).count(),
                "seed {seed}"
            );
        }
        flush(&lake);
        assert_eq!(
            table::ids(&lake),
            Vec::from_iter(delivered.iter().map(|(_, id)| *id))
        );
    }
}

#[test]
fn retry_of_a_stored_batch_succeeds_under_a_schema_that_would_refuse_it() {
    let mut lake = with_topic(1, &[]);
    let sent = idempotent_batch(lake.cluster().connect().init_producer(), 0, &[event(1)]);
    lake.cluster().connect().produce(TOPIC, 0, sent.clone());
    lake.kill();
    lake.write(
        "etc/schema/events.json",
        SCHEMA.replace(r#""minimum": 0"#, r#""minimum": 100"#),
    );
    lake.start();

    let mut connection = lake.cluster().connect();
    let answer = connection.produce(TOPIC, 0, sent);
    assert_eq!((answer.error_code, answer.base_offset), (0, 0));
    assert_eq!(
        connection.produce(TOPIC, 0, batch(&[event(1)])).error_code,
        INVALID_RECORD
    );
    flush(&lake);
    assert_eq!(table::ids(&lake), [1]);
}

#[test]
fn key_is_checked_only_where_it_has_a_schema() {
    let key_schema = r#"{"type": "string", "pattern": "^CUST-"}"#;
    let lake = with_schema().schema("keyed-key.json", key_schema).started();
    let mut connection = lake.cluster().connect();
    let mut send = |topic, key| {
        connection.create_topic(topic, 1, &[]);
        connection
            .produce(topic, 0, keyed_batch(&[(Some(key), Some(&event(1)))]))
            .error_code
    };
    assert_eq!(
        [
            send(TOPIC, "{not JSON"),
            send("keyed", "CUST-1"),
            send("keyed", "other")
        ],
        [0, 0, INVALID_RECORD]
    );
}

#[test]
fn flood_of_refusals_is_logged_at_a_bounded_rate_and_stays_on_its_lines() {
    let lake = with_topic(1, &[]);
    let mut connection = lake.cluster().connect();
    for _ in 0..300 {
        connection.produce(TOPIC, 0, batch(&[r#"{"id": "\nforged \u001b[31m"}"#]));
    }
    let log = lake.log();
    assert!(
        log.lines().count() < 150 && !log.contains("\nforged") && !log.contains('\u{1b}'),
        "{log}"
    );
    assert_eq!(status(&lake).refused, 300);
}
