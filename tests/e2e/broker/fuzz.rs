//! Seeded noise for the parsers. `LAKE_TEST_FUZZ=100` runs a hundred times as much.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use lake_schema::{RowBuilder, SchemaFolder, TopicSchema};
use lake_wire::batch::{Compression, HEADER_BYTES};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::support::{PATIENCE, groups, records, requests, transactions};

/// Lengths, counts and varints go wrong at these.
const EDGES: [u8; 10] = [0, 0, 0, 1, 1, 2, 0x7f, 0x80, 0xfe, 0xff];

fn rounds(quick: usize) -> std::ops::Range<usize> {
    0..quick * std::env::var("LAKE_TEST_FUZZ").map_or(1, |times| times.parse().unwrap())
}

/// Changes, repeats or cuts a few places.
fn mutate(random: &mut StdRng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..=bytes.len());
        let span = at..bytes.len().min(at + random.random_range(1..9));
        let with = match random.random_range(0..6) {
            0 => Vec::new(),
            1 => bytes[span.clone()].repeat(2),
            2 => Vec::from_iter(span.clone().map(|_| *bytes.choose(random).unwrap())),
            3 => Vec::from_iter(span.clone().map(|_| random.random::<u8>())),
            _ => vec![*EDGES.choose(random).unwrap(); span.len()],
        };
        bytes.splice(span, with);
    }
    bytes
}

#[test]
fn no_request_makes_a_broker_on_local_disk_panic_or_store_damage() {
    let mut lake = with_topic(2, &[]);
    let (mut random, mut connection) = (StdRng::seed_from_u64(1), lake.cluster().connect());
    let batch = records::batch(&[event(1)]);
    let samples = [
        connection.frame(3, &requests::produce(TOPIC, &[(0, batch.clone())])),
        connection.frame(12, &requests::produce(TOPIC, &[(1, batch)])),
        connection.frame(12, &requests::fetch(TOPIC, &[(0, 0), (1, 1)])),
        connection.frame(7, &requests::list_offsets(TOPIC, &[(0, 5)])),
        connection.frame(12, &requests::metadata(&[TOPIC])),
        connection.frame(2, &requests::delete_records(TOPIC, &[(1, 1)])),
        connection.frame(4, &requests::describe_configs(TOPIC, &["retention.ms"])),
        connection.frame(
            1,
            &requests::alter_configs(TOPIC, &[(0, "segment.ms", "1000")]),
        ),
        connection.frame(9, &groups::commit("group", TOPIC, &[(0, 1)])),
        connection.frame(5, &groups::join("group", "", TOPIC)),
        connection.frame(4, &transactions::init("ana")),
        connection.frame(
            0,
            &ControlRequest::Schema {
                topic: TOPIC.into(),
            },
        ),
    ];
    let mut apis = connection.call(0, &ApiVersionsRequest::default()).api_keys;
    // Noise that made many partitions would only be slow.
    apis.retain(|api| api.api_key != ApiKey::CreateTopics as i16);
    for round in rounds(3000) {
        let request = if round % 2 == 0 {
            let sample = &samples.choose(&mut random).unwrap()[4..];
            [&sample[..4], &mutate(&mut random, &sample[4..])].concat()
        } else {
            let api = apis.choose(&mut random).unwrap();
            let version = random.random_range(api.min_version..=api.max_version);
            let header = [api.api_key, version, 0, 0, 0]
                .map(i16::to_be_bytes)
                .concat();
            let noise = (0..200).map(|_| EDGES[random.random_range(0..6)]);
            header.into_iter().chain(noise).collect()
        };
        let mut socket = TcpStream::connect(lake.address()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let length = (request.len() as u32).to_be_bytes();
        socket.write_all(&[&length[..], &request].concat()).unwrap();
        // A request that waits is given up a second after this, so only some are read to the end.
        let _ = socket.shutdown(Shutdown::Write);
        if round % 50 == 0 {
            let _ = socket.read_to_end(&mut Vec::new());
        }
    }
    for _ in rounds(1500) {
        let codec = *Compression::ALL.choose(&mut random).unwrap();
        let values = [
            event(1),
            r#"{"id": 2, "note": "\u00e9", "more": [1.5e3, null]}"#.into(),
        ];
        let sound = records::builder(&values).finish(codec, None).unwrap();
        let records = mutate(&mut random, &sound[HEADER_BYTES..]);
        let mut batch = [&sound[..HEADER_BYTES], &records].concat();
        let length = batch.len() as u32 - 12;
        batch[8..12].copy_from_slice(&length.to_be_bytes());
        connection.produce(TOPIC, 0, records::altered(&batch, 0, &[]));
    }
    flush(&lake);
    match control(&lake, ControlRequest::Verify { topic: None }) {
        ControlResponse::Verified(report) => {
            assert!(report.problems.is_empty() && report.rows > 0, "{report:?}");
        }
        other => panic!("{other:?}"),
    }
    assert_eq!(status(&lake).lake.unwrap().rejected, 0);
    assert!(lake.terminate().success());
}

#[test]
fn no_schema_file_on_local_disk_makes_a_parser_panic_or_accepts_what_cannot_land() {
    let mut random = StdRng::seed_from_u64(1);
    let names = [
        "orders.json",
        "person.json",
        "observation.avsc",
        "taxi.proto",
    ];
    let mut loaded = 0;
    for round in rounds(1200) {
        let name = names[round % names.len()];
        let text = std::fs::read(format!("{}/etc/schema/{name}", env!("CARGO_MANIFEST_DIR")));
        let files = [(name.to_owned(), mutate(&mut random, &text.unwrap()))];
        let Ok(folder) = SchemaFolder::new(files.into()) else {
            continue;
        };
        let source = folder.schema_for(&folder.topics()[0], |_| true).unwrap();
        let schema = TopicSchema::compile(&source.unwrap()).unwrap();
        let mut rows = RowBuilder::new(schema.columns());
        for sample in [&br#"{"a": [1, "b"]}"#[..], &[8, 1, 16, 2], &[2; 40]].repeat(10) {
            let value = mutate(&mut random, sample);
            if schema.validator().check(None, Some(&value)).is_ok() {
                rows.append(&schema, None, Some(&value)).unwrap();
            }
        }
        loaded += 1;
    }
    assert!(loaded > 0);
}
