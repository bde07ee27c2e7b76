//! Joining a group, staying in it, and leaving.

use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest,
};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::assignor::{self, PartitionCounts};
use super::{Coordinator, Generation};
use crate::error::check;
use crate::protocol::{millis, text};
use crate::{Client, Result, TopicPartition};

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
/// How often the leader looks for new topics and partitions.
const TOPIC_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// How long the group waits for this member to poll, once it begins to rebalance.
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(60);
/// A join waits for the slowest member, and Java's may take five minutes.
const JOIN_TIMEOUT: Duration = Duration::from_secs(310);
/// A member that cannot say goodbye is dropped after its session anyway.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// One member of a group.
#[derive(Debug)]
pub(super) struct Membership {
    pub(super) coordinator: Coordinator,
    pub(super) generation: Generation,
    topics: Vec<String>,
    session_timeout: Duration,
    /// Each ends when it finds that the member must join again.
    watchers: JoinSet<()>,
}

impl Membership {
    pub(super) fn new(
        coordinator: Coordinator,
        topics: Vec<String>,
        session_timeout: Duration,
    ) -> Self {
        Self {
            coordinator,
            generation: Generation::NONE,
            topics,
            session_timeout,
            watchers: JoinSet::new(),
        }
    }

    /// Returns once this generation is over.
    pub(super) async fn ended(&mut self) {
        self.watchers.join_next().await;
    }

    /// Joins the next generation, and gives this member's partitions.
    pub(super) async fn join(&mut self) -> Result<Vec<TopicPartition>> {
        self.watchers = JoinSet::new();
        let coordinator = self.coordinator.with_own_connections();
        let mut backoff = coordinator.client.backoff();
        loop {
            let error = match self.try_join(&coordinator).await {
                Ok(partitions) => return Ok(partitions),
                Err(error) => error,
            };
            match error.code() {
                Some(Code::MemberIdRequired) => {}
                Some(Code::UnknownMemberId) => self.generation = Generation::NONE,
                _ if error.is_rebalance() => sleep(Duration::from_millis(20)).await,
                _ => backoff.wait(error).await?,
            }
        }
    }

    /// Tells the coordinator, so that the others need not wait for the session to end.
    pub(super) async fn leave(self) {
        if self.generation.member_id.is_empty() {
            return;
        }
        let request = LeaveGroupRequest::default()
            .with_group_id(self.coordinator.group.clone())
            .with_member_id(self.generation.member_id);
        let left = self
            .coordinator
            .ask_once(&request, LEAVE_TIMEOUT, |left| check(left.error_code));
        if let Err(error) = left.await {
            tracing::debug!(%error, "could not leave the group");
        }
    }

    async fn try_join(&mut self, coordinator: &Coordinator) -> Result<Vec<TopicPartition>> {
        let subscription = assignor::encode_subscription(&self.topics)?;
        let protocols = assignor::STRATEGIES.map(|name| {
            JoinGroupRequestProtocol::default()
                .with_name(text(name))
                .with_metadata(subscription.clone())
        });
        let request = JoinGroupRequest::default()
            .with_group_id(coordinator.group.clone())
            .with_session_timeout_ms(millis(self.session_timeout))
            .with_rebalance_timeout_ms(millis(REBALANCE_TIMEOUT))
            .with_member_id(self.generation.member_id.clone())
            .with_protocol_type(text("consumer"))
            .with_protocols(protocols.into());
        let read = |joined: JoinGroupResponse| match check(joined.error_code) {
            Err(error) if error.code() != Some(Code::MemberIdRequired) => Err(error),
            _ => Ok(joined),
        };
        let joined = coordinator.ask_once(&request, JOIN_TIMEOUT, read).await?;
        self.generation = Generation {
            id: joined.generation_id,
            member_id: joined.member_id.clone(),
        };
        check(joined.error_code)?;

        let (assignments, counts) = lead(&coordinator.client, joined).await?;
        let request = SyncGroupRequest::default()
            .with_group_id(coordinator.group.clone())
            .with_generation_id(self.generation.id)
            .with_member_id(self.generation.member_id.clone())
            .with_assignments(assignments);
        let share = coordinator.ask_once(&request, JOIN_TIMEOUT, |synced| {
            check(synced.error_code).and_then(|()| assignor::decode_assignment(synced.assignment))
        });
        let share = share.await?;
        let generation = self.generation.clone();
        self.watchers.spawn(heartbeat(
            coordinator.clone(),
            generation,
            self.session_timeout,
        ));
        self.watchers
            .spawn(watch_topics(self.coordinator.client.clone(), counts));
        Ok(share)
    }
}

/// Every member's share, and the topics that it is based on. Only the leader is told the members.
async fn lead(
    client: &Client,
    mut joined: JoinGroupResponse,
) -> Result<(Vec<SyncGroupRequestAssignment>, PartitionCounts)> {
    joined
        .members
        .sort_by(|one, other| one.member_id.cmp(&other.member_id));
    let subscriptions = (joined.members.iter())
        .map(|member| assignor::decode_subscription(member.metadata.clone()))
        .collect::<Result<Vec<_>>>()?;
    let topics = subscriptions
        .iter()
        .flatten()
        .map(|topic| (topic.clone(), 0));
    let counts = count_partitions(client, topics.collect()).await?;
    let strategy = joined.protocol_name.unwrap_or_default();
    let shares = assignor::assign(&strategy, &subscriptions, &counts);
    let assignments = joined
        .members
        .into_iter()
        .zip(shares)
        .map(|(member, share)| {
            let assignment = SyncGroupRequestAssignment::default().with_member_id(member.member_id);
            Ok(assignment.with_assignment(assignor::encode_assignment(&share)?))
        });
    Ok((assignments.collect::<Result<_>>()?, counts))
}

async fn count_partitions(client: &Client, mut counts: PartitionCounts) -> Result<PartitionCounts> {
    for (topic, count) in &mut counts {
        *count = client
            .look_up(topic)
            .await?
            .map_or(0, |topic| topic.partitions.len());
    }
    Ok(counts)
}

/// Ends when the group rebalances, or has not been heard from for a whole session.
async fn heartbeat(coordinator: Coordinator, generation: Generation, session_timeout: Duration) {
    let request = HeartbeatRequest::default()
        .with_group_id(coordinator.group.clone())
        .with_generation_id(generation.id)
        .with_member_id(generation.member_id);
    let mut heard = Instant::now();
    while heard.elapsed() < session_timeout {
        sleep(HEARTBEAT_INTERVAL).await;
        match coordinator
            .ask_once(&request, session_timeout, |beat| check(beat.error_code))
            .await
        {
            Ok(()) => heard = Instant::now(),
            Err(error) if error.is_retriable() => tracing::debug!(%error, "a heartbeat failed"),
            Err(_) => return,
        }
    }
}

/// Ends when a topic appears, grows or goes.
async fn watch_topics(client: Client, counts: PartitionCounts) {
    loop {
        sleep(TOPIC_CHECK_INTERVAL).await;
        if count_partitions(&client, counts.clone())
            .await
            .is_ok_and(|now| now != counts)
        {
            return;
        }
    }
}
