//! Random writes, transactions, cleaning, failed writes and restarts, against a simple model.

use std::collections::BTreeMap;

use lake_wire::batch::ProducerStamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::tests::COMPACT_AT_ONCE;
use super::*;
use crate::journal::tests::{Row, TestJournal};
use crate::state::tests::TOPIC;
use crate::state::{
    Entry, Outcome, PartitionId, ProducerSession, TransactionChange, TransactionVersion,
};

/// A transactional producer on the second protocol.
pub(crate) struct TestProducer {
    id: &'static str,
    session: ProducerSession,
    sequences: BTreeMap<PartitionId, i32>,
}

impl TestProducer {
    pub(crate) async fn new(test: &TestJournal<impl ?Sized>, id: &'static str) -> Self {
        let init = TransactionChange::Init {
            timeout_ms: 1000,
            resumes: None,
        };
        let session = change(test, id, init).await.unwrap();
        Self {
            id,
            session,
            sequences: BTreeMap::new(),
        }
    }

    pub(crate) async fn append(
        &mut self,
        test: &TestJournal<impl ?Sized>,
        partition: PartitionId,
        at: i64,
        records: &[(&str, Option<&str>)],
    ) -> Result<i64, Refusal> {
        let sequence = self.sequences.entry(partition).or_default();
        let stamp = ProducerStamp {
            producer_id: self.session.producer_id,
            producer_epoch: self.session.epoch,
            base_sequence: *sequence,
        };
        let base_offset = test
            .append_in(
                Some(stamp),
                Some(TransactionVersion::V2),
                partition,
                at,
                records,
            )
            .await?;
        *sequence += records.len() as i32;
        Ok(base_offset)
    }

    pub(crate) async fn end(
        &mut self,
        test: &TestJournal<impl ?Sized>,
        committed: bool,
    ) -> Result<(), Refusal> {
        let end = TransactionChange::End {
            session: self.session,
            version: TransactionVersion::V2,
            committed,
        };
        self.session = change(test, self.id, end).await?;
        self.sequences.clear();
        Ok(())
    }
}

async fn change(
    test: &TestJournal<impl ?Sized>,
    id: &str,
    change: TransactionChange,
) -> Result<ProducerSession, Refusal> {
    match test
        .journal
        .commit(Entry::Transaction {
            id: id.into(),
            change,
            at: 1,
        })
        .await?
    {
        Outcome::Session(session) => Ok(session),
        other => panic!("a change gave {other:?}"),
    }
}

#[derive(Clone, Debug)]
enum Operation {
    Append {
        partition: i32,
        producer: Option<usize>,
        keys: Vec<u8>,
        size_bytes: Option<usize>,
    },
    End {
        producer: usize,
        committed: bool,
    },
    DeleteRecords {
        partition: i32,
        count: i64,
    },
    Clean,
    FailAfter(i64),
    Heal,
    Restart,
}

fn operation() -> impl Strategy<Value = Operation> {
    let size = prop::option::weighted(0.8, prop_oneof![0..20usize, 20_000..40_000usize]);
    prop_oneof![
        8 => (0..2, prop::option::of(0..2usize), prop::collection::vec(0..6u8, 1..4), size)
            .prop_map(|(partition, producer, keys, size_bytes)| Operation::Append { partition, producer, keys, size_bytes }),
        4 => (0..2usize, any::<bool>()).prop_map(|(producer, committed)| Operation::End { producer, committed }),
        1 => (0..2, 1..8i64).prop_map(|(partition, count)| Operation::DeleteRecords { partition, count }),
        4 => Just(Operation::Clean),
        1 => (0..8i64).prop_map(Operation::FailAfter),
        2 => Just(Operation::Heal),
        1 => Just(Operation::Restart),
    ]
}

/// The acknowledged records of a partition that were not aborted, and where its log starts.
#[derive(Default)]
pub(crate) struct Model {
    /// Each with its producer, while that one's transaction is open.
    pub(crate) rows: Vec<(Row, Option<usize>)>,
    pub(crate) start_offset: i64,
}

impl Model {
    pub(crate) fn end(&mut self, producer: usize, committed: bool) {
        self.rows
            .retain_mut(|(_, open)| open.take_if(|open| *open == producer).is_none() || committed);
    }

    pub(crate) fn check(&self, actual: &[Row], compacts: bool) {
        let stable = self.rows.iter().take_while(|(_, open)| open.is_none());
        let expected = Vec::from_iter(
            stable
                .map(|(row, _)| row.clone())
                .filter(|row| row.0 >= self.start_offset),
        );
        if !compacts {
            return assert!(actual == expected, "the log differs from the model");
        }
        assert!(actual.is_sorted_by(|a, b| a.0 < b.0));
        assert!(actual.iter().all(|row| expected.contains(row)));
        // A reader that keeps each key's last value, and forgets it on a tombstone, ends up the same.
        let table = |rows: &[Row]| {
            let latest: BTreeMap<_, _> = rows
                .iter()
                .map(|row| (row.1.clone(), row.2.is_some().then_some(row.0)))
                .collect();
            Vec::from_iter(latest.into_values().flatten())
        };
        assert_eq!(table(actual), table(&expected));
    }
}

async fn follow_the_model(operations: Vec<Operation>, compacts: bool) {
    let mut test = TestJournal::new(if compacts {
        &COMPACT_AT_ONCE
    } else {
        &[("retention.ms", "-1")]
    })
    .await;
    let mut cleaner = Cleaner::new(test.journal.clone(), 0);
    let mut producers = [
        TestProducer::new(&test, "ana").await,
        TestProducer::new(&test, "bo").await,
    ];
    let mut models = [Model::default(), Model::default()];
    let id = |index| PartitionId {
        topic: TOPIC,
        index,
    };
    for (now, operation) in (0..)
        .step_by(10_000)
        .zip(operations.into_iter().chain([Operation::Restart]))
    {
        match operation {
            Operation::Append {
                partition,
                producer,
                keys,
                size_bytes,
            } => {
                let value = size_bytes.map(|size| format!("{now:size$}"));
                let keys: Vec<_> = keys.iter().map(u8::to_string).collect();
                let records: Vec<_> = keys
                    .iter()
                    .map(|key| (key.as_str(), value.as_deref()))
                    .collect();
                let appended = match producer {
                    Some(producer) => {
                        producers[producer]
                            .append(&test, id(partition), now, &records)
                            .await
                    }
                    None => test.append(id(partition), now, &records).await,
                };
                match appended {
                    Ok(base_offset) => {
                        let rows = (base_offset..)
                            .zip(keys)
                            .map(|(offset, key)| ((offset, key, value.clone()), producer));
                        models[partition as usize].rows.extend(rows);
                    }
                    Err(refusal) => assert!(matches!(refusal, Refusal::Storage(_)), "{refusal}"),
                }
            }
            Operation::End {
                producer,
                committed,
            } => {
                if producers[producer].end(&test, committed).await.is_ok() {
                    models
                        .iter_mut()
                        .for_each(|model| model.end(producer, committed));
                }
            }
            Operation::DeleteRecords { partition, count } => {
                let model = &mut models[partition as usize];
                let partition = id(partition);
                let end = test
                    .journal
                    .state()
                    .stored_partition(partition)
                    .unwrap()
                    .log
                    .high_watermark();
                let offset = (model.start_offset + count).min(end);
                if test
                    .journal
                    .commit(Entry::AdvanceLogStart { partition, offset })
                    .await
                    .is_ok()
                {
                    model.start_offset = offset;
                }
            }
            Operation::Clean => drop(cleaner.pass(now).await),
            Operation::FailAfter(count) => test.storage.fail_after(count),
            Operation::Heal => test.storage.heal(),
            Operation::Restart => {
                test = test.restart().await.unwrap();
                cleaner = Cleaner::new(test.journal.clone(), 0);
            }
        }
        for (index, model) in (0..).zip(&models) {
            model.check(&test.rows(id(index)).await.unwrap(), compacts);
        }
    }
}

fn run(operations: Vec<Operation>, compacts: bool) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    runtime.block_on(follow_the_model(operations, compacts));
}

#[test]
fn new_pack_is_not_read_through_the_index_of_one_deleted_since_the_restart() {
    use Operation::{Clean, Restart};
    let append = |partition, count, size_bytes| Operation::Append {
        partition,
        producer: None,
        keys: vec![0; count],
        size_bytes,
    };
    let delete = |partition, count| Operation::DeleteRecords { partition, count };
    let waste = [
        append(1, 2, Some(40_000)),
        delete(1, 2),
        Clean,
        Clean,
        Clean,
        Clean,
    ];
    let before = [append(0, 1, Some(5))].into_iter().chain(waste.clone());
    let after = [Restart, delete(0, 1), Clean, append(0, 3, Some(12))]
        .into_iter()
        .chain(waste);
    run(before.chain(after).collect(), false);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn log_follows_a_model_through_transactions_cleaning_failed_writes_and_restarts(
        operations in prop::collection::vec(operation(), 0..120), compacts: bool,
    ) {
        run(operations, compacts);
    }
}
