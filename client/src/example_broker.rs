// Included by the documentation's examples, and no part of the crate.

/// Runs `example` with a client of a new broker.
fn with_broker(
    example: impl AsyncFnOnce(lake_client::Client) -> Result<(), Box<dyn std::error::Error>>,
) {
    let folder = tempfile::tempdir().unwrap();
    let config = lake_broker::Config::default()
        .listener_url("tcp://127.0.0.1:0")
        .storage_engine("memory://")
        .data_lake(folder.path());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let broker = lake_broker::Broker::start(config).await.unwrap();
        let client = lake_client::Client::connect(&broker.address()).await;
        example(client.unwrap()).await.unwrap();
        broker.shutdown().await.unwrap();
    });
}
