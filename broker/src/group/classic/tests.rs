use std::time::Duration;

use super::*;
use crate::state::Protocol;

const SESSION_TIMEOUT: Duration = Duration::from_secs(10);
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(60);

type Pending<T> = oneshot::Receiver<GroupResult<T>>;

struct TestGroup {
    group: ClassicGroup,
    now: Instant,
    initial_delay: Duration,
}

impl TestGroup {
    fn empty(initial_delay: Duration) -> Self {
        Self {
            group: ClassicGroup::default(),
            now: Instant::now(),
            initial_delay,
        }
    }

    /// The first member leads. One whose id is `instance/run` is static.
    fn stable(ids: &[&str]) -> Self {
        let mut test = Self::empty(Duration::ZERO);
        ids.iter()
            .chain(&ids[..1])
            .for_each(|id| drop(test.join(id)));
        ids.iter().for_each(|id| drop(test.sync(id)));
        assert_eq!(test.group.phase, Phase::Stable);
        test
    }

    fn join(&mut self, id: &str) -> Pending<Joined> {
        let member = ClassicMember {
            client: MemberClient {
                instance_id: instance_of(id).map(Into::into),
                ..Default::default()
            },
            session_timeout: SESSION_TIMEOUT,
            rebalance_timeout: REBALANCE_TIMEOUT,
            protocols: vec![Protocol {
                name: "range".into(),
                metadata: Bytes::new(),
            }],
            assignment: Bytes::new(),
        };
        let member_id = if self.group.has_member(id) {
            id.into()
        } else {
            String::new()
        };
        let (fresh_id, protocol_type) = (id.into(), "consumer".into());
        let (reply, pending) = oneshot::channel();
        let join = Join {
            member_id,
            fresh_id,
            protocol_type,
            member,
            takes_id_first: false,
            can_skip_assignment: true,
            initial_delay: self.initial_delay,
        };
        self.group.join(join, reply, self.now);
        pending
    }

    /// A leader assigns each member its own id.
    fn sync(&mut self, id: &str) -> Pending<Synced> {
        let assignments = self
            .members()
            .into_iter()
            .map(|id| (id.clone(), id.into()))
            .collect();
        let (reply, pending) = oneshot::channel();
        self.group
            .sync(self.caller(id), (None, None), assignments, reply, self.now)
            .unwrap();
        pending
    }

    fn heartbeat(&mut self, id: &str) -> GroupResult<()> {
        self.group.heartbeat(self.caller(id), self.now)
    }

    fn advance_with_heartbeats(&mut self, time: Duration, ids: &[&str]) {
        for _ in 0..time.as_secs() {
            self.now += Duration::from_secs(1);
            for id in ids {
                let _ = self.heartbeat(id);
            }
            self.group.tick(self.now);
        }
    }

    fn caller<'a>(&self, member_id: &'a str) -> Caller<'a> {
        Caller {
            member_id,
            instance_id: instance_of(member_id),
            epoch: self.group.generation,
        }
    }

    fn members(&self) -> Vec<String> {
        self.group.members.keys().cloned().collect()
    }
}

fn instance_of(id: &str) -> Option<&str> {
    id.split_once('/').map(|(instance, _)| instance)
}

fn answer<T>(mut pending: Pending<T>) -> T {
    pending.try_recv().expect("it is answered").unwrap()
}

#[test]
fn lone_member_gets_its_generation_at_once() {
    let mut test = TestGroup::empty(Duration::ZERO);
    let joined = answer(test.join("ana"));
    assert_eq!((joined.generation, joined.leader.as_str()), (1, "ana"));
}

#[test]
fn silent_member_is_removed_and_the_others_are_told_to_join() {
    let mut test = TestGroup::stable(&["ana", "bo"]);
    test.advance_with_heartbeats(SESSION_TIMEOUT, &["ana"]);
    assert_eq!(test.members(), ["ana"]);
    assert_eq!(
        test.heartbeat("ana"),
        Err(ResponseError::RebalanceInProgress)
    );
}

#[test]
fn follower_that_syncs_first_waits_for_the_leader_and_does_not_expire() {
    let mut test = TestGroup::stable(&["ana", "bo"]);
    test.join("ana");
    test.join("bo");
    let follower = test.sync("bo");
    test.advance_with_heartbeats(SESSION_TIMEOUT * 3, &["ana"]);
    test.sync("ana");
    assert_eq!(answer(follower).assignment, "bo");
}

#[test]
fn member_that_beats_but_does_not_join_is_dropped_at_the_rebalance_timeout() {
    let mut test = TestGroup::stable(&["ana", "bo"]);
    let newcomer = test.join("cy");
    test.join("bo");
    test.advance_with_heartbeats(REBALANCE_TIMEOUT, &["ana"]);
    assert_eq!(test.members(), ["bo", "cy"]);
    assert_eq!(answer(newcomer).leader, "bo");
}

#[test]
fn leader_that_never_assigns_is_dropped_and_its_followers_are_released() {
    let mut test = TestGroup::stable(&["ana", "bo"]);
    test.join("ana");
    test.join("bo");
    let mut follower = test.sync("bo");
    test.advance_with_heartbeats(REBALANCE_TIMEOUT, &["ana"]);
    assert_eq!(
        follower.try_recv().unwrap().unwrap_err(),
        ResponseError::RebalanceInProgress
    );
    assert_eq!(test.members(), ["bo"]);
}

#[test]
fn static_member_that_restarts_keeps_its_work_and_fences_its_old_self() {
    let mut test = TestGroup::stable(&["ana/1", "bo"]);
    let generation = test.group.generation;
    let joined = answer(test.join("ana/2"));
    assert_eq!(
        (joined.generation, joined.skip_assignment),
        (generation, true)
    );
    assert_eq!(answer(test.sync("ana/2")).assignment, "ana/1");
    assert_eq!(
        test.heartbeat("ana/1"),
        Err(ResponseError::FencedInstanceId)
    );
    assert_eq!(test.heartbeat("bo"), Ok(()));
}

#[test]
fn members_carry_on_in_a_restored_group() {
    let mut test = TestGroup::stable(&["ana", "bo"]);
    let Some(GroupChange::Settle { generation, .. }) = test.group.take_changes(0) else {
        panic!("nothing settled")
    };
    test.group = ClassicGroup::restore(generation, test.now);
    assert_eq!(test.heartbeat("bo"), Ok(()));
    assert_eq!(answer(test.sync("bo")).assignment, "bo");
}

#[test]
fn only_a_member_of_the_generation_commits_to_a_live_group() {
    let mut test = TestGroup::stable(&["ana", "bo"]);
    let member = test.caller("ana");
    let mut commit = |caller| test.group.check_commit(caller, test.now);
    assert_eq!(commit(member), Ok(()));
    assert_eq!(
        commit(Caller {
            epoch: member.epoch - 1,
            ..member
        }),
        Err(ResponseError::IllegalGeneration)
    );
    assert_eq!(
        commit(Caller {
            member_id: "",
            epoch: -1,
            ..member
        }),
        Err(ResponseError::UnknownMemberId)
    );
}

#[test]
fn each_newcomer_renews_the_initial_delay_and_all_share_the_first_generation() {
    let second = Duration::from_secs(1);
    let mut test = TestGroup::empty(3 * second);
    let ana = test.join("ana");
    test.advance_with_heartbeats(2 * second, &[]);
    let bo = test.join("bo");
    test.advance_with_heartbeats(2 * second, &[]);
    assert_eq!(test.group.phase, Phase::Joining);

    test.advance_with_heartbeats(second, &[]);
    let (ana, bo) = (answer(ana), answer(bo));
    assert_eq!(
        (ana.generation, bo.generation, ana.members.len()),
        (1, 1, 2)
    );

    // A group that has members does not wait.
    drop((test.join("cy"), test.join("bo")));
    assert_eq!(answer(test.join("ana")).generation, 2);
}

#[test]
fn initial_delay_ends_with_the_rebalance_timeout() {
    let mut test = TestGroup::empty(Duration::MAX);
    let ana = test.join("ana");
    test.advance_with_heartbeats(REBALANCE_TIMEOUT, &[]);
    assert_eq!(answer(ana).generation, 1);
}
