//! A journal, a cleaner and a lake writer that do nothing until they are told to.

use std::sync::{Arc, LazyLock};

use lake_schema::{Columns, SchemaFolder, TopicSchema};
use lake_wire::control::Verification;
use serde_json::{Value, json};

use crate::cleaner::Cleaner;
use crate::journal::tests::TestJournal;
use crate::lake::{Lake, LakeStore};
use crate::schemas::{SchemaLocation, Schemas};
use crate::state::{CommittedOffset, NewSchema, PartitionId, tests::TOPIC};
use crate::storage::{self, Storage};

/// The fields that the schemas add to `id`, one each.
pub(super) const FIELDS: [&str; 4] = ["a", "b", "c", "d"];

pub(super) static SCHEMAS: LazyLock<Vec<NewSchema>> = LazyLock::new(|| {
    let mut before: Option<Columns> = None;
    let schema = |field: &str| {
        let integer = json!({"type": "integer"});
        let text = json!({"type": "object", "properties": {"id": integer, field: integer}});
        let files = [("t.json".into(), Value::to_string(&text).into())];
        let folder = SchemaFolder::new(files.into()).unwrap();
        let source = folder.schema_for("t", |_| true).unwrap().unwrap();
        let own = TopicSchema::compile(&source).unwrap().columns().clone();
        let columns = before
            .as_ref()
            .map_or(own.clone(), |before| before.evolve(&own).unwrap());
        before = Some(columns.clone());
        NewSchema { source, columns }
    };
    FIELDS.into_iter().map(schema).collect()
});

pub(super) struct Rig {
    pub(super) test: TestJournal<dyn Storage>,
    pub(super) cleaner: Cleaner,
    pub(super) lake: Lake,
}

impl Rig {
    pub(super) async fn start(storage: Arc<dyn Storage>, lake: LakeStore) -> storage::Result<Self> {
        let test = TestJournal::open_on(storage).await?;
        let location = SchemaLocation::open(None, &[]).unwrap();
        let files = location.load().await.unwrap();
        let schemas = Schemas::new(test.journal.clone(), location, files);
        let (lake, _scheduler) = Lake::new(
            test.journal.clone(),
            schemas.into(),
            lake,
            Default::default(),
        );
        let cleaner = Cleaner::new(test.journal.clone(), 0);
        Ok(Self {
            test,
            cleaner,
            lake,
        })
    }

    /// How many schemas the topic has had.
    pub(super) fn schema_count(&self) -> usize {
        let state = self.test.journal.state();
        let table = state.topic(TOPIC).unwrap().table.as_ref();
        table.map_or(0, |table| table.latest_version().0 as usize)
    }

    /// A value that fits the latest schema.
    pub(super) fn value(&self, id: i64) -> String {
        format!(
            r#"{{"id":{id},"{}":{}}}"#,
            FIELDS[self.schema_count() - 1],
            -id
        )
    }

    pub(super) fn lake_lag(&self) -> i64 {
        self.test.journal.state().topic(TOPIC).unwrap().lake_lag()
    }

    /// What `lake verify` does. It must find no problem.
    pub(super) async fn verify(&self) -> Verification {
        let mut report = Verification::default();
        self.test.journal.verify(None, &mut report).await;
        self.lake.verify(None, &mut report).await;
        assert_eq!(report.problems, [""; 0]);
        report
    }
}

/// It ends as a killed process does, with no last checkpoint.
impl Drop for Rig {
    fn drop(&mut self) {
        self.test.kill();
    }
}

pub(super) fn partition(index: usize) -> PartitionId {
    PartitionId {
        topic: TOPIC,
        index: index as i32,
    }
}

/// A group's offset in partition 0.
pub(super) fn offset(offset: i64) -> Vec<(PartitionId, CommittedOffset)> {
    let committed = CommittedOffset {
        offset,
        leader_epoch: 0,
        metadata: "note".into(),
        at: 1,
        expires_at: None,
    };
    vec![(partition(0), committed)]
}
