//! A group on the classic protocol: members join, one of them assigns the work, and all sync.
//!
//! Eager and cooperative rebalancing look the same from here. An empty group can wait for more
//! members before its first generation, though by default, unlike Kafka's, it does not.

mod join;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Instant;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ConsumerProtocolSubscription;
use kafka_protocol::protocol::Decodable;
use tokio::sync::oneshot;

pub(crate) use join::{Join, Joined};

use super::{Caller, GroupResult, Members};
use crate::state::{ClassicGeneration, ClassicMember, GroupChange, MemberClient};

type Waiter<T> = oneshot::Sender<GroupResult<T>>;

#[derive(Default)]
pub(crate) struct ClassicGroup {
    phase: Phase,
    generation: i32,
    protocol_type: Option<String>,
    protocol_name: Option<String>,
    leader: Option<String>,
    members: BTreeMap<String, Member>,
    /// Ids that were handed out (KIP-394) and have not joined yet, each with its deadline.
    promised: BTreeMap<String, Instant>,
    /// When the members that have not joined, or have not synced, are dropped.
    deadline: Option<Instant>,
    /// Until when the first members of an empty group wait for more. Each newcomer renews it.
    gathering_until: Option<Instant>,
    /// Whether the generation has settled or changed since it was last stored.
    unsaved: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Phase {
    #[default]
    Empty,
    Joining,
    Syncing,
    Stable,
}

struct Member {
    stored: ClassicMember,
    heard_at: Instant,
    joining: Option<Waiter<Joined>>,
    syncing: Option<Waiter<Synced>>,
    has_synced: bool,
}

/// The answer to SyncGroup.
#[derive(Debug)]
pub(crate) struct Synced {
    pub(crate) protocol_type: Option<String>,
    pub(crate) protocol_name: Option<String>,
    pub(crate) assignment: Bytes,
}

impl ClassicGroup {
    pub(super) fn restore(stored: ClassicGeneration, now: Instant) -> Self {
        let ClassicGeneration {
            generation,
            protocol_type,
            protocol_name,
            leader,
            members,
        } = stored;
        Self {
            phase: if members.is_empty() {
                Phase::Empty
            } else {
                Phase::Stable
            },
            members: members
                .into_iter()
                .map(|(id, stored)| (id, Member::new(stored, now)))
                .collect(),
            generation,
            protocol_type,
            protocol_name,
            leader,
            ..Self::default()
        }
    }

    pub(crate) fn state_name(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::Joining => "PreparingRebalance",
            Phase::Syncing => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    pub(super) fn protocol_type(&self) -> Option<&str> {
        self.protocol_type.as_deref()
    }

    /// The protocol in use, while the group is stable.
    pub(crate) fn settled_protocol(&self) -> Option<&str> {
        self.protocol_name
            .as_deref()
            .filter(|_| self.phase == Phase::Stable)
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = (&String, &ClassicMember)> {
        self.members.iter().map(|(id, member)| (id, &member.stored))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.phase == Phase::Empty
    }

    pub(super) fn subscribes_to(&self, topic: &str) -> bool {
        let names_topic = |mut metadata: Bytes| {
            // Every version of a subscription starts as version 0 does.
            let subscription = metadata
                .try_get_i16()
                .ok()
                .and_then(|_| ConsumerProtocolSubscription::decode(&mut metadata, 0).ok());
            subscription
                .is_none_or(|subscription| subscription.topics.iter().any(|name| name == topic))
        };
        let mut first_choices = self
            .members
            .values()
            .filter_map(|member| member.stored.protocols.first());
        first_choices.any(|protocol| {
            self.protocol_type() != Some("consumer") || names_topic(protocol.metadata.clone())
        })
    }

    /// The change to store, if a generation has settled.
    pub(super) fn take_changes(&mut self, at: i64) -> Option<GroupChange> {
        if !std::mem::take(&mut self.unsaved) || !matches!(self.phase, Phase::Stable | Phase::Empty)
        {
            return None;
        }
        let generation = ClassicGeneration {
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol_name: self.protocol_name.clone(),
            leader: self.leader.clone(),
            members: self
                .members()
                .map(|(id, member)| (id.clone(), member.clone()))
                .collect(),
        };
        Some(GroupChange::Settle { generation, at })
    }

    /// Answers through `reply` once the leader's assignments are in.
    pub(super) fn sync(
        &mut self,
        caller: Caller<'_>,
        (protocol_type, protocol_name): (Option<&str>, Option<&str>),
        mut assignments: BTreeMap<String, Bytes>,
        reply: Waiter<Synced>,
        now: Instant,
    ) -> GroupResult<()> {
        self.hear_from(caller, now)?;
        let differs = |claimed: Option<&str>, actual: &Option<String>| {
            claimed.is_some() && claimed != actual.as_deref()
        };
        if differs(protocol_type, &self.protocol_type)
            || differs(protocol_name, &self.protocol_name)
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        if self.phase == Phase::Joining {
            return Err(ResponseError::RebalanceInProgress);
        }
        let member = self
            .members
            .get_mut(caller.member_id)
            .expect("the caller is a member");
        (member.syncing, member.has_synced) = (Some(reply), true);

        if self.phase == Phase::Syncing && self.leader.as_deref() == Some(caller.member_id) {
            for (id, member) in &mut self.members {
                member.stored.assignment = assignments.remove(id).unwrap_or_default();
            }
            (self.phase, self.unsaved) = (Phase::Stable, true);
        }
        if self.phase == Phase::Stable {
            for member in self.members.values_mut() {
                let Some(waiter) = member.syncing.take() else {
                    continue;
                };
                member.heard_at = now;
                let _ = waiter.send(Ok(Synced {
                    protocol_type: self.protocol_type.clone(),
                    protocol_name: self.protocol_name.clone(),
                    assignment: member.stored.assignment.clone(),
                }));
            }
        }
        Ok(())
    }

    pub(super) fn heartbeat(&mut self, caller: Caller<'_>, now: Instant) -> GroupResult<()> {
        self.hear_from(caller, now)?;
        if self.phase == Phase::Joining {
            Err(ResponseError::RebalanceInProgress)
        } else {
            Ok(())
        }
    }

    pub(super) fn check_commit(&mut self, caller: Caller<'_>, now: Instant) -> GroupResult<()> {
        if caller.epoch < 0 && self.is_empty() {
            return Ok(());
        }
        self.hear_from(caller, now)?;
        if self.phase == Phase::Syncing {
            Err(ResponseError::RebalanceInProgress)
        } else {
            Ok(())
        }
    }

    pub(super) fn leave(&mut self, caller: Caller<'_>, now: Instant) -> GroupResult<()> {
        if self.promised.remove(caller.member_id).is_some() {
            self.complete_join_if_ready(now);
            return Ok(());
        }
        let id = self.leaver(caller)?;
        self.remove(|other, _| *other == id, now);
        Ok(())
    }

    /// Drops whoever has timed out.
    pub(super) fn tick(&mut self, now: Instant) {
        self.promised.retain(|_, deadline| now < *deadline);
        self.remove(|_, member| member.has_expired(now), now);
        if self.deadline.take_if(|deadline| now >= *deadline).is_some() {
            match self.phase {
                Phase::Joining => self.complete_join(now),
                _ => self.remove(|_, member| !member.has_synced, now),
            }
        }
        self.complete_join_if_ready(now);
    }

    fn remove(&mut self, goes: impl Fn(&String, &Member) -> bool, now: Instant) {
        let mut any = false;
        for (_, mut member) in self.members.extract_if(.., |id, member| goes(id, member)) {
            member.turn_away(ResponseError::UnknownMemberId);
            any = true;
        }
        if any {
            self.rebalance(now);
        }
    }

    /// Checks that the caller is a member of this generation, and renews its session.
    fn hear_from(&mut self, caller: Caller<'_>, now: Instant) -> GroupResult<()> {
        self.check_member(caller.member_id, caller.instance_id)?;
        if caller.epoch != self.generation {
            return Err(ResponseError::IllegalGeneration);
        }
        self.members
            .get_mut(caller.member_id)
            .expect("just checked")
            .heard_at = now;
        Ok(())
    }
}

impl Members for ClassicGroup {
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
    fn new(stored: ClassicMember, now: Instant) -> Self {
        Self {
            stored,
            heard_at: now,
            joining: None,
            syncing: None,
            has_synced: true,
        }
    }

    /// A member that waits for the group cannot send heartbeats, and does not expire meanwhile.
    fn has_expired(&self, now: Instant) -> bool {
        self.joining.is_none()
            && self.syncing.is_none()
            && now >= self.heard_at + self.stored.session_timeout
    }

    fn turn_away(&mut self, error: ResponseError) {
        if let Some(waiter) = self.joining.take() {
            let _ = waiter.send(Err(error));
        }
        if let Some(waiter) = self.syncing.take() {
            let _ = waiter.send(Err(error));
        }
    }
}
