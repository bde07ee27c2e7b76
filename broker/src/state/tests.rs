use lake_schema::{SchemaFolder, TopicSchema};
use lake_wire::batch::ProducerStamp;

use super::*;

pub(crate) const TOPIC: TopicId = TopicId(Uuid::from_u128(1));
pub(crate) const PARTITION: PartitionId = PartitionId {
    topic: TOPIC,
    index: 0,
};

/// A schema for records such as `{"id": 1}`.
pub(crate) fn id_schema() -> Box<NewSchema> {
    let text = r#"{"type": "object", "properties": {"id": {"type": "integer"}}}"#;
    let folder = SchemaFolder::new([("t.json".into(), text.into())].into()).unwrap();
    let source = folder.schema_for("t", |_| true).unwrap().unwrap();
    let columns = TopicSchema::compile(&source).unwrap().columns().clone();
    Box::new(NewSchema { source, columns })
}

pub(crate) fn create_topic(
    id: TopicId,
    name: &str,
    partition_count: i32,
    configs: &[(&str, &str)],
) -> Entry {
    let configs = configs
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect();
    Entry::CreateTopic {
        id,
        name: name.into(),
        partition_count,
        configs,
        schema: None,
    }
}

struct TestState(State);

impl TestState {
    fn new() -> Self {
        let mut state = Self(State::new(Uuid::nil()));
        state.apply(create_topic(TOPIC, "t", 1, &[]));
        state
    }

    fn apply(&mut self, entry: Entry) {
        self.0.apply(entry, 0).unwrap();
    }

    /// Appends two records, and gives their base offset.
    fn append(&mut self, producer: Option<ProducerStamp>) -> Result<i64, Refusal> {
        let schema = SchemaVersion::NONE;
        let append = Append {
            partition: PARTITION,
            size_bytes: 100,
            record_count: 2,
            max_timestamp: 1,
            producer,
            transaction: None,
            schema,
            at: 1,
        };
        self.0
            .apply(Entry::Append(append), 0)
            .map(|outcome| base_offset(outcome).unwrap())
    }

    fn send(&mut self, epoch: i16, sequence: i32) -> Result<i64, Refusal> {
        self.append(Some(stamp(epoch, sequence)))
    }

    /// Gives the batch's offset if it turns out to be stored.
    fn refuse(&mut self, epoch: i16, sequence: i32) -> Option<i64> {
        let batch = ProducerBatch {
            transaction: None,
            stamp: stamp(epoch, sequence),
            record_count: 2,
        };
        base_offset(
            self.0
                .apply(
                    Entry::RefuseBatch {
                        partition: PARTITION,
                        batch,
                        at: 1,
                    },
                    0,
                )
                .unwrap(),
        )
    }

    fn land(&mut self, next_offset: i64) {
        self.apply(Entry::LakeProgress {
            partition: PARTITION,
            from: self.0.stored_partition(PARTITION).unwrap().lake,
            progress: LakeProgress {
                next_offset,
                ..Default::default()
            },
        });
    }

    fn stored_batches(&self) -> usize {
        self.0.open_logs().map(|log| log.open_batches().len()).sum()
    }
}

fn stamp(producer_epoch: i16, base_sequence: i32) -> ProducerStamp {
    ProducerStamp {
        producer_id: 7,
        producer_epoch,
        base_sequence,
    }
}

fn base_offset(outcome: Outcome) -> Option<i64> {
    if let Outcome::Stored { base_offset, .. } = outcome {
        Some(base_offset)
    } else {
        None
    }
}

#[test]
fn last_five_batches_sent_again_get_their_first_offsets() {
    let mut state = TestState::new();
    (0..6).for_each(|batch| assert_eq!(state.send(0, batch * 2).unwrap(), i64::from(batch) * 2));
    (1..6).for_each(|batch| assert_eq!(state.send(0, batch * 2).unwrap(), i64::from(batch) * 2));
    assert!(matches!(
        state.send(0, 0),
        Err(Refusal::OutOfOrderSequence { expected: 12, .. })
    ));
    assert_eq!(state.stored_batches(), 6);
}

#[test]
fn refused_first_batch_is_not_overtaken() {
    let mut state = TestState::new();
    assert_eq!(state.refuse(0, 0), None);
    assert_eq!(state.refuse(0, 2), None);
    assert!(matches!(
        state.send(0, 2),
        Err(Refusal::OutOfOrderSequence { expected: 0, .. })
    ));
    assert_eq!(state.send(1, 0).unwrap(), 0);
    assert!(matches!(
        state.send(0, 0),
        Err(Refusal::StaleEpoch {
            current: 1,
            received: 0
        })
    ));
}

#[test]
fn stored_batch_stays_a_success_when_its_retry_is_refused() {
    let mut state = TestState::new();
    state.send(0, 0).unwrap();
    assert_eq!(state.refuse(0, 0), Some(0));
    assert_eq!(state.send(0, 2).unwrap(), 2);
}

#[test]
fn expired_producer_goes_on_at_any_sequence_and_sequences_wrap() {
    let mut state = TestState::new();
    state.send(0, 0).unwrap();
    state.apply(Entry::ExpireProducers { idle_since: 2 });
    assert_eq!(state.send(0, i32::MAX).unwrap(), 2);
    assert_eq!(state.send(0, 1).unwrap(), 4);
}

#[test]
fn deleted_records_keep_their_bytes_until_the_lake_has_them() {
    let mut state = TestState::new();
    state.apply(Entry::SetSchema {
        topic: TOPIC,
        schema: Some(id_schema()),
    });
    (0..3).for_each(|_| drop(state.append(None)));
    state.apply(Entry::AdvanceLogStart {
        partition: PARTITION,
        offset: 6,
    });
    assert_eq!(state.stored_batches(), 3);
    state.land(4);
    assert_eq!(state.stored_batches(), 1);
}

#[test]
fn deleted_topic_frees_its_name_at_once_and_its_bytes_once_landed() {
    let mut state = TestState::new();
    state.apply(Entry::SetSchema {
        topic: TOPIC,
        schema: Some(id_schema()),
    });
    state.append(None).unwrap();
    state.apply(Entry::DeleteTopic { topic: TOPIC });
    state.apply(create_topic(TopicId(Uuid::from_u128(2)), "t", 1, &[]));
    assert!(matches!(state.append(None), Err(Refusal::UnknownTopic)));
    assert_eq!(state.stored_batches(), 1);
    state.land(2);
    assert!(state.0.stored_topic(TOPIC).is_none());
}

#[test]
fn topic_that_loses_its_schema_still_lands_what_it_had_accepted() {
    let mut state = TestState::new();
    state.apply(Entry::SetSchema {
        topic: TOPIC,
        schema: Some(id_schema()),
    });
    state.append(None).unwrap();
    state.apply(Entry::SetSchema {
        topic: TOPIC,
        schema: None,
    });
    state.append(None).unwrap();
    assert_eq!(state.0.topic(TOPIC).unwrap().lake_lag(), 2);
}

#[test]
fn names_that_could_leave_the_lake_folder_or_collide_are_refused() {
    let mut state = TestState::new();
    state.apply(create_topic(TopicId::random(), "a.b", 1, &[]));
    for name in ["", ".", "..", "a/b", "t@rejected", "a_b", &"x".repeat(250)] {
        assert!(
            matches!(
                state.0.check_new_topic(name, 1),
                Err(Refusal::InvalidTopic(_))
            ),
            "{name}"
        );
    }
    assert!(matches!(
        state.0.check_new_topic("big", i32::MAX),
        Err(Refusal::TooManyPartitions)
    ));
}
