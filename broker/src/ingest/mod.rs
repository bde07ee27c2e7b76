//! Decides whether a producer's batch may enter the log: Kafka's checks, then the topic's schema.

mod refusal_log;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;
use lake_schema::{TopicSchema, Validator, Violation};
use lake_wire::batch::{
    self, Batch, Compression, NO_TIMESTAMP, ProducerStamp, Record, Records, TimestampType,
};

pub(crate) use refusal_log::RefusalLog;

use crate::lake;
use crate::state::{ProducerBatch, RecordFault, Refusal, TopicSettings, TransactionVersion};
use crate::task::blocking;

/// The most that one batch's records may take once decompressed.
pub(crate) const MAX_DECOMPRESSED_BYTES: usize = 64 << 20;
/// Every core may unpack a batch of up to this size, but only so many a larger one.
const USUAL_BYTES: usize = 16 << 20;
const LARGE_TURNS: usize = 2;
/// Checking stops at this many faults in one batch.
const MAX_FAULTS: usize = 10_000;
/// Records up to this size are checked on the connection's own thread: well under a millisecond's
/// work with a schema. Larger ones would hold up other clients' heartbeats.
const INLINE_BYTES: usize = 128 << 10;
/// Without a schema, a batch costs only its CRC, its unpacking and a walk over its lengths.
const INLINE_PLAIN_BYTES: usize = 2 << 20;
/// About how much larger a compressed batch becomes.
const USUAL_EXPANSION: usize = 8;

/// What a topic asks of a batch at this moment.
#[derive(Clone)]
pub(crate) struct Rules {
    max_message_bytes: usize,
    needs_keys: bool,
    timestamp_type: TimestampType,
    timestamps: std::ops::RangeInclusive<i64>,
    now: i64,
    schema: Option<Arc<TopicSchema>>,
    quarantines: bool,
    /// Whether a record that is a new Protobuf message gives [`Refusal::NewMessage`], and no fault.
    pub(crate) asks_for_messages: bool,
}

/// A batch that may be stored, with its timestamps as consumers will see them.
#[derive(Debug)]
pub(crate) struct Admitted {
    pub(crate) bytes: Bytes,
    pub(crate) record_count: i32,
    pub(crate) max_timestamp: i64,
    pub(crate) producer: Option<ProducerStamp>,
    pub(crate) transactional: bool,
    pub(crate) compression: Compression,
    /// Whether some of its records break the schema, and so are for the table of rejects.
    pub(crate) quarantined: bool,
}

/// Bounds the memory and the cores that large batches take while they are checked.
pub(crate) struct Ingest {
    turns: tokio::sync::Semaphore,
    large_turns: tokio::sync::Semaphore,
}

impl Ingest {
    pub(crate) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            turns: tokio::sync::Semaphore::new(cores),
            large_turns: tokio::sync::Semaphore::new(LARGE_TURNS),
        }
    }

    /// Runs work that may unpack a batch of the greatest size, when its turn comes.
    pub(crate) async fn unpacking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let _turn = self.large_turns.acquire().await;
        blocking(work).await
    }

    pub(crate) async fn admit(&self, bytes: Bytes, rules: Rules) -> Result<Admitted, Refusal> {
        let inline_bytes = if rules.schema.is_some() {
            INLINE_BYTES
        } else {
            INLINE_PLAIN_BYTES
        };
        let expected_bytes = unpacked_bytes(&bytes);
        if expected_bytes <= inline_bytes {
            // A small batch must not buy much of this thread's time.
            match rules.check(&bytes, (2 * expected_bytes).max(INLINE_BYTES)) {
                Err(Refusal::TooLarge(_)) => {}
                checked => return checked,
            }
        }
        let turn = self.turns.acquire().await;
        let (usual, usual_rules) = (bytes.clone(), rules.clone());
        match blocking(move || usual_rules.check(&usual, USUAL_BYTES)).await {
            Err(Refusal::TooLarge(_)) => drop(turn),
            checked => return checked,
        }
        self.unpacking(move || rules.check(&bytes, MAX_DECOMPRESSED_BYTES))
            .await
    }
}

impl Rules {
    pub(crate) fn new(
        settings: &TopicSettings,
        schema: Option<Arc<TopicSchema>>,
        now: i64,
    ) -> Self {
        let earliest = now.saturating_sub(settings.timestamp_before_max_ms);
        Self {
            max_message_bytes: settings.max_message_bytes,
            needs_keys: settings.compacts,
            timestamp_type: settings.timestamp_type,
            timestamps: earliest..=now.saturating_add(settings.timestamp_after_max_ms),
            now,
            schema,
            quarantines: settings.quarantines,
            asks_for_messages: true,
        }
    }

    fn check(&self, bytes: &Bytes, max_bytes: usize) -> Result<Admitted, Refusal> {
        let batch = self.check_header(bytes)?;
        let mut scratch = match batch.compression()? {
            Compression::None => Vec::new(),
            _ => Vec::with_capacity(unpacked_bytes(bytes).min(INLINE_PLAIN_BYTES)),
        };
        let (latest, quarantined) = self.check_records(batch.records(&mut scratch, max_bytes)?)?;
        let max_timestamp = match self.timestamp_type {
            TimestampType::CreateTime => latest,
            TimestampType::LogAppendTime => self.now,
        };
        let mut stored = bytes.clone();
        if (batch.timestamp_type(), batch.max_timestamp()) != (self.timestamp_type, max_timestamp) {
            let mut corrected = bytes.to_vec();
            batch::set_timestamps(&mut corrected, self.timestamp_type, max_timestamp);
            stored = corrected.into();
        }
        Ok(Admitted {
            bytes: stored,
            record_count: batch.record_count(),
            max_timestamp,
            producer: batch.producer(),
            transactional: batch.is_transactional(),
            compression: batch.compression()?,
            quarantined,
        })
    }

    fn check_header<'a>(&self, bytes: &'a [u8]) -> Result<Batch<'a>, Refusal> {
        let invalid = |reason: &str| Err(Refusal::InvalidBatch(reason.into()));
        let batch = Batch::parse(bytes)?;
        if batch.bytes().len() != bytes.len() {
            return invalid("a partition takes exactly one record batch in a request");
        }
        if bytes.len() > self.max_message_bytes {
            return Err(Refusal::TooLarge(format!(
                "the batch takes {} bytes, and the topic's max.message.bytes is {}",
                bytes.len(),
                self.max_message_bytes
            )));
        }
        batch.verify_crc()?;
        if batch.base_offset() != 0 {
            return invalid("the batch's base offset must be 0");
        }
        if batch.record_count() < 1 || batch.record_count() - 1 != batch.last_offset_delta() {
            return invalid("the batch's record count disagrees with its last offset delta");
        }
        if batch.is_control() {
            return invalid("clients may not write control batches");
        }
        if batch.is_transactional() && batch.producer().is_none() {
            return invalid("a transactional batch needs a producer id");
        }
        if batch
            .producer()
            .is_some_and(|producer| producer.base_sequence < 0)
        {
            return invalid("a batch with a producer id needs a sequence number");
        }
        if (batch.timestamp_type(), self.timestamp_type)
            == (TimestampType::LogAppendTime, TimestampType::CreateTime)
        {
            let fault =
                RecordFault::new(0, "a producer may not set the timestamp type LogAppendTime");
            return Err(Refusal::InvalidTimestamps(vec![fault]));
        }
        Ok(batch)
    }

    /// Gives the greatest timestamp, and whether any record is quarantined.
    fn check_records(&self, records: Records<'_>) -> Result<(i64, bool), Refusal> {
        let mut quarantined = false;
        let mut validator = self.schema.as_deref().map(TopicSchema::validator);
        let (mut faults, mut untimely, mut latest) = (Vec::new(), false, NO_TIMESTAMP);
        for (index, record) in (0..).zip(records) {
            let mut record = record?;
            if record.offset_delta != index {
                return Err(Refusal::InvalidBatch(format!(
                    "record {index} has the wrong offset delta"
                )));
            }
            if self.timestamp_type == TimestampType::LogAppendTime {
                record.timestamp = self.now;
            }
            latest = latest.max(record.timestamp);

            if self.needs_keys && record.key.is_none() {
                faults.push(RecordFault::new(
                    index,
                    "a compacted topic needs a key on every record",
                ));
            } else if let Err(reason) = self.check_timestamp(&record) {
                untimely = true;
                faults.push(RecordFault::new(index, reason));
            } else if let Some(validator) = &mut validator {
                match self.check_fit(validator, index, &record)? {
                    Some(_) if self.quarantines => quarantined = true,
                    Some(fault) => faults.push(fault),
                    None => {}
                }
            }
            if faults.len() == MAX_FAULTS {
                break;
            }
        }
        match faults.is_empty() {
            true => Ok((latest, quarantined)),
            false if untimely => Err(Refusal::InvalidTimestamps(faults)),
            false => Err(Refusal::InvalidRecords(faults)),
        }
    }

    /// What keeps a record out of the topic's table.
    #[inline]
    fn check_fit(
        &self,
        validator: &mut Validator<'_>,
        index: i32,
        record: &Record<'_>,
    ) -> Result<Option<RecordFault>, Refusal> {
        let Err(violation) = validator.check(record.key, record.value) else {
            let reason = lake::check_metadata(record).err();
            return Ok(reason.map(|reason| RecordFault::new(index, reason)));
        };
        match violation.new_message().filter(|_| self.asks_for_messages) {
            Some(name) => Err(Refusal::NewMessage(violation.part(), name.into())),
            None => Ok(Some(RecordFault::of_violation(index, &violation))),
        }
    }

    fn check_timestamp(&self, record: &Record<'_>) -> Result<(), String> {
        if record.timestamp == NO_TIMESTAMP || self.timestamps.contains(&record.timestamp) {
            return Ok(());
        }
        Err(format!(
            "timestamp {} is outside {:?}, the range that message.timestamp.before.max.ms and \
             message.timestamp.after.max.ms allow",
            record.timestamp, self.timestamps
        ))
    }
}

impl RecordFault {
    fn new(record_index: i32, reason: impl Into<String>) -> Self {
        Self {
            record_index,
            reason: reason.into(),
            path: String::new(),
            rule: String::new(),
        }
    }

    fn of_violation(record_index: i32, violation: &Violation) -> Self {
        let (path, rule) = (violation.path().to_string(), violation.rule().to_string());
        Self {
            record_index,
            reason: violation.to_string(),
            path,
            rule,
        }
    }
}

/// A guess at the size of a batch's records, once they are unpacked.
fn unpacked_bytes(batch: &[u8]) -> usize {
    match Batch::parse(batch).and_then(|batch| batch.compression()) {
        Ok(Compression::None) | Err(_) => batch.len(),
        Ok(_) => batch.len() * USUAL_EXPANSION,
    }
}

/// Who sent a refused batch, as far as its header can be read.
pub(crate) fn producer_of(bytes: &[u8], version: TransactionVersion) -> Option<ProducerBatch> {
    let batch = Batch::parse(bytes).ok()?;
    let stamp = batch.producer().filter(|stamp| stamp.base_sequence >= 0)?;
    Some(ProducerBatch {
        stamp,
        transaction: batch.is_transactional().then_some(version),
        record_count: batch.record_count(),
    })
}
