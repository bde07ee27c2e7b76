//! TxnOffsetCommit, versions 0 to 6. The offsets count once their transaction commits.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use super::{session, write_code};
use crate::api::Call;
use crate::api::groups::{Commits, caller};
use crate::clock::now_ms;
use crate::state::{CommittedOffset, Entry, Guarded, Operation, PartitionId, TransactionChange};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let (mut response, offsets) = check(call, &request);
    if !offsets.is_empty() {
        let code = commit(call, &request, offsets).await;
        let answers = response
            .topics
            .iter_mut()
            .flat_map(|topic| &mut topic.partitions);
        answers
            .filter(|answer| answer.error_code == 0)
            .for_each(|answer| answer.error_code = code);
    }
    response
}

/// The response with each partition's own fault in it, and the offsets that have none.
fn check(
    call: &Call<'_>,
    request: &TxnOffsetCommitRequest,
) -> (TxnOffsetCommitResponse, Vec<(PartitionId, CommittedOffset)>) {
    let state = call.node.journal.state();
    let allowed = call
        .check(
            &state,
            Operation::Write,
            Guarded::TransactionalId(&request.transactional_id),
        )
        .and(call.check(&state, Operation::Read, Guarded::Group(&request.group_id)));
    let (mut response, mut commits) = (TxnOffsetCommitResponse::default(), Commits::new(-1));
    for wanted in request
        .topics
        .iter()
        .filter(|topic| !topic.partitions.is_empty())
    {
        let topic = allowed.clone().and(call.topic(
            &state,
            Operation::Read,
            &wanted.name,
            (call.version >= 6).then_some(wanted.topic_id),
        ));
        let answers = wanted.partitions.iter().map(|each| {
            let position = (each.committed_offset, each.committed_leader_epoch);
            let code = commits.add(
                &topic,
                each.partition_index,
                position,
                &each.committed_metadata,
            );
            TxnOffsetCommitResponsePartition::default()
                .with_partition_index(each.partition_index)
                .with_error_code(code)
        });
        let named = TxnOffsetCommitResponseTopic::default()
            .with_name(wanted.name.clone())
            .with_topic_id(wanted.topic_id);
        response
            .topics
            .push(named.with_partitions(answers.collect()));
    }
    (response, commits.offsets)
}

async fn commit(
    call: &Call<'_>,
    request: &TxnOffsetCommitRequest,
    offsets: Vec<(PartitionId, CommittedOffset)>,
) -> i16 {
    let (id, group) = (&request.transactional_id, &request.group_id);
    let session = session(request.producer_id, request.producer_epoch);
    let refused = |refusal| write_code(&refusal, call.version >= 4);
    // Before the group is asked, so that a fenced producer hears that, and not of a rebalance.
    let held = call
        .node
        .journal
        .state()
        .transactions()
        .get(id)
        .and_then(|transactor| transactor.check(session));
    if let Err(refusal) = held {
        return refused(refusal);
    }
    let entry = |offsets| Entry::Transaction {
        id: id.to_string(),
        change: TransactionChange::CommitOffsets {
            session,
            version: call.transaction_version(5),
            group: group.to_string(),
            offsets,
        },
        at: now_ms(),
    };
    let caller = caller(
        &request.member_id,
        &request.group_instance_id,
        request.generation_id_or_member_epoch,
    );
    match call.node.groups.stage(group, caller, offsets, entry).await {
        Ok(staged) => staged.map_or_else(refused, |_| 0),
        Err(ResponseError::GroupIdNotFound | ResponseError::StaleMemberEpoch)
            if call.version < 6 =>
        {
            ResponseError::IllegalGeneration.code()
        }
        Err(error) => error.code(),
    }
}
