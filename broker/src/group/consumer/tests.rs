use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use uuid::Uuid;

use super::*;
use crate::state::tests::{TOPIC, create_topic};
use crate::state::{Entry, Membership};

const REBALANCE_TIMEOUT: Duration = Duration::from_secs(20);

/// A group, and its members as they see themselves. One whose id is `instance/run` is static.
struct TestGroup {
    group: ConsumerGroup,
    state: State,
    clients: BTreeMap<String, (i32, Assignment)>,
    now: Instant,
}

impl TestGroup {
    fn new(partition_count: i32) -> Self {
        let mut state = State::new(Uuid::nil());
        state
            .apply(create_topic(TOPIC, "t", partition_count, &[]), 0)
            .unwrap();
        Self {
            group: ConsumerGroup::default(),
            state,
            clients: BTreeMap::new(),
            now: Instant::now(),
        }
    }

    fn stable(partition_count: i32, ids: &[&str]) -> Self {
        let mut test = Self::new(partition_count);
        ids.iter().for_each(|id| test.beat(id).unwrap());
        test.settle();
        test
    }

    /// One heartbeat, whose answer the member acts on at once. It joins if it is new.
    fn beat(&mut self, id: &str) -> GroupResult<()> {
        let (epoch, owned) = self.clients.get(id).cloned().unwrap_or_default();
        let reply = self.send(id, epoch, owned.clone())?;
        self.clients
            .insert(id.into(), (reply.epoch, reply.assignment.unwrap_or(owned)));
        let owned: Vec<_> = self.clients.values().flat_map(|(_, owned)| owned).collect();
        assert_eq!(
            owned.len(),
            BTreeSet::from_iter(&owned).len(),
            "a partition has two owners"
        );
        Ok(())
    }

    fn leave(&mut self, id: &str, epoch: i32) {
        self.clients.remove(id);
        self.send(id, epoch, Assignment::new()).unwrap();
    }

    fn send(&mut self, id: &str, epoch: i32, owned: Assignment) -> GroupResult<HeartbeatReply> {
        let instance_id = id.split_once('/').map(|(instance, _)| instance.into());
        let heartbeat = Heartbeat {
            member_id: id.into(),
            epoch,
            client: MemberClient {
                instance_id,
                ..Default::default()
            },
            rebalance_timeout: (epoch == 0).then_some(REBALANCE_TIMEOUT),
            pattern: (epoch == 0).then(|| "t[0-9]*".into()),
            owned: Some(owned),
            ..Default::default()
        };
        let reply = self.group.heartbeat(
            heartbeat,
            &self.state,
            Timing::of(&self.state, "g"),
            self.now,
        );
        if let Some(change) = self.group.take_changes(0) {
            self.state
                .apply(
                    Entry::Group {
                        id: "g".into(),
                        change,
                    },
                    0,
                )
                .unwrap();
        }
        reply
    }

    fn restart(&mut self) {
        if let Some(Membership::Consumer { epoch, members }) = self
            .state
            .groups()
            .get("g")
            .map(|group| group.membership.clone())
        {
            self.group =
                ConsumerGroup::restore(epoch, members, Timing::of(&self.state, "g"), self.now);
        }
    }

    fn settle(&mut self) {
        let ids: Vec<_> = self.clients.keys().cloned().collect();
        (0..4)
            .flat_map(|_| &ids)
            .for_each(|id| self.beat(id).unwrap());
    }

    fn shares(&self) -> Vec<usize> {
        self.clients
            .values()
            .map(|(_, owned)| owned.len())
            .collect()
    }
}

#[test]
fn partition_moves_only_after_its_owner_let_go() {
    let mut test = TestGroup::stable(2, &["ana"]);
    test.beat("bo").unwrap();
    test.beat("ana").unwrap();
    test.beat("bo").unwrap();
    assert_eq!(
        (test.shares(), test.group.state_name()),
        (vec![1, 0], "Reconciling")
    );
    test.beat("ana").unwrap();
    test.beat("bo").unwrap();
    assert_eq!(
        (test.shares(), test.group.state_name()),
        (vec![1, 1], "Stable")
    );
}

#[test]
fn member_that_does_not_let_go_is_fenced_at_its_rebalance_timeout() {
    let mut test = TestGroup::stable(2, &["ana"]);
    test.beat("bo").unwrap();
    test.beat("ana").unwrap();
    test.group.tick(test.now + REBALANCE_TIMEOUT);
    assert_eq!(test.beat("ana"), Err(ResponseError::UnknownMemberId));
}

#[test]
fn pattern_takes_in_new_topics_whose_whole_name_matches() {
    let mut test = TestGroup::stable(1, &["ana"]);
    for name in ["t2", "t2x", "xt2"] {
        test.state
            .apply(create_topic(TopicId::random(), name, 2, &[]), 0)
            .unwrap();
    }
    test.settle();
    assert_eq!(test.shares(), [3]);
}

#[test]
fn static_member_that_returns_gets_its_partitions_with_no_new_epoch() {
    let mut test = TestGroup::stable(4, &["ana/1", "bo"]);
    let before = test.clients["ana/1"].clone();
    assert_eq!(test.beat("ana/2"), Err(ResponseError::UnreleasedInstanceId));
    test.leave("ana/1", AWAY);
    test.settle();
    test.beat("ana/2").unwrap();
    assert_eq!(test.clients["ana/2"], before);
}

#[test]
fn range_gives_a_member_the_same_partitions_of_like_topics() {
    let topics: BTreeMap<_, _> = [(TOPIC, 5), (TopicId::random(), 5)].into();
    let member = |rank: &str| Subscriber {
        rank: rank.into(),
        topics: topics.keys().copied().collect(),
        assignment: Assignment::new(),
    };
    let mut members = [member("b"), member("a")];
    Assignor::Range.assign(&topics, &mut members);
    let indexes = members.map(|member| Vec::from_iter(member.assignment.iter().map(|id| id.index)));
    assert_eq!(indexes, [vec![3, 4, 3, 4], vec![0, 1, 2, 0, 1, 2]]);
}

#[test]
fn uniform_moves_only_what_a_newcomer_needs() {
    let mut test = TestGroup::stable(12, &["ana", "bo", "cy"]);
    let before = test.clients.clone();
    test.beat("di").unwrap();
    test.settle();
    assert_eq!(test.shares(), [3; 4]);
    assert!(
        before
            .iter()
            .all(|(id, (_, owned))| test.clients[id].1.is_subset(owned))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_partition_ever_has_two_owners_and_the_group_settles_evenly(
        partition_count in 1..20, steps in prop::collection::vec((0..10, 0..5), 0..80),
    ) {
        let mut test = TestGroup::new(partition_count);
        for (action, member) in steps {
            let id = format!("member-{member}");
            match action {
                0 => test.restart(),
                1 if test.clients.contains_key(&id) => test.leave(&id, -1),
                _ => test.beat(&id).unwrap(),
            }
        }
        test.beat("last").unwrap();
        test.settle();
        let shares = test.shares();
        prop_assert_eq!(shares.iter().sum::<usize>(), partition_count as usize);
        prop_assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1);
    }
}
