//! Finds and follows a group's coordinator, and keeps the group's offsets there.

use std::{sync::Arc, time::Duration};

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    FindCoordinatorRequest, GroupId, OffsetCommitRequest, OffsetCommitResponse, OffsetFetchRequest,
    OffsetFetchResponse,
};
use kafka_protocol::protocol::{Request, StrBytes};
use parking_lot::Mutex;

use crate::cluster::address;
use crate::error::{check, check_explained};
use crate::protocol::{by_topic, text};
use crate::{Client, Offsets, Result, TopicPartition};

/// The way to one group's coordinator, wherever that is now.
#[derive(Clone, Debug)]
pub(crate) struct Coordinator {
    pub(super) client: Client,
    pub(crate) group: GroupId,
    address: Arc<Mutex<Option<String>>>,
}

/// A member's place in one generation of its group.
#[derive(Clone, Debug)]
pub(crate) struct Generation {
    pub(super) id: i32,
    pub(super) member_id: StrBytes,
}

impl Generation {
    /// Stands for someone outside the group.
    pub(crate) const NONE: Self = Self {
        id: -1,
        member_id: StrBytes::new(),
    };
}

impl Coordinator {
    pub(crate) fn new(client: &Client, group: &str) -> Self {
        Self {
            client: client.clone(),
            group: text(group),
            address: Arc::default(),
        }
    }

    /// The same coordinator, for a request that may wait.
    pub(super) fn with_own_connections(&self) -> Self {
        Self {
            client: self.client.with_own_connections(),
            ..self.clone()
        }
    }

    /// Asks until `read` gives a result or an error that will not pass.
    pub(crate) async fn ask<R: Request, T>(
        &self,
        request: &R,
        read: impl Fn(R::Response) -> Result<T>,
    ) -> Result<T> {
        self.client
            .retry(|| self.ask_once(request, self.client.timeout(), &read))
            .await
    }

    /// Asks once. After an error that may pass, the coordinator is looked for again.
    pub(super) async fn ask_once<R: Request, T>(
        &self,
        request: &R,
        limit: Duration,
        read: impl Fn(R::Response) -> Result<T>,
    ) -> Result<T> {
        let attempt = async {
            let connection = self.client.connection(&self.locate().await?).await?;
            connection.send(request, limit).await
        };
        attempt.await.and_then(read).inspect_err(|error| {
            if error.is_retriable() {
                *self.address.lock() = None;
            }
        })
    }

    /// Every offset that the group has committed.
    pub(crate) async fn committed(&self) -> Result<Offsets> {
        let request = OffsetFetchRequest::default()
            .with_group_id(self.group.clone())
            .with_topics(None);
        let read = |response: OffsetFetchResponse| {
            check(response.error_code)?;
            let mut offsets = Offsets::new();
            for topic in response.topics {
                for partition in topic.partitions {
                    check(partition.error_code)?;
                    let source =
                        TopicPartition::new(topic.name.as_str(), partition.partition_index);
                    offsets.insert(source, partition.committed_offset);
                }
            }
            offsets.retain(|_, offset| *offset >= 0);
            Ok(offsets)
        };
        self.ask(&request, read).await
    }

    /// Stores the offset of the next record to read in each partition.
    pub(crate) async fn commit(&self, generation: &Generation, offsets: &Offsets) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let partitions = offsets.iter().map(|(source, offset)| {
            let partition =
                OffsetCommitRequestPartition::default().with_partition_index(source.partition);
            (source, partition.with_committed_offset(*offset))
        });
        let topics = by_topic(partitions).map(|(name, partitions)| {
            OffsetCommitRequestTopic::default()
                .with_name(name)
                .with_partitions(partitions)
        });
        let request = OffsetCommitRequest::default()
            .with_group_id(self.group.clone())
            .with_generation_id_or_member_epoch(generation.id)
            .with_member_id(generation.member_id.clone())
            .with_topics(topics.collect());
        let read = |response: OffsetCommitResponse| {
            let mut partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
            partitions.try_for_each(|partition| check(partition.error_code))
        };
        self.ask(&request, read).await
    }

    async fn locate(&self) -> Result<String> {
        if let Some(address) = self.address.lock().clone() {
            return Ok(address);
        }
        let request = FindCoordinatorRequest::default().with_key(self.group.0.clone());
        let found = self.client.ask_any(&request).await?;
        check_explained(found.error_code, &found.error_message)?;
        let address = address::join(&found.host, found.port);
        *self.address.lock() = Some(address.clone());
        Ok(address)
    }
}
