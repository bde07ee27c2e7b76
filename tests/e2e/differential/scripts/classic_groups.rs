//! The four requests of a classic member.

use kafka_protocol::ResponseError::{MemberIdRequired, RebalanceInProgress};
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use crate::differential::session::Session;
use crate::support::groups::{Member, join, protocol};
use crate::support::{text, wait_until};

/// The only member of a new stable group, which reads `topic`. It is static if it has an instance id.
pub(crate) fn lone_member(
    session: &mut Session,
    group: &str,
    topic: &str,
    instance_id: Option<&str>,
) -> Member {
    let request =
        join(&session.group(group), "", topic).with_group_instance_id(instance_id.map(text));
    let member = Member::alone(session.cluster, request);
    session.alias(member.id(), &format!("leader of {group}"));
    member
}

/// A second member, whose join has started a rebalance that waits for the first.
pub(crate) fn newcomer(session: &mut Session, first: &mut Member) -> Member {
    let request = first
        .join
        .clone()
        .with_member_id(text(""))
        .with_group_instance_id(None);
    let mut second = Member::new(session.cluster, request);
    second.start_join();
    session.alias(second.id(), "newcomer");
    wait_until("the rebalance", || {
        first.heartbeat() == RebalanceInProgress.code()
    });
    second
}

/// Joins in as many steps as the version takes, and gives the last response.
fn join_as(session: &mut Session, name: &str, request: JoinGroupRequest) -> JoinGroupResponse {
    let response = session.step(name, &request);
    session.alias(&response.member_id, name);
    if response.error_code != MemberIdRequired.code() {
        return response;
    }
    session.step(
        &format!("{name}, with its id"),
        &request.with_member_id(response.member_id),
    )
}

pub(crate) fn join_group(session: &mut Session) {
    let version = session.version;
    let group = session.group("g");
    let request = || join(&group, "", "t");
    for (step, request) in [
        ("empty group id", request().with_group_id(text(""))),
        ("short session", request().with_session_timeout_ms(5_999)),
        ("long session", request().with_session_timeout_ms(1_800_001)),
        (
            "unknown member of an unknown group",
            request().with_member_id(text("stranger")),
        ),
        ("no protocol type", request().with_protocol_type(text(""))),
        ("no protocols", request().with_protocols(vec![])),
    ] {
        session.step(step, &request);
    }

    let joined = join_as(session, "first", request());
    let again = || request().with_member_id(joined.member_id.clone());
    for (step, request) in [
        ("again before syncing", again()),
        (
            "with another subscription",
            again().with_protocols(vec![protocol("range", "u")]),
        ),
        ("unknown member", request().with_member_id(text("stranger"))),
        (
            "another protocol type",
            request().with_protocol_type(text("connect")),
        ),
        (
            "no protocol in common",
            request().with_protocols(vec![protocol("sticky", "t")]),
        ),
    ] {
        session.step(step, &request);
    }

    let mut leader = lone_member(session, "pair", "t", None);
    let mut follower = newcomer(session, &mut leader);
    session.step("leader of two", &leader.join);
    leader.generation = follower.finish_join().generation_id;
    session.step("follower, again before syncing", &follower.join);
    leader.start_sync(&[]);
    leader.finish_sync();
    session.step("follower, again when stable", &follower.join);

    if version >= 5 {
        let old = lone_member(session, "static", "t", Some("ana"));
        join_as(
            session,
            "static leader returns",
            old.join.clone().with_member_id(text("")),
        );
        session.step("its old self", &old.join);
        session.step(
            "unknown instance",
            &old.join.clone().with_group_instance_id(Some(text("bo"))),
        );
    }
}

pub(crate) fn sync_group(session: &mut Session) {
    let version = session.version;
    let mut leader = lone_member(session, "g", "t", None);
    let request = leader.sync_request(&[]);
    session.step("when stable", &request);
    session.step("empty group id", &request.clone().with_group_id(text("")));
    session.step(
        "unknown group",
        &request
            .clone()
            .with_group_id(text(&session.group("absent"))),
    );
    session.step(
        "unknown member",
        &request.clone().with_member_id(text("stranger")),
    );
    session.step("wrong generation", &request.clone().with_generation_id(9));
    if version >= 3 {
        session.step(
            "unknown instance",
            &request.clone().with_group_instance_id(Some(text("ana"))),
        );
    }
    if version >= 5 {
        session.step(
            "wrong protocol type",
            &request.clone().with_protocol_type(Some(text("connect"))),
        );
        session.step(
            "wrong protocol",
            &request.clone().with_protocol_name(Some(text("sticky"))),
        );
    }

    let mut follower = newcomer(session, &mut leader);
    session.step("while members join", &request);
    leader.start_join();
    leader.finish_join();
    follower.finish_join();
    session.step(
        "leader assigns",
        &leader.sync_request(&[(&leader.id(), "mine"), ("stranger", "theirs")]),
    );
    session.step("follower was left out", &follower.sync_request(&[]));
}

pub(crate) fn heartbeat(session: &mut Session) {
    let mut leader = lone_member(session, "g", "t", None);
    let request = leader.heartbeat_request();
    session.step("when stable", &request);
    session.step("empty group id", &request.clone().with_group_id(text("")));
    session.step(
        "unknown group",
        &request
            .clone()
            .with_group_id(text(&session.group("absent"))),
    );
    session.step(
        "unknown member",
        &request.clone().with_member_id(text("stranger")),
    );
    session.step("wrong generation", &request.clone().with_generation_id(9));

    let _follower = newcomer(session, &mut leader);
    session.step("while members join", &request);
    leader.start_join();
    leader.finish_join();
    session.step("while members sync", &leader.heartbeat_request());
    session.step("old generation", &request);

    if session.version >= 3 {
        let fixed = lone_member(session, "static", "t", Some("ana")).heartbeat_request();
        session.step("static", &fixed);
        session.step("fenced", &fixed.clone().with_member_id(text("stranger")));
        session.step(
            "unknown instance",
            &fixed.with_group_instance_id(Some(text("bo"))),
        );
    }
}

pub(crate) fn leave_group(session: &mut Session) {
    let version = session.version;
    let member = lone_member(session, "g", "t", None);
    let request = member.leave_request(version);
    session.step("empty group id", &request.clone().with_group_id(text("")));
    session.step(
        "unknown group",
        &request
            .clone()
            .with_group_id(text(&session.group("absent"))),
    );
    session.step("member", &request);
    session.step("again", &request);
    session.step_at("heartbeat after leaving", 3, &member.heartbeat_request());

    if version >= 3 {
        let fixed = lone_member(session, "static", "t", Some("ana"));
        for (step, identities) in [
            ("nobody", &[][..]),
            ("fenced", &[("stranger", Some("ana"))]),
            ("unknown instance", &[("", Some("bo"))]),
            (
                "by instance, and a stranger",
                &[("", Some("ana")), ("stranger", None)],
            ),
        ] {
            let members = identities.iter().map(|&(member_id, instance_id)| {
                MemberIdentity::default()
                    .with_member_id(text(member_id))
                    .with_group_instance_id(instance_id.map(text))
            });
            session.step(
                step,
                &fixed.leave_request(version).with_members(members.collect()),
            );
        }
    }
}
