//! The connection itself: version negotiation, and the habits of particular clients.

use kafka_protocol::ResponseError::UnsupportedVersion;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, MetadataRequest, MetadataResponse,
};

use crate::support::{Cluster, Connection, records, requests, text};

/// Where a request frame holds its API key and its version.
const API_KEY: std::ops::Range<usize> = 4..6;
const VERSION: std::ops::Range<usize> = 6..8;

fn api_versions() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(text("e2e"))
        .with_client_software_version(text("1"))
}

fn assert_serves(connection: &mut Connection) {
    assert_eq!(connection.call(3, &api_versions()).error_code, 0);
}

#[test]
fn api_versions_from_the_future_gets_a_version_0_answer_with_our_range() {
    let cluster = Cluster::start();
    let mut connection = cluster.connect();
    let mut frame = connection.frame(3, &api_versions());
    frame[VERSION].copy_from_slice(&99_i16.to_be_bytes());
    connection.send_frame(&frame);

    let response: ApiVersionsResponse = connection.receive(0);
    assert_eq!(response.error_code, UnsupportedVersion.code());
    let range = response
        .api_keys
        .iter()
        .find(|api| api.api_key == ApiKey::ApiVersions as i16);
    assert!(range.is_some_and(|range| range.min_version == 0 && range.max_version >= 3));
    assert_serves(&mut connection);
}

/// Older librdkafka compresses only if Produce 0 is advertised (KAFKA-18659).
#[test]
fn produce_0_to_2_are_advertised_but_refused() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let apis = cluster.connect().call(3, &api_versions()).api_keys;
    let produce = apis
        .iter()
        .find(|api| api.api_key == ApiKey::Produce as i16);
    assert_eq!(produce.unwrap().min_version, 0);

    for version in 0..=2_i16 {
        let mut connection = cluster.connect();
        let mut frame = connection.frame(
            3,
            &requests::produce(&topic, &[(0, records::batch(&["a"]))]),
        );
        frame[VERSION].copy_from_slice(&version.to_be_bytes());
        connection.send_frame(&frame);
        assert!(connection.is_closed());
    }
    assert_eq!(cluster.connect().end_offset(&topic, 0), 0);
}

/// kafka-python 2.0.2 probes a broker this way.
#[test]
fn api_versions_0_and_metadata_0_sent_together_are_both_answered() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let mut connection = cluster.connect();
    connection.send(0, &ApiVersionsRequest::default());
    connection.send(0, &MetadataRequest::default().with_topics(Some(vec![])));

    assert_eq!(connection.receive::<ApiVersionsResponse>(0).error_code, 0);
    let all_topics = connection.receive::<MetadataResponse>(0).topics;
    assert!(
        all_topics
            .iter()
            .any(|listed| listed.name == Some(text(&topic)))
    );
}

/// Sarama can be set to skip ApiVersions.
#[test]
fn a_client_need_not_ask_for_versions() {
    let cluster = Cluster::start();
    let topic = cluster.topic(1);
    let response = cluster.connect().call(
        3,
        &requests::produce(&topic, &[(0, records::batch(&["a"]))]),
    );
    assert_eq!(response.responses[0].partition_responses[0].error_code, 0);
}

#[test]
fn a_request_may_arrive_one_byte_at_a_time() {
    let cluster = Cluster::start();
    let mut connection = cluster.connect();
    let frame = connection.frame(3, &api_versions());
    let (last, start) = frame.split_last().unwrap();
    start.iter().for_each(|&byte| connection.write(&[byte]));
    connection.send_frame(&[*last]);
    assert_eq!(connection.receive::<ApiVersionsResponse>(3).error_code, 0);
}

#[test]
fn a_malformed_request_closes_its_connection_and_no_other() {
    let cluster = Cluster::start();
    let mut bystander = cluster.connect();
    let valid = bystander
        .frame(1, &requests::metadata(&["orders"]))
        .to_vec();
    let with = |range: std::ops::Range<usize>, bytes: &[u8]| {
        [&valid[..range.start], bytes, &valid[range.end..]].concat()
    };
    let topic_count = valid.len() - 12..valid.len() - 8;
    let cases = [
        ("a negative length", vec![0xff; 4]),
        ("a length of 2 GB", vec![0x7f, 0xff, 0xff, 0xff]),
        ("an empty frame", vec![0; 4]),
        ("half a header", vec![0, 0, 0, 3, 0, 3, 0]),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
        ("an unknown API", with(API_KEY, &999_i16.to_be_bytes())),
        ("an unknown version", with(VERSION, &99_i16.to_be_bytes())),
        (
            "more topics than bytes",
            with(topic_count, &i32::MAX.to_be_bytes()),
        ),
    ];
    for (case, bytes) in cases {
        let mut connection = cluster.connect();
        connection.write(&bytes);
        assert!(connection.is_closed(), "{case}");
        assert_serves(&mut bystander);
    }
}
