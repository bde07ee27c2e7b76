//! The two server-side assignors.

use std::collections::{BTreeMap, BTreeSet};

use crate::state::{Assignment, PartitionId, TopicId};

#[derive(Clone, Copy, Debug)]
pub(super) enum Assignor {
    /// Evens out the number of partitions, and moves as few as that takes.
    Uniform,
    /// Cuts each topic into ranges, so that one member gets the same partitions of like topics.
    Range,
}

#[derive(Clone, Debug)]
pub(super) struct Subscriber {
    /// Orders the members for ranges: static ones first, by the instance id that survives restarts.
    pub(super) rank: String,
    pub(super) topics: BTreeSet<TopicId>,
    /// The last target going in, and the new one coming out.
    pub(super) assignment: Assignment,
}

impl Assignor {
    /// The first is the default.
    pub(super) const ALL: [Self; 2] = [Self::Uniform, Self::Range];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// Gives each partition of `topics` to exactly one member that subscribes to it.
    pub(super) fn assign(self, topics: &BTreeMap<TopicId, i32>, members: &mut [Subscriber]) {
        match self {
            Self::Uniform => uniform(topics, members),
            Self::Range => range(topics, members),
        }
    }
}

fn range(topics: &BTreeMap<TopicId, i32>, members: &mut [Subscriber]) {
    let mut ranked: Vec<_> = members.iter_mut().collect();
    ranked.sort_by(|a, b| a.rank.cmp(&b.rank));
    ranked
        .iter_mut()
        .for_each(|member| member.assignment.clear());
    for (&topic, &count) in topics {
        let mut readers: Vec<_> = ranked
            .iter_mut()
            .filter(|member| member.topics.contains(&topic))
            .collect();
        let mut partitions = (0..count).map(|index| PartitionId { topic, index });
        let mut readers_left = readers.len();
        for reader in &mut readers {
            let share = partitions.len().div_ceil(readers_left);
            reader.assignment.extend(partitions.by_ref().take(share));
            readers_left -= 1;
        }
    }
}

fn uniform(topics: &BTreeMap<TopicId, i32>, members: &mut [Subscriber]) {
    let mut placed = Assignment::new();
    for Subscriber {
        topics: subscribed,
        assignment,
        ..
    } in members.iter_mut()
    {
        assignment.retain(|id| subscribed.contains(&id.topic) && placed.insert(*id));
    }
    for (&topic, &count) in topics {
        let mut readers = by_load(topic, members);
        for partition in (0..count)
            .map(|index| PartitionId { topic, index })
            .filter(|id| !placed.contains(id))
        {
            let Some((load, lightest)) = readers.pop_first() else {
                break;
            };
            members[lightest].assignment.insert(partition);
            readers.insert((load + 1, lightest));
        }
    }
    // Each move lowers the sum of the squared loads, so this ends.
    while topics
        .keys()
        .fold(false, |moved, topic| even_out(*topic, members) | moved)
    {}
}

/// Moves a topic's partitions from heavy members to light ones. Says whether any moved.
fn even_out(topic: TopicId, members: &mut [Subscriber]) -> bool {
    let of_topic = PartitionId { topic, index: 0 }..=PartitionId {
        topic,
        index: i32::MAX,
    };
    let mut readers = by_load(topic, members);
    let mut moved = false;
    while let (Some((heavy_load, heavy)), Some(&(light_load, light))) =
        (readers.pop_last(), readers.first())
        && heavy_load > light_load + 1
    {
        let Some(&partition) = members[heavy]
            .assignment
            .range(of_topic.clone())
            .next_back()
        else {
            continue;
        };
        members[heavy].assignment.remove(&partition);
        members[light].assignment.insert(partition);
        readers.pop_first();
        readers.extend([(heavy_load - 1, heavy), (light_load + 1, light)]);
        moved = true;
    }
    moved
}

/// The load and the position of each member that subscribes to `topic`.
fn by_load(topic: TopicId, members: &[Subscriber]) -> BTreeSet<(usize, usize)> {
    let readers = members
        .iter()
        .enumerate()
        .filter(|(_, member)| member.topics.contains(&topic));
    readers
        .map(|(position, member)| (member.assignment.len(), position))
        .collect()
}
