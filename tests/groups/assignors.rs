//! The assignors, against Kafka's answers and on random groups.

use fastrand::Rng;
use serde_json::Value;
use skidway::{Assignor, RangeAssignor, RoundRobinAssignor, StickyAssignor, SubscribedTopic, Subscriptions};

type Assignment = Vec<Vec<usize>>;

/// A group, and what Kafka's assignors made of it.
struct Case {
    json: Value,
    group: Subscriptions,
}

impl Case {
    fn all() -> Vec<Self> {
        let cases: Vec<Value> = serde_json::from_str(include_str!("../data/kafka/assignors.json")).unwrap();
        assert_eq!(cases.len(), 14);
        cases.into_iter().map(Self::new).collect()
    }

    fn new(json: Value) -> Self {
        let mut members: Vec<_> = json["members"].as_object().unwrap().keys().cloned().collect();
        members.sort();
        let topic = |(name, partitions): (&String, &Value)| {
            let subscribes = |&member: &usize| lists(&json["members"][&members[member]], name.as_str());
            let subscribers: Vec<_> = (0..members.len()).filter(subscribes).collect();
            let owner = |partition| {
                subscribers.iter().copied().find(|&member| lists(&json["previous"][&members[member]][name], partition))
            };
            let owners = (0..partitions.as_u64().unwrap()).map(owner).collect();
            SubscribedTopic { name: name.clone(), subscribers, owners }
        };
        let topics = json["topics"].as_object().unwrap().iter().map(topic).collect();
        Self { group: Subscriptions { members, topics }, json }
    }

    fn kafkas(&self, assignor: &str) -> Assignment {
        let (shares, members) = (&self.json["results"][assignor]["assignment"], &self.group.members);
        let owner = |topic: String, partition: usize| {
            members.iter().position(|member| lists(&shares[member][&topic], partition))
        };
        let owners = |topic: &SubscribedTopic| -> Vec<_> {
            (0..topic.owners.len()).map(|partition| owner(topic.name.clone(), partition).unwrap()).collect()
        };
        self.group.topics.iter().map(owners).collect()
    }
}

fn lists(array: &Value, item: impl Into<Value>) -> bool {
    array.as_array().is_some_and(|array| array.contains(&item.into()))
}

/// Each member's number of partitions. Panics unless every partition went to a subscriber.
fn loads(group: &Subscriptions, assignment: &Assignment) -> Vec<usize> {
    let mut loads = vec![0; group.members.len()];
    assert_eq!(assignment.len(), group.topics.len());
    for (topic, owners) in group.topics.iter().zip(assignment) {
        assert!(owners.len() == topic.owners.len() && owners.iter().all(|owner| topic.subscribers.contains(owner)));
        owners.iter().for_each(|&owner| loads[owner] += 1);
    }
    loads
}

fn moves(group: &Subscriptions, assignment: &Assignment) -> usize {
    let pairs = group.topics.iter().flat_map(|topic| &topic.owners).zip(assignment.iter().flatten());
    pairs.filter(|(before, after)| before.is_some_and(|before| before != **after)).count()
}

fn spread(loads: &[usize]) -> usize {
    loads.iter().max().unwrap() - loads.iter().min().unwrap()
}

fn random_group(rng: &mut Rng, is_uniform: bool) -> Subscriptions {
    let members = rng.usize(1..10);
    let topic = |index| {
        let sure = rng.usize(..members);
        let subscribers: Vec<_> = (0..members).filter(|&member| is_uniform || member == sure || rng.bool()).collect();
        let veterans = &subscribers[..rng.usize(..=subscribers.len())];
        let owner = |_| rng.choice(veterans).copied().filter(|_| rng.u8(..5) > 0);
        let owners = (0..1 + (sure * 7 + index * 3 + veterans.len()) % 24).map(owner).collect();
        SubscribedTopic { name: format!("topic-{index}"), subscribers, owners }
    };
    let topics = (0..1 + members % 4).map(topic).collect();
    Subscriptions { members: (0..members).map(|member| format!("member-{member}")).collect(), topics }
}

#[test]
fn range_and_round_robin_equal_kafkas() {
    for case in Case::all() {
        assert_eq!(RangeAssignor.assign(&case.group), case.kafkas("range"), "{}", case.json["name"]);
        assert_eq!(RoundRobinAssignor.assign(&case.group), case.kafkas("roundrobin"), "{}", case.json["name"]);
    }
}

#[test]
fn sticky_is_as_balanced_as_kafkas_and_moves_no_more() {
    for case in Case::all() {
        let (group, name) = (&case.group, &case.json["name"]);
        let ours = StickyAssignor.assign(group);
        for kafkas in [case.kafkas("sticky"), case.kafkas("cooperative-sticky")] {
            let unevenness = |assignment| loads(group, assignment).iter().map(|load| load * load).sum::<usize>();
            assert!(unevenness(&ours) <= unevenness(&kafkas), "{name}: {ours:?} against {kafkas:?}");
            assert!(moves(group, &ours) <= moves(group, &kafkas), "{name}: {ours:?} against {kafkas:?}");
        }
    }
}

#[test]
fn with_equal_subscriptions_sticky_is_even_and_moves_the_fewest_possible() {
    for seed in 0..2000 {
        let group = random_group(&mut Rng::with_seed(seed), true);
        let assignment = StickyAssignor.assign(&group);
        let mut shares = loads(&group, &assignment);
        assert!(spread(&shares) <= 1 && spread(&loads(&group, &RoundRobinAssignor.assign(&group))) <= 1, "seed {seed}");

        // The fewest move when the larger shares go to those who had the most.
        let mut before = vec![0_usize; shares.len()];
        group.topics.iter().flat_map(|topic| topic.owners.iter().flatten()).for_each(|&owner| before[owner] += 1);
        before.sort();
        shares.sort();
        let fewest: usize = before.iter().zip(shares).map(|(had, share)| had.saturating_sub(share)).sum();
        assert_eq!(moves(&group, &assignment), fewest, "seed {seed}");
    }
}

#[test]
fn with_any_subscriptions_no_move_would_improve_sticky_and_a_second_run_changes_nothing() {
    for seed in 0..2000 {
        let mut group = random_group(&mut Rng::with_seed(seed), false);
        let assignment = StickyAssignor.assign(&group);
        let loads = loads(&group, &assignment);
        for (topic, owners) in group.topics.iter_mut().zip(&assignment) {
            let lightest = topic.subscribers.iter().map(|&member| loads[member]).min().unwrap();
            assert!(owners.iter().all(|&owner| loads[owner] <= lightest + 1), "seed {seed}");
            topic.owners = owners.iter().copied().map(Some).collect();
        }
        assert_eq!(StickyAssignor.assign(&group), assignment, "seed {seed}");
    }
}

#[test]
fn with_any_subscriptions_range_and_round_robin_share_each_topic_evenly() {
    for seed in 0..500 {
        let group = random_group(&mut Rng::with_seed(seed), false);
        for assignment in [RangeAssignor.assign(&group), RoundRobinAssignor.assign(&group)] {
            loads(&group, &assignment);
            for (topic, owners) in group.topics.iter().zip(&assignment) {
                let share = |member| owners.iter().filter(|&owner| owner == member).count();
                assert!(spread(&Vec::from_iter(topic.subscribers.iter().map(share))) <= 1, "seed {seed}");
            }
        }
    }
}
