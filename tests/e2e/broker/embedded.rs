//! The broker as a library.

use lake_broker::{Broker, Config};
use tempfile::TempDir;

use super::*;
use crate::support::Cluster;

async fn start(folder: &TempDir) -> Broker {
    let schemas = folder.path().join("schemas");
    std::fs::create_dir_all(&schemas).unwrap();
    std::fs::write(schemas.join("events.json"), SCHEMA).unwrap();
    let config = Config::default()
        .listener_url("tcp://localhost:0")
        .storage_engine(folder.path().join("data"))
        .schema_registry(schemas)
        .data_lake(folder.path().join("lake"));
    Broker::start(config).await.unwrap()
}

async fn send(broker: &Broker, id: i64) {
    let cluster = Cluster::at(&broker.address());
    let send = move || cluster.producer(&[]).send_values(TOPIC, &[event(id)]);
    tokio::task::spawn_blocking(send).await.unwrap()[0].unwrap();
}

#[tokio::test]
async fn two_brokers_share_one_thread_and_each_can_start_again_once_shut_down() {
    let folders = [TempDir::new().unwrap(), TempDir::new().unwrap()];
    let ids = |which: usize| table::ids_in(&folders[which].path().join("lake/events"));
    let (first, second) = (start(&folders[0]).await, start(&folders[1]).await);
    send(&first, 1).await;
    send(&second, 2).await;
    first.flush().await.unwrap();
    second.shutdown().await.unwrap();
    assert_eq!([ids(0), ids(1)], [[1], [2]]);

    let second = start(&folders[1]).await;
    send(&second, 3).await;
    second.shutdown().await.unwrap();
    first.shutdown().await.unwrap();
    assert_eq!(ids(1), [2, 3]);
    assert_eq!(
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks(),
        0
    );
}
