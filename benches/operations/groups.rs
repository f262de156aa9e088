//! A group's polls and rebalances.

use crate::support::{Fixture, record};
use criterion::{BatchSize, Criterion, SamplingMode, Throughput};
use skidway::{
    Assignor, Consumer, ConsumerConfig, Durability, StickyAssignor, SubscribedTopic, Subscriptions, TopicConfig,
};
use std::{
    cell::LazyCell,
    time::{Duration, Instant},
};

const MEMBERS: usize = 64;
const PARTITIONS: usize = 10_000;

fn join(fixture: &Fixture) -> Consumer {
    fixture.log.consumer("bench", &[&fixture.topic], ConsumerConfig::default()).unwrap()
}

/// A poll that finds one new record. Its cost should not depend on the partitions that have none.
pub fn poll(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("poll");
    group.throughput(Throughput::Elements(1));
    for partitions in [10, 10_000] {
        let topic = || TopicConfig::default().partitions(partitions);
        let (fixture, mut consumer) = (LazyCell::new(|| Fixture::new(Durability::Buffered, topic()).unwrap()), None);
        group.bench_function(format!("one-active-of-{partitions}"), |bencher| {
            let consumer = consumer.get_or_insert_with(|| {
                let mut consumer = join(&fixture);
                consumer.poll(Duration::ZERO).unwrap();
                consumer
            });
            bencher.iter_batched(
                || fixture.topic.append(record(0).partition(0)).unwrap(),
                |_| assert_eq!(consumer.poll(Duration::ZERO).unwrap().len(), 1),
                BatchSize::PerIteration,
            )
        });
    }
}

/// The sticky assignor alone.
pub fn assign(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("sticky-assignment");
    group.throughput(Throughput::Elements(PARTITIONS as u64));
    let held_by_the_rest = (0..PARTITIONS).map(|partition| Some(partition % (MEMBERS - 1))).collect();
    for (name, owners) in [("all-join", vec![None; PARTITIONS]), ("one-joins", held_by_the_rest)] {
        let subscriptions = Subscriptions {
            members: (0..MEMBERS).map(|member| format!("member-{member:02}")).collect(),
            topics: vec![SubscribedTopic { name: "bench".into(), subscribers: (0..MEMBERS).collect(), owners }],
        };
        group.bench_function(name, |bencher| bencher.iter(|| StickyAssignor.assign(&subscriptions)));
    }
}

/// From the joins until every partition has its new owner, with one thread doing every member's part.
pub fn rebalance(criterion: &mut Criterion) {
    let fixture = LazyCell::new(|| Fixture::durable(PARTITIONS as u32).unwrap());
    let mut group = criterion.benchmark_group("rebalance");
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(PARTITIONS as u64));
    for (name, staying) in [("all-join", 0), ("one-joins", MEMBERS - 1)] {
        let mut members = Vec::new();
        group.bench_function(name, |bencher| {
            let fixture = &*fixture;
            let mut time_one = || {
                resize_group(fixture, &mut members, staying);
                let start = Instant::now();
                resize_group(fixture, &mut members, MEMBERS);
                let elapsed = start.elapsed();
                let shares: Vec<_> = members.iter_mut().map(|member| member.assignment().unwrap().len()).collect();
                assert_eq!(shares.iter().sum::<usize>(), PARTITIONS, "every partition has an owner");
                assert_eq!(shares.iter().min(), Some(&(PARTITIONS / MEMBERS)), "the shares are even");
                elapsed
            };
            bencher.iter_custom(|rebalances| (0..rebalances).map(|_| time_one()).sum())
        });
    }
}

fn resize_group(fixture: &Fixture, members: &mut Vec<Consumer>, size: usize) {
    members.resize_with(size, || join(fixture));
    // Owners let go in the first pass, and by the end of the second every partition has been taken.
    for _ in 0..2 {
        members.iter_mut().for_each(|member| assert!(member.poll(Duration::ZERO).unwrap().is_empty()));
    }
}
