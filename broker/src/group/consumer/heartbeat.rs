//! ConsumerGroupHeartbeat: joining, leaving, and one step of a member towards its target.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use regex::{Regex, RegexBuilder};

use super::assignor::Assignor;
use super::{AWAY, ConsumerGroup, Member, Timing};
use crate::group::{GroupResult, Members};
use crate::state::{Assignment, ConsumerMember, MemberClient, State};

/// How soon a member that waits for another to let go asks again, so that a rebalance does not
/// take a second whole heartbeat interval.
const WAITING_INTERVAL: Duration = Duration::from_millis(250);
const MAX_PATTERN_BYTES: usize = 1 << 20;

/// A heartbeat. What it leaves unset has not changed since the member's last one.
#[derive(Default)]
pub(crate) struct Heartbeat {
    pub(crate) member_id: String,
    /// 0 to join, -1 to leave, and -2 for a static member to leave for a while.
    pub(crate) epoch: i32,
    pub(crate) client: MemberClient,
    pub(crate) rack: Option<String>,
    pub(crate) rebalance_timeout: Option<Duration>,
    pub(crate) topics: Option<BTreeSet<String>>,
    /// An empty one ends the member's subscription by pattern.
    pub(crate) pattern: Option<String>,
    pub(crate) assignor: Option<String>,
    pub(crate) owned: Option<Assignment>,
}

#[derive(Debug)]
pub(crate) struct HeartbeatReply {
    pub(crate) epoch: i32,
    pub(crate) interval: Duration,
    /// Unset while it is the one that the member has.
    pub(crate) assignment: Option<Assignment>,
}

impl Heartbeat {
    /// Checks what does not depend on the group.
    pub(in crate::group) fn check(&self) -> GroupResult<()> {
        let known = |name: &str| Assignor::ALL.iter().any(|assignor| assignor.name() == name);
        if !self.assignor.as_deref().is_none_or(known) {
            return Err(ResponseError::UnsupportedAssignor);
        }
        self.pattern.as_deref().map(compile).transpose().map(drop)
    }

    /// A client sends every field when it is unsure of the broker's view, and then needs ours.
    fn is_full(&self) -> bool {
        self.rebalance_timeout.is_some()
            && (self.topics.is_some() || self.pattern.is_some())
            && self.owned.is_some()
    }
}

impl ConsumerGroup {
    pub(in crate::group) fn heartbeat(
        &mut self,
        heartbeat: Heartbeat,
        state: &State,
        timing: Timing,
        now: Instant,
    ) -> GroupResult<HeartbeatReply> {
        let id = heartbeat.member_id.clone();
        match heartbeat.epoch {
            0 => self.admit(&heartbeat, timing, now)?,
            _ => self.check_member(&id, heartbeat.client.instance_id.as_deref())?,
        }
        if heartbeat.epoch < 0 {
            self.leave(&id, heartbeat.epoch);
            return Ok(HeartbeatReply {
                epoch: heartbeat.epoch,
                interval: Duration::ZERO,
                assignment: None,
            });
        }
        let member = self.members.get_mut(&id).expect("just checked");
        member.check_epoch(&heartbeat)?;
        member.expires_at = now + timing.session_timeout;

        let resend = heartbeat.epoch == 0 || heartbeat.is_full();
        let before = member.stored.clone();
        let owned = member.update(heartbeat);
        let stored = &member.stored;
        if (&stored.topics, &stored.pattern, &stored.assignor)
            != (&before.topics, &before.pattern, &before.assignor)
            && self.epoch == self.assignment_epoch
        {
            self.bump();
        }
        self.assign(state);
        self.reconcile(&id, owned.as_ref(), now);

        let member = self.members.get_mut(&id).expect("just used");
        if member.stored != before {
            member.held_since.retain(|id, _| member.stored.holds(id));
            self.unsaved.insert(id.clone());
        }
        let waits = member.stored.revoking.is_empty() && !member.holds_its_target();
        Ok(HeartbeatReply {
            epoch: member.stored.epoch,
            interval: if waits {
                timing.heartbeat_interval.min(WAITING_INTERVAL)
            } else {
                timing.heartbeat_interval
            },
            assignment: (resend || member.stored.assigned != before.assigned)
                .then(|| member.stored.assigned.clone()),
        })
    }

    /// Makes the sender of a joining heartbeat a member. A static one takes over from its last self.
    fn admit(&mut self, heartbeat: &Heartbeat, timing: Timing, now: Instant) -> GroupResult<()> {
        let id = &heartbeat.member_id;
        let earlier = heartbeat
            .client
            .instance_id
            .as_deref()
            .and_then(|instance| self.static_member(instance));
        match earlier.map(str::to_owned) {
            Some(earlier) if self.members[&earlier].stored.epoch == AWAY => {
                let mut member = self.members.remove(&earlier).expect("just found");
                member.stored.epoch = 0;
                member.held_since.values_mut().for_each(|since| *since = 0);
                self.members.insert(id.clone(), member);
                self.unsaved.insert(earlier);
            }
            Some(earlier) if earlier != *id => return Err(ResponseError::UnreleasedInstanceId),
            _ if self.members.contains_key(id) => {}
            _ => {
                self.members.insert(
                    id.clone(),
                    Member::new(ConsumerMember::default(), timing, now),
                );
                self.bump();
            }
        }
        Ok(())
    }

    fn leave(&mut self, id: &str, epoch: i32) {
        if epoch != AWAY {
            return self.remove(id);
        }
        let member = &mut self
            .members
            .get_mut(id)
            .expect("the caller is a member")
            .stored;
        member.epoch = AWAY;
        member.revoking.clear();
        self.unsaved.insert(id.into());
    }

    /// First the member gives up what is no longer its own; only then does it get the new epoch,
    /// and those partitions of its target that nobody else holds.
    fn reconcile(&mut self, id: &str, owned: Option<&Assignment>, now: Instant) {
        let member = &self.members[id];
        let held_elsewhere = |partition: &&_| {
            self.members
                .values()
                .any(|other| other.stored.holds(partition))
        };
        let free: Vec<_> = member
            .target
            .difference(&member.stored.assigned)
            .filter(|each| !held_elsewhere(each))
            .copied()
            .collect();

        let Member {
            stored,
            target,
            held_since,
            revoke_by,
            ..
        } = self.members.get_mut(id).expect("just used");
        let may_own = |partitions: &Assignment| {
            !partitions.is_empty() && owned.is_none_or(|owned| !owned.is_disjoint(partitions))
        };
        if may_own(&stored.revoking) {
            return;
        }
        stored.revoking = stored
            .assigned
            .extract_if(.., |partition| !target.contains(partition))
            .collect();
        if may_own(&stored.revoking) {
            *revoke_by = now + stored.rebalance_timeout;
            return;
        }
        stored.revoking.clear();
        held_since.extend(free.iter().map(|id| (*id, self.assignment_epoch)));
        stored.assigned.extend(free);
        if stored.epoch != self.assignment_epoch {
            stored.previous_epoch = std::mem::replace(&mut stored.epoch, self.assignment_epoch);
        }
    }
}

impl Member {
    /// A member may be one epoch behind if the answer that raised it was lost.
    fn check_epoch(&self, heartbeat: &Heartbeat) -> GroupResult<()> {
        let lost_an_answer = heartbeat.epoch == self.stored.previous_epoch
            && self.stored.epoch != AWAY
            && heartbeat
                .owned
                .as_ref()
                .is_some_and(|owned| owned.is_subset(&self.stored.assigned));
        match heartbeat.epoch == 0 || heartbeat.epoch == self.stored.epoch || lost_an_answer {
            true => Ok(()),
            false => Err(ResponseError::FencedMemberEpoch),
        }
    }

    /// Takes in what the heartbeat says of the member, and gives the partitions that it owns.
    fn update(&mut self, heartbeat: Heartbeat) -> Option<Assignment> {
        let stored = &mut self.stored;
        let instance_id = heartbeat
            .client
            .instance_id
            .or(stored.client.instance_id.take());
        stored.client = MemberClient {
            instance_id,
            ..heartbeat.client
        };
        stored.rack = heartbeat.rack.or(stored.rack.take());
        stored.assignor = heartbeat.assignor.or(stored.assignor.take());
        stored.rebalance_timeout = heartbeat
            .rebalance_timeout
            .unwrap_or(stored.rebalance_timeout);
        if let Some(topics) = heartbeat.topics {
            stored.topics = topics;
        }
        if let Some(pattern) = heartbeat.pattern {
            stored.pattern = Some(pattern).filter(|pattern| !pattern.is_empty());
            self.pattern = stored
                .pattern
                .as_deref()
                .and_then(|pattern| compile(pattern).ok());
        }
        heartbeat.owned
    }
}

/// A pattern in RE2's syntax, which must match the whole of a name.
pub(crate) fn compile(pattern: &str) -> GroupResult<Regex> {
    let build = |pattern: &str| {
        RegexBuilder::new(pattern)
            .size_limit(MAX_PATTERN_BYTES)
            .build()
    };
    // On its own first, or `a)(b` would pass.
    build(pattern)
        .and_then(|_| build(&format!("^(?:{pattern})$")))
        .map_err(|_| ResponseError::InvalidRegularExpression)
}
