use lake_wire::batch::{BatchBuilder, Header};

use super::*;
use crate::state::Configs;
use crate::state::tests::id_schema;

const NOW: i64 = 1_000_000;

fn rules(configs: &[(&str, &str)]) -> Rules {
    let configs: Configs = configs
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect();
    let schema = TopicSchema::compile(&id_schema().source).unwrap();
    Rules::new(&configs.into(), Some(schema.into()), NOW)
}

fn batch(values: &[&str], compression: Compression) -> Bytes {
    let mut builder = BatchBuilder::new();
    values
        .iter()
        .for_each(|value| builder.push(5, None, Some(value.as_bytes()), []));
    builder.finish(compression, None).unwrap()
}

async fn admit(bytes: Bytes, rules: Rules) -> Result<Admitted, Refusal> {
    Ingest::new().admit(bytes, rules).await
}

#[tokio::test]
async fn each_invalid_record_is_named_under_every_codec() {
    for codec in Compression::ALL {
        let values = [r#"{"id": 1}"#, r#"{"id": "x"}"#, "{}", "not JSON"];
        let Err(Refusal::InvalidRecords(faults)) = admit(batch(&values, codec), rules(&[])).await
        else {
            panic!("{codec} let the batch in");
        };
        assert_eq!(
            faults
                .iter()
                .map(|fault| fault.record_index)
                .collect::<Vec<_>>(),
            [1, 3]
        );
        assert!(faults[0].path.contains("id"), "{faults:?}");
    }
}

#[tokio::test]
async fn small_batch_that_unpacks_large_is_admitted_up_to_the_limit() {
    let padded = |size: usize| batch(&[&format!("{{}}{}", " ".repeat(size))], Compression::Zstd);
    admit(padded(4 * INLINE_BYTES), rules(&[])).await.unwrap();
    assert!(matches!(
        admit(padded(MAX_DECOMPRESSED_BYTES), rules(&[])).await,
        Err(Refusal::TooLarge(_))
    ));
}

#[tokio::test]
async fn log_append_time_is_written_into_the_batch_and_its_crc() {
    let rules = rules(&[("message.timestamp.type", "LogAppendTime")]);
    let admitted = admit(batch(&["{}"], Compression::Lz4), rules)
        .await
        .unwrap();
    let stored = Batch::parse(&admitted.bytes).unwrap();
    stored.verify_crc().unwrap();
    assert_eq!(
        (stored.timestamp_type(), stored.max_timestamp()),
        (TimestampType::LogAppendTime, NOW)
    );
}

#[tokio::test]
async fn metadata_that_no_column_can_hold_is_refused() {
    for (timestamp, key) in [(5, &b"\xff"[..]), (i64::MIN / 2, b"fine")] {
        let mut builder = BatchBuilder::new();
        builder.push(timestamp, None, Some(b"{}"), [Header { key, value: None }]);
        let refused = admit(builder.finish(Compression::None, None).unwrap(), rules(&[])).await;
        assert!(
            matches!(refused, Err(Refusal::InvalidRecords(_))),
            "{refused:?}"
        );
    }
}
