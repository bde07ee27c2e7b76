//! CreatePartitions, versions 0 to 3.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::{check_replicas, named_twice};
use crate::api::error::Verdict;
use crate::api::{Call, distinct, repeated};
use crate::state::{Entry, Operation, Refusal, State};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let repeated = repeated(request.topics.iter().map(|topic| &topic.name));
    let mut response = CreatePartitionsResponse::default();
    for wanted in distinct(&request.topics, |topic| topic.name.clone()) {
        let entry = match repeated.contains(&wanted.name) {
            true => Err(named_twice("topic name")),
            false => check(call, &call.node.journal.state(), wanted),
        };
        let grown = match entry {
            Ok(entry) if !request.validate_only => call.node.journal.commit(entry).await.map(drop),
            checked => checked.map(drop),
        };
        let answer = CreatePartitionsTopicResult::default().with_name(wanted.name.clone());
        response.results.push(
            answer
                .with_error_code(grown.code())
                .with_error_message(grown.message()),
        );
    }
    response
}

fn check(call: &Call<'_>, state: &State, wanted: &CreatePartitionsTopic) -> Result<Entry, Refusal> {
    let topic = call.topic(state, Operation::Alter, &wanted.name, None)?;
    state.check_new_partitions(topic.id, wanted.count)?;
    if let Some(assignments) = &wanted.assignments {
        if topic.partitions.len() + assignments.len() != wanted.count as usize {
            return Err(Refusal::InvalidAssignment(
                "there must be one assignment for each new partition",
            ));
        }
        assignments
            .iter()
            .try_for_each(|assignment| check_replicas(state.roster(), &assignment.broker_ids))?;
    }
    Ok(Entry::CreatePartitions {
        topic: topic.id,
        partition_count: wanted.count,
    })
}
