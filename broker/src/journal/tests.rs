use lake_wire::batch::{BatchBuilder, Compression, ProducerStamp, set_transactional};
use tokio::task::JoinHandle;

use super::*;
use crate::state::tests::{PARTITION, TOPIC, create_topic};
use crate::state::{Append, PartitionId, SchemaVersion, TransactionVersion};
use crate::storage::{FaultyStorage, FileName, LogFile};

/// A record as the tests see it: its offset, key and value.
pub(crate) type Row = (i64, String, Option<String>);

/// A journal with small segments, on storage that can be made to fail.
pub(crate) struct TestJournal<S: ?Sized = FaultyStorage> {
    pub(crate) storage: Arc<S>,
    pub(crate) journal: Journal,
    writer: JoinHandle<storage::Result<()>>,
}

impl TestJournal {
    /// With one topic of two partitions.
    pub(crate) async fn new(configs: &[(&str, &str)]) -> Self {
        let test = Self::open(Arc::new(FaultyStorage::new())).await.unwrap();
        test.journal
            .commit(create_topic(TOPIC, "t", 2, configs))
            .await
            .unwrap();
        test
    }

    async fn open(storage: Arc<FaultyStorage>) -> storage::Result<Self> {
        let TestJournal {
            journal, writer, ..
        } = TestJournal::open_on(storage.clone()).await?;
        Ok(Self {
            storage,
            journal,
            writer,
        })
    }

    /// Stops as a killed process does, and starts again on healthy storage.
    pub(crate) async fn restart(self) -> storage::Result<Self> {
        self.kill();
        self.storage.heal();
        Self::open(self.storage).await
    }
}

impl TestJournal<dyn Storage> {
    pub(crate) async fn open_on(storage: Arc<dyn Storage>) -> storage::Result<Self> {
        let limits = SegmentLimits {
            size_bytes: 200 << 10,
            entry_count: 8,
        };
        let (journal, writer) = Journal::open(storage.clone(), limits).await?;
        Ok(Self {
            storage,
            journal,
            writer: tokio::spawn(writer.run()),
        })
    }
}

impl<S: ?Sized> TestJournal<S> {
    pub(crate) fn kill(&self) {
        self.writer.abort();
    }

    /// Appends one batch of keys and values, and gives its base offset.
    pub(crate) async fn append(
        &self,
        partition: PartitionId,
        at: i64,
        records: &[(&str, Option<&str>)],
    ) -> Result<i64, Refusal> {
        self.append_from(None, partition, at, records).await
    }

    async fn append_from(
        &self,
        producer: Option<ProducerStamp>,
        partition: PartitionId,
        at: i64,
        records: &[(&str, Option<&str>)],
    ) -> Result<i64, Refusal> {
        self.append_in(producer, None, partition, at, records).await
    }

    pub(crate) async fn append_in(
        &self,
        producer: Option<ProducerStamp>,
        transaction: Option<TransactionVersion>,
        partition: PartitionId,
        at: i64,
        records: &[(&str, Option<&str>)],
    ) -> Result<i64, Refusal> {
        let mut builder = BatchBuilder::new();
        records.iter().for_each(|(key, value)| {
            builder.push(at, Some(key.as_bytes()), value.map(str::as_bytes), [])
        });
        let mut payload = Vec::from(builder.finish(Compression::None, producer).unwrap());
        if transaction.is_some() {
            set_transactional(&mut payload);
        }
        let (size_bytes, record_count) = (payload.len() as u32, records.len() as i32);
        let schema = (self.journal.state().topic(partition.topic).ok())
            .and_then(|topic| Some(topic.table.as_ref()?.latest_version()));
        let append = Append {
            partition,
            size_bytes,
            record_count,
            max_timestamp: at,
            producer,
            transaction,
            schema: schema.unwrap_or(SchemaVersion::NONE),
            at,
        };
        let ticket = self
            .journal
            .submit_batches(vec![Change {
                entry: Entry::Append(append),
                payload: payload.into(),
            }])
            .await;
        match ticket.await?.remove(0)? {
            Outcome::Stored { base_offset, .. } => Ok(base_offset),
            other => panic!("an append gave {other:?}"),
        }
    }

    /// What a `read_committed` consumer would read, from the log's start.
    pub(crate) async fn rows(&self, partition: PartitionId) -> storage::Result<Vec<Row>> {
        let (start, end) = {
            let state = self.journal.state();
            let stored = state.stored_partition(partition).unwrap();
            (stored.log.start_offset(), stored.last_stable_offset())
        };
        let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
        let mut rows = Vec::new();
        for stored in self
            .journal
            .reader()
            .await
            .read(partition, start..end, usize::MAX)
            .await?
            .into_iter()
            .filter(StoredBatch::is_committed_data)
        {
            for record in stored
                .batch()
                .records(&mut Vec::new(), usize::MAX)
                .unwrap()
                .map(Result::unwrap)
            {
                rows.push((
                    stored.offset_of(&record),
                    text(record.key.unwrap()),
                    record.value.map(text),
                ));
            }
        }
        rows.retain(|row| (start..end).contains(&row.0));
        Ok(rows)
    }
}

impl TestJournal {
    pub(crate) async fn size_bytes(&self) -> u64 {
        self.storage
            .list()
            .await
            .unwrap()
            .iter()
            .map(|(_, size)| size)
            .sum()
    }

    /// Twenty records in three segments, of which the last is open and holds five commits.
    async fn filled() -> Self {
        let test = Self::new(&[]).await;
        for _ in 0..20 {
            test.append(PARTITION, 1, &[("key", Some("value"))])
                .await
                .unwrap();
        }
        assert_eq!(test.journal.open_segment(), 2);
        test
    }

    async fn flip(&self, name: FileName, position: impl FnOnce(usize) -> usize) {
        let flip = |bytes: &mut Vec<u8>| {
            let position = position(bytes.len());
            bytes[position] ^= 1;
        };
        self.storage.tamper(name, flip).await;
    }
}

#[tokio::test]
async fn recovery_gives_the_state_that_was_live() {
    let test = TestJournal::filled().await;
    let live = test.journal.clone();
    let recovered = test.restart().await.unwrap();
    assert_eq!(*recovered.journal.state(), *live.state());
    assert_eq!(recovered.rows(PARTITION).await.unwrap().len(), 20);
}

#[tokio::test]
async fn last_commit_torn_at_any_byte_is_trimmed() {
    for cut in 1..100 {
        let test = TestJournal::filled().await;
        test.storage
            .tamper(FileName::segment(2), |bytes| {
                bytes.truncate(bytes.len() - cut)
            })
            .await;
        let test = test.restart().await.unwrap();
        assert_eq!(
            test.append(PARTITION, 1, &[("key", None)]).await.unwrap(),
            19
        );
        assert_eq!(
            test.restart()
                .await
                .unwrap()
                .rows(PARTITION)
                .await
                .unwrap()
                .len(),
            20
        );
    }
}

#[tokio::test]
async fn damage_at_any_byte_of_an_earlier_commit_stops_the_start() {
    for position in 0..150 {
        let test = TestJournal::filled().await;
        test.flip(FileName::segment(2), |_| position).await;
        let failure = test.restart().await.err().unwrap().to_string();
        assert!(
            failure.contains("segment-000000000002.log") && failure.contains("damaged"),
            "{failure}"
        );
    }
}

#[tokio::test]
async fn damaged_checkpoint_gives_way_to_the_older_one() {
    let test = TestJournal::filled().await;
    test.flip(FileName::Checkpoint(2), |size| size / 2).await;
    assert_eq!(
        test.restart()
            .await
            .unwrap()
            .rows(PARTITION)
            .await
            .unwrap()
            .len(),
        20
    );
}

#[tokio::test]
async fn lost_segment_stops_the_start() {
    let test = TestJournal::filled().await;
    test.storage.delete(FileName::segment(2)).await.unwrap();
    assert!(
        test.restart()
            .await
            .err()
            .unwrap()
            .to_string()
            .contains("segment-000000000002.log")
    );
}

#[tokio::test]
async fn store_from_a_later_format_is_refused_by_its_version() {
    let test = TestJournal::filled().await;
    let from_the_future = |bytes: &mut Vec<u8>| {
        bytes[4] = 99;
        let checksum = crc_fast::crc32_iscsi(&bytes[4..]);
        bytes[..4].copy_from_slice(&checksum.to_le_bytes());
    };
    test.storage
        .tamper(FileName::Checkpoint(2), from_the_future)
        .await;
    assert!(
        test.restart()
            .await
            .err()
            .unwrap()
            .to_string()
            .contains("version 99")
    );
}

#[tokio::test]
async fn flipped_bit_in_a_sealed_batch_or_index_is_an_error_that_names_the_file() {
    for name in [FileName::segment(0), FileName::Index(LogFile::Segment(0))] {
        let test = TestJournal::filled().await;
        test.flip(name, |size| size - 6).await;
        let failure = test
            .restart()
            .await
            .unwrap()
            .rows(PARTITION)
            .await
            .unwrap_err();
        assert!(failure.to_string().contains(&name.to_string()), "{failure}");
    }
}

#[tokio::test]
async fn batch_lost_to_a_failed_write_is_not_overtaken() {
    let test = TestJournal::new(&[]).await;
    let send = async |base_sequence| {
        let stamp = ProducerStamp {
            producer_id: 1,
            producer_epoch: 0,
            base_sequence,
        };
        test.append_from(Some(stamp), PARTITION, 1, &[("key", None)])
            .await
    };
    test.storage.fail_after(0);
    assert!(matches!(send(0).await, Err(Refusal::Storage(_))));
    test.storage.heal();
    // Not "out of order", which would make its producer start a new epoch.
    assert!(matches!(send(1).await, Err(Refusal::Overtaken)));
    assert_eq!(send(0).await.unwrap(), 0);
    assert_eq!(send(1).await.unwrap(), 1);
    assert!(matches!(
        send(3).await,
        Err(Refusal::OutOfOrderSequence { expected: 2, .. })
    ));
}
