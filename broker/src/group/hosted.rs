//! The groups that fall to this broker under one roster.
//!
//! When a broker joins or goes, every group is taken up afresh from the state, as at a restart, and
//! whatever was still queued for the journal under the old roster is refused.

use std::collections::BTreeMap;
use std::time::Instant;

use kafka_protocol::ResponseError;

use super::{ClassicGroup, ConsumerGroup, Group, GroupResult, Timing};
use crate::journal::{Journal, Premise};
use crate::state::{Duty, Membership, Seat};

pub(crate) struct Hosted {
    pub(crate) by_id: BTreeMap<String, Group>,
    /// Takes entries only for as long as the roster stands.
    pub(super) journal: Journal,
    pub(super) seat: Option<Seat>,
}

impl Hosted {
    /// Takes up each group as it was last settled, with every session starting afresh.
    pub(super) fn restore(journal: &Journal) -> Self {
        let (now, state) = (Instant::now(), journal.state());
        let mut hosted = Self {
            by_id: BTreeMap::new(),
            journal: journal.given(Premise::roster(state.roster().epoch())),
            seat: state.roster().seat(journal.instance()),
        };
        for (id, stored) in state.groups() {
            if !hosted.coordinates(id) {
                continue;
            }
            let group =
                match stored.membership.clone() {
                    Membership::Classic(generation) => {
                        Group::Classic(ClassicGroup::restore(generation, now))
                    }
                    Membership::Consumer { epoch, members } => Group::Consumer(
                        ConsumerGroup::restore(epoch, members, Timing::of(&state, id), now),
                    ),
                };
            hosted.by_id.insert(id.clone(), group);
        }
        hosted
    }

    pub(crate) fn coordinates(&self, id: &str) -> bool {
        self.seat.is_some_and(|seat| seat.has(Duty::named(id)))
    }

    pub(super) fn check(&self, id: &str) -> GroupResult<()> {
        self.coordinates(id)
            .then_some(())
            .ok_or(ResponseError::NotCoordinator)
    }
}
