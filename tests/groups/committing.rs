//! The offset table, and a consumer's own commits to it.

use crate::support::*;
use skidway::{AutoCommit, Commit, Config, Error, OffsetCommit, Start, sim::Simulation};
use std::time::Duration;

fn automatic() -> skidway::ConsumerConfig {
    config().max_records(2).auto_commit(AutoCommit::Polled(MINUTE))
}

#[test]
fn a_group_resumes_at_its_last_commit_and_repeats_what_followed() {
    let mut shop = Shop::stocked(1, 6);
    let mut consumer = shop.join_with(config().max_records(2));
    poll(&mut consumer);
    consumer.commit().unwrap();
    poll(&mut consumer);
    let start = shop.orders.offsets(0).unwrap().start;
    assert_eq!((start, shop.offset(0), consumer.position(&shop.orders, 0).unwrap()), (0, Some(2), 4));
    consumer.close().unwrap();
    shop.check_everywhere(|shop| assert_eq!(poll_offsets(&mut shop.join()), [2, 3, 4, 5]));
}

#[test]
fn groups_are_independent() {
    let shop = Shop::stocked(1, 2);
    let (mut billing, mut shipping) = (shop.join(), shop.consumer("shipping", &[&shop.orders], config()).unwrap());
    assert_eq!(poll_offsets(&mut billing), [0, 1]);
    billing.commit().unwrap();
    assert_eq!(poll_offsets(&mut shipping), [0, 1]);
    assert_eq!((shop.offset(0), shop.committed("shipping", &shop.orders, 0).unwrap()), (Some(2), None));
}

#[test]
fn committing_and_consuming_nothing_succeed_and_store_nothing() {
    let shop = Shop::new(1);
    let mut consumer = shop.join();
    consumer.commit().unwrap();
    let (nothing, mut batch, mut transaction) = (poll(&mut consumer), shop.write_batch(), shop.begin().unwrap());
    consumer.commit().unwrap();
    batch.consume(&nothing).and_then(|()| batch.commit()).unwrap();
    transaction.consume(&nothing).and_then(|()| transaction.commit()).unwrap();
    assert_eq!(shop.offset(0), None);
}

#[test]
fn a_commit_through_a_record_covers_its_partition_and_never_goes_back() {
    let shop = Shop::stocked(2, 3);
    let mut consumer = shop.join();
    let records = poll(&mut consumer);
    let at = |offset| records.iter().find(|record| (record.partition(), record.offset()) == (1, offset)).unwrap();
    for offset in [1, 0] {
        consumer.commit_with(Commit::Through(at(offset))).unwrap();
        assert_eq!((shop.offset(0), shop.offset(1)), (None, Some(2)));
    }
    consumer.commit().unwrap();
    assert_eq!((shop.offset(0), shop.offset(1)), (Some(3), Some(3)));
}

#[test]
fn explicit_offsets_go_either_way_and_keep_their_metadata() {
    let mut shop = Shop::stocked(1, 5);
    let mut consumer = shop.join();
    for (offset, metadata) in [(5, None), (2, Some("page 7"))] {
        let commit = OffsetCommit { topic: &shop.orders, partition: 0, offset, metadata };
        consumer.commit_with(Commit::Offsets(&[commit])).unwrap();
    }
    assert_eq!(consumer.position(&shop.orders, 0).unwrap(), 0);
    shop.check_everywhere(|shop| {
        let stored = &shop.describe_group(GROUP).unwrap().partitions[0];
        assert_eq!((stored.committed, stored.metadata.as_deref()), (Some(2), Some("page 7")));
    });
}

#[test]
fn one_unusable_offset_refuses_the_whole_commit() {
    let shop = Shop::stocked(2, 5);
    let (mut consumer, other, long) = (shop.join(), shop.create("other", 1), "x".repeat(4097));
    let good = OffsetCommit { topic: &shop.orders, partition: 0, offset: 1, metadata: None };
    let mut commit = |bad| consumer.commit_with(Commit::Offsets(&[good, bad]));
    assert_fails!(commit(OffsetCommit { partition: 1, offset: 6, ..good }), Error::OffsetOutOfRange { .. });
    assert_fails!(commit(OffsetCommit { partition: 2, ..good }), Error::UnknownPartition { .. });
    assert_fails!(commit(OffsetCommit { metadata: Some(&long), ..good }), Error::LimitReached { .. });
    assert_fails!(commit(OffsetCommit { topic: &other, offset: 0, ..good }), Error::NotOwner { .. });
    assert_eq!(shop.offset(0), None);
}

#[test]
fn a_sent_commit_survives_a_power_cut_once_it_is_waited_for_or_seen() {
    type Ending = fn(&Shop, skidway::Pending<()>);
    let endings: [(Ending, _); 3] = [
        (|_, pending| assert!(!pending.is_durable()), None),
        (|_, pending| pending.wait().unwrap(), Some(2)),
        (|shop, _| assert_eq!(shop.offset(0), Some(2)), Some(2)),
    ];
    for (end, survivor) in endings {
        let mut shop = Shop::stocked(1, 2);
        let mut consumer = shop.join();
        poll(&mut consumer);
        end(&shop, consumer.send_commit(Commit::Polled).unwrap());
        shop.cut_power();
        assert_eq!(shop.offset(0), survivor);
    }
}

#[test]
fn an_automatic_commit_covers_only_earlier_polls_and_keeps_its_interval() {
    let shop = Shop::stocked(1, 10);
    let mut consumer = shop.join_with(automatic());
    poll(&mut consumer);
    poll(&mut consumer);
    assert_eq!(shop.offset(0), None);
    shop.wait(MINUTE);
    assert_eq!(shop.offset(0), None);
    assert_eq!((poll_offsets(&mut consumer), shop.offset(0)), (vec![4, 5], Some(4)));
}

#[test]
fn an_automatic_commit_falls_due_in_a_poll_that_is_waiting() {
    let mut shop = Shop::stocked(1, 2);
    let mut consumer = shop.join_with(automatic());
    poll(&mut consumer);
    assert!(consumer.poll(2 * MINUTE).unwrap().is_empty());
    // Had it waited for the poll's end, it would not be synced yet.
    shop.cut_power();
    assert_eq!(shop.offset(0), Some(2));
}

#[test]
fn closing_commits_the_last_poll_automatically_and_dropping_does_not() {
    let mut shop = Shop::stocked(1, 10);
    let mut consumer = shop.join_with(automatic());
    (0..2).for_each(|_| _ = poll(&mut consumer));
    drop(consumer);
    let mut consumer = shop.join_with(automatic());
    assert_eq!(poll_offsets(&mut consumer), [2, 3]);
    consumer.close().unwrap();
    shop.cut_power();
    assert_eq!(shop.offset(0), Some(4));
}

#[test]
fn an_automatic_commit_never_undoes_another_kind() {
    let shop = Shop::stocked(1, 10);
    let (mut consumer, mut batch) = (shop.join_with(automatic()), shop.write_batch());
    batch.consume(&poll(&mut consumer)).and_then(|()| batch.commit()).unwrap();
    drop(consumer);
    assert_eq!(shop.offset(0), Some(2));

    let mut consumer = shop.join_with(automatic());
    let records = poll(&mut consumer);
    consumer.commit_with(Commit::Through(records.iter().next().unwrap())).unwrap();
    drop(consumer);
    assert_eq!(shop.offset(0), Some(3));
}

#[test]
fn an_automatic_commit_follows_a_seek_backwards() {
    let shop = Shop::stocked(1, 10);
    let mut consumer = shop.join_with(automatic());
    poll(&mut consumer);
    consumer.commit().unwrap();
    consumer.seek(&shop.orders, 0, Start::Offset(1)).unwrap();
    drop(consumer);
    assert_eq!(shop.offset(0), Some(1));
}

#[test]
fn groups_beyond_the_limit_are_refused_until_one_is_deleted() {
    let shop = Shop::on(Simulation::new(1), Config::default().max_groups(1), 1);
    fill(&shop.orders, 0, 1);
    let (mut first, mut second) = (shop.join(), shop.consumer("second", &[&shop.orders], config()).unwrap());
    [&mut first, &mut second].into_iter().for_each(|consumer| _ = consumer.poll(Duration::ZERO).unwrap());
    first.commit().unwrap();
    assert_fails!(second.commit(), Error::LimitReached { setting: "max_groups", .. });
    assert_fails!(shop.consumer("third", &[], config()), Error::LimitReached { .. });
    drop(first);
    shop.delete_group(GROUP).unwrap();
    second.commit().unwrap();
    assert_eq!(shop.committed("second", &shop.orders, 0).unwrap(), Some(1));
}
