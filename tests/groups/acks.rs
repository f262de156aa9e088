//! Records that are acknowledged in any order.

use crate::support::*;
use skidway::{Ack, AutoCommit, Commit, Consumer, Error, Start};
use std::{thread, time::Duration};

fn poll_acks(consumer: &mut Consumer) -> Vec<(u64, Ack)> {
    poll(consumer).with_acks().unwrap().map(|(record, ack)| (record.offset(), ack)).collect()
}

#[test]
fn only_the_finished_prefix_is_committed_whatever_the_order_and_the_gaps() {
    for seed in 0..30 {
        let (shop, mut rng) = (Shop::new(1), fastrand::Rng::with_seed(seed));
        let (mut consumer, mut acks) = (shop.join_with(config().max_records(rng.usize(1..6))), Vec::new());
        for _ in 0..12 {
            let mut transaction = shop.begin().unwrap();
            transaction.append_all(&shop.orders, vec![record(0); rng.usize(1..4)]).unwrap();
            if rng.bool() { transaction.commit().map(drop) } else { transaction.abort() }.unwrap();
            acks.extend(poll_acks(&mut consumer));
        }
        let mut finished = Vec::new();
        rng.shuffle(&mut acks);
        while let Some((offset, ack)) = acks.pop() {
            ack.done();
            finished.push(offset);
            consumer.commit_with(Commit::Acknowledged).unwrap();
            let first_unfinished = acks.iter().map(|(offset, _)| *offset).min().unwrap_or(u64::MAX);
            let least = finished.iter().filter(|&&done| done < first_unfinished).max().map_or(0, |done| done + 1);
            assert!((least..=first_unfinished).contains(&shop.offset(0).unwrap_or(0)), "seed {seed}");
        }
    }
}

#[test]
fn a_pool_of_threads_acknowledges_and_one_dropped_ack_holds_back_its_partition() {
    let shop = Shop::stocked(2, 100);
    let mut consumer = shop.join();
    let (records, mut shares) = (poll(&mut consumer), [(); 4].map(|()| Vec::new()));
    for (record, ack) in records.with_acks().unwrap().filter(|(at, _)| (at.partition(), at.offset()) != (1, 40)) {
        shares[record.offset() as usize % 4].push(ack);
    }
    thread::scope(|pool| shares.map(|acks| drop(pool.spawn(|| acks.into_iter().rev().for_each(Ack::done)))));
    consumer.commit_with(Commit::Acknowledged).unwrap();
    assert_eq!((shop.offset(0), shop.offset(1)), (Some(100), Some(40)));
}

#[test]
fn acks_from_before_a_seek_or_from_a_former_owner_count_for_nothing() {
    let shop = Shop::stocked(1, 3);
    let mut consumer = shop.join();
    let before_seek = poll_acks(&mut consumer);
    consumer.seek(&shop.orders, 0, Start::Earliest).unwrap();
    let before_leaving = poll_acks(&mut consumer);
    before_seek.into_iter().for_each(|(_, ack)| ack.done());
    consumer.commit_with(Commit::Acknowledged).unwrap();

    drop(consumer);
    let mut consumer = shop.join();
    assert_eq!(poll(&mut consumer).len(), 3);
    before_leaving.into_iter().for_each(|(_, ack)| ack.done());
    consumer.commit_with(Commit::Acknowledged).unwrap();
    assert_eq!(shop.offset(0), None);
}

#[test]
fn late_acks_never_undo_a_commit_that_passed_them() {
    let shop = Shop::stocked(1, 3);
    let mut consumer = shop.join();
    let mut acks = poll_acks(&mut consumer);
    consumer.commit().unwrap();
    acks.remove(0).1.done();
    consumer.commit_with(Commit::Acknowledged).unwrap();
    assert_eq!(shop.offset(0), Some(3));
}

#[test]
fn acknowledged_records_are_committed_automatically_in_polls_and_on_leaving() {
    let shop = Shop::stocked(1, 3);
    let mut consumer = shop.join_with(config().auto_commit(AutoCommit::Acknowledged(MINUTE)));
    let mut acks = poll_acks(&mut consumer);
    acks.remove(0).1.done();
    consumer.poll(2 * MINUTE).unwrap();
    assert_eq!(shop.offset(0), Some(1));
    acks.remove(0).1.done();
    consumer.close().unwrap();
    assert_eq!(shop.offset(0), Some(2));
}

#[test]
fn a_readers_records_have_no_acks() {
    let shop = Shop::stocked(1, 1);
    let records = shop.orders.reader(0, Start::Earliest).unwrap().poll(Duration::ZERO).unwrap();
    assert_fails!(records.with_acks().map(drop), Error::NotFromGroup);
}
