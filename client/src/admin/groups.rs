//! Lists, describes, resets and deletes consumer groups.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DeleteGroupsRequest,
    DeleteGroupsResponse, DescribeGroupsRequest, DescribeGroupsResponse, ListGroupsRequest,
};
use kafka_protocol::protocol::Request;
use serde::Serialize;

use crate::error::{check, only};
use crate::group::{Coordinator, Generation, decode_assignment};
use crate::{Client, Error, Isolation, Offsets, Position, Result, TopicPartition};

/// The state in which Kafka describes a group that it does not know.
const DEAD: &str = "Dead";

/// A group, its members and its progress.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct GroupInfo {
    /// The group's id.
    pub name: String,
    /// Such as `Stable` or `Empty`.
    pub state: String,
    /// The members of this moment.
    pub members: Vec<Member>,
    /// Each partition that has a committed offset or an owner.
    pub offsets: Vec<GroupOffset>,
}

/// A member of a group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Member {
    /// The id that the coordinator gave it.
    pub member_id: String,
    /// The name that it gave itself.
    pub client_id: String,
    /// Where it connects from.
    pub host: String,
    /// What it reads.
    pub partitions: Vec<TopicPartition>,
}

/// A group's progress in one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct GroupOffset {
    /// The partition.
    #[serde(flatten)]
    pub source: TopicPartition,
    /// The next offset that the group will read, if it has committed one.
    pub committed: Option<i64>,
    /// The partition's end, unless it is deleted or has no leader.
    pub end: Option<i64>,
    /// How many offsets lie between the two.
    pub lag: Option<i64>,
}

impl GroupInfo {
    /// The lag over all partitions.
    pub fn lag(&self) -> i64 {
        self.offsets.iter().filter_map(|offset| offset.lag).sum()
    }
}

impl Client {
    /// The id of every group, in order.
    pub async fn groups(&self) -> Result<Vec<String>> {
        let attempt = || async {
            let mut names = BTreeSet::new();
            for broker in self.describe_cluster().await?.brokers.values() {
                let listed = self.ask(broker, &ListGroupsRequest::default()).await?;
                check(listed.error_code)?;
                names.extend(listed.groups.iter().map(|group| group.group_id.to_string()));
            }
            Ok(names.into_iter().collect())
        };
        self.retry(attempt).await
    }

    /// One group.
    pub async fn group(&self, name: &str) -> Result<GroupInfo> {
        let coordinator = Coordinator::new(self, name);
        let mut described = describe_classic(&coordinator).await?;
        if described.is_none()
            && self
                .any_connection()
                .await?
                .offers(ConsumerGroupDescribeRequest::KEY)
        {
            described = describe_modern(&coordinator).await?;
        }
        let (state, members) = described.ok_or_else(|| Error::UnknownGroup(name.to_owned()))?;
        let owned = members.iter().flat_map(|member| &member.partitions);
        let mut committed: BTreeMap<_, _> = owned.map(|source| (source.clone(), None)).collect();
        let stored = coordinator.committed().await?;
        committed.extend(
            stored
                .into_iter()
                .map(|(source, offset)| (source, Some(offset))),
        );
        let served = self.served(committed.keys()).await?;
        let ends = self
            .offsets(&served, Position::End, Isolation::ReadUncommitted)
            .await?;
        let offsets = committed.into_iter().map(|(source, committed)| {
            let end = ends.get(&source).copied();
            let lag = end
                .zip(committed)
                .map(|(end, committed)| (end - committed).max(0));
            GroupOffset {
                source,
                committed,
                end,
                lag,
            }
        });
        Ok(GroupInfo {
            name: name.to_owned(),
            state,
            members,
            offsets: offsets.collect(),
        })
    }

    /// Every offset that a group has committed.
    pub async fn committed(&self, group: &str) -> Result<Offsets> {
        Coordinator::new(self, group).committed().await
    }

    /// Sets where a group goes on from. It must have no members.
    pub async fn reset_group(&self, group: &str, offsets: &Offsets) -> Result<()> {
        let committed = Coordinator::new(self, group)
            .commit(&Generation::NONE, offsets)
            .await;
        committed.map_err(|error| about_group(error, group))
    }

    /// Deletes a group and its offsets. It must have no members.
    pub async fn delete_group(&self, group: &str) -> Result<()> {
        let coordinator = Coordinator::new(self, group);
        let request =
            DeleteGroupsRequest::default().with_groups_names(vec![coordinator.group.clone()]);
        let read = |deleted: DeleteGroupsResponse| check(only(deleted.results)?.error_code);
        let deleted = coordinator.ask(&request, read).await;
        deleted.map_err(|error| about_group(error, group))
    }

    /// Those of `partitions` that exist and have a leader.
    async fn served(
        &self,
        partitions: impl Iterator<Item = &TopicPartition>,
    ) -> Result<Vec<TopicPartition>> {
        let mut served: Vec<_> = partitions.cloned().collect();
        for topic in BTreeSet::from_iter(served.iter().map(|source| source.topic.clone())) {
            if self.retry(|| self.look_up(&topic)).await?.is_none() {
                served.retain(|source| source.topic != topic);
            }
        }
        served.retain(|source| self.known_leader(source).is_some());
        Ok(served)
    }
}

/// Puts into words why a group cannot be changed.
fn about_group(error: Error, group: &str) -> Error {
    match error.code() {
        Some(Code::GroupIdNotFound) => Error::UnknownGroup(group.to_owned()),
        Some(code @ Code::GroupAuthorizationFailed) => Error::Broker {
            code,
            message: Some(format!(
                "the broker does not let you change group {group:?}"
            )),
        },
        code if code == Some(Code::NonEmptyGroup) || error.is_rebalance() => {
            Error::GroupInUse(group.to_owned())
        }
        _ => error,
    }
}

async fn describe_classic(coordinator: &Coordinator) -> Result<Option<(String, Vec<Member>)>> {
    let request = DescribeGroupsRequest::default().with_groups(vec![coordinator.group.clone()]);
    let read = |described: DescribeGroupsResponse| {
        let group = only(described.groups)?;
        if group.error_code == Code::GroupIdNotFound.code() || group.group_state == *DEAD {
            return Ok(None);
        }
        check(group.error_code)?;
        // Other kinds of group, such as Kafka Connect's, assign things that are not partitions.
        let consumes = group.protocol_type == *"consumer";
        let members = group.members.into_iter().map(|member| Member {
            member_id: member.member_id.to_string(),
            client_id: member.client_id.to_string(),
            host: member.client_host.to_string(),
            partitions: (consumes.then_some(member.member_assignment))
                .and_then(|assignment| decode_assignment(assignment).ok())
                .unwrap_or_default(),
        });
        Ok(Some((group.group_state.to_string(), members.collect())))
    };
    coordinator.ask(&request, read).await
}

/// Describes a group whose partitions the broker assigns (KIP-848).
async fn describe_modern(coordinator: &Coordinator) -> Result<Option<(String, Vec<Member>)>> {
    let request =
        ConsumerGroupDescribeRequest::default().with_group_ids(vec![coordinator.group.clone()]);
    let read = |described: ConsumerGroupDescribeResponse| {
        let group = only(described.groups)?;
        if [
            Code::GroupIdNotFound.code(),
            Code::UnsupportedVersion.code(),
        ]
        .contains(&group.error_code)
        {
            return Ok(None);
        }
        check(group.error_code)?;
        let members = group.members.into_iter().map(|member| {
            let partitions = member.assignment.topic_partitions.iter().flat_map(|topic| {
                let name =
                    |partition: &i32| TopicPartition::new(topic.topic_name.as_str(), *partition);
                topic.partitions.iter().map(name)
            });
            Member {
                member_id: member.member_id.to_string(),
                client_id: member.client_id.to_string(),
                host: member.client_host.to_string(),
                partitions: partitions.collect(),
            }
        });
        Ok(Some((group.group_state.to_string(), members.collect())))
    };
    coordinator.ask(&request, read).await
}
