//! The rules of `consume`.

use crate::support::*;
use skidway::{Error, Records, Result, Start, Transaction, WriteBatch};
use std::time::Duration;

/// Five orders, read two at a time, and a topic of invoices.
fn shop() -> (Shop, skidway::Consumer) {
    let shop = Shop::stocked(1, 5);
    shop.create("invoices", 1);
    let consumer = shop.join_with(config().max_records(2));
    (shop, consumer)
}

fn batch_of(shop: &Shop, records: &Records) -> Result<WriteBatch> {
    let mut batch = shop.write_batch();
    records.iter().try_for_each(|record| batch.append(&shop.topic("invoices")?, record.into()))?;
    batch.consume(records).map(|()| batch)
}

fn transaction_of(shop: &Shop, records: &Records) -> Result<Transaction> {
    let mut transaction = shop.begin()?;
    transaction.append_all(&shop.topic("invoices")?, records.iter().map(Into::into))?;
    transaction.consume(records).map(|()| transaction)
}

/// The group's offset, and how many invoices there are.
fn progress(shop: &Shop) -> (Option<u64>, usize) {
    (shop.offset(0), count(&shop.topic("invoices").unwrap()))
}

#[test]
fn offsets_and_output_are_stored_together_with_one_sync() {
    let (mut shop, mut consumer) = shop();
    let transaction = transaction_of(&shop, &poll(&mut consumer)).unwrap();
    let batch = batch_of(&shop, &poll(&mut consumer)).unwrap();
    assert_eq!(progress(&shop), (None, 0));
    let syncs = shop.sim.counters().syncs;
    transaction.commit().unwrap();
    batch.commit().unwrap();
    assert_eq!(shop.sim.counters().syncs, syncs + 2);

    let _open = transaction_of(&shop, &poll(&mut consumer)).unwrap();
    shop.check_everywhere(|shop| assert_eq!(progress(shop), (Some(4), 4)));
}

#[test]
fn records_come_again_however_their_write_fails_to_commit() {
    let failures: [fn(&Shop, &Records); 8] = [
        |shop, records| drop(batch_of(shop, records).unwrap()),
        |shop, records| drop(transaction_of(shop, records).unwrap()),
        |shop, records| transaction_of(shop, records).unwrap().abort().unwrap(),
        |shop, records| {
            let mut batch = batch_of(shop, records).unwrap();
            batch.expect_end(&shop.orders, 0, 99);
            assert_fails!(batch.commit(), Error::Conflict { .. });
        },
        |shop, records| {
            let mut spoiled = shop.write_batch();
            assert_fails!(spoiled.append(&shop.orders, record(9)), Error::UnknownPartition { .. });
            assert_fails!(spoiled.consume(records), Error::Spoiled { .. });
        },
        // These three are ended while their owner still holds them.
        |shop, records| {
            let transaction = Box::leak(Box::new(transaction_of(shop, records).unwrap()));
            shop.abort_transaction(transaction.id()).unwrap();
        },
        |shop, records| {
            std::mem::forget(transaction_of(shop, records).unwrap());
            shop.wait(2 * MINUTE);
        },
        |shop, records| {
            Box::leak(Box::new(shop.producer("clerk").unwrap().begin().unwrap())).consume(records).unwrap();
            shop.producer("clerk").unwrap();
        },
    ];
    for (index, fail) in failures.into_iter().enumerate() {
        let (shop, mut consumer) = shop();
        batch_of(&shop, &poll(&mut consumer)).unwrap().commit().unwrap();
        fail(&shop, &poll(&mut consumer));
        consumer.commit().unwrap();
        assert_eq!(progress(&shop), (Some(2), 2), "failure {index}");
        let again = poll(&mut consumer);
        assert_eq!(offsets(&again), [2, 3], "failure {index}");
        transaction_of(&shop, &again).unwrap().commit().unwrap();
        assert_eq!(progress(&shop), (Some(4), 4), "failure {index}");
    }
}

#[test]
fn a_consume_that_would_leave_records_behind_fails_and_rewinds() {
    let (shop, mut consumer) = shop();
    poll(&mut consumer);
    assert_fails!(batch_of(&shop, &poll(&mut consumer)), Error::OffsetConflict { committed: 0, first: 2, .. });
    assert_eq!((poll_offsets(&mut consumer), progress(&shop)), (vec![0, 1], (None, 0)));
}

#[test]
fn the_same_records_cannot_be_consumed_twice() {
    let (shop, mut consumer) = shop();
    let records = poll(&mut consumer);
    let (first, second) = (batch_of(&shop, &records).unwrap(), transaction_of(&shop, &records).unwrap());
    first.commit().unwrap();
    assert_fails!(second.commit(), Error::OffsetConflict { committed: 2, first: 0, .. });
    assert_fails!(batch_of(&shop, &records), Error::OffsetConflict { .. });
    assert_eq!((poll_offsets(&mut consumer), progress(&shop)), (vec![2, 3], (Some(2), 2)));
}

#[test]
fn a_write_cannot_commit_before_the_one_that_holds_the_records_before_its_own() {
    let (shop, mut consumer) = shop();
    let [earlier, later] = [(); 2].map(|()| batch_of(&shop, &poll(&mut consumer)).unwrap());
    assert_fails!(later.commit(), Error::OffsetConflict { .. });
    earlier.commit().unwrap();
    assert_eq!((poll_offsets(&mut consumer), progress(&shop)), (vec![2, 3], (Some(2), 2)));
}

#[test]
fn a_transaction_cannot_place_its_output_before_that_of_earlier_records() {
    let (shop, mut consumer) = shop();
    let earlier = batch_of(&shop, &poll(&mut consumer)).unwrap();
    assert_fails!(transaction_of(&shop, &poll(&mut consumer)), Error::OffsetConflict { committed: 0, first: 2, .. });
    let _ordered = earlier.send().unwrap();
    transaction_of(&shop, &poll(&mut consumer)).unwrap().commit().unwrap();
    assert_eq!(progress(&shop), (Some(4), 4));
}

#[test]
fn one_write_consumes_several_polls_and_several_groups() {
    let (shop, mut consumer) = shop();
    let mut shipping = shop.consumer("shipping", &[&shop.orders], config()).unwrap();
    let mut transaction = shop.begin().unwrap();
    for records in [poll(&mut consumer), poll(&mut shipping), poll(&mut consumer)] {
        transaction.consume(&records).unwrap();
    }
    transaction.commit().unwrap();
    assert_eq!((shop.offset(0), shop.committed("shipping", &shop.orders, 0).unwrap()), (Some(4), Some(5)));
}

#[test]
fn a_write_is_refused_once_its_partition_has_changed_hands() {
    let (shop, mut former) = shop();
    let records = poll(&mut former);
    let (batch, mut next) = (batch_of(&shop, &records).unwrap(), shop.join());
    assert_eq!(offsets(&next.poll(10 * MINUTE).unwrap()), [0, 1, 2, 3, 4]);
    assert_fails!(batch.commit(), Error::NotOwner { .. });

    // Getting the partition back does not revive what was polled before.
    drop(next);
    assert_eq!(poll_offsets(&mut former), [0, 1]);
    assert_fails!(transaction_of(&shop, &records), Error::NotOwner { .. });
    assert_eq!(progress(&shop), (None, 0));
}

#[test]
fn losing_one_partition_rewinds_the_others_of_the_same_write() {
    let shop = Shop::stocked(2, 1);
    let (mut first, mut batch) = (shop.join(), shop.write_batch());
    batch.consume(&poll(&mut first)).unwrap();
    let mut second = shop.join();
    assert_eq!((drain(&mut first), drain(&mut second)), (vec![], vec![(1, 0)]));
    assert_fails!(batch.commit(), Error::NotOwner { partition: 1, .. });
    assert_eq!(drain(&mut first), [(0, 0)]);
}

#[test]
fn markers_and_aborted_records_between_polls_are_no_conflict() {
    let shop = Shop::new(1);
    let mut consumer = shop.join();
    for round in 0..12 {
        let mut input = shop.begin().unwrap();
        input.append(&shop.orders, record(0)).unwrap();
        if round % 2 == 0 { input.abort() } else { input.commit().map(drop) }.unwrap();
        let (records, mut batch) = (poll(&mut consumer), shop.write_batch());
        assert_eq!(records.len(), round % 2);
        batch.consume(&records).and_then(|()| batch.commit()).unwrap();
        if round % 3 == 0 {
            consumer.commit().unwrap();
        }
    }
    assert_eq!(shop.offset(0), Some(24));
}

#[test]
fn a_seek_must_be_committed_before_its_records_are_consumed() {
    let (shop, mut consumer) = shop();
    consumer.seek(&shop.orders, 0, Start::Offset(3)).unwrap();
    assert_fails!(batch_of(&shop, &poll(&mut consumer)), Error::OffsetConflict { .. });
    consumer.seek(&shop.orders, 0, Start::Offset(3)).and_then(|()| consumer.commit()).unwrap();
    batch_of(&shop, &poll(&mut consumer)).unwrap().commit().unwrap();
    assert_eq!(progress(&shop), (Some(5), 2));
}

#[test]
fn records_of_a_reader_or_of_another_log_spoil_the_write() {
    let ((shop, _), (_elsewhere, mut stranger)) = (shop(), shop());
    let (read, mut batch) = (shop.orders.reader(0, Start::Earliest).unwrap().poll(Duration::ZERO), shop.write_batch());
    assert_fails!(batch.consume(&read.unwrap()), Error::NotFromGroup);
    assert_fails!(batch.commit(), Error::Spoiled { .. });
    assert_fails!(batch_of(&shop, &poll(&mut stranger)), Error::ForeignTopic { .. });
}
