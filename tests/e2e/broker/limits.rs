//! Overload: the broker pushes back, goes on serving others, and stays within its memory.
//!
//! These say nothing of the storage engine, so they run on the local disk alone.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use kafka_protocol::ResponseError::MessageTooLarge;
use kafka_protocol::messages::{ApiVersionsRequest, FetchResponse, ProduceResponse};
use lake_wire::batch::Compression;
use rustix::process::{Resource, getrlimit, setrlimit};

use super::*;
use crate::support::records::{self, position};
use crate::support::requests::{self, FETCH, PRODUCE};
use crate::support::{Connection, wait_until};

/// Half of what the manual tells users to allow, since each test strains only some of the budgets.
const BUDGET_MEBIBYTES: u64 = 512;

#[track_caller]
fn assert_peak_memory(lake: &Lake, max_mebibytes: u64) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", lake.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM"));
    let kibibytes: u64 = line
        .unwrap()
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse()
        .unwrap();
    println!("peak memory: {} MiB", kibibytes >> 10);
    assert!(kibibytes >> 10 <= max_mebibytes, "{kibibytes} KiB");
}

fn connect(lake: &Lake, count: usize) -> Vec<Connection> {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
    (0..count).map(|_| lake.cluster().connect()).collect()
}

fn large_batch() -> bytes::Bytes {
    records::batch(&[vec![7; 1_000_000]])
}

#[test]
fn five_thousand_connections_are_served_on_local_disk_and_one_past_the_limit_is_closed() {
    let lake = Lake::new().flag("--max-connections", "5000").started();
    let mut connections = connect(&lake, 5000);
    assert_eq!(connections[0].create_topic("t", 1, &[]).error_code, 0);
    let request = requests::produce("t", &[(0, records::batch(&[vec![7; 20_000]]))]);
    connections
        .iter_mut()
        .for_each(|each| each.send(PRODUCE, &request));
    for connection in &mut connections {
        let response: ProduceResponse = connection.receive(PRODUCE);
        assert_eq!(response.responses[0].partition_responses[0].error_code, 0);
    }
    assert!(lake.cluster().connect().is_closed());
    wait_until("the warning", || lake.log().contains("5000 are open"));
    connections.pop();
    wait_until("a free place", || {
        lake.metric(r#"connections{port="kafka"}"#) < 5000.0
    });
    assert_eq!(lake.cluster().connect().end_offset("t", 0), 5000);
    assert_peak_memory(&lake, BUDGET_MEBIBYTES);
}

#[test]
fn ten_thousand_partitions_are_written_and_read_on_local_disk_through_a_restart() {
    let mut lake = Lake::new().started();
    let mut connection = lake.cluster().connect();
    assert_eq!(connection.create_topic("t", 10_000, &[]).error_code, 0);
    let batch = |index: i32| (index, records::batch(&[index.to_string()]));
    let request = requests::produce("t", &Vec::from_iter((0..10_000).map(batch)));
    connection.call(PRODUCE, &request);
    assert_peak_memory(&lake, 200);
    assert!(lake.terminate().success());
    lake.start();
    let request = requests::fetch("t", &Vec::from_iter((0..10_000).map(|index| (index, 0))));
    let mut response = lake.cluster().connect().call(FETCH, &request);
    let partitions = response.responses.remove(0).partitions;
    assert_eq!(partitions.len(), 10_000);
    for partition in partitions {
        let read = records::decode(0, &partition.records.unwrap());
        assert_eq!(
            records::values(&read),
            [partition.partition_index.to_string()]
        );
    }
    assert_peak_memory(&lake, 200);
}

#[test]
fn readers_that_never_read_hold_up_neither_producers_nor_readers_of_the_local_disk() {
    let lake = Lake::new().started();
    lake.cluster().create_topic("t", 1, &[]);
    let (mut honest, batch) = (lake.cluster().connect(), large_batch());
    (0..16).for_each(|_| drop(honest.produce("t", 0, batch.clone())));
    let mut everything = requests::fetch("t", &[(0, 0)]);
    everything.topics[0].partitions[0].partition_max_bytes = i32::MAX;

    // Their first replies alone would take 800 MB. Ten are more than a socket holds.
    let mut idlers = connect(&lake, 50);
    for idler in &mut idlers {
        (0..10).for_each(|_| idler.send(FETCH, &everything));
    }
    wait_until("memory to run short", || {
        lake.metric(r#"connections_waiting{direction="out"}"#) > 0.0
    });
    assert_eq!(honest.produce("t", 0, batch).base_offset, 16);
    let response: FetchResponse = honest.call(FETCH, &everything);
    assert!(
        response.responses[0].partitions[0]
            .records
            .as_ref()
            .unwrap()
            .len()
            > 1_000_000
    );
    wait_until("an idler to be cut off", || {
        lake.metric("connections_stalled_total") > 0.0
    });
    assert_peak_memory(&lake, BUDGET_MEBIBYTES);
}

#[test]
fn senders_that_never_finish_are_pushed_back_and_then_cut_off_on_local_disk() {
    let lake = Lake::new().started();
    lake.cluster().create_topic("t", 1, &[]);
    // Ten Produce requests of 60 MB, each sent but for its last byte.
    let unfinished = [&60_000_001_u32.to_be_bytes()[..], &vec![0; 60_000_000]].concat();
    std::thread::scope(|scope| {
        let send = || {
            let mut socket = TcpStream::connect(lake.address()).unwrap();
            socket
                .set_write_timeout(Some(Duration::from_millis(1500)))
                .unwrap();
            (socket.write_all(&unfinished).is_ok(), socket)
        };
        let senders = Vec::from_iter((0..10).map(|_| scope.spawn(send)));
        let mut senders = Vec::from_iter(senders.into_iter().map(|it| it.join().unwrap()));
        assert!(senders.iter().any(|(was_read, _)| !was_read));
        let mut honest = lake.cluster().connect();
        assert_eq!(honest.append("t", 0, &["small"]), 0);
        wait_until("a stalled sender to be cut off", || {
            lake.log().contains("it stalled on a large request")
        });
        senders.clear();
        assert_eq!(honest.produce("t", 0, large_batch()).base_offset, 1);
    });
    assert_peak_memory(&lake, BUDGET_MEBIBYTES);
}

#[test]
fn batches_that_unpack_to_600_mb_are_refused_on_local_disk() {
    let lake = Lake::new().started();
    lake.cluster().create_topic("t", 1, &[]);
    // A zstd frame with a window of 128 MiB, of blocks that each repeat a byte 128 Ki times.
    let mut frame = vec![0x28, 0xb5, 0x2f, 0xfd, 0, 17 << 3];
    (0..4800).for_each(|block| frame.extend([2 | u8::from(block == 4799), 0, 16, 0]));
    let mut bomb = records::batch(&["a"])[..lake_wire::batch::HEADER_BYTES].to_vec();
    bomb.extend(frame);
    let length = bomb.len() as u32 - 12;
    bomb[8..12].copy_from_slice(&length.to_be_bytes());
    let bomb = records::altered(&bomb, position::FLAGS, &[Compression::Zstd as u8]);
    assert!(bomb.len() < 1 << 20);

    let mut connections = connect(&lake, 6);
    let request = requests::produce("t", &[(0, bomb)]);
    connections
        .iter_mut()
        .for_each(|each| each.send(PRODUCE, &request));
    let mut honest = lake.cluster().connect();
    assert_eq!(honest.call(0, &ApiVersionsRequest::default()).error_code, 0);
    for connection in &mut connections {
        let mut response: ProduceResponse = connection.receive(PRODUCE);
        let answer = response.responses[0].partition_responses.remove(0);
        assert_eq!(answer.error_code, MessageTooLarge.code(), "{answer:?}");
    }
    assert_eq!(honest.append("t", 0, &["sound"]), 0);
    assert_peak_memory(&lake, 768);
}

#[test]
fn backlog_on_local_disk_takes_no_memory_while_the_lake_is_down() {
    let lake = with_topic(1, &[]);
    lake.write("lake/events", "keeps the lake down");
    let batch = records::batch(&[event(1)]);
    let mut connection = lake.cluster().connect();
    assert_eq!(connection.produce(TOPIC, 0, batch).error_code, 0);
    // A key is not parsed, so it is the quickest way for a debug build to store many bytes.
    let batch = records::keyed_batch(&[(Some(&"k".repeat(1_000_000)), Some(&event(2)))]);
    for _ in 0..300 {
        assert_eq!(connection.produce(TOPIC, 0, batch.clone()).error_code, 0);
    }
    assert_eq!(status(&lake).lake.unwrap().lag, 301);
    assert_peak_memory(&lake, 200);
}
