use lake_wire::batch::ProducerStamp;
use uuid::Uuid;

use super::TransactionVersion::{Classic, V2};
use super::*;
use crate::state::tests::{PARTITION, TOPIC, create_topic, id_schema};
use crate::state::{Append, Entry, GroupChange, LakeProgress, Partition, SchemaVersion};

const TIMEOUT_MS: i32 = 1000;

/// One topic with a table, and the time.
struct Test {
    state: State,
    now: i64,
}

impl Test {
    fn new() -> Self {
        let mut test = Self {
            state: State::new(Uuid::nil()),
            now: 1,
        };
        test.apply(create_topic(TOPIC, "t", 1, &[]));
        test.apply(Entry::SetSchema {
            topic: TOPIC,
            schema: Some(id_schema()),
        });
        test
    }

    fn apply(&mut self, entry: Entry) {
        self.state.apply(entry, 0).unwrap();
    }

    fn change(&mut self, id: &str, change: TransactionChange) -> Result<ProducerSession, Refusal> {
        match self.state.apply(
            Entry::Transaction {
                id: id.into(),
                change,
                at: self.now,
            },
            0,
        )? {
            Outcome::Session(session) => Ok(session),
            other => panic!("a change gave {other:?}"),
        }
    }

    fn init(
        &mut self,
        id: &str,
        resumes: Option<ProducerSession>,
    ) -> Result<ProducerSession, Refusal> {
        self.change(
            id,
            TransactionChange::Init {
                timeout_ms: TIMEOUT_MS,
                resumes,
            },
        )
    }

    fn end(
        &mut self,
        id: &str,
        session: ProducerSession,
        version: TransactionVersion,
        committed: bool,
    ) -> Result<ProducerSession, Refusal> {
        self.change(
            id,
            TransactionChange::End {
                session,
                version,
                committed,
            },
        )
    }

    fn add(&mut self, id: &str, session: ProducerSession) {
        self.change(
            id,
            TransactionChange::Add {
                session,
                partitions: vec![PARTITION],
                group: None,
            },
        )
        .unwrap();
    }

    /// Appends one record.
    fn append(
        &mut self,
        producer: Option<ProducerStamp>,
        transaction: Option<TransactionVersion>,
    ) -> Result<Outcome, Refusal> {
        let append = Append {
            partition: PARTITION,
            size_bytes: 100,
            record_count: 1,
            max_timestamp: 1,
            producer,
            transaction,
            schema: SchemaVersion::NONE,
            at: self.now,
        };
        self.state.apply(Entry::Append(append), 0)
    }

    fn write(
        &mut self,
        session: ProducerSession,
        version: TransactionVersion,
        base_sequence: i32,
    ) -> Result<Outcome, Refusal> {
        let stamp = ProducerStamp {
            producer_id: session.producer_id,
            producer_epoch: session.epoch,
            base_sequence,
        };
        self.append(Some(stamp), Some(version))
    }

    /// A new producer with one record in its open transaction.
    fn opened(&mut self, id: &str) -> ProducerSession {
        let session = self.init(id, None).unwrap();
        self.write(session, V2, 0).unwrap();
        session
    }

    fn stage(&mut self, id: &str, session: ProducerSession, offset: i64) {
        let (group, offsets) = ("g".into(), offsets(offset));
        self.change(
            id,
            TransactionChange::CommitOffsets {
                session,
                version: V2,
                group,
                offsets,
            },
        )
        .unwrap();
    }

    /// The group's offset, and whether a transaction may still change it.
    fn committed(&self) -> (Option<i64>, bool) {
        let group = &self.state.groups()["g"];
        (
            group.offsets.get(&PARTITION).map(|each| each.offset),
            group.staged.contains_key(&PARTITION),
        )
    }

    fn partition(&self) -> &Partition {
        self.state.stored_partition(PARTITION).unwrap()
    }

    /// The last stable offset and the high watermark.
    fn ends(&self) -> (i64, i64) {
        (
            self.partition().last_stable_offset(),
            self.partition().log.high_watermark(),
        )
    }

    fn lake_lag(&self) -> i64 {
        self.state.stored_topic(TOPIC).unwrap().lake_lag()
    }
}

fn offsets(offset: i64) -> Vec<(PartitionId, CommittedOffset)> {
    vec![(
        PARTITION,
        CommittedOffset {
            offset,
            leader_epoch: -1,
            metadata: String::new(),
            at: 1,
            expires_at: None,
        },
    )]
}

#[test]
fn oldest_open_transaction_holds_the_stable_offset_and_each_end_takes_an_offset() {
    let mut test = Test::new();
    let (ana, bo) = (test.opened("ana"), test.opened("bo"));
    test.end("bo", bo, V2, true).unwrap();
    assert_eq!(test.ends(), (0, 3));
    test.end("ana", ana, V2, false).unwrap();
    assert_eq!(test.ends(), (4, 4));
    let aborted = Aborted {
        producer_id: ana.producer_id,
        first_offset: 0,
        marker_offset: 3,
    };
    assert_eq!(test.partition().log.open_aborted(), [aborted]);
}

#[test]
fn classic_write_needs_its_partition_added_to_this_very_transaction() {
    let mut test = Test::new();
    let ana = test.init("ana", None).unwrap();
    assert!(matches!(
        test.write(ana, Classic, 0),
        Err(Refusal::NotInTransaction)
    ));
    test.add("ana", ana);
    test.write(ana, Classic, 0).unwrap();
    assert_eq!(test.end("ana", ana, Classic, true).unwrap(), ana);
    assert!(matches!(
        test.write(ana, Classic, 1),
        Err(Refusal::NotInTransaction)
    ));
    assert_eq!(test.ends(), (2, 2));
}

#[test]
fn end_that_is_asked_again_gives_the_same_answer_and_no_second_marker() {
    for version in [Classic, V2] {
        let mut test = Test::new();
        let ana = test.opened("ana");
        let next = test.end("ana", ana, version, true).unwrap();
        assert_eq!(test.end("ana", ana, version, true).unwrap(), next);
        assert!(matches!(
            test.end("ana", ana, version, false),
            Err(Refusal::WrongTransactionState)
        ));
        assert_eq!(test.ends(), (2, 2));
    }
}

#[test]
fn delayed_requests_of_one_transaction_do_nothing_to_the_next() {
    let mut test = Test::new();
    let first = test.opened("ana");
    let second = test.end("ana", first, V2, true).unwrap();
    test.write(second, V2, 0).unwrap();
    assert!(matches!(
        test.end("ana", first, V2, true),
        Err(Refusal::Fenced)
    ));
    assert!(matches!(test.write(first, V2, 1), Err(Refusal::Fenced)));
    test.change("ana", TransactionChange::Fence { session: first })
        .unwrap();
    assert!(matches!(
        test.init("ana", Some(first)),
        Err(Refusal::Fenced)
    ));
    assert_eq!(test.ends(), (2, 3));
}

#[test]
fn new_producer_aborts_and_fences_the_old_one_for_good() {
    let mut test = Test::new();
    let old = test.opened("ana");
    assert!(matches!(
        test.init("ana", None),
        Err(Refusal::ConcurrentTransaction)
    ));
    test.change("ana", TransactionChange::Fence { session: old })
        .unwrap();
    test.init("ana", None).unwrap();
    assert_eq!(
        (test.ends(), test.partition().log.open_aborted().len()),
        ((2, 2), 1)
    );
    assert!(matches!(test.init("ana", Some(old)), Err(Refusal::Fenced)));
    assert!(matches!(
        test.end("ana", old, V2, false),
        Err(Refusal::Fenced)
    ));
}

#[test]
fn producer_that_timed_out_cannot_commit_but_may_resume() {
    let mut test = Test::new();
    let ana = test.opened("ana");
    test.now += i64::from(TIMEOUT_MS) - 1;
    test.change("ana", TransactionChange::TimeOut { session: ana })
        .unwrap();
    assert_eq!(test.ends(), (0, 1));
    test.now += 1;
    let next = test
        .change("ana", TransactionChange::TimeOut { session: ana })
        .unwrap();
    assert_eq!(test.ends(), (2, 2));
    assert!(
        test.end("ana", ana, Classic, true).is_err() && test.end("ana", ana, V2, true).is_err()
    );
    assert_eq!(test.init("ana", Some(ana)).unwrap(), next);
    assert_eq!(test.init("ana", Some(ana)).unwrap(), next);
}

#[test]
fn producer_that_runs_out_of_epochs_gets_a_new_id() {
    let mut test = Test::new();
    let mut last = test.init("ana", None).unwrap();
    while last.epoch < i16::MAX - 1 {
        last = test.end("ana", last, V2, false).unwrap();
    }
    test.write(last, V2, 0).unwrap();
    let next = test.end("ana", last, V2, true).unwrap();
    assert_eq!((next.producer_id, next.epoch), (last.producer_id + 1, 0));
    assert_eq!(test.end("ana", last, V2, true).unwrap(), next);
    assert!(test.write(last, V2, 1).is_err() && test.write(next, V2, 0).is_ok());
}

#[test]
fn offsets_count_only_once_their_transaction_commits() {
    let mut test = Test::new();
    let mut ana = test.init("ana", None).unwrap();
    for (committed, expected) in [(false, None), (true, Some(7))] {
        test.stage("ana", ana, 7);
        assert_eq!(test.committed(), (None, true));
        ana = test.end("ana", ana, V2, committed).unwrap();
        assert_eq!(test.committed(), (expected, false));
    }
}

#[test]
fn offset_that_was_written_last_wins_whichever_ends_last() {
    let mut test = Test::new();
    let (ana, bo) = (test.opened("ana"), test.opened("bo"));
    test.stage("ana", ana, 1);
    test.stage("bo", bo, 2);
    test.end("bo", bo, V2, true).unwrap();
    let ana = test.end("ana", ana, V2, true).unwrap();
    assert_eq!(test.committed(), (Some(2), false));

    test.stage("ana", ana, 3);
    test.apply(Entry::Group {
        id: "g".into(),
        change: GroupChange::CommitOffsets(offsets(4)),
    });
    test.end("ana", ana, V2, true).unwrap();
    assert_eq!(test.committed(), (Some(4), false));
}

#[test]
fn lake_lags_only_by_what_is_committed() {
    let mut test = Test::new();
    test.opened("ana");
    assert_eq!(test.lake_lag(), 0);
    test.append(None, None).unwrap();
    assert_eq!(test.lake_lag(), 2);
}

#[test]
fn deleted_topic_keeps_an_open_transactions_records_until_the_lake_has_them() {
    let mut test = Test::new();
    let ana = test.opened("ana");
    test.apply(Entry::DeleteTopic { topic: TOPIC });
    test.end("ana", ana, V2, true).unwrap();
    assert_eq!(
        (test.lake_lag(), test.partition().log.open_batches().len()),
        (2, 2)
    );
    let progress = LakeProgress {
        next_offset: 2,
        ..Default::default()
    };
    test.apply(Entry::LakeProgress {
        partition: PARTITION,
        from: LakeProgress::default(),
        progress,
    });
    assert!(test.state.stored_topic(TOPIC).is_none());
}

#[test]
fn idle_id_expires_and_an_open_one_does_not() {
    let mut test = Test::new();
    let (idle, _) = (test.init("idle", None).unwrap(), test.opened("open"));
    test.apply(Entry::ExpireTransactors { idle_since: 10 });
    assert_eq!(
        Vec::from_iter(test.state.transactions().iter().map(|(id, _)| id)),
        ["open"]
    );
    assert!(matches!(
        test.write(idle, V2, 0),
        Err(Refusal::UnknownTransactor)
    ));
}
