//! Consumer groups, on the classic protocol and on the consumer protocol (KIP-848).
//!
//! The two state machines are synchronous, and are handed the time. The coordinator around them
//! sends what must last to the journal, in the order that it happened.

mod classic;
mod consumer;
mod hosted;
mod offsets;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

pub(crate) use classic::{ClassicGroup, Join, Joined, Synced};
use consumer::Timing;
pub(crate) use consumer::{ConsumerGroup, Heartbeat, HeartbeatReply, compile as compile_pattern};
use hosted::Hosted;
pub(crate) use offsets::Offsets;

use crate::clock::now_ms;
use crate::journal::Journal;
use crate::lake::LAKE_GROUP;
use crate::state::{Entry, GroupChange, MemberClient, PartitionId, State};

/// How often sessions and rebalances are checked for having timed out.
const TICK: Duration = Duration::from_millis(200);

pub(crate) struct Coordinator {
    journal: Journal,
    groups: Mutex<Hosted>,
}

pub(crate) enum Group {
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
}

/// Kafka's error codes are the vocabulary of the group protocols, so the rules use them as they are.
pub(crate) type GroupResult<T> = Result<T, ResponseError>;

/// Who a request says that it comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller<'a> {
    pub(crate) member_id: &'a str,
    pub(crate) instance_id: Option<&'a str>,
    /// The generation, or the member's epoch. It is negative for a client outside the group.
    pub(crate) epoch: i32,
}

impl Coordinator {
    pub(crate) fn restore(journal: Journal) -> Self {
        Self {
            groups: Mutex::new(Hosted::restore(&journal)),
            journal,
        }
    }

    /// Runs the timers, for as long as the broker does.
    pub(crate) async fn run(&self) {
        let mut expiry = tokio::time::interval_at(
            (Instant::now() + offsets::EXPIRY_INTERVAL).into(),
            offsets::EXPIRY_INTERVAL,
        );
        loop {
            tokio::select! {
                () = tokio::time::sleep(TICK) => self.tick(Instant::now()),
                _ = expiry.tick() => self.expire_offsets(now_ms()),
            }
        }
    }

    /// Shows the groups that this broker coordinates.
    pub(crate) fn inspect<T>(&self, look: impl FnOnce(&Hosted, &State) -> T) -> T {
        look(&self.lock(), &self.journal.state())
    }

    pub(crate) fn is_on_consumer_protocol(&self, id: &str, member_id: &str) -> bool {
        let groups = self.lock();
        matches!(groups.by_id.get(id), Some(Group::Consumer(group)) if group.has_member(member_id))
    }

    /// Resolves when the group's join phase ends, or at once if the member needs no rebalance.
    pub(crate) async fn join(&self, id: &str, join: Join) -> GroupResult<Joined> {
        check_writable(id)?;
        join.check()?;
        let ((reply, joined), journal) = (oneshot::channel(), self.lock().journal.clone());
        let is_new = join.member_id.is_empty();
        let fresh = is_new.then(|| Group::Classic(ClassicGroup::default()));
        self.change(id, fresh, |group, now| match group {
            Some(Group::Classic(group)) => {
                group.join(join, reply, now);
                Ok(())
            }
            Some(group) if !group.is_empty() => Err(ResponseError::InconsistentGroupProtocol),
            _ => Err(ResponseError::UnknownMemberId),
        })?;
        self.once_stored(&journal, joined).await
    }

    /// Resolves when the leader has assigned the work, and that is durable.
    pub(crate) async fn sync(
        &self,
        id: &str,
        caller: Caller<'_>,
        protocol: (Option<&str>, Option<&str>),
        assignments: BTreeMap<String, bytes::Bytes>,
    ) -> GroupResult<Synced> {
        let ((reply, synced), journal) = (oneshot::channel(), self.lock().journal.clone());
        self.change_classic(id, |group, now| {
            group.sync(caller, protocol, assignments, reply, now)
        })?;
        self.once_stored(&journal, synced).await
    }

    pub(crate) fn heartbeat(&self, id: &str, caller: Caller<'_>) -> GroupResult<()> {
        self.change_classic(id, |group, now| group.heartbeat(caller, now))
    }

    /// Gives an outcome for each member that is named.
    pub(crate) async fn leave(
        &self,
        id: &str,
        members: &[Caller<'_>],
    ) -> GroupResult<Vec<GroupResult<()>>> {
        check_writable(id)?;
        let journal = self.lock().journal.clone();
        let outcomes = self.change(id, None, |group, now| {
            let Some(group) = group else {
                return Ok(vec![Err(ResponseError::UnknownMemberId); members.len()]);
            };
            let leave = |member: &Caller<'_>| match group {
                Group::Classic(group) => group.leave(*member, now),
                Group::Consumer(group) => group.evict(*member),
            };
            Ok(members.iter().map(leave).collect())
        })?;
        self.settled(&journal).await?;
        Ok(outcomes)
    }

    pub(crate) async fn consumer_heartbeat(
        &self,
        id: &str,
        heartbeat: Heartbeat,
    ) -> GroupResult<HeartbeatReply> {
        check_writable(id)?;
        heartbeat.check()?;
        let joining = heartbeat.epoch == 0;
        let fresh = joining.then(|| Group::Consumer(ConsumerGroup::default()));
        let journal = self.lock().journal.clone();
        let (reply, changed) = self.change(id, fresh, |group, now| {
            let Some(Group::Consumer(group)) = group else {
                return Err(ResponseError::GroupIdNotFound);
            };
            let state = self.journal.state();
            let reply = group.heartbeat(heartbeat, &state, Timing::of(&state, id), now)?;
            Ok((reply, group.has_changes()))
        })?;
        if changed {
            self.settled(&journal).await?;
        }
        Ok(reply)
    }

    pub(crate) async fn delete(&self, id: &str) -> GroupResult<()> {
        check_not_lake(id)?;
        let deleted = {
            let mut groups = self.lock();
            groups.check(id)?;
            let Hosted { by_id, journal, .. } = &mut *groups;
            let group = by_id.get_mut(id).ok_or(ResponseError::GroupIdNotFound)?;
            // A caller that has waited out the last session must not wait for the next tick too.
            tick_group(journal, id, group, Instant::now());
            if !group.is_empty() {
                return Err(ResponseError::NonEmptyGroup);
            }
            by_id.remove(id);
            journal.submit([Entry::Group {
                id: id.into(),
                change: GroupChange::Delete,
            }])
        };
        deleted
            .await
            .map(drop)
            .map_err(|_| ResponseError::CoordinatorNotAvailable)
    }

    fn tick(&self, now: Instant) {
        let Hosted { by_id, journal, .. } = &mut *self.lock();
        for (id, group) in by_id {
            tick_group(journal, id, group, now);
        }
    }

    /// Lets `act` change a group, and queues what of that must last. `fresh` takes the place of a
    /// group that is missing, or that is empty and on the other protocol.
    fn change<T>(
        &self,
        id: &str,
        fresh: Option<Group>,
        act: impl FnOnce(Option<&mut Group>, Instant) -> GroupResult<T>,
    ) -> GroupResult<T> {
        let mut hosted = self.lock();
        hosted.check(id)?;
        let Hosted {
            by_id: groups,
            journal,
            ..
        } = &mut *hosted;
        let gives_way = |fresh: &Group| {
            groups
                .get(id)
                .is_none_or(|old| old.is_empty() && old.kind() != fresh.kind())
        };
        if let Some(fresh) = fresh.filter(gives_way) {
            groups.insert(id.into(), fresh);
        }
        let mut group = groups.get_mut(id);
        let result = act(group.as_deref_mut(), Instant::now());
        if let Some(group) = group {
            store(journal, id, group);
        }
        result
    }

    fn change_classic(
        &self,
        id: &str,
        act: impl FnOnce(&mut ClassicGroup, Instant) -> GroupResult<()>,
    ) -> GroupResult<()> {
        check_writable(id)?;
        self.change(id, None, |group, now| match group {
            Some(Group::Classic(group)) => act(group, now),
            _ => Err(ResponseError::UnknownMemberId),
        })
    }

    async fn once_stored<T>(
        &self,
        journal: &Journal,
        reply: oneshot::Receiver<GroupResult<T>>,
    ) -> GroupResult<T> {
        // A dropped waiter was replaced by a later request of the same member.
        let reply = reply
            .await
            .unwrap_or(Err(ResponseError::RebalanceInProgress))?;
        self.settled(journal).await.map(|()| reply)
    }

    /// Waits for the changes so far, and fails if the roster has changed since `journal` was taken.
    /// Taking the lock lets a change that is being made reach the queue.
    async fn settled(&self, journal: &Journal) -> GroupResult<()> {
        drop(self.lock());
        let stored = journal.submit([]).await;
        stored
            .map(drop)
            .map_err(|_| ResponseError::CoordinatorNotAvailable)
    }

    fn lock(&self) -> MutexGuard<'_, Hosted> {
        let mut hosted = self.groups.lock();
        if self.journal.is_shared() && hosted.seat != self.journal.seat() {
            *hosted = Hosted::restore(&self.journal);
        }
        hosted
    }
}

fn tick_group(journal: &Journal, id: &str, group: &mut Group, now: Instant) {
    match group {
        Group::Classic(group) => group.tick(now),
        Group::Consumer(group) => group.tick(now),
    }
    store(journal, id, group);
}

fn store(journal: &Journal, id: &str, group: &mut Group) {
    let change = match group {
        Group::Classic(group) => group.take_changes(now_ms()),
        Group::Consumer(group) => group.take_changes(now_ms()),
    };
    if let Some(change) = change {
        // Those who must not hear of it before it is durable wait in `settled`.
        drop(journal.submit([Entry::Group {
            id: id.into(),
            change,
        }]));
    }
}

/// What both protocols know of their members, and the rules of identity that follow from it.
trait Members {
    fn has_member(&self, id: &str) -> bool;

    fn clients(&self) -> impl Iterator<Item = (&String, &MemberClient)>;

    /// The id of the member that holds an instance id (KIP-345).
    fn static_member(&self, instance_id: &str) -> Option<&str> {
        let holder = self
            .clients()
            .find(|(_, client)| client.instance_id.as_deref() == Some(instance_id));
        holder.map(|(id, _)| id.as_str())
    }

    fn check_member(&self, id: &str, instance_id: Option<&str>) -> GroupResult<()> {
        match instance_id.map(|instance| self.static_member(instance)) {
            Some(Some(current)) if current != id => Err(ResponseError::FencedInstanceId),
            Some(Some(_)) | None if self.has_member(id) => Ok(()),
            _ => Err(ResponseError::UnknownMemberId),
        }
    }

    /// The member that LeaveGroup names. An administrator gives only a static member's instance id.
    fn leaver(&self, caller: Caller<'_>) -> GroupResult<String> {
        match (caller.member_id, caller.instance_id) {
            ("", Some(instance)) => self
                .static_member(instance)
                .map(str::to_owned)
                .ok_or(ResponseError::UnknownMemberId),
            (id, instance) => self.check_member(id, instance).map(|()| id.to_owned()),
        }
    }
}

impl Group {
    /// The name of the group's protocol, as ListGroups gives it.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Classic(_) => "classic",
            Self::Consumer(_) => "consumer",
        }
    }

    pub(crate) fn state_name(&self) -> &'static str {
        match self {
            Self::Classic(group) => group.state_name(),
            Self::Consumer(group) => group.state_name(),
        }
    }

    pub(crate) fn protocol_type(&self) -> &str {
        match self {
            Self::Classic(group) => group.protocol_type().unwrap_or_default(),
            Self::Consumer(_) => "consumer",
        }
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Classic(group) => group.is_empty(),
            Self::Consumer(group) => group.is_empty(),
        }
    }

    /// Whether a member may be reading the partition's topic. If that cannot be told, it may.
    fn subscribes_to(&self, partition: PartitionId, state: &State) -> bool {
        let Ok(topic) = state.topic(partition.topic) else {
            return false;
        };
        match self {
            Self::Classic(group) => group.subscribes_to(&topic.name),
            Self::Consumer(group) => group.subscribes_to(&topic.name),
        }
    }
}

fn check_writable(id: &str) -> GroupResult<()> {
    if id.is_empty() {
        Err(ResponseError::InvalidGroupId)
    } else {
        check_not_lake(id)
    }
}

fn check_not_lake(id: &str) -> GroupResult<()> {
    if id == LAKE_GROUP {
        Err(ResponseError::GroupAuthorizationFailed)
    } else {
        Ok(())
    }
}
