//! The requests that begin, fill and end a transaction.

use kafka_protocol::ResponseError::ConcurrentTransactions;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use kafka_protocol::messages::{AddPartitionsToTxnRequest, InitProducerIdRequest};

use super::classic_groups::{lone_member, newcomer};
use super::consumer_groups::lone_consumer;
use crate::differential::session::Session;
use crate::support::transactions::{END_CLASSIC, END_V2, Transactor, init};
use crate::support::{text, wait_for};

/// The holder of a new transactional id, at epoch 1 so that there is an older one.
pub(crate) fn transactor(session: &Session, short: &str) -> Transactor {
    let [_, mut second] = [(); 2].map(|()| Transactor::new(session.cluster, &session.name(short)));
    second.time = session.time;
    second
}

/// Calls `send` as each producer that must be refused.
pub(crate) fn as_impostors(
    session: &mut Session,
    holder: &mut Transactor,
    mut send: impl FnMut(&mut Session, &str, &mut Transactor),
) {
    let (id, producer_id, epoch) = (holder.id.clone(), holder.producer_id, holder.epoch);
    let unknown = session.name("unknown");
    session.cluster.wait_for_transaction_coordinator(&unknown);
    for (step, identity) in [
        ("old epoch", (id.clone(), producer_id, epoch - 1)),
        ("future epoch", (id.clone(), producer_id, epoch + 5)),
        (
            "another producer",
            (id.clone(), producer_id + 1_000_000, epoch),
        ),
        ("unknown transactional id", (unknown, producer_id, epoch)),
        (
            "empty transactional id",
            (String::new(), producer_id, epoch),
        ),
    ] {
        (holder.id, holder.producer_id, holder.epoch) = identity;
        send(session, step, holder);
    }
    (holder.id, holder.producer_id, holder.epoch) = (id, producer_id, epoch);
}

pub(crate) fn init_producer_id(session: &mut Session) {
    let version = session.version;
    super::produce::idempotent_ids(session);
    let (topic, id) = (session.topic("t", 1, &[]).name, session.name("new"));
    session.cluster.wait_for_transaction_coordinator(&id);
    for timeout_ms in [-1, 0, 900_001, 900_000, 1000] {
        session.step(
            &format!("timeout {timeout_ms}"),
            &init(&id).with_transaction_timeout_ms(timeout_ms),
        );
    }

    // Kafka has its client ask again while it aborts.
    let take_over = |session: &mut Session, step: &str, request: &InitProducerIdRequest| {
        let response = wait_for("the abort", || {
            Some(session.connection.call(version, request))
                .filter(|response| response.error_code != ConcurrentTransactions.code())
        });
        session.record(step, &response);
    };
    let mut holder = transactor(session, "held");
    holder.write(&topic, 0, "a");
    take_over(session, "over an open transaction", &init(&holder.id));
    holder.settle();
    if version < 3 {
        return;
    }
    let resuming = |holder: &Transactor| {
        init(&holder.id)
            .with_producer_id(holder.producer_id.into())
            .with_producer_epoch(holder.epoch)
    };
    as_impostors(session, &mut holder, |session, step, impostor| {
        session.step(step, &resuming(impostor));
    });
    session.step("resumes", &resuming(&holder));
    session.step("resumes again", &resuming(&holder));
    holder.settle();
    holder.write(&topic, 0, "b");
    take_over(session, "resumes in a transaction", &resuming(&holder));
    holder.settle();
    holder.write(&topic, 0, "c");
    holder.end(END_CLASSIC, true);
    session.step("resumes after a commit", &resuming(&holder));
}

pub(crate) fn add_partitions_to_txn(session: &mut Session) {
    let version = session.version;
    let topic = session.topic("t", 3, &[]).name;
    let shaped = |old: AddPartitionsToTxnRequest, verify_only| {
        if version < 4 {
            return old;
        }
        let transaction = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(old.v3_and_below_transactional_id)
            .with_producer_id(old.v3_and_below_producer_id)
            .with_producer_epoch(old.v3_and_below_producer_epoch)
            .with_topics(old.v3_and_below_topics)
            .with_verify_only(verify_only);
        AddPartitionsToTxnRequest::default().with_transactions(vec![transaction])
    };
    let mut holder = transactor(session, "x");
    as_impostors(session, &mut holder, |session, step, impostor| {
        session.step(step, &shaped(impostor.add_request(&topic, &[0]), false));
    });
    for (step, topic, partitions) in [
        ("unknown topic", &session.name("absent"), &[0][..]),
        ("unknown partition", &topic, &[2, 9]),
        ("first", &topic, &[0]),
        ("again, and another", &topic, &[0, 1]),
    ] {
        session.step(step, &shaped(holder.add_request(topic, partitions), false));
    }
    if version >= 4 {
        session.step("verify", &shaped(holder.add_request(&topic, &[0, 2]), true));
    }
    let result = session.connection.describe_transaction(&holder.id);
    session.record("result", &result);
}

pub(crate) fn add_offsets_to_txn(session: &mut Session) {
    let group = session.group("g");
    let mut holder = transactor(session, "x");
    as_impostors(session, &mut holder, |session, step, impostor| {
        session.step(step, &impostor.add_offsets_request(&group));
    });
    for (step, group) in [
        ("first", &*group),
        ("again", &group),
        ("empty group id", ""),
    ] {
        session.step(step, &holder.add_offsets_request(group));
    }
    let result = session.connection.describe_transaction(&holder.id);
    session.record("result", &result.transaction_state);
}

pub(crate) fn txn_offset_commit(session: &mut Session) {
    let (topic, group) = (session.topic("t", 2, &[]), session.group("g"));
    let mut holder = transactor(session, "x");
    session.step(
        "group not added",
        &holder.commit_request(&group, &topic.name, &[(0, 1)]),
    );
    holder.stage(&group, &topic.name, 2);
    as_impostors(session, &mut holder, |session, step, impostor| {
        session.step(
            step,
            &impostor.commit_request(&group, &topic.name, &[(0, 9)]),
        );
    });
    let commit = |offsets: &[(i32, i64)]| holder.commit_request(&group, &topic.name, offsets);
    let mut wordy = commit(&[(0, 9), (1, 4)]);
    wordy.topics[0].partitions[0].committed_metadata = Some(text(&"x".repeat(4097)));
    for (step, request) in [
        (
            "unknown topic",
            holder.commit_request(&group, &session.name("absent"), &[(0, 9)]),
        ),
        ("unknown partition", commit(&[(0, 3), (9, 9)])),
        ("no partitions", commit(&[])),
        ("too much metadata", wordy),
    ] {
        session.step(step, &request);
    }
    if session.version >= 3 {
        let (consumers, epoch) = lone_consumer(session, "consumer", &topic);
        commits_for_members(session, &mut holder, &topic.name, (&consumers, epoch));
    }
    holder.end(END_CLASSIC, true);
    for partition in [0, 1] {
        let result = session.connection.committed(&group, &topic.name, partition);
        session.record(&format!("result {partition}"), &result);
    }
}

fn commits_for_members(
    session: &mut Session,
    holder: &mut Transactor,
    topic: &str,
    (consumers, epoch): (&str, i32),
) {
    let mut leader = lone_member(session, "classic", topic, Some("one"));
    let (classic, unknown) = (leader.join.group_id.to_string(), session.group("absent"));
    let mut send =
        |session: &mut Session, step: &str, group: &str, member: (&str, Option<&str>, i32)| {
            holder
                .connection
                .call(3, &holder.add_offsets_request(group));
            let request = holder
                .commit_request(group, topic, &[(0, 1)])
                .with_member_id(text(member.0))
                .with_group_instance_id(member.1.map(text))
                .with_generation_id_or_member_epoch(member.2);
            session.step(step, &request);
        };
    let (id, generation) = (leader.id(), leader.generation);
    for (step, group, member) in [
        ("member", &*classic, (&*id, None, generation)),
        ("no member", &classic, ("", None, -1)),
        ("unknown member", &classic, ("stranger", None, generation)),
        (
            "fenced instance",
            &classic,
            ("stranger", Some("one"), generation),
        ),
        ("wrong generation", &classic, (&id, None, 9)),
        ("member of an unknown group", &unknown, ("ana", None, 1)),
        ("consumer", consumers, ("ana", None, epoch)),
        ("no consumer", consumers, ("", None, -1)),
        ("consumer, old epoch", consumers, ("ana", None, epoch - 1)),
        (
            "consumer, future epoch",
            consumers,
            ("ana", None, epoch + 1),
        ),
        ("unknown consumer", consumers, ("stranger", None, epoch)),
    ] {
        send(session, step, group, member);
    }
    let _follower = newcomer(session, &mut leader);
    send(
        session,
        "while members join",
        &classic,
        (&id, None, generation),
    );
    leader.start_join();
    leader.finish_join();
    send(
        session,
        "while members sync",
        &classic,
        (&id, None, leader.generation),
    );
}

pub(crate) fn end_txn(session: &mut Session) {
    let topic = session.topic("t", 1, &[]).name;
    let mut holder = transactor(session, "x");
    let end = |session: &mut Session, holder: &mut Transactor, step: &str, committed| {
        session.step(step, &holder.end_request(committed));
        holder.settle();
    };
    end(session, &mut holder, "commit of nothing", true);
    end(session, &mut holder, "abort of nothing", false);
    for (verdict, committed) in [("commit", true), ("abort", false)] {
        holder.write(&topic, 0, verdict);
        let first = holder.end_request(committed);
        end(session, &mut holder, verdict, committed);
        session.step(&format!("{verdict} again"), &first);
        session.step(
            &format!("{verdict}, then its opposite"),
            &first.with_committed(!committed),
        );
        end(
            session,
            &mut holder,
            &format!("{verdict}, then a new commit"),
            true,
        );
        end(
            session,
            &mut holder,
            &format!("{verdict}, then a new abort"),
            false,
        );
    }
    holder.write(&topic, 0, "earlier");
    holder.end(END_V2, true);
    holder.write(&topic, 0, "open");
    as_impostors(session, &mut holder, |session, step, impostor| {
        session.step(step, &impostor.end_request(true));
    });
    let result = session.connection.describe_transaction(&holder.id);
    session.record("result", &result);
    super::isolation::record_batches(session, "log", &topic);
}
