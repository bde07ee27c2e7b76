//! A broker inside this process: start it, produce, flush, read the Parquet, shut it down.
//!
//! Run it with `cargo run -p lake-broker --example embedded`.

use std::error::Error;
use std::fs::{self, File};

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use lake_broker::{Broker, Config};
use lake_client::{Client, NewRecord, Producer, ProducerConfig};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

const SCHEMA: &str = r#"{
    "type": "object",
    "properties": {"city": {"type": "string"}, "celsius": {"type": "number"}},
    "required": ["city", "celsius"]
}"#;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let (schemas, lake) = (folder.path().join("schema"), folder.path().join("lake"));
    fs::create_dir(&schemas)?;
    fs::write(schemas.join("weather.json"), SCHEMA)?;

    let config = Config::default()
        .listener_url("tcp://127.0.0.1:0")
        .storage_engine("memory://")
        .schema_registry(&schemas)
        .data_lake(&lake);
    let broker = Broker::start(config).await?;

    // Any Kafka client will do. This one is lake's own.
    let client = Client::connect(&broker.address()).await?;
    let mut producer = Producer::new(&client, "weather", ProducerConfig::default()).await?;
    producer
        .send(NewRecord::new(r#"{"city": "Oslo", "celsius": -3.5}"#))
        .await?;
    producer
        .send(NewRecord::new(r#"{"city": "Lima", "celsius": 24}"#))
        .await?;
    producer.flush().await?;
    broker.flush().await?;

    let mut temperatures = Vec::<f64>::new();
    for file in fs::read_dir(lake.join("weather/000000"))? {
        for rows in ParquetRecordBatchReaderBuilder::try_new(File::open(file?.path())?)?.build()? {
            temperatures.extend(rows?["celsius"].as_primitive::<Float64Type>().values());
        }
    }
    println!("the lake holds {temperatures:?}");
    assert_eq!(temperatures, [-3.5, 24.0]);

    broker.shutdown().await?;
    Ok(())
}

#[test]
fn example_runs() {
    main().unwrap();
}
