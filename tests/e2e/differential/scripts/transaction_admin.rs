//! Listing and describing transactions and producers.

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{
    DescribeProducersRequest, DescribeTransactionsRequest, ListTransactionsRequest,
};

use super::transactions::transactor;
use crate::differential::session::Session;
use crate::support::records::idempotent_batch;
use crate::support::text;
use crate::support::transactions::{END_CLASSIC, END_V2, Transactor};

/// One id in each state. Those that wrote did so to partitions 0, 1 and 2 of the topic `t`.
fn transactors_of_every_kind(session: &mut Session) -> [Transactor; 4] {
    let topic = session.topic("t", 5, &[]).name;
    let mut all = ["open", "committed", "aborted", "empty"].map(|id| transactor(session, id));
    for (partition, holder) in (0..3).zip(&mut all) {
        holder.write(&topic, partition, "a");
    }
    all[1].end(END_CLASSIC, true);
    all[2].end(END_V2, false);
    all
}

pub(crate) fn describe_transactions(session: &mut Session) {
    let mut all = transactors_of_every_kind(session);
    let unknown = session.name("unknown");
    session.cluster.wait_for_transaction_coordinator(&unknown);
    let ids = all.iter().map(|holder| &*holder.id).chain([&*unknown, ""]);
    let request =
        DescribeTransactionsRequest::default().with_transactional_ids(ids.map(text).collect());
    session.step("every kind", &request);

    all[3].stage(&session.group("g"), &session.name("t"), 1);
    session.step(
        "with a group",
        &request.with_transactional_ids(vec![text(&all[3].id)]),
    );
}

pub(crate) fn list_transactions(session: &mut Session) {
    let [open, ..] = transactors_of_every_kind(session);
    let all = ListTransactionsRequest::default;
    let in_states = |states: &[&str]| {
        all().with_state_filters(states.iter().map(|state| text(state)).collect())
    };
    let matching = |pattern: &str| all().with_transactional_id_pattern(Some(text(pattern)));
    for (step, since, request) in [
        ("all", 0, all()),
        (
            "states",
            0,
            in_states(&["Ongoing", "CompleteAbort", "Dead"]),
        ),
        ("unknown states", 0, in_states(&["ongoing", "nonsense"])),
        (
            "producers",
            0,
            all().with_producer_id_filters(vec![open.producer_id.into(), (-5).into()]),
        ),
        (
            "older than an hour",
            1,
            all().with_duration_filter(3_600_000),
        ),
        ("pattern", 2, matching(".*ted")),
        ("part of a name", 2, matching("open")),
        ("empty pattern", 2, matching("")),
        ("wrong pattern", 2, matching("(")),
    ] {
        if session.version >= since {
            let mut response = session.connection.call(session.version, &request);
            response
                .transaction_states
                .retain(|state| session.owns(&state.transactional_id));
            session.record(step, &response);
        }
    }
}

pub(crate) fn describe_producers(session: &mut Session) {
    transactors_of_every_kind(session);
    let topic = session.name("t");
    let producer = session.connection.init_producer();
    session
        .connection
        .produce(&topic, 3, idempotent_batch(producer, 0, &["a", "b"]));
    let topics = [&topic, &session.name("absent"), "a b"].map(|name| {
        TopicRequest::default()
            .with_name(text(name))
            .with_partition_indexes((0..6).collect())
    });
    session.step(
        "every kind",
        &DescribeProducersRequest::default().with_topics(topics.into()),
    );
}
