//! When each table is compacted and swept.
//!
//! A table falls to one broker, which only spreads the load: any number may work on it at once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;
use tracing::error;

use super::compaction::{COLD_AFTER, Compactor};
use super::table::Table;
use super::tiers::MERGE_BYTES;
use crate::lake::LakeFormat;
use crate::lake::store::TableName;
use crate::lake::{LakeError, Shared};
use crate::state::{FileChain, Partition, TopicId};

const TICK: Duration = Duration::from_millis(500);
/// Most of a visit is spent waiting for the store.
const TABLES_AT_ONCE: usize = 8;
const RETRY_DELAY: Duration = Duration::from_secs(10);
/// After this many grace periods without a new row, a table has nothing left to merge or delete.
const ACTIVE_PERIODS: u32 = 6;

/// The two run side by side, so that a long sweep lets no small files pile up.
#[derive(Clone, Copy, PartialEq)]
enum Chore {
    Compact,
    Sweep,
}

/// One table's turn at a chore.
struct Turn {
    /// The table's rows by the journal, which tells of other brokers' commits too.
    rows: u64,
    changed_at: Instant,
    /// When the chore was last done, and how long the next waits.
    pause: Option<(Instant, Duration)>,
    failure: Option<String>,
    compactor: Compactor,
}

/// Runs until it is dropped, which loses only the work in hand.
pub(in crate::lake) async fn keep_up(shared: Arc<Shared>) {
    tokio::join!(Chore::Compact.run(&shared), Chore::Sweep.run(&shared));
}

impl Chore {
    async fn run(self, shared: &Shared) {
        let (mut turns, room) = (HashMap::new(), Semaphore::new(MERGE_BYTES as usize));
        loop {
            let mut earlier = std::mem::take(&mut turns);
            let visits = own_tables(shared).into_iter().map(|(topic, name, rows)| {
                let (key, room) = ((topic, name), &room);
                let mut turn = earlier.remove(&key).unwrap_or_else(Turn::new);
                async move {
                    (
                        self.visit(shared, &key, rows, &mut turn, room).await,
                        key,
                        turn,
                    )
                }
            });
            let mut visits = stream::iter(Vec::from_iter(visits)).buffer_unordered(TABLES_AT_ONCE);
            let mut is_busy = false;
            while let Some((has_more, key, turn)) = visits.next().await {
                is_busy |= has_more;
                turns.insert(key, turn);
            }
            let failed = turns
                .iter()
                .filter_map(|((topic, _), turn): (_, &Turn)| Some((*topic, turn.failure.clone()?)));
            shared.upkeep_failures.lock()[self as usize] = failed.collect();
            if !is_busy {
                tokio::time::sleep(TICK).await;
            }
        }
    }

    /// Says whether there may be more to do at once.
    async fn visit(
        self,
        shared: &Shared,
        (topic, name): &(TopicId, TableName),
        rows: u64,
        turn: &mut Turn,
        room: &Semaphore,
    ) -> bool {
        let grace = shared.settings.grace_period;
        if std::mem::replace(&mut turn.rows, rows) != rows {
            turn.changed_at = Instant::now();
            turn.pause
                .take_if(|_| self == Self::Compact && turn.failure.is_none());
        }
        if turn
            .pause
            .is_some_and(|(since, pause)| since.elapsed() < pause)
        {
            return false;
        }
        if turn.changed_at.elapsed() / ACTIVE_PERIODS > grace && turn.failure.is_none() {
            turn.compactor = Compactor::default();
            return false;
        }
        let done = self
            .work(shared, *topic, name, &mut turn.compactor, room)
            .await;
        let pause = match (&done, self) {
            (Ok(true), _) => Duration::ZERO,
            (Ok(false), Self::Compact) => grace.min(COLD_AFTER) / 2,
            (Ok(false), Self::Sweep) => grace / 2,
            (Err(_), _) => RETRY_DELAY,
        };
        turn.pause = Some((Instant::now(), pause));
        let failure = done.err().map(|failure| format!("upkeep: {failure}"));
        if let (None, Some(failure)) = (&turn.failure, &failure) {
            error!("{failure}");
        }
        turn.failure = failure;
        if pause.is_zero() {
            turn.changed_at = Instant::now();
        }
        pause.is_zero()
    }

    async fn work(
        self,
        shared: &Shared,
        topic: TopicId,
        name: &TableName,
        compactor: &mut Compactor,
        room: &Semaphore,
    ) -> Result<bool, LakeError> {
        let _files = shared.files.read().await;
        if shared.chosen_format(topic) == Some(LakeFormat::Parquet) {
            return Ok(false);
        }
        let table = Table::of(shared, name);
        match (self, table.head().await?) {
            // A job rewrites a moved table's paths first.
            (_, Some(head)) if head.metadata.location() != table.location() => Ok(false),
            (Self::Compact, Some(head)) => compactor.round(&table, &head, room).await,
            (Self::Sweep, Some(_)) => table.sweep().await.map(|()| false),
            (_, None) => Ok(false),
        }
    }
}

impl Turn {
    fn new() -> Self {
        Self {
            rows: 0,
            changed_at: Instant::now(),
            pause: None,
            failure: None,
            compactor: Compactor::default(),
        }
    }
}

/// The tables that fall to this broker and have rows, with how many. Forgets those of no topic.
fn own_tables(shared: &Shared) -> Vec<(TopicId, TableName, u64)> {
    let (seat, state) = (shared.journal.seat(), shared.journal.state());
    let (mut own, mut all) = (Vec::new(), HashSet::new());
    for topic in state.stored_topics().filter(|topic| topic.table.is_some()) {
        if shared.chosen_format(topic.id) == Some(LakeFormat::Parquet) {
            continue;
        }
        let chains: [fn(&Partition) -> FileChain; 2] =
            [|one| one.lake.table, |one| one.lake.rejects];
        for (name, chain) in TableName::both(&topic.name).into_iter().zip(chains) {
            let rows = topic.partitions.iter().map(|one| chain(one).rows).sum();
            if rows > 0 && seat.is_some_and(|seat| seat.has(topic.partition_id(0))) {
                own.push((topic.id, name.clone(), rows));
            }
            all.insert(name);
        }
    }
    shared.iceberg.0.lock().retain(|name, _| all.contains(name));
    own
}
