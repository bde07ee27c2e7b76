//! The join phase: who is in the next generation, who leads it, and on which protocol.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::ResponseError;

use super::{ClassicGroup, Member, Phase, Waiter};
use crate::group::{GroupResult, Members};
use crate::state::ClassicMember;

/// Kafka's `group.min.session.timeout.ms` and `group.max.session.timeout.ms`.
const SESSION_TIMEOUTS: RangeInclusive<Duration> =
    Duration::from_secs(6)..=Duration::from_secs(1800);
/// Choosing a protocol compares every pair, and no client offers more than a few.
const MAX_PROTOCOLS: usize = 64;

/// A JoinGroup request.
pub(crate) struct Join {
    /// Empty on a member's first request.
    pub(crate) member_id: String,
    /// The id that it gets in that case.
    pub(crate) fresh_id: String,
    pub(crate) protocol_type: String,
    pub(crate) member: ClassicMember,
    /// From version 4, a dynamic member is given its id first and must come back with it (KIP-394).
    pub(crate) takes_id_first: bool,
    /// From version 9, a static leader that returns can be told not to assign again (KIP-814).
    pub(crate) can_skip_assignment: bool,
    /// How long a group that was empty waits for another member (KIP-134).
    pub(crate) initial_delay: Duration,
}

/// The answer to JoinGroup.
#[derive(Debug)]
pub(crate) struct Joined {
    pub(crate) member_id: String,
    pub(crate) generation: i32,
    pub(crate) protocol_type: Option<String>,
    pub(crate) protocol_name: Option<String>,
    pub(crate) leader: String,
    pub(crate) skip_assignment: bool,
    /// For the leader only: each member's id, instance id and metadata.
    pub(crate) members: Vec<(String, Option<String>, Bytes)>,
}

impl Join {
    pub(in crate::group) fn check(&self) -> GroupResult<()> {
        if !SESSION_TIMEOUTS.contains(&self.member.session_timeout) {
            return Err(ResponseError::InvalidSessionTimeout);
        }
        if self.member.protocols.len() > MAX_PROTOCOLS {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        Ok(())
    }
}

impl ClassicGroup {
    /// Answers through `reply`: at once, or when the join phase ends.
    pub(in crate::group) fn join(&mut self, join: Join, reply: Waiter<Joined>, now: Instant) {
        let instance_id = join.member.client.instance_id.as_deref();
        let replaced = instance_id
            .and_then(|instance| self.static_member(instance))
            .map(str::to_owned);
        let admitted = match join.member_id.as_str() {
            _ if !self.accepts_protocols(&join) => Err(ResponseError::InconsistentGroupProtocol),
            "" if instance_id.is_none() && join.takes_id_first => {
                self.promised
                    .insert(join.fresh_id.clone(), now + join.member.session_timeout);
                Err(ResponseError::MemberIdRequired)
            }
            "" => Ok(()),
            id if instance_id.is_none() && self.promised.remove(id).is_some() => Ok(()),
            id => self.check_member(id, instance_id),
        };
        if let Err(error) = admitted {
            return drop(reply.send(Err(error)));
        }
        match (join.member_id.is_empty(), replaced) {
            (true, Some(replaced)) => self.replace_static(replaced, join, reply, now),
            (true, None) => self.enter(join.fresh_id.clone(), join, reply, now),
            (false, _) if self.may_keep_generation(&join) => {
                self.members
                    .get_mut(&join.member_id)
                    .expect("just checked")
                    .heard_at = now;
                drop(reply.send(Ok(self.joined(&join.member_id))));
            }
            (false, _) => self.enter(join.member_id.clone(), join, reply, now),
        }
    }

    /// Starts a join phase unless one is under way, and ends it if nobody is missing.
    pub(super) fn rebalance(&mut self, now: Instant) {
        if self.phase != Phase::Joining {
            for member in self
                .members
                .values_mut()
                .filter(|member| member.syncing.is_some())
            {
                member.turn_away(ResponseError::RebalanceInProgress);
                member.heard_at = now;
            }
            self.phase = Phase::Joining;
            self.start_deadline(now);
        }
        self.complete_join_if_ready(now);
    }

    pub(super) fn complete_join_if_ready(&mut self, now: Instant) {
        if self.phase == Phase::Joining
            && self.promised.is_empty()
            && self.gathering_until.is_none_or(|until| now >= until)
            && self.members.values().all(|member| member.joining.is_some())
        {
            self.complete_join(now);
        }
    }

    /// Begins the next generation. A static member that has not joined stays until its session ends.
    pub(super) fn complete_join(&mut self, now: Instant) {
        self.gathering_until = None;
        self.members.retain(|_, member| {
            member.joining.is_some() || member.stored.client.instance_id.is_some()
        });
        let has_joined = |id: &String| {
            self.members
                .get(id)
                .is_some_and(|member| member.joining.is_some())
        };
        let leader = self
            .leader
            .iter()
            .chain(self.members.keys())
            .find(|id| has_joined(id))
            .cloned();
        if leader.is_none() && !self.members.is_empty() {
            return self.start_deadline(now);
        }
        self.leader = leader;
        self.generation = self.generation.saturating_add(1);
        self.protocol_name = self.elect_protocol();
        if self.members.is_empty() {
            (self.phase, self.deadline, self.unsaved) = (Phase::Empty, None, true);
            return;
        }
        self.phase = Phase::Syncing;
        self.start_deadline(now);
        let ids: Vec<_> = self.members.keys().cloned().collect();
        for id in ids {
            let joined = self.joined(&id);
            let member = self.members.get_mut(&id).expect("just listed");
            member.has_synced = false;
            if let Some(waiter) = member.joining.take() {
                member.heard_at = now;
                let _ = waiter.send(Ok(joined));
            }
        }
    }

    /// Adds or updates a member, which then waits for the next generation.
    fn enter(&mut self, id: String, mut join: Join, reply: Waiter<Joined>, now: Instant) {
        if (self.is_empty() || self.gathering_until.is_some()) && !self.has_member(&id) {
            self.gathering_until =
                Some(now + join.initial_delay.min(join.member.rebalance_timeout));
        }
        if self.members.is_empty() {
            self.protocol_type = Some(join.protocol_type);
        }
        if self
            .leader
            .as_ref()
            .is_none_or(|leader| !self.members.contains_key(leader))
        {
            self.leader = Some(id.clone());
        }
        if let Some(earlier) = self.members.remove(&id) {
            join.member.assignment = earlier.stored.assignment;
        }
        self.members.insert(
            id,
            Member {
                joining: Some(reply),
                ..Member::new(join.member, now)
            },
        );
        self.rebalance(now);
    }

    /// A static member has restarted. In a stable group it takes its old place with no rebalance.
    fn replace_static(
        &mut self,
        old_id: String,
        mut join: Join,
        reply: Waiter<Joined>,
        now: Instant,
    ) {
        let mut old = self
            .members
            .remove(&old_id)
            .expect("it holds the instance id");
        old.turn_away(ResponseError::FencedInstanceId);
        let id = join.fresh_id.clone();
        let leads = self.leader.as_ref() == Some(&old_id);
        if leads {
            self.leader = Some(id.clone());
        }
        join.member.assignment = old.stored.assignment;
        self.members
            .insert(id.clone(), Member::new(join.member.clone(), now));
        if self.phase != Phase::Stable || self.elect_protocol() != self.protocol_name {
            return self.enter(id, join, reply, now);
        }
        self.unsaved = true;
        let mut joined = self.joined(&id);
        joined.skip_assignment = leads && join.can_skip_assignment;
        if leads && !join.can_skip_assignment {
            // Told that another member leads, an older client does not assign again.
            (joined.leader, joined.members) = (old_id, Vec::new());
        }
        let _ = reply.send(Ok(joined));
    }

    /// Whether a member only missed its answer. A stable group's leader joins to force a rebalance.
    fn may_keep_generation(&self, join: &Join) -> bool {
        let unchanged = self
            .members
            .get(&join.member_id)
            .is_some_and(|member| member.stored.protocols == join.member.protocols);
        match self.phase {
            Phase::Syncing => unchanged,
            Phase::Stable => unchanged && self.leader.as_ref() != Some(&join.member_id),
            Phase::Empty | Phase::Joining => false,
        }
    }

    fn accepts_protocols(&self, join: &Join) -> bool {
        let same_type = match self.members.is_empty() {
            true => !join.protocol_type.is_empty(),
            false => self.protocol_type.as_ref() == Some(&join.protocol_type),
        };
        same_type
            && join
                .member
                .protocols
                .iter()
                .any(|protocol| self.all_support(&protocol.name))
    }

    fn all_support(&self, protocol: &str) -> bool {
        self.members()
            .all(|(_, member)| member.metadata(protocol).is_some())
    }

    /// Each member votes for its favourite among the protocols that all support.
    fn elect_protocol(&self) -> Option<String> {
        let (_, first) = self.members().next()?;
        let shared = first
            .protocols
            .iter()
            .map(|protocol| &protocol.name)
            .filter(|name| self.all_support(name));
        let mut votes: Vec<_> = shared.map(|name| (name, 0)).collect();
        for (_, member) in self.members() {
            let position =
                |name: &String| votes.iter().position(|(candidate, _)| *candidate == name);
            let favourite = member
                .protocols
                .iter()
                .find_map(|protocol| position(&protocol.name))?;
            votes[favourite].1 += 1;
        }
        votes
            .into_iter()
            .rev()
            .max_by_key(|(_, count)| *count)
            .map(|(name, _)| name.clone())
    }

    fn joined(&self, id: &str) -> Joined {
        let leader = self.leader.clone().unwrap_or_default();
        let describe = |(id, member): (&String, &ClassicMember)| {
            let metadata = self
                .protocol_name
                .as_deref()
                .and_then(|name| member.metadata(name));
            (
                id.clone(),
                member.client.instance_id.clone(),
                metadata.unwrap_or_default(),
            )
        };
        Joined {
            member_id: id.into(),
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol_name: self.protocol_name.clone(),
            skip_assignment: false,
            members: if leader == id {
                self.members().map(describe).collect()
            } else {
                Vec::new()
            },
            leader,
        }
    }

    fn start_deadline(&mut self, now: Instant) {
        let longest = self
            .members()
            .map(|(_, member)| member.rebalance_timeout)
            .max();
        self.deadline = Some(now + longest.unwrap_or_default());
    }
}
