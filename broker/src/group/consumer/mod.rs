//! A group on the consumer protocol (KIP-848): the broker assigns, and each member converges on its
//! share through heartbeats. A partition is given to its new owner only once the old one let go.

mod assignor;
mod heartbeat;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use regex::Regex;

pub(crate) use heartbeat::{Heartbeat, HeartbeatReply, compile};

use self::assignor::{Assignor, Subscriber};
use super::{Caller, GroupResult, Members};
use crate::state::config_specs::GROUP_CONFIGS;
use crate::state::{
    Assignment, Configs, ConsumerMember, GroupChange, Guarded, MemberClient, Operation,
    PartitionId, State, TopicId,
};

/// The epoch of a static member that has left and is expected back.
const AWAY: i32 = -2;

pub(crate) struct ConsumerGroup {
    epoch: i32,
    /// The group epoch that the members' targets were computed for.
    assignment_epoch: i32,
    members: BTreeMap<String, Member>,
    /// The partition count of each topic that some member subscribes to.
    topics: BTreeMap<TopicId, i32>,
    /// The state's `topics_epoch` when subscriptions were last resolved, unless one changed since.
    resolved_at: Option<u64>,
    /// The members that changed or went since the group was last stored.
    unsaved: BTreeSet<String>,
}

struct Member {
    stored: ConsumerMember,
    pattern: Option<Regex>,
    /// The topics that its names and its pattern come to.
    topics: BTreeSet<TopicId>,
    target: Assignment,
    /// The epoch at which it was given each partition that it holds.
    held_since: BTreeMap<PartitionId, i32>,
    expires_at: Instant,
    /// When it is fenced, unless it has let go of what it is revoking.
    revoke_by: Instant,
}

/// A group's `consumer.session.timeout.ms` and `consumer.heartbeat.interval.ms`.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    session_timeout: Duration,
    heartbeat_interval: Duration,
}

impl Timing {
    pub(super) fn of(state: &State, group: &str) -> Self {
        let unset = Configs::new();
        let configs = state.group_configs().get(group).unwrap_or(&unset);
        let duration = |name| Duration::from_millis(GROUP_CONFIGS.parsed(configs, name));
        Self {
            session_timeout: duration("consumer.session.timeout.ms"),
            heartbeat_interval: duration("consumer.heartbeat.interval.ms"),
        }
    }
}

impl Default for ConsumerGroup {
    /// As in Kafka, epoch 1 is the empty assignment of a group that nobody has joined (KIP-1263).
    fn default() -> Self {
        Self {
            epoch: 1,
            assignment_epoch: 1,
            members: BTreeMap::new(),
            topics: BTreeMap::new(),
            resolved_at: None,
            unsaved: BTreeSet::new(),
        }
    }
}

impl ConsumerGroup {
    /// Targets are not stored: they are computed again, from what each member holds.
    pub(super) fn restore(
        epoch: i32,
        members: BTreeMap<String, ConsumerMember>,
        timing: Timing,
        now: Instant,
    ) -> Self {
        let members = members
            .into_iter()
            .map(|(id, stored)| (id, Member::new(stored, timing, now)))
            .collect();
        Self {
            epoch,
            assignment_epoch: epoch,
            members,
            ..Self::default()
        }
    }

    pub(crate) fn epochs(&self) -> (i32, i32) {
        (self.epoch, self.assignment_epoch)
    }

    pub(crate) fn assignor_name(&self) -> &'static str {
        self.assignor().name()
    }

    /// Each member with its target.
    pub(crate) fn members(&self) -> impl Iterator<Item = (&String, &ConsumerMember, &Assignment)> {
        self.members
            .iter()
            .map(|(id, member)| (id, &member.stored, &member.target))
    }

    pub(crate) fn state_name(&self) -> &'static str {
        let reconciled =
            |member: &Member| member.stored.epoch == self.epoch && member.holds_its_target();
        if self.is_empty() {
            "Empty"
        } else if self.epoch > self.assignment_epoch {
            "Assigning"
        } else if self.members.values().all(reconciled) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn subscribes_to(&self, topic: &str) -> bool {
        self.members
            .values()
            .any(|member| member.subscribes_to(topic))
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// The change to store, if any member changed.
    pub(super) fn take_changes(&mut self, at: i64) -> Option<GroupChange> {
        let with_member = |id: String| {
            let stored = self.members.get(&id).map(|member| member.stored.clone());
            (id, stored)
        };
        let members: Vec<_> = std::mem::take(&mut self.unsaved)
            .into_iter()
            .map(with_member)
            .collect();
        let epoch = self.epoch;
        (!members.is_empty()).then_some(GroupChange::SetMembers { epoch, members, at })
    }

    /// A commit that crossed a heartbeat's answer has an older epoch. It stands if the member has
    /// held the partitions ever since (KIP-1251).
    pub(super) fn check_commit<'a>(
        &self,
        caller: Caller<'_>,
        mut partitions: impl Iterator<Item = &'a PartitionId>,
    ) -> GroupResult<()> {
        if caller.epoch < 0 && self.is_empty() {
            return Ok(());
        }
        let member = self
            .members
            .get(caller.member_id)
            .ok_or(ResponseError::UnknownMemberId)?;
        let held_then = |id| {
            member
                .held_since
                .get(id)
                .is_some_and(|since| *since <= caller.epoch)
        };
        let current = caller.epoch == member.stored.epoch
            || (caller.epoch < member.stored.epoch && partitions.all(held_then));
        if current {
            Ok(())
        } else {
            Err(ResponseError::StaleMemberEpoch)
        }
    }

    pub(super) fn check_fetch(&self, caller: Caller<'_>) -> GroupResult<()> {
        if caller.epoch < 0 && caller.member_id.is_empty() {
            return Ok(());
        }
        let member = self
            .members
            .get(caller.member_id)
            .ok_or(ResponseError::UnknownMemberId)?;
        if caller.epoch == member.stored.epoch {
            Ok(())
        } else {
            Err(ResponseError::StaleMemberEpoch)
        }
    }

    /// Removes a member at an administrator's request.
    pub(super) fn evict(&mut self, caller: Caller<'_>) -> GroupResult<()> {
        self.remove(&self.leaver(caller)?);
        Ok(())
    }

    /// Fences whoever has timed out.
    pub(super) fn tick(&mut self, now: Instant) {
        let is_late = |member: &Member| {
            now >= member.expires_at
                || (!member.stored.revoking.is_empty() && now >= member.revoke_by)
        };
        let late: Vec<_> = self
            .members
            .iter()
            .filter(|(_, member)| is_late(member))
            .map(|(id, _)| id.clone())
            .collect();
        late.iter().for_each(|id| self.remove(id));
    }

    fn remove(&mut self, id: &str) {
        self.members.remove(id);
        self.unsaved.insert(id.into());
        self.bump();
    }

    fn bump(&mut self) {
        self.epoch = self.epoch.saturating_add(1);
        self.resolved_at = None;
    }

    /// Brings every member's target up to date with the members, and with the topics that exist.
    fn assign(&mut self, state: &State) {
        if self.resolved_at.replace(state.topics_epoch()) == Some(state.topics_epoch()) {
            return;
        }
        let (mut topics, mut matches) = (BTreeMap::new(), BTreeMap::new());
        for member in self.members.values_mut() {
            let named = member
                .stored
                .topics
                .iter()
                .filter_map(|name| state.topic_named(name).ok());
            // Members mostly share one pattern, so each is matched once.
            let matched = member.pattern.as_ref().map(|pattern| {
                let matching = state.topics().filter(|topic| pattern.is_match(&topic.name));
                &*matches
                    .entry(pattern.to_string())
                    .or_insert_with(|| Vec::from_iter(matching))
            });
            let who = member.stored.client.principal.as_deref();
            let matched = matched.into_iter().flatten().copied().filter(|topic| {
                state
                    .acls()
                    .allows(who, Operation::Describe, Guarded::Topic(&topic.name))
            });
            let subscribed: Vec<_> = named
                .chain(matched)
                .map(|topic| (topic.id, topic.partitions.len() as i32))
                .collect();
            member.topics = subscribed.iter().map(|(id, _)| *id).collect();
            topics.extend(subscribed);
        }
        if self.epoch == self.assignment_epoch {
            if topics == self.topics {
                return;
            }
            self.epoch = self.epoch.saturating_add(1);
        }
        (self.topics, self.assignment_epoch) = (topics, self.epoch);

        let assignor = self.assignor();
        let subscriber = |(id, member): (&'_ String, &'_ Member)| Subscriber {
            rank: match &member.stored.client.instance_id {
                Some(instance_id) => format!("0{instance_id}"),
                None => format!("1{id}"),
            },
            topics: member.topics.clone(),
            assignment: member.target.clone(),
        };
        let mut subscribers: Vec<_> = self.members.iter().map(subscriber).collect();
        assignor.assign(&self.topics, &mut subscribers);
        for (member, subscriber) in self.members.values_mut().zip(subscribers) {
            member.target = subscriber.assignment;
        }
    }

    /// The one that most members ask for.
    fn assignor(&self) -> Assignor {
        let asks_for = |assignor: &Assignor| {
            self.members
                .values()
                .filter(|member| member.stored.assignor.as_deref() == Some(assignor.name()))
                .count()
        };
        Assignor::ALL
            .into_iter()
            .rev()
            .max_by_key(asks_for)
            .expect("there are assignors")
    }
}

impl Members for ConsumerGroup {
    fn has_member(&self, id: &str) -> bool {
        self.members.contains_key(id)
    }

    fn clients(&self) -> impl Iterator<Item = (&String, &MemberClient)> {
        self.members
            .iter()
            .map(|(id, member)| (id, &member.stored.client))
    }
}

impl Member {
    fn new(stored: ConsumerMember, timing: Timing, now: Instant) -> Self {
        Self {
            pattern: stored
                .pattern
                .as_deref()
                .and_then(|pattern| heartbeat::compile(pattern).ok()),
            topics: BTreeSet::new(),
            target: stored.assigned.clone(),
            // These are not stored, so after a restart a commit may be one epoch behind.
            held_since: stored
                .assigned
                .union(&stored.revoking)
                .map(|id| (*id, stored.previous_epoch))
                .collect(),
            expires_at: now + timing.session_timeout,
            revoke_by: now + stored.rebalance_timeout,
            stored,
        }
    }

    fn subscribes_to(&self, topic: &str) -> bool {
        self.stored.topics.contains(topic)
            || self
                .pattern
                .as_ref()
                .is_some_and(|pattern| pattern.is_match(topic))
    }

    fn holds_its_target(&self) -> bool {
        self.stored.revoking.is_empty() && self.stored.assigned == self.target
    }
}
