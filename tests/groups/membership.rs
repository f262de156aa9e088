//! Who owns which partition, and how that changes.

use crate::support::*;
use skidway::{
    Assignor, AutoCommit, Consumer, ConsumerConfig, Error, RangeAssignor, RebalanceListener, Rebalancing,
    RoundRobinAssignor, Subscriptions, TopicConfig, TopicPartition, sim::Simulation,
};
use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc::{Receiver, channel},
    time::Duration,
};

/// Passes on every event, by name.
struct Listener<F>(F);

impl<F: FnMut(&mut Consumer, &'static str, Vec<u32>) + Send> RebalanceListener for Listener<F> {
    fn assigned(&mut self, consumer: &mut Consumer, partitions: &[TopicPartition]) {
        self.0(consumer, "assigned", indexes(partitions));
    }

    fn revoked(&mut self, consumer: &mut Consumer, partitions: &[TopicPartition]) {
        self.0(consumer, "revoked", indexes(partitions));
    }

    fn lost(&mut self, consumer: &mut Consumer, partitions: &[TopicPartition]) {
        self.0(consumer, "lost", indexes(partitions));
    }
}

fn listen(consumer: &mut Consumer, hear: impl FnMut(&mut Consumer, &'static str, Vec<u32>) + Send + 'static) {
    consumer.set_listener(Listener(hear));
}

fn on_revoke(consumer: &mut Consumer, act: impl Fn(&mut Consumer) + Send + 'static) {
    listen(consumer, move |consumer, event, _| {
        if event == "revoked" {
            act(consumer);
        }
    });
}

fn events_of(consumer: &mut Consumer) -> Receiver<String> {
    let (sender, events) = channel();
    listen(consumer, move |_, event, partitions| _ = sender.send(format!("{event} {partitions:?}")));
    events
}

fn heard(events: &Receiver<String>) -> String {
    events.try_iter().collect::<Vec<_>>().join(", ")
}

#[test]
fn a_partition_moves_only_once_its_owner_lets_go_and_the_rest_never_pause() {
    let shop = Shop::stocked(4, 1);
    let mut first = shop.join();
    let events = events_of(&mut first);
    assert_eq!(drain(&mut first).len(), 4);

    let mut second = shop.join();
    assert_eq!((drain(&mut second), owned(&mut second)), (vec![], vec![]));
    assert!(shop.describe_group(GROUP).unwrap().is_rebalancing);
    first.commit().unwrap();
    (0..4).for_each(|partition| fill(&shop.orders, partition, 1));
    assert_eq!(drain(&mut first), [(0, 1), (1, 1)]);
    assert_eq!(drain(&mut second), [(2, 1), (3, 1)]);
    assert!(!shop.describe_group(GROUP).unwrap().is_rebalancing);
    drop(first);
    assert_eq!(heard(&events), "assigned [0, 1, 2, 3], revoked [2, 3], revoked [0, 1]");
}

#[test]
fn an_eager_rebalance_takes_everything_back_before_it_gives_anything_out() {
    let shop = Shop::new(3);
    let join = || shop.join_with(config().rebalancing(Rebalancing::Eager));
    let (mut first, mut second) = (join(), join());
    assert_eq!(settle([&mut first, &mut second]), [vec![0, 2], vec![1]]);

    let (events, mut third) = (events_of(&mut first), join());
    assert_eq!(settle([&mut first, &mut third]), [[0; 0]; 2]);
    assert_eq!(settle([&mut second, &mut first, &mut third]), [[1], [0], [2]]);
    assert_eq!(heard(&events), "revoked [0, 2], assigned [0]");
}

#[test]
fn closing_dropping_and_panicking_each_hand_over_what_was_not_committed() {
    let panic = |consumer: Consumer| {
        let work = AssertUnwindSafe(move || {
            let mut consumer = consumer;
            on_revoke(&mut consumer, |consumer| consumer.commit().unwrap());
            std::panic::resume_unwind(Box::new("the handler failed"));
        });
        assert!(catch_unwind::<_, ()>(work).is_err());
    };
    let endings: [fn(Consumer); 3] = [|consumer| consumer.close().unwrap(), drop, panic];
    for end in endings {
        let shop = Shop::stocked(2, 1);
        let (mut stayer, mut leaver) = (shop.join(), shop.join());
        assert_eq!((drain(&mut stayer), drain(&mut leaver)), (vec![(0, 0)], vec![(1, 0)]));
        end(leaver);
        assert_eq!(drain(&mut stayer), [(1, 0)]);
    }
}

#[test]
fn a_member_that_overruns_its_interval_loses_its_partitions_is_told_why_and_joins_again() {
    let shop = Shop::stocked(2, 1);
    let (mut slow, mut brisk) = (shop.join_with(config().max_poll_interval(MINUTE)), shop.join());
    assert_eq!(settle([&mut slow, &mut brisk]), [[0], [1]]);
    let events = events_of(&mut slow);

    shop.wait(MINUTE - Duration::from_secs(1));
    assert_eq!(drain(&mut brisk), []);
    shop.wait(Duration::from_secs(2));
    assert_eq!(drain(&mut brisk), [(0, 0)]);
    assert!(assert_fails!(slow.commit(), Error::NotOwner { partition: 0, .. }).contains("max_poll_interval"));
    assert_eq!(shop.offset(0), None);

    assert_eq!(settle([&mut slow, &mut brisk]), [[1], [0]]);
    assert_eq!(heard(&events), "lost [0], assigned [1]");
}

#[test]
fn a_waiting_poll_gets_the_partition_of_a_member_that_never_polls() {
    let shop = Shop::stocked(1, 1);
    let (_silent, mut waiting) = (shop.join(), shop.join());
    assert!(waiting.poll(4 * MINUTE).unwrap().is_empty());
    assert_eq!(waiting.poll(2 * MINUTE).unwrap().len(), 1);
}

#[test]
fn neither_a_long_poll_nor_a_jump_of_the_wall_clock_overruns_the_interval() {
    let shop = Shop::new(1);
    let mut consumer = shop.join_with(config().max_poll_interval(MINUTE));
    let events = events_of(&mut consumer);
    consumer.poll(60 * MINUTE).unwrap();
    shop.sim.shift_wall_clock(86_400_000);
    shop.wait(MINUTE / 2);
    poll(&mut consumer);
    assert_eq!(heard(&events), "assigned [0]");
}

#[test]
fn new_partitions_are_shared_out_and_read_from_their_start() {
    let shop = Shop::new(2);
    let (mut first, mut second) = (shop.join(), shop.join());
    settle([&mut first, &mut second]);
    shop.orders.alter(TopicConfig::default().partitions(4)).unwrap();
    (2..4).for_each(|partition| fill(&shop.orders, partition, 1));
    assert_eq!((drain(&mut first), drain(&mut second)), (vec![(2, 0)], vec![(3, 0)]));
    assert_eq!(settle([&mut first, &mut second]), [[0, 2], [1, 3]]);
}

#[test]
fn a_commit_on_revoke_by_a_listener_or_automatically_spares_the_next_owner_a_repeat() {
    for auto_commit in [AutoCommit::Off, AutoCommit::Polled(60 * MINUTE)] {
        let shop = Shop::stocked(2, 2);
        let mut first = shop.join_with(config().auto_commit(auto_commit));
        if auto_commit == AutoCommit::Off {
            on_revoke(&mut first, |consumer| consumer.commit().unwrap());
        }
        assert_eq!(poll(&mut first).len(), 4);
        let mut second = shop.join();
        poll(&mut first);
        fill(&shop.orders, 1, 1);
        assert_eq!(drain(&mut second), [(1, 2)]);
    }
}

#[test]
fn a_listener_can_seek_before_the_first_record_is_polled() {
    let shop = Shop::stocked(1, 3);
    let (mut consumer, orders) = (shop.join(), shop.orders.clone());
    listen(&mut consumer, move |consumer, _, _| consumer.seek(&orders, 0, skidway::Start::Offset(2)).unwrap());
    assert_eq!(poll_offsets(&mut consumer), [2]);
}

#[test]
fn a_listener_that_hangs_loses_its_partitions() {
    let shop = Shop::stocked(2, 1);
    let mut stuck = shop.join_with(config().max_poll_interval(MINUTE));
    poll(&mut stuck);
    let (sim, log, (sender, commits)) = (Simulation::clone(&shop.sim), skidway::Log::clone(&shop), channel());
    on_revoke(&mut stuck, move |consumer| {
        sim.advance(2 * MINUTE);
        sim.run_until_idle(&log);
        let _ = sender.send(consumer.commit());
    });
    let _other = shop.join();
    poll(&mut stuck);
    assert_fails!(commits.try_recv().unwrap(), Error::NotOwner { .. });
}

#[test]
fn a_former_owner_can_neither_commit_nor_seek() {
    let shop = Shop::stocked(2, 1);
    let mut first = shop.join();
    let (records, mut second) = (poll(&mut first), shop.join());
    assert_eq!(settle([&mut first, &mut second]), [[0], [1]]);
    let moved = records.iter().find(|record| record.partition() == 1).unwrap();
    let refusal = first.commit_with(skidway::Commit::Through(moved));
    assert!(assert_fails!(refusal, Error::NotOwner { partition: 1, .. }).contains("reassigned"));
    assert_fails!(first.seek(&shop.orders, 1, skidway::Start::Earliest), Error::NotOwner { .. });
    first.commit().unwrap();
    assert_eq!((shop.offset(0), shop.offset(1)), (Some(1), None));
}

#[test]
fn a_member_whose_other_topic_was_deleted_still_lets_go() {
    let shop = Shop::new(2);
    let mut first = shop.consumer(GROUP, &[&shop.orders, &shop.create("doomed", 1)], config()).unwrap();
    poll(&mut first);
    shop.delete_topic("doomed").unwrap();
    let mut second = shop.join();
    assert_fails!(first.poll(Duration::ZERO), Error::TopicDeleted { .. });
    assert_eq!(owned(&mut second).len(), 1);
    first.subscribe(&[&shop.orders]).unwrap();
    assert_eq!(settle([&mut first, &mut second]).map(|partitions| partitions.len()), [1, 1]);
}

/// Gives every partition to the member at one index.
struct AllTo(usize);

impl Assignor for AllTo {
    fn name(&self) -> &str {
        "all-to-one"
    }

    fn assign(&self, group: &Subscriptions) -> Vec<Vec<usize>> {
        group.topics.iter().map(|topic| vec![self.0; topic.owners.len()]).collect()
    }
}

#[test]
fn the_chosen_assignor_decides_by_the_members_names() {
    let share = |config: ConsumerConfig| {
        let shop = Shop::new(4);
        let [mut b, mut a] = ["b", "a"].map(|name| shop.join_with(config.clone().name(name)));
        settle([&mut a, &mut b])
    };
    assert_eq!(share(config().assignor(RangeAssignor)), [[0, 1], [2, 3]]);
    assert_eq!(share(config().assignor(RoundRobinAssignor)), [[0, 2], [1, 3]]);
    assert_eq!(share(config().assignor(AllTo(1))), [vec![], vec![0, 1, 2, 3]]);
}

#[test]
fn an_unusable_assignment_fails_polls_until_the_assignor_gives_a_usable_one() {
    let shop = Shop::stocked(1, 1);
    let mut first = shop.join_with(config().assignor(AllTo(1)).name("b"));
    (0..2).for_each(|_| _ = assert_fails!(first.poll(Duration::ZERO), Error::InvalidAssignment { .. }));
    let _second = shop.join_with(config().assignor(AllTo(1)).name("a"));
    assert_eq!(poll_offsets(&mut first), [0]);
}

#[test]
fn members_must_agree_on_how_to_rebalance() {
    let shop = Shop::new(1);
    let _first = shop.join();
    for different in [config().assignor(RangeAssignor), config().rebalancing(Rebalancing::Eager)] {
        assert_fails!(shop.consumer(GROUP, &[&shop.orders], different), Error::InvalidSetting { .. });
    }
    assert_eq!(shop.describe_group(GROUP).unwrap().members.len(), 1);
}

#[test]
fn no_partition_ever_has_two_owners_and_each_ends_with_one() {
    for seed in 0..60 {
        let (shop, mut rng, mut members) = (Shop::new(5), fastrand::Rng::with_seed(seed), Vec::new());
        let shared = config().rebalancing([Rebalancing::Cooperative, Rebalancing::Eager][rng.usize(..2)]);
        let shared = if rng.bool() { shared } else { shared.assignor(RoundRobinAssignor) };
        let all_owned = |members: &mut Vec<Consumer>| {
            let mut all: Vec<_> = members.iter_mut().flat_map(owned).collect();
            all.sort();
            all
        };
        for _ in 0..80 {
            match (rng.u8(..10), rng.choice(0..members.len())) {
                (0 | 1, _) | (_, None) => members.push(shop.join_with(shared.clone())),
                (2, Some(index)) => drop(members.swap_remove(index)),
                (3, _) => shop.wait(2 * MINUTE),
                (4, _) => shop.orders.alter(TopicConfig::default().partitions(shop.orders.partitions() + 1)).unwrap(),
                (_, Some(index)) => drop(poll(&mut members[index])),
            }
            assert!(all_owned(&mut members).is_sorted_by(|a, b| a < b), "seed {seed}");
        }
        members.push(shop.join_with(shared));
        (0..3).for_each(|_| members.iter_mut().for_each(|member| _ = poll(member)));
        assert_eq!(all_owned(&mut members), Vec::from_iter(0..shop.orders.partitions()), "seed {seed}");
    }
}
