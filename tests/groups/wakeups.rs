//! What ends a poll that is waiting.

use crate::support::*;
use skidway::{Consumer, Error, Records, Result, TopicConfig};
use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
    thread,
    time::Duration,
};

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// Starts an async poll, checks that it comes to rest, and that `event` then wakes and ends it.
fn poll_across(shop: &Shop, consumer: &mut Consumer, event: impl FnOnce()) -> Result<Records> {
    let (flag, mut polling) = (Arc::<Flag>::default(), pin!(consumer.poll_async()));
    let waker = Waker::from(flag.clone());
    let mut step = || polling.as_mut().poll(&mut Context::from_waker(&waker));
    assert!(step().is_pending());
    // Its own part of a rebalance may wake it once.
    assert!(!flag.0.swap(false, SeqCst) || step().is_pending());
    shop.wait(MINUTE);
    assert!(!flag.0.load(SeqCst), "an idle poll was woken");
    event();
    assert!(flag.0.load(SeqCst), "the poll was not woken");
    let Poll::Ready(polled) = step() else { panic!("the poll went on waiting") };
    polled
}

#[test]
fn an_async_poll_sleeps_until_an_append_a_commit_or_a_new_partition() {
    let shop = Shop::new(2);
    let mut consumer = shop.join();
    assert_eq!(poll_across(&shop, &mut consumer, || fill(&shop.orders, 1, 2)).unwrap().len(), 2);

    let mut transaction = shop.begin_with_timeout(10 * MINUTE).unwrap();
    transaction.append(&shop.orders, record(0)).unwrap();
    shop.sync().unwrap();
    assert_eq!(poll_across(&shop, &mut consumer, || _ = transaction.commit().unwrap()).unwrap().len(), 1);

    let widen = || {
        shop.orders.alter(TopicConfig::default().partitions(3)).unwrap();
        fill(&shop.orders, 2, 3);
    };
    assert_eq!(poll_across(&shop, &mut consumer, widen).unwrap().len(), 3);
}

#[test]
fn an_async_poll_is_woken_by_a_partition_that_comes_free() {
    let shop = Shop::stocked(1, 1);
    let mut owner = shop.join();
    poll(&mut owner);
    assert_eq!(poll_across(&shop, &mut shop.join(), || drop(owner)).unwrap().len(), 1);
}

#[test]
fn an_interruption_a_deletion_and_a_close_each_end_a_poll() {
    let shop = Shop::new(1);
    let mut consumer = shop.join();
    let interrupter = consumer.interrupter();
    assert_fails!(poll_across(&shop, &mut consumer, || interrupter.interrupt()), Error::Interrupted);
    let delete = || shop.delete_topic("orders").unwrap();
    assert_fails!(poll_across(&shop, &mut consumer, delete), Error::TopicDeleted { .. });
    consumer.subscribe(&[]).unwrap();
    assert_fails!(poll_across(&shop, &mut consumer, || shop.close().unwrap()), Error::Closed);
    assert_fails!(consumer.commit(), Error::Closed);
}

#[test]
fn dropping_an_async_poll_loses_no_record() {
    let shop = Shop::new(1);
    let mut consumer = shop.join();
    let mut polling = Box::pin(consumer.poll_async());
    assert!(polling.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    fill(&shop.orders, 0, 1);
    drop(polling);
    assert_eq!(poll_offsets(&mut consumer), [0]);
}

#[test]
fn an_interruption_between_polls_fails_only_the_next() {
    let shop = Shop::stocked(1, 1);
    let mut consumer = shop.join();
    consumer.interrupter().interrupt();
    assert_fails!(consumer.poll(Duration::ZERO), Error::Interrupted);
    assert_eq!(poll_offsets(&mut consumer), [0]);
}

#[test]
fn other_threads_end_a_blocked_poll() {
    let shop = Shop::with_threads(2);
    let mut consumer = shop.join();
    let interrupter = consumer.interrupter();
    thread::scope(|scope| {
        for offset in 0..20 {
            scope.spawn(|| shop.orders.send(record(1)).unwrap());
            assert_eq!(offsets(&consumer.poll(PATIENCE).unwrap()), [offset]);
        }
        scope.spawn(|| interrupter.interrupt());
        assert_fails!(consumer.poll(PATIENCE), Error::Interrupted);
    });
}

#[test]
fn an_idle_poll_gives_nothing_at_its_timeout_and_never_touches_the_disk() {
    let shop = Shop::new(1);
    let mut consumer = shop.join();
    consumer.poll(10 * MINUTE).unwrap();
    let (began, calls) = (shop.sim.wall_clock(), shop.sim.counters().calls);
    assert!(consumer.poll(60 * MINUTE).unwrap().is_empty());
    assert_eq!(((shop.sim.wall_clock() - began) / 60_000, shop.sim.counters().calls), (60, calls));
}
