//! DeleteTopics, versions 1 to 6. The topic's files in the lake stay, and its backlog still lands.

use futures_util::future::join_all;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use tracing::info;
use uuid::Uuid;

use super::named_twice;
use crate::api::error::Verdict;
use crate::api::{Call, distinct, repeated, text};
use crate::state::{Entry, Operation, Refusal, TopicId};

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: DeleteTopicsRequest,
) -> DeleteTopicsResponse {
    let by_name = request
        .topic_names
        .into_iter()
        .map(|name| (Some(name), Uuid::nil()));
    let wanted = by_name.chain(
        request
            .topics
            .into_iter()
            .map(|topic| (topic.name, topic.topic_id)),
    );
    // A topic may be named once by its name and once by its id.
    let identify = |(name, id): &(Option<TopicName>, Uuid)| {
        let state = call.node.journal.state();
        match name
            .as_ref()
            .filter(|_| id.is_nil())
            .map(|name| state.topic_named(name))
        {
            Some(Ok(topic)) => (None, topic.id.0),
            _ => (name.clone(), *id),
        }
    };
    let wanted: Vec<_> = wanted.map(|topic| (identify(&topic), topic)).collect();
    let repeated = repeated(wanted.iter().map(|(identity, _)| identity.clone()));

    let answers =
        distinct(wanted, |(identity, _)| identity.clone()).map(async |(identity, (name, id))| {
            let deleted = match repeated.contains(&identity) {
                true => Err(named_twice("topic")),
                false => delete(call, name.as_ref(), id).await,
            };
            let answer = DeletableTopicResult::default()
                .with_error_code(deleted.code())
                .with_error_message(deleted.message());
            let (name, id) =
                deleted.map_or((name, id), |(name, id)| (Some(TopicName(text(name))), id.0));
            answer.with_name(name).with_topic_id(id)
        });
    let answers: Vec<_> = answers.collect();
    DeleteTopicsResponse::default().with_responses(join_all(answers).await)
}

async fn delete(
    call: &Call<'_>,
    name: Option<&TopicName>,
    id: Uuid,
) -> Result<(String, TopicId), Refusal> {
    let (name, topic) = {
        let state = call.node.journal.state();
        let topic = match (name, id.is_nil()) {
            (Some(name), true) => call.topic(&state, Operation::Delete, name, None)?,
            (None, false) => call.topic(&state, Operation::Delete, "", Some(id))?,
            _ => {
                return Err(Refusal::InvalidRequest(
                    "give either a topic's name or its id".into(),
                ));
            }
        };
        (topic.name.clone(), topic.id)
    };
    call.node
        .journal
        .commit(Entry::DeleteTopic { topic })
        .await?;
    call.node.refusals.forget(topic);
    info!("deleted topic {name}");
    Ok((name, topic))
}
