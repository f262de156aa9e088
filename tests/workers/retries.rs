//! Backoffs, in place and by redelivery.

use crate::support::*;
use skidway::{ConsumerConfig, Error, Failure, Job, Order, Record, Reset, Retry};
use std::cell::RefCell;

const BOTH: [Retry; 2] = [Retry::InPlace, Retry::Redeliver];

#[test]
fn backoffs_double_up_to_the_longest_and_are_never_short() {
    for retry in BOTH {
        let shop = Shop::new(1).stocked(0..1, 1);
        let mut times = Vec::new();
        let config = config().retry(retry).max_attempts(20).backoff(SECOND, 5 * SECOND);
        let mut worker = shop.stepped(config, |job| {
            times.push(shop.sim.wall_clock());
            assert_eq!(job.attempt() as usize, times.len());
            Err("declined".into())
        });
        worker.drain().unwrap();
        drop(worker);
        let seconds: Vec<_> = times.windows(2).map(|pair| (pair[1] - pair[0]) / 1000).collect();
        assert_eq!(seconds, [&[1, 2, 4][..], &[5; 16]].concat(), "{retry:?}");
        assert_eq!((shop.dead()[0].attempts, shop.offset(0)), (20, 1));
    }
}

#[test]
fn a_retry_in_place_holds_back_its_partition_and_a_redelivery_does_not() {
    for (retry, meanwhile) in BOTH.into_iter().zip([vec![1, 3, 5], vec![1, 2, 3, 4, 5]]) {
        let shop = Shop::new(2).stocked(0..6, 1);
        let mut worker = shop.stepped(config().retry(retry).backoff(HOUR, HOUR), |job| {
            if (number(job), job.attempt()) == (0, 1) { Err("declined".into()) } else { bill(job, &shop.invoices) }
        });
        let wait = worker.run_until_idle().unwrap().unwrap();
        shop.sim.advance(wait - SECOND);
        shop.sim.run_until_idle(&shop);
        worker.run_until_idle().unwrap();
        assert_eq!(sorted(shop.invoiced()), meanwhile);
        let group = shop.describe_group(GROUP).unwrap();
        assert_eq!((group.members.len(), group.partitions.len()), (1, 2));
        assert_eq!(group.redeliveries, u64::from(retry == Retry::Redeliver));

        shop.sim.advance(2 * SECOND);
        assert_eq!(worker.run_until_idle().unwrap(), None);
        assert_eq!((sorted(shop.invoiced()), shop.describe_group(GROUP).unwrap().redeliveries), (sorted(0..6), 0));
    }
}

#[test]
fn a_partition_in_a_backoff_leaves_the_others_their_room() {
    let shop = Shop::new(4).stocked(0..4000, 1);
    let mut worker = shop.stepped(config().max_in_flight(100).backoff(HOUR, HOUR), |job| {
        if job.partition() < 3 { Err("declined".into()) } else { Ok(()) }
    });
    worker.run_until_idle().unwrap();
    assert_eq!([0, 1, 2, 3].map(|partition| shop.offset(partition)), [0, 0, 0, 1000]);
}

#[test]
fn a_record_looks_the_same_however_it_comes_back_and_nobody_else_sees_it_again() {
    let shop = Shop::new(3);
    let original = Record::tombstone("alice").timestamp(-5).header("skidway.topic", "mine").null_header("flag");
    shop.orders.append_all([numbered(0).partition(2), original.clone().partition(2)]).unwrap();
    let seen = RefCell::new(Vec::new());
    let handler = |job: &mut Job| {
        if job.value().is_some() {
            return Ok(());
        }
        let headers: Vec<_> = job.headers().collect();
        let is_same = headers == [("skidway.topic", Some(&b"mine"[..])), ("flag", None)]
            && (job.topic(), job.partition(), job.offset()) == ("orders", 2, 1)
            && (job.key(), job.timestamp(), job.record()) == (Some(&b"alice"[..]), -5, original.clone());
        seen.borrow_mut().push((job.attempt(), is_same));
        Err("declined".into())
    };
    let mut worker = shop.stepped(config().retry(Retry::Redeliver).max_attempts(2), handler);
    worker.drain().unwrap();
    assert_eq!(shop.send_back_dead_letters(GROUP, u64::MAX).unwrap(), 1);
    worker.drain().unwrap();
    assert_eq!(*seen.borrow(), [(1, true), (2, true), (1, true), (2, true)]);
    assert_eq!(shop.dead()[0].record.headers().len(), 2 + 7);

    let mut others = 0;
    let count = |_: &mut Job| {
        others += 1;
        Ok(())
    };
    shop.stepped_worker("shipping", &[&shop.orders], config(), count).unwrap().drain().unwrap();
    assert_eq!((others, records_in(&shop.orders).len()), (2, 2));
    let topics: Vec<_> = shop.topics().unwrap().iter().map(|topic| topic.name().to_owned()).collect();
    assert_eq!(topics, ["billing.dead-letters", "invoices", "orders"]);
}

#[test]
fn attempts_survive_restarts_and_power_cuts() {
    for (retry, order) in BOTH.into_iter().flat_map(|retry| [(retry, Order::Partition), (retry, Order::Key)]) {
        let mut shop = Shop::new(1).stocked(0..3, 3);
        let mut attempts = Vec::new();
        for round in 0..4 {
            let config = config().retry(retry).order(order).max_attempts(4).backoff(HOUR, HOUR);
            let mut worker = shop.stepped(config, |job| {
                attempts.extend((number(job) == 1).then_some(job.attempt()));
                if number(job) == 1 { Err("declined".into()) } else { bill(job, &shop.invoices) }
            });
            worker.run_until_idle().unwrap();
            if round % 2 == 0 {
                shop.sim.cut_power();
            }
            drop(worker);
            shop.open_again();
            shop.sim.advance(HOUR + SECOND);
        }
        assert_eq!((attempts, shop.dead_numbers(), shop.invoiced()), (vec![1, 2, 3, 4], vec![1], vec![0, 2]));
    }
}

#[test]
fn a_permanent_error_gets_no_second_attempt() {
    for retry in BOTH {
        let shop = Shop::new(1).stocked(0..1, 1);
        shop.stepped(config().retry(retry), |_| Err(Failure::permanent("no such customer"))).drain().unwrap();
        assert_eq!((shop.dead()[0].attempts, &*shop.dead()[0].error), (1, "no such customer"));
    }
}

#[test]
fn a_wall_clock_that_is_set_back_does_not_lengthen_a_redelivery() {
    let shop = Shop::new(1).stocked(0..1, 1);
    let config = config().retry(Retry::Redeliver).backoff(SECOND, SECOND);
    shop.stepped(config.clone(), |_| Err("declined".into())).step().unwrap();
    shop.sim.shift_wall_clock(-1_000_000_000);
    assert!(shop.stepped(config, |_| Ok(())).run_until_idle().unwrap().unwrap() <= SECOND);
}

#[test]
fn no_reset_policy_skips_a_redelivery() {
    for reset in [Reset::Latest, Reset::Error] {
        let shop = Shop::new(1).stocked(0..1, 1);
        shop.stepped(config(), |_| Err(Failure::permanent("declined"))).drain().unwrap();
        shop.send_back_dead_letters(GROUP, 1).unwrap();
        let config = config().consumer(ConsumerConfig::default().reset(reset));
        shop.stepped(config, |job| bill(job, &shop.invoices)).drain().unwrap();
        assert_eq!(shop.invoiced(), [0]);
    }
}

#[test]
fn a_deleted_group_forgets_its_redeliveries() {
    let shop = Shop::new(1).stocked(0..1, 1);
    shop.stepped(config().retry(Retry::Redeliver), |_| Err("declined".into())).step().unwrap();
    shop.delete_group(GROUP).unwrap();
    assert!(matches!(shop.delete_group(GROUP), Err(Error::UnknownGroup { .. })));
    shop.stepped(config(), |job| bill(job, &shop.invoices)).drain().unwrap();
    assert_eq!(shop.invoiced(), [0]);
}

#[test]
fn redeliveries_that_are_done_leave_the_disk() {
    let shop = Shop::new(1);
    shop.orders.append_all(vec![Record::new(vec![7; 100_000]); 40]).unwrap();
    shop.stepped(config().retry(Retry::Redeliver), |job| if job.attempt() < 4 { Err("no".into()) } else { Ok(()) })
        .drain()
        .unwrap();
    shop.maintain().unwrap();
    shop.close().unwrap();
    assert!(shop.sim.used_bytes() < 6_000_000, "{}", shop.sim.used_bytes());
}
