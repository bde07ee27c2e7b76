//! What the broker says when it starts, and when it will not.

use super::*;

#[track_caller]
fn assert_refuses(mut lake: Lake, named: &[&str]) {
    assert_eq!(lake.try_start().unwrap_err().code(), Some(1));
    let log = lake.log();
    assert!(named.iter().all(|word| log.contains(word)), "{log}");
}

#[test]
fn banner_names_each_schema_and_a_query_and_the_log_names_strays() {
    let lake = with_schema().schema("events.json.bak", "").started();
    lake.cluster().create_topic("event", 1, &[]);
    let (banner, log) = (lake.banner(), lake.log());
    assert!(
        banner.contains("events.json")
            && banner.contains("lake/events/*/*.parquet', union_by_name"),
        "{banner}"
    );
    assert!(
        log.contains("events.json.bak") && log.contains("close to events.json"),
        "{log}"
    );
}

#[test]
fn env_file_written_for_tansu_works() {
    let mut lake = Lake::new();
    lake.write(".env", "\u{feff}NAME=tansu\r\nSTORAGE_ENGINE=\"memory://${NAME}/\"\r\n\r\nKAFKA_NUM_PARTITIONS=3\r\n");
    lake.start();
    let metadata = lake
        .cluster()
        .connect()
        .call(12, &crate::support::requests::metadata(&["new"]));
    assert_eq!(metadata.topics[0].partitions.len(), 3);
    assert!(!lake.path("data").exists());
}

#[test]
fn second_broker_on_one_local_disk_folder_is_refused() {
    let first = Lake::new().started();
    assert_refuses(
        Lake::new().flag("--storage-engine", first.path("data").to_str().unwrap()),
        &["another broker"],
    );
}

#[test]
fn wrong_settings_are_named() {
    assert_refuses(
        Lake::new().flag("--storage-engine", "sqlite://tansu.db"),
        &["--storage-engine", "file://"],
    );
    assert_refuses(
        Lake::new().flag("--schema-registry", "missing"),
        &["--schema-registry", "missing"],
    );
    assert_refuses(
        Lake::new().flag("--default-partitions", "0"),
        &["--default-partitions"],
    );
    assert_refuses(
        Lake::new().schema("events.json", "{\n\"type\": }"),
        &["events.json", "2"],
    );
    let lake = Lake::new();
    lake.write("lake", "the binary");
    assert_refuses(lake, &["is a file", "--data-lake"]);
}

#[test]
fn listener_beyond_loopback_needs_consent() {
    let output = Lake::new()
        .command()
        .args(["broker", "--listener-url", "tcp://0.0.0.0:0"])
        .output()
        .unwrap();
    assert!(
        !output.status.success()
            && String::from_utf8_lossy(&output.stderr).contains("--allow-anonymous")
    );
}

#[test]
fn taken_http_port_stops_the_start_unless_it_is_the_default() {
    // If this fails, something else holds the port, which serves as well.
    let _default = std::net::TcpListener::bind("127.0.0.1:8081");
    let lake = Lake::new()
        .env("HTTP_LISTENER_URL", "tcp://localhost:8081")
        .started();
    assert!(lake.log().contains("without its HTTP port") && !lake.banner().contains("http://"));

    let mut second = Lake::new().flag("--http-listener-url", lake.address());
    assert!(second.try_start().is_err());
    assert!(second.log().contains("choose another --http-listener-url"));
}
