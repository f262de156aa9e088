//! Order, parallelism and rebalances, on real threads.

use crate::support::*;
use skidway::{ConsumerConfig, Job, Order, Rebalancing, Retry, Topic};
use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

/// Bills, notes each success, and notes `u64::MAX` if two records that are equal modulo `lanes` run at once.
fn exclusive(seen: &Board, lanes: u64) -> impl Fn(&mut Job, &Topic) -> Handled + Clone + use<> {
    let (seen, locks) = (seen.clone(), Arc::new(Vec::from_iter((0..lanes).map(|_| Mutex::new(())))));
    move |job, invoices| {
        let held = locks[(number(job) % lanes) as usize].try_lock().inspect_err(|_| seen.note(u64::MAX));
        std::thread::yield_now();
        if number(job).is_multiple_of(97) && job.attempt() == 1 {
            return Err("declined".into());
        }
        seen.note(number(job));
        drop(held);
        bill(job, invoices)
    }
}

#[test]
fn order_is_kept_per_partition_or_per_key() {
    for (order, partitions, lanes) in [(Order::Partition, 5, 5), (Order::Key, 1, 13)] {
        let (shop, seen) = (Shop::with_threads(partitions).stocked(0..3000, 13), Board::default());
        let config = config().threads(8).order(order).max_in_flight(500).backoff(Duration::ZERO, Duration::ZERO);
        drain(&shop.start(config, exclusive(&seen, lanes)));
        assert_ordered(&seen.noted(), lanes);
        assert_ordered(&shop.invoiced(), partitions.into());
        assert_eq!((sorted(seen.noted()), sorted(shop.invoiced())), (sorted(0..3000), sorted(0..3000)));
    }
}

#[test]
fn one_partition_uses_every_thread_with_or_without_keys() {
    let keyless = Shop::with_threads(1);
    keyless.orders.append_all((0..32).map(numbered)).unwrap();
    for shop in [Shop::with_threads(1).stocked(0..32, 32), keyless] {
        let arrived = Board::default();
        let worker = shop.start(config().threads(32).order(Order::Key).max_attempts(1), move |job, invoices| {
            arrived.note(number(job));
            arrived.wait_for(32);
            bill(job, invoices)
        });
        drain(&worker);
        assert_eq!(shop.invoiced(), sorted(0..32));
    }
}

#[test]
fn a_slow_handler_is_not_evicted_and_holds_back_nothing_else() {
    let (shop, release) = (Shop::with_threads(2).stocked(0..2000, 1), Board::default());
    let released = release.clone();
    let config = config().threads(2).max_in_flight(100).consumer(ConsumerConfig::default().max_poll_interval(SECOND));
    let worker = shop.start(config, move |job, invoices| {
        released.wait_for((number(job) == 4).into());
        bill(job, invoices)
    });
    eventually(|| (shop.offset(0), shop.offset(1)) == (2, 1000));
    let generation = shop.describe_group(GROUP).unwrap().generation;
    shop.sim.advance(24 * HOUR);
    assert!(!worker.wait_until_drained(Duration::from_millis(20)).unwrap());
    release.note(0);
    drain(&worker);
    assert_eq!(
        (sorted(shop.invoiced()), shop.describe_group(GROUP).unwrap().generation),
        (sorted(0..2000), generation)
    );
}

#[test]
fn workers_that_come_and_go_handle_each_record_once() {
    let cases = [
        (Order::Partition, Retry::InPlace, Rebalancing::Cooperative),
        (Order::Partition, Retry::Redeliver, Rebalancing::Eager),
        (Order::Key, Retry::Redeliver, Rebalancing::Cooperative),
    ];
    for (order, retry, rebalancing) in cases {
        let (mut shop, seen) = (Shop::with_threads(4), Board::default());
        let consumer = ConsumerConfig::default().rebalancing(rebalancing);
        let config = config().threads(3).order(order).retry(retry).consumer(consumer).grace(PATIENCE);
        let (config, handler) = (config.backoff(Duration::ZERO, Duration::ZERO), exclusive(&seen, 4000));
        let mut workers = vec![shop.start(config.clone(), handler.clone())];
        for round in 0..20 {
            shop = shop.stocked(round * 200..round * 200 + 200, 12);
            workers.push(shop.start(config.clone(), handler.clone()));
            seen.wait_for(round as usize * 200 + 50);
            if workers.len() > 2 {
                workers.remove(round as usize % 3).shutdown().unwrap();
            }
        }
        workers.drain(1..).for_each(drop);
        drain(&workers[0]);
        assert_eq!((sorted(seen.noted()), sorted(shop.invoiced())), (sorted(0..4000), sorted(0..4000)), "{order:?}");
        assert!(shop.dead().is_empty());
    }
}

#[test]
fn a_partition_moves_only_once_its_handler_has_returned() {
    let (shop, started, release) = (Shop::with_threads(2).stocked(0..4, 1), Board::default(), Board::default());
    let (noted, released) = (started.clone(), release.clone());
    let handler = move |job: &mut Job, invoices: &Topic| {
        noted.note(number(job));
        released.wait_for(1);
        bill(job, invoices)
    };
    let first = shop.start(config().threads(2), handler.clone());
    started.wait_for(2);
    let second = shop.start(config(), handler);
    assert!(!second.wait_until_drained(Duration::from_millis(30)).unwrap());
    assert_eq!(sorted(started.noted()), [0, 1]);
    release.note(0);
    [&second, &first].into_iter().for_each(drain);
    assert_eq!((sorted(started.noted()), sorted(shop.invoiced())), (sorted(0..4), sorted(0..4)));
    let members = shop.describe_group(GROUP).unwrap().members;
    assert_eq!(Vec::from_iter(members.iter().map(|member| member.partitions.len())), [1, 1]);
}

#[test]
fn a_record_takes_its_attempts_to_the_next_owner() {
    let shop = Shop::new(2).stocked(0..2, 1);
    let mut first = shop.stepped(config().backoff(HOUR, HOUR), |_| Err("declined".into()));
    first.run_until_idle().unwrap();
    let mut second = shop.stepped(config(), |job| Ok(job.append(&shop.invoices, numbered(job.attempt().into()))?));
    first.run_until_idle().unwrap();
    second.run_until_idle().unwrap();
    assert_eq!(shop.invoiced(), [2]);
}

#[test]
fn one_thread_takes_turns_among_busy_partitions() {
    let (shop, seen) = (Shop::with_threads(2).stocked(0..200, 1), Board::default());
    let noted = seen.clone();
    drain(&shop.start(config(), move |job, _| {
        std::thread::sleep(Duration::from_millis(1));
        noted.note(job.partition().into());
        Ok(())
    }));
    assert!(seen.noted().windows(2).filter(|pair| pair[0] != pair[1]).count() > 50);
}
