//! Random work on a disk that fails and loses power at any step, against a simple model.
//!
//! The `file://` engine, the journal, the cleaner and the lake writer are the real ones. Clients
//! send a failed request again until it succeeds, as real ones do. A seed decides everything:
//! `LAKE_TEST_SEEDS=10000` runs that many, and `LAKE_TEST_SEEDS=41..42` just one.

mod fixture;
mod rig;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use futures_util::TryStreamExt;
use lake_wire::batch::ProducerStamp;
use object_store::memory::InMemory;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::cleaner::proptests::{Model, TestProducer};
use crate::cleaner::tests::COMPACT_AT_ONCE;
use crate::journal::tests::Row;
use crate::lake::LakeStore;
use crate::state::tests::{TOPIC, create_topic};
use crate::state::{Entry, GroupChange, Refusal};
use crate::storage::{FileStorage, SimulatedDisk, Storage};
use rig::{FIELDS, Rig, SCHEMAS, offset, partition};

const STEPS: i64 = 50;
const QUICK_SEEDS: u64 = 100;
const GROUP: &str = "readers";

#[derive(Clone, Copy, PartialEq)]
enum Policy {
    Keep,
    Compact,
    Expire,
}

struct Simulation {
    random: StdRng,
    disk: SimulatedDisk,
    bucket: Arc<InMemory>,
    rig: Rig,
    policy: Policy,
    models: [Model; 2],
    /// Each with whether it has a transaction open.
    transactors: Vec<(TestProducer, bool)>,
    /// Those of the producer that has no transactions.
    sequences: [i32; 2],
    group_offset: Option<i64>,
    schema_count: usize,
    /// The lake's files as they were first seen, and their rows for each partition.
    files: Vec<ObjectMeta>,
    landed: [BTreeMap<i64, Row>; 2],
}

/// Starts a broker, which may itself be cut short.
async fn start(disk: &SimulatedDisk, bucket: &Arc<InMemory>, random: &mut StdRng) -> Rig {
    loop {
        disk.heal();
        if random.random_bool(0.2) {
            disk.fail_after(random.random_range(0..8));
        }
        if let Ok(storage) = FileStorage::on(disk.clone()) {
            match Rig::start(Arc::new(storage), LakeStore::in_memory(bucket.clone())).await {
                Ok(rig) => return rig,
                Err(failure) => assert!(disk.has_failed(), "it does not start: {failure}"),
            }
        }
        disk.cut_power();
    }
}

impl Simulation {
    async fn run(seed: u64, disk: SimulatedDisk) {
        let (mut random, bucket) = (StdRng::seed_from_u64(seed), Arc::new(InMemory::new()));
        let rig = start(&disk, &bucket, &mut random).await;
        disk.heal();
        let (policy, configs) = match seed % 3 {
            0 => (Policy::Keep, &[("retention.ms", "-1")][..]),
            1 => (Policy::Compact, &COMPACT_AT_ONCE[..]),
            _ => (Policy::Expire, &[("retention.ms", "100000")][..]),
        };
        for entry in [create_topic(TOPIC, "t", 2, configs), next_schema(0)] {
            rig.test.journal.commit(entry).await.unwrap();
        }
        let mut transactors = Vec::new();
        for id in ["ana", "bo"] {
            transactors.push((TestProducer::new(&rig.test, id).await, false));
        }
        let mut simulation = Self {
            random,
            disk,
            bucket,
            rig,
            policy,
            models: Default::default(),
            transactors,
            sequences: [0; 2],
            group_offset: None,
            schema_count: 1,
            files: Vec::new(),
            landed: Default::default(),
        };
        for step in 1..=STEPS {
            simulation.step(step * 10_000).await;
        }
        simulation.finish().await;
    }

    async fn step(&mut self, now: i64) {
        if self.random.random_bool(0.25) {
            self.disk.fail_after(self.random.random_range(0..24));
        }
        let (index, who) = (
            self.random.random_range(0..2),
            self.random.random_range(0..3),
        );
        match self.random.random_range(0..24) {
            0..9 => {
                self.produce(index, Some(who).filter(|who| *who < 2), now)
                    .await
            }
            9..13 => self.end_transaction(who % 2).await,
            13..16 => {
                let cleaned = self.rig.cleaner.pass(now).await;
                self.survives(cleaned.map_err(|refusal| refusal.to_string()))
                    .await;
            }
            16..18 => {
                let written = self.rig.lake.write_next(partition(index), who == 0).await;
                self.survives(written).await;
                self.check_lake().await;
            }
            18 => {
                let end = self.high_watermark(index);
                let offset = end.min(self.models[index].start_offset + 4);
                self.models[index].start_offset = offset;
                let partition = partition(index);
                self.commit(Entry::AdvanceLogStart { partition, offset })
                    .await;
            }
            19 => {
                let (id, change) = (GROUP.into(), GroupChange::CommitOffsets(offset(now)));
                self.commit(Entry::Group { id, change }).await;
                self.group_offset = Some(now);
            }
            20 if self.schema_count < SCHEMAS.len() => {
                while self.rig.schema_count() == self.schema_count {
                    let entry = next_schema(self.schema_count);
                    let stored = self.rig.test.journal.commit(entry).await;
                    self.answer(stored).await;
                }
                // It may have been found after a restart, and so is durable too.
                self.schema_count += 1;
            }
            21 => {
                self.restart(true).await;
                self.check_log().await;
            }
            _ => self.check_log().await,
        }
    }

    async fn produce(&mut self, index: usize, transactor: Option<usize>, now: i64) {
        let mut records = Vec::new();
        for id in now..now + self.random.random_range(1..4) {
            let value = self.random.random_bool(0.85).then(|| self.rig.value(id));
            records.push((self.random.random_range(0..5).to_string(), value));
        }
        let sent = Vec::from_iter(
            records
                .iter()
                .map(|(key, value)| (&**key, value.as_deref())),
        );
        let stamp = ProducerStamp {
            producer_id: 1000,
            producer_epoch: 0,
            base_sequence: self.sequences[index],
        };
        let base_offset = loop {
            let (test, id) = (&self.rig.test, partition(index));
            let stored = match transactor {
                Some(who) => self.transactors[who].0.append(test, id, now, &sent).await,
                None => test.append_in(Some(stamp), None, id, now, &sent).await,
            };
            if let Some(base_offset) = self.answer(stored).await {
                break base_offset;
            }
        };
        match transactor {
            Some(who) => self.transactors[who].1 = true,
            None => self.sequences[index] += records.len() as i32,
        }
        let rows = (base_offset..).zip(records);
        let rows = rows.map(|(offset, (key, value))| ((offset, key, value), transactor));
        self.models[index].rows.extend(rows);
    }

    async fn end_transaction(&mut self, who: usize) {
        let committed = self.random.random_bool(0.6);
        while self.transactors[who].1 {
            let ended = self.transactors[who].0.end(&self.rig.test, committed).await;
            self.transactors[who].1 = self.answer(ended).await.is_none();
        }
        self.models
            .iter_mut()
            .for_each(|model| model.end(who, committed));
    }

    async fn commit(&mut self, entry: Entry) {
        loop {
            let stored = self.rig.test.journal.commit(entry.clone()).await;
            if self.answer(stored).await.is_some() {
                return;
            }
        }
    }

    /// What a client was told, unless it must ask again.
    async fn answer<T>(&mut self, answer: Result<T, Refusal>) -> Option<T> {
        match answer {
            Ok(answer) => return Some(answer),
            Err(Refusal::Storage(failure)) => self.survives(Err(failure.to_string())).await,
            Err(refusal) => panic!("a sound request was refused: {refusal}"),
        }
        None
    }

    /// After a failure the disk mends, or the process is killed, or the power goes.
    async fn survives(&mut self, outcome: Result<(), String>) {
        let Err(failure) = outcome else { return };
        assert!(self.disk.has_failed(), "on a sound disk: {failure}");
        match self.random.random_range(0..4) {
            0 => self.disk.heal(),
            fate => self.restart(fate > 1).await,
        }
    }

    async fn restart(&mut self, cuts_power: bool) {
        self.rig.test.kill();
        if cuts_power {
            self.disk.cut_power();
        }
        self.rig = start(&self.disk, &self.bucket, &mut self.random).await;
    }

    fn high_watermark(&self, index: usize) -> i64 {
        let state = self.rig.test.journal.state();
        let stored = state.stored_partition(partition(index)).unwrap();
        stored.log.high_watermark()
    }

    async fn check_log(&mut self) {
        for (index, model) in self.models.iter_mut().enumerate() {
            if self.policy == Policy::Expire {
                let state = self.rig.test.journal.state();
                let stored = state.stored_partition(partition(index)).unwrap();
                model.start_offset = model.start_offset.max(stored.log.start_offset());
            }
            let rows = self.rig.test.rows(partition(index)).await.unwrap();
            model.check(&rows, self.policy == Policy::Compact);
        }
        assert_eq!(self.rig.schema_count(), self.schema_count);
        let state = self.rig.test.journal.state();
        let group = state.groups().get(GROUP);
        let offset = group.map(|group| group.offsets[&partition(0)].offset);
        assert_eq!(offset, self.group_offset);
    }

    /// No file has changed or gone, and each partition's rows are the first of its committed ones.
    async fn check_lake(&mut self) {
        let listed: Vec<_> = self.bucket.list(None).try_collect().await.unwrap();
        assert!(self.files.iter().all(|file| listed.contains(file)));
        for file in listed.iter().filter(|file| !self.files.contains(file)) {
            let bytes = self.bucket.get(&file.location).await.unwrap().bytes().await;
            for rows in ParquetRecordBatchReader::try_new(bytes.unwrap(), 1000).unwrap() {
                for (index, row) in rows_of(&rows.unwrap()) {
                    assert!(
                        self.landed[index].insert(row.0, row).is_none(),
                        "a row landed twice"
                    );
                }
            }
        }
        self.files = listed;
        for (landed, model) in self.landed.iter().zip(&self.models) {
            let committed = model.rows.iter().take_while(|(_, open)| open.is_none());
            let expected = committed.map(|(row, _)| row).take(landed.len());
            assert_eq!(Vec::from_iter(landed.values()), Vec::from_iter(expected));
        }
    }

    async fn finish(mut self) {
        self.end_transaction(0).await;
        self.end_transaction(1).await;
        self.restart(true).await;
        self.disk.heal();
        for turn in 0.. {
            if self.rig.lake_lag() == 0 {
                break;
            }
            assert!(turn < 100, "the lake does not catch up");
            self.rig
                .lake
                .write_next(partition(turn % 2), false)
                .await
                .unwrap();
        }
        self.check_log().await;
        self.check_lake().await;
        let counts = self.models.each_ref().map(|model| model.rows.len());
        assert_eq!(self.landed.each_ref().map(BTreeMap::len), counts);
        let verified = self.rig.verify().await;
        assert_eq!(verified.rows as usize, counts[0] + counts[1]);
    }
}

fn next_schema(count_so_far: usize) -> Entry {
    Entry::SetSchema {
        topic: TOPIC,
        schema: Some(SCHEMAS[count_so_far].clone().into()),
    }
}

/// Each row's partition, and the record that it stands for.
fn rows_of(rows: &RecordBatch) -> impl Iterator<Item = (usize, Row)> {
    (0..rows.num_rows()).map(|at| {
        let kafka = rows["_kafka"].as_struct();
        let member = |name: &&str| {
            let column = rows.column_by_name(name)?.as_primitive::<Int64Type>();
            column
                .is_valid(at)
                .then(|| format!(r#""{name}":{}"#, column.value(at)))
        };
        let members = Vec::from_iter(["id"].iter().chain(&FIELDS).filter_map(member));
        let is_tombstone = kafka["tombstone"].as_boolean().value(at);
        let row = (
            kafka["offset"].as_primitive::<Int64Type>().value(at),
            kafka["key"].as_string::<i32>().value(at).into(),
            (!is_tombstone).then(|| format!("{{{}}}", members.join(","))),
        );
        (
            kafka["partition"].as_primitive::<Int32Type>().value(at) as usize,
            row,
        )
    })
}

fn passes(seed: u64, disk: &SimulatedDisk) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let run = || runtime.block_on(Simulation::run(seed, disk.clone()));
    catch_unwind(AssertUnwindSafe(run)).is_ok()
}

fn seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("LAKE_TEST_SEEDS") else {
        return 0..QUICK_SEEDS;
    };
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn log_and_lake_follow_a_model_through_power_cuts() {
    for seed in seeds() {
        assert!(passes(seed, &SimulatedDisk::new(seed)), "seed {seed} fails");
    }
}

#[test]
fn removing_any_one_sync_is_caught() {
    let disk = SimulatedDisk::new(0);
    assert!(passes(0, &disk));
    let sites: BTreeSet<_> = disk.platter().sync_sites.clone();
    assert_eq!(sites.len(), 5, "{sites:?}");
    for site in sites {
        let caught = (0..2000).find(|&seed| {
            let disk = SimulatedDisk::new(seed);
            disk.platter().removed_sync = Some(site);
            !passes(seed, &disk)
        });
        let seed = caught.unwrap_or_else(|| panic!("nothing needs the sync at {site}"));
        println!("seed {seed} needs the sync at {site}");
    }
}

#[tokio::test]
async fn start_reads_little_of_what_is_stored_and_lists_few_batches() {
    let (disk, bucket) = (SimulatedDisk::new(0), Arc::new(InMemory::new()));
    let start = async || {
        let storage: Arc<dyn Storage> = Arc::new(FileStorage::on(disk.clone()).unwrap());
        let lake = LakeStore::in_memory(bucket.clone());
        Rig::start(storage, lake).await.unwrap()
    };
    let rig = start().await;
    let topic = create_topic(TOPIC, "t", 1, &[]);
    rig.test.journal.commit(topic).await.unwrap();
    let value = "x".repeat(1000);
    for _ in 0..500 {
        let records = [("key", Some(&*value))];
        rig.test.append(partition(0), 1, &records).await.unwrap();
    }
    drop(rig);
    let rig = start().await;
    assert!(disk.platter().read_bytes < 20_000);
    assert_eq!(rig.test.rows(partition(0)).await.unwrap().len(), 500);
    let state = rig.test.journal.state();
    let log = &state.stored_partition(partition(0)).unwrap().log;
    assert!(log.open_batches().len() <= 8 && log.extents().len() <= 500 / 8);
}
