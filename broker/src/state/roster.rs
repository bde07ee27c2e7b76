//! The live brokers of a shared journal, and which of them does what.
//!
//! No clock is involved: a broker is dropped once another has beaten four times since its own last
//! beat. So while the store is down and nobody beats, nobody is dropped.

use std::collections::BTreeMap;

use crc_fast::crc32_iscsi as crc;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::PartitionId;

const MISSED_BEATS: u8 = 4;
/// The id of a broker whose journal is its own, and which so has no roster.
const SOLE_ID: i32 = 1;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Roster {
    /// Rises whenever a broker joins or goes.
    epoch: u64,
    /// In order of id.
    members: Vec<Member>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) id: i32,
    pub(crate) card: Card,
    pub(crate) beats: u64,
    /// The epoch that its joining began.
    since: u64,
    /// How often each other broker has beaten since this one did.
    missed: BTreeMap<i32, u8>,
}

/// What a broker says of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Card {
    /// New at each start.
    pub(crate) instance: Uuid,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) data_lake: String,
}

/// One broker's place in a roster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Seat {
    pub(crate) id: i32,
    pub(crate) epoch: u64,
    pub(crate) since: u64,
    pub(crate) rank: usize,
    count: usize,
}

/// Work that falls to one broker. Any could do it, so this only spreads the load, but for groups.
#[derive(Clone, Copy)]
pub(crate) struct Duty(u64);

impl Duty {
    /// What is done once for the whole cluster.
    pub(crate) const COMMON: Self = Self(0);

    /// Of a group or a transactional id.
    pub(crate) fn named(id: &str) -> Self {
        Self(crc(id.as_bytes()).into())
    }

    fn rank_among(self, count: usize) -> usize {
        (self.0 % count.max(1) as u64) as usize
    }
}

impl From<PartitionId> for Duty {
    fn from(partition: PartitionId) -> Self {
        Self(u64::from(partition.topic.0.as_fields().0) + partition.index as u64)
    }
}

impl Seat {
    pub(crate) fn has(&self, duty: impl Into<Duty>) -> bool {
        duty.into().rank_among(self.count) == self.rank
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.count == 1
    }
}

impl Roster {
    pub(crate) fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn members(&self) -> &[Member] {
        &self.members
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = i32> {
        let sole = self.members.is_empty().then_some(SOLE_ID);
        self.members.iter().map(|member| member.id).chain(sole)
    }

    /// The id of the broker that a duty falls to.
    pub(crate) fn holder(&self, duty: impl Into<Duty>) -> i32 {
        let rank = duty.into().rank_among(self.len());
        self.members.get(rank).map_or(SOLE_ID, |member| member.id)
    }

    /// None for a broker that has been dropped, or has not joined yet.
    pub(crate) fn seat(&self, instance: Uuid) -> Option<Seat> {
        let (id, since, rank) = match self
            .members
            .iter()
            .position(|member| member.card.instance == instance)
        {
            Some(rank) => (self.members[rank].id, self.members[rank].since, rank),
            None if self.epoch == 0 => (SOLE_ID, 0, 0),
            None => return None,
        };
        Some(Seat {
            id,
            epoch: self.epoch,
            since,
            rank,
            count: self.len().max(1),
        })
    }

    /// A broker that is no member joins, in place of any that had its address.
    pub(super) fn beat(&mut self, card: Card) {
        let id = match self.members.iter_mut().find(|member| member.card == card) {
            Some(member) => {
                member.beats += 1;
                member.missed.clear();
                member.id
            }
            None => self.join(card),
        };
        for other in self.members.iter_mut().filter(|other| other.id != id) {
            *other.missed.entry(id).or_default() += 1;
        }
        self.drop_if(|member| member.missed.get(&id) >= Some(&MISSED_BEATS));
    }

    pub(super) fn leave(&mut self, instance: Uuid) {
        self.drop_if(|member| member.card.instance == instance);
    }

    fn join(&mut self, card: Card) -> i32 {
        let replaced = self
            .members
            .iter()
            .find(|member| member.card.has_address_of(&card));
        let is_free = |id: &i32| self.members.iter().all(|member| member.id != *id);
        let id = replaced
            .map(|member| member.id)
            .or_else(|| (SOLE_ID..).find(is_free));
        let id = id.expect("some id is free");
        self.members.retain(|member| member.id != id);
        self.epoch += 1;
        self.members.push(Member {
            id,
            card,
            beats: 0,
            since: self.epoch,
            missed: BTreeMap::new(),
        });
        self.members.sort_unstable_by_key(|member| member.id);
        id
    }

    fn drop_if(&mut self, goes: impl Fn(&Member) -> bool) {
        let before = self.len();
        self.members.retain(|member| !goes(member));
        self.epoch += u64::from(self.len() != before);
    }
}

impl Card {
    pub(crate) fn has_address_of(&self, other: &Self) -> bool {
        (&self.host, self.port) == (&other.host, other.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(port: u16) -> Card {
        Card {
            instance: Uuid::new_v4(),
            host: "localhost".into(),
            port,
            data_lake: String::new(),
        }
    }

    fn roster_of(cards: &[&Card]) -> Roster {
        let mut roster = Roster::default();
        cards.iter().for_each(|&card| roster.beat(card.clone()));
        roster
    }

    #[test]
    fn silent_broker_is_dropped_at_the_fourth_beat_of_one_other() {
        let [a, b, c] = [1, 2, 3].map(card);
        let mut roster = roster_of(&[&a, &b, &c, &a, &b, &a, &b, &a, &b]);
        assert_eq!(Vec::from_iter(roster.ids()), [1, 2, 3]);
        roster.beat(a);
        assert_eq!(Vec::from_iter(roster.ids()), [1, 2]);
        assert_eq!(roster.seat(c.instance), None);
    }

    #[test]
    fn restarted_broker_takes_its_own_place_at_once() {
        let [a, b, b_again] = [1, 2, 2].map(card);
        let roster = roster_of(&[&a, &b, &b_again]);
        assert_eq!(roster.seat(b_again.instance).unwrap().id, 2);
        assert_eq!((roster.len(), roster.seat(b.instance)), (2, None));
    }

    #[test]
    fn each_duty_falls_to_exactly_one_broker() {
        let cards = [1, 2, 3].map(card);
        let roster = roster_of(&cards.each_ref());
        for duty in (0..30).map(Duty) {
            let seats = cards.iter().map(|card| roster.seat(card.instance).unwrap());
            let holders = Vec::from_iter(seats.filter(|seat| seat.has(duty)).map(|seat| seat.id));
            assert_eq!(holders, [roster.holder(duty)]);
        }
    }
}
