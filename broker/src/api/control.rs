//! lake's own operations: flush, status, schema, verify, purge and rebuild.

use std::time::Duration;

use lake_wire::control::{
    ControlRequest, ControlResponse, LakeStatus, OpenTransaction, Status, TopicStatus,
};

use super::Call;
use crate::lake::Rebuilding;
use crate::node::Node;
use crate::state::{Guarded, Operation, State, Topic};

pub(super) async fn handle(call: &Call<'_>, request: ControlRequest) -> ControlResponse {
    if let Err(denied) = authorize(call, &request) {
        return ControlResponse::Failed(denied);
    }
    let mut response = carry_out(call.node, request)
        .await
        .unwrap_or_else(ControlResponse::Failed);
    if let ControlResponse::Status(status) = &mut response {
        let state = call.node.journal.state();
        status
            .topics
            .retain(|topic| call.may_see(&state, &topic.name));
        for topic in &mut status.topics {
            // A refusal may quote a record.
            if !call.may(&state, Operation::Read, Guarded::Topic(&topic.name)) {
                topic.refusals.clear();
            }
        }
    }
    response
}

fn authorize(call: &Call<'_>, request: &ControlRequest) -> Result<(), String> {
    use Guarded::{Cluster, Topic};
    use Operation::{Alter, Delete, Describe, Write};
    if call.principal.as_ref().is_none_or(|who| who.is_super) {
        return Ok(());
    }
    let state = call.node.journal.state();
    let need = |operation, on| call.check(&state, operation, on);
    let allowed = match request {
        ControlRequest::Status | ControlRequest::NearMiss { .. } => need(Describe, Cluster),
        ControlRequest::Schema { topic } => need(Describe, Topic(topic)),
        ControlRequest::Flush { topic: None, .. } | ControlRequest::Verify { .. } => {
            need(Alter, Cluster)
        }
        ControlRequest::Flush {
            topic: Some(topic), ..
        } => need(Alter, Cluster).or(need(Write, Topic(topic))),
        ControlRequest::Purge { topic } => need(Alter, Cluster).and(need(Delete, Topic(topic))),
        ControlRequest::Rebuild { topic } => need(Alter, Cluster).and(need(Alter, Topic(topic))),
    };
    allowed.map_err(|denied| denied.to_string())
}

async fn carry_out(node: &Node, request: ControlRequest) -> Result<ControlResponse, String> {
    match request {
        ControlRequest::Flush { topic, timeout_ms } => {
            if let Some(name) = &topic
                && !node
                    .journal
                    .state()
                    .stored_topics()
                    .any(|topic| topic.name == *name)
            {
                return Err(format!("there is no topic {name}"));
            }
            node.lake
                .flush(topic, Duration::from_millis(timeout_ms.into()))
                .await?;
            Ok(ControlResponse::Done)
        }
        ControlRequest::Status => {
            let state = node.journal.state();
            let topics = state
                .topics()
                .map(|topic| topic_status(node, &state, topic))
                .collect();
            let (data_lake, schema_error) = (node.lake.location(), node.schemas.folder_problem());
            Ok(ControlResponse::Status(Status {
                data_lake,
                schema_error,
                topics,
            }))
        }
        ControlRequest::Schema { topic } => {
            let source = node.schemas.source_for(&topic)?.map(serde_json::to_value);
            Ok(ControlResponse::Schema(
                source.transpose().map_err(|error| error.to_string())?,
            ))
        }
        ControlRequest::NearMiss { topic } => {
            Ok(ControlResponse::NearMiss(node.schemas.near_miss(&topic)))
        }
        ControlRequest::Verify { topic } => node
            .verify(topic.as_deref())
            .await
            .map(ControlResponse::Verified),
        ControlRequest::Purge { topic } => Ok(ControlResponse::Purged {
            files: node.lake.purge(&topic).await?,
        }),
        ControlRequest::Rebuild { topic } => {
            let Rebuilding {
                set_aside,
                dropped_offsets,
                compacted,
            } = node.lake.rebuild(&topic).await?;
            Ok(ControlResponse::Rebuilding {
                set_aside,
                dropped_offsets,
                compacted,
            })
        }
    }
}

fn topic_status(node: &Node, state: &State, topic: &Topic) -> TopicStatus {
    let partitions = || topic.partitions.iter();
    let (format, wanted) = node.lake.formats(topic);
    let lake = (topic.lands() || !topic.table_is_unused()).then(|| LakeStatus {
        format: format.to_string(),
        wanted_format: (wanted != format).then(|| wanted.to_string()),
        rows: partitions()
            .map(|partition| partition.lake.table.rows)
            .sum(),
        rejected: partitions()
            .map(|partition| partition.lake.rejects.rows)
            .sum(),
        lag: topic.lake_lag(),
        error: node.lake.failure(topic.id),
        held_by: state
            .transactions()
            .oldest_open_in(topic)
            .map(|(id, open)| OpenTransaction {
                transactional_id: id.clone(),
                started_at: open.started_at,
                times_out_at: open.times_out_at(),
            }),
    });
    let refusals = node.refusals.of_topic(topic.id);
    TopicStatus {
        name: topic.name.clone(),
        partitions: topic.partitions.len() as i32,
        schema: topic
            .schema()
            .filter(|source| !source.is_empty())
            .map(|source| source.describe()),
        schema_error: node.schemas.problem(&topic.name),
        records: partitions()
            .map(|partition| partition.log.high_watermark() - partition.log.start_offset())
            .sum(),
        lake,
        refused: refusals.count,
        refusals: refusals.latest.into(),
    }
}
