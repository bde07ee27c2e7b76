//! Shares out partitions when this member leads its group, in the encoding that all clients use.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition as AssignedTopic;
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use kafka_protocol::protocol::{Decodable, Encodable};

use crate::protocol::{by_topic, text};
use crate::{Error, Result, TopicPartition};

/// The strategies on offer, best first. Java's and librdkafka's defaults both include the first.
pub(super) const STRATEGIES: [&str; 2] = ["range", "roundrobin"];

/// Later versions only append fields, and these strategies need none of them.
const VERSION: i16 = 0;

/// The number of partitions of each topic; 0 if it does not exist.
pub(super) type PartitionCounts = BTreeMap<String, usize>;

/// The partitions of each member, given the topics that each subscribes to.
pub(super) fn assign(
    strategy: &str,
    subscriptions: &[BTreeSet<String>],
    counts: &PartitionCounts,
) -> Vec<Vec<TopicPartition>> {
    let mut shares = vec![Vec::new(); subscriptions.len()];
    let mut turn = 0;
    for (topic, &count) in counts {
        let members = 0..subscriptions.len();
        let takers: Vec<_> = members
            .filter(|member| subscriptions[*member].contains(topic))
            .collect();
        for partition in (0..count).filter(|_| !takers.is_empty()) {
            let taker = match strategy {
                // Topics of one size are split alike, so that a member can join them by key.
                "range" => partition * takers.len() / count,
                _ => turn % takers.len(),
            };
            shares[takers[taker]].push(TopicPartition::new(&**topic, partition as i32));
            turn += 1;
        }
    }
    shares
}

pub(super) fn encode_subscription(topics: &[String]) -> Result<Bytes> {
    let topics = topics.iter().map(|topic| text(topic)).collect();
    encode(&ConsumerProtocolSubscription::default().with_topics(topics))
}

pub(super) fn decode_subscription(bytes: Bytes) -> Result<BTreeSet<String>> {
    let subscription: ConsumerProtocolSubscription = decode(bytes)?;
    Ok(subscription
        .topics
        .iter()
        .map(ToString::to_string)
        .collect())
}

pub(super) fn encode_assignment(share: &[TopicPartition]) -> Result<Bytes> {
    let topics = by_topic(share.iter().map(|source| (source, source.partition))).map(
        |(name, partitions)| {
            AssignedTopic::default()
                .with_topic(name)
                .with_partitions(partitions)
        },
    );
    encode(&ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect()))
}

pub(crate) fn decode_assignment(bytes: Bytes) -> Result<Vec<TopicPartition>> {
    let assignment: ConsumerProtocolAssignment = decode(bytes)?;
    let partitions = assignment.assigned_partitions.iter().flat_map(|assigned| {
        let name = |partition: &i32| TopicPartition::new(assigned.topic.as_str(), *partition);
        assigned.partitions.iter().map(name)
    });
    Ok(partitions.collect())
}

fn encode(message: &impl Encodable) -> Result<Bytes> {
    let mut bytes = BytesMut::new();
    bytes.put_i16(VERSION);
    message.encode(&mut bytes, VERSION).map_err(malformed)?;
    Ok(bytes.freeze())
}

/// No bytes at all is how a coordinator says "nothing".
fn decode<M: Decodable + Default>(mut bytes: Bytes) -> Result<M> {
    match bytes.try_get_i16() {
        Ok(_) => M::decode(&mut bytes, VERSION).map_err(malformed),
        Err(_) => Ok(M::default()),
    }
}

fn malformed(error: impl std::fmt::Display) -> Error {
    Error::Protocol(format!(
        "a member's subscription or assignment is malformed: {error}"
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_partition_goes_to_one_subscriber_and_shares_are_even(
            strategy in prop::sample::select(&STRATEGIES),
            subscriptions in prop::collection::vec(prop::collection::btree_set("[a-c]", 0..3), 1..6),
            counts in prop::collection::btree_map("[a-c]", 0..20usize, 0..3),
        ) {
            let shares = assign(strategy, &subscriptions, &counts);
            for (topic, &count) in &counts {
                let (mut owned, mut sizes) = (Vec::new(), BTreeSet::new());
                for (share, topics) in shares.iter().zip(&subscriptions) {
                    let share = decode_assignment(encode_assignment(share)?)?;
                    let own: Vec<_> = share.iter().filter(|it| *it.topic == *topic).collect();
                    prop_assert!(topics.contains(topic) || own.is_empty());
                    sizes.extend(topics.contains(topic).then_some(own.len()));
                    owned.extend(own.iter().map(|it| it.partition as usize));
                }
                owned.sort();
                if let (Some(least), Some(most)) = (sizes.first(), sizes.last()) {
                    prop_assert!(most - least <= 1);
                    prop_assert_eq!(owned, Vec::from_iter(0..count));
                }
            }
        }
    }
}
