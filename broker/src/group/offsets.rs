//! Committed offsets: who may commit, read and delete them, and when they expire.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::{
    Caller, ClassicGroup, Coordinator, Group, GroupResult, check_not_lake, check_writable,
};
use crate::lake::LAKE_GROUP;
use crate::state::{
    CommittedOffset, Entry, GroupChange, Outcome, PartitionId, Refusal, State, StoredGroup,
};

/// Kafka's `offsets.retention.check.interval.ms` and `offsets.retention.minutes`.
pub(super) const EXPIRY_INTERVAL: Duration = Duration::from_secs(600);
const RETENTION_MS: i64 = 7 * 24 * 60 * 60 * 1000;

pub(crate) type Offsets = BTreeMap<PartitionId, CommittedOffset>;

#[derive(Clone, Copy, PartialEq)]
enum Committer {
    Consumer,
    Transaction,
}

impl Coordinator {
    /// Returns once the offsets are durable. A group that is unknown comes to exist if the caller
    /// claims no membership of it.
    pub(crate) async fn commit(
        &self,
        id: &str,
        caller: Caller<'_>,
        offsets: Vec<(PartitionId, CommittedOffset)>,
    ) -> GroupResult<()> {
        let entry = |offsets| Entry::Group {
            id: id.into(),
            change: GroupChange::CommitOffsets(offsets),
        };
        self.store_offsets(id, caller, Committer::Consumer, offsets, entry)
            .await
            .map(drop)
    }

    /// The same for a transaction's offsets, which `entry` stages. Gives that entry's outcome.
    pub(crate) async fn stage(
        &self,
        id: &str,
        caller: Caller<'_>,
        offsets: Vec<(PartitionId, CommittedOffset)>,
        entry: impl FnOnce(Vec<(PartitionId, CommittedOffset)>) -> Entry,
    ) -> GroupResult<Result<Outcome, Refusal>> {
        self.store_offsets(id, caller, Committer::Transaction, offsets, entry)
            .await
    }

    async fn store_offsets(
        &self,
        id: &str,
        caller: Caller<'_>,
        committer: Committer,
        offsets: Vec<(PartitionId, CommittedOffset)>,
        entry: impl FnOnce(Vec<(PartitionId, CommittedOffset)>) -> Entry,
    ) -> GroupResult<Result<Outcome, Refusal>> {
        check_not_lake(id)?;
        // Before KIP-447 a producer did not say which member it commits for.
        let unnamed = committer == Committer::Transaction
            && caller.epoch < 0
            && caller.member_id.is_empty()
            && caller.instance_id.is_none();
        let stored = {
            let mut groups = self.lock();
            groups.check(id)?;
            match groups.by_id.get_mut(id) {
                Some(_) if unnamed => {}
                Some(Group::Classic(group)) => {
                    match group.check_commit(caller, std::time::Instant::now()) {
                        Err(ResponseError::RebalanceInProgress)
                            if committer == Committer::Transaction => {}
                        checked => checked?,
                    }
                }
                Some(Group::Consumer(group)) => {
                    group.check_commit(caller, offsets.iter().map(|(id, _)| id))?
                }
                None if caller.epoch >= 0 => return Err(ResponseError::GroupIdNotFound),
                None => drop(
                    groups
                        .by_id
                        .insert(id.into(), Group::Classic(ClassicGroup::default())),
                ),
            }
            groups.journal.submit([entry(offsets)])
        };
        let mut outcomes = stored
            .await
            .map_err(|_| ResponseError::CoordinatorNotAvailable)?;
        Ok(outcomes.swap_remove(0))
    }

    /// Shows a group's offsets. An unknown group has none.
    pub(crate) fn offsets<T>(
        &self,
        id: &str,
        caller: Caller<'_>,
        look: impl FnOnce(&Offsets, &State) -> T,
    ) -> GroupResult<T> {
        self.inspect(|groups, state| {
            if let Some(Group::Consumer(group)) = groups.by_id.get(id) {
                group.check_fetch(caller)?;
            }
            let offsets = match state.groups().get(id) {
                _ if id == LAKE_GROUP => Cow::Owned(lake_offsets(state)),
                Some(stored) => Cow::Borrowed(&stored.offsets),
                None => Cow::default(),
            };
            Ok(look(&offsets, state))
        })
    }

    /// Deletes those of the offsets whose topic no member reads, and gives the others.
    pub(crate) async fn delete_offsets(
        &self,
        id: &str,
        partitions: Vec<PartitionId>,
    ) -> GroupResult<Vec<PartitionId>> {
        check_writable(id)?;
        let (in_use, deleted) = self.inspect(|groups, state| {
            groups.check(id)?;
            let group = groups.by_id.get(id).ok_or(ResponseError::GroupIdNotFound)?;
            if !group.is_empty() && group.protocol_type() != "consumer" {
                return Err(ResponseError::NonEmptyGroup);
            }
            let (in_use, unused) = partitions
                .into_iter()
                .partition(|id| group.subscribes_to(*id, state));
            let change = GroupChange::DeleteOffsets(unused);
            Ok((
                in_use,
                groups.journal.submit([Entry::Group {
                    id: id.into(),
                    change,
                }]),
            ))
        })?;
        deleted
            .await
            .map(|_| in_use)
            .map_err(|_| ResponseError::CoordinatorNotAvailable)
    }

    /// Drops the offsets that nobody has used for the retention time, and the groups left empty.
    pub(super) fn expire_offsets(&self, now: i64) {
        let mut groups = self.lock();
        let state = self.journal.state();
        let mut entries = Vec::new();
        groups.by_id.retain(|id, group| {
            let never_stored = StoredGroup::default();
            let stored = state.groups().get(id).unwrap_or(&never_stored);
            let idle_since = if group.is_empty() {
                stored.changed_at
            } else {
                0
            };
            let has_expired = |(partition, offset): &(&PartitionId, &CommittedOffset)| {
                let expires_at = offset
                    .expires_at
                    .unwrap_or(offset.at.max(idle_since) + RETENTION_MS);
                now >= expires_at && !group.subscribes_to(**partition, &state)
            };
            let expired: Vec<_> = stored
                .offsets
                .iter()
                .filter(has_expired)
                .map(|(id, offset)| (*id, offset.at))
                .collect();
            let unused = group.is_empty() && !stored.holds_offsets();
            // Each of these spares a commit that is still on its way into the state.
            let change = match unused {
                true => GroupChange::DeleteIfUnused,
                false if expired.is_empty() => return true,
                false => GroupChange::ExpireOffsets(expired),
            };
            entries.push(Entry::Group {
                id: id.clone(),
                change,
            });
            !unused
        });
        drop(groups.journal.submit(entries));
    }
}

/// The lake's progress, as the offsets of a group that reads every topic with a table.
fn lake_offsets(state: &State) -> Offsets {
    let partitions = state
        .topics()
        .filter(|topic| topic.lands())
        .flat_map(|topic| topic.each_partition());
    let committed = |offset| CommittedOffset {
        offset,
        leader_epoch: -1,
        metadata: String::new(),
        at: 0,
        expires_at: None,
    };
    partitions
        .map(|(id, partition)| (id, committed(partition.lake.next_offset)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::tests::TestJournal;
    use crate::state::tests::PARTITION;

    #[tokio::test]
    async fn offsets_of_an_empty_group_expire_after_a_week_and_then_the_group_does() {
        let test = TestJournal::new(&[]).await;
        let groups = Coordinator::restore(test.journal.clone());
        let outsider = Caller {
            member_id: "",
            instance_id: None,
            epoch: -1,
        };
        let offset = CommittedOffset {
            offset: 5,
            leader_epoch: -1,
            metadata: String::new(),
            at: 0,
            expires_at: None,
        };
        groups
            .commit("g", outsider, vec![(PARTITION, offset)])
            .await
            .unwrap();

        let mut left = Vec::new();
        for now in [RETENTION_MS - 1, RETENTION_MS, RETENTION_MS + 1] {
            groups.expire_offsets(now);
            groups.settled(&test.journal).await.unwrap();
            left.push(
                test.journal
                    .state()
                    .groups()
                    .get("g")
                    .map(|group| group.offsets.len()),
            );
        }
        assert_eq!(left, [Some(1), Some(0), None]);
    }
}
