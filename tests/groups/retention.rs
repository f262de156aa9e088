//! Groups whose records are deleted or compacted away.

use crate::support::*;
use skidway::{AutoCommit, Error, Record, Reset, ResetTo, TopicConfig};
use std::time::Duration;

/// The group stands at 2, and the partition holds 5 to 7.
fn overtaken() -> Shop {
    let shop = Shop::stocked(1, 8);
    shop.reset_group(GROUP, &shop.orders, None, ResetTo::Offset(2)).unwrap();
    shop.orders.delete_before(0, 5).unwrap();
    shop
}

#[test]
fn an_offset_that_retention_has_passed_is_an_error_unless_a_policy_says_otherwise() {
    let shop = overtaken();
    for strict in [config(), config().reset(Reset::Error)] {
        assert_fails!(shop.join_with(strict).poll(Duration::ZERO), Error::OffsetOutOfRange { earliest: 5, .. });
    }
    let (mut consumer, mut batch) = (shop.join_with(config().reset(Reset::Earliest)), shop.write_batch());
    let records = poll(&mut consumer);
    batch.consume(&records).and_then(|()| batch.commit()).unwrap();
    assert_eq!((offsets(&records), shop.offset(0)), (vec![5, 6, 7], Some(8)));
}

#[test]
fn skipping_to_the_latest_after_retention_skips_only_once() {
    let shop = overtaken();
    assert!(poll(&mut shop.join_with(config().reset(Reset::Latest))).is_empty());
    fill(&shop.orders, 0, 1);
    assert_eq!(poll_offsets(&mut shop.join_with(config().reset(Reset::Latest))), [8]);
}

#[test]
fn a_new_group_starts_at_what_is_left_and_never_commits_an_offset_before_that() {
    let shop = Shop::stocked(1, 8);
    shop.orders.delete_before(0, 5).unwrap();
    for _ in 0..2 {
        assert_eq!(poll_offsets(&mut shop.join_with(config().auto_commit(AutoCommit::Polled(MINUTE)))), [5, 6, 7]);
    }
}

#[test]
fn compacted_gaps_are_consumed_across_and_leave_no_lag() {
    let shop = Shop::new(1);
    let accounts = shop.create_topic("accounts", TopicConfig::default().compact(true)).unwrap();
    accounts.append_all(["a", "b", "b", "b", "c", "c"].map(|key| Record::new("balance").key(key))).unwrap();
    shop.begin().unwrap().append(&accounts, Record::new("aborted").key("a")).unwrap();
    shop.maintain().unwrap();

    let mut consumer = shop.consumer(GROUP, &[&accounts], config().max_records(1)).unwrap();
    for survivor in [0, 3, 5] {
        let (records, mut batch) = (poll(&mut consumer), shop.write_batch());
        assert_eq!(offsets(&records), [survivor]);
        batch.consume(&records).and_then(|()| batch.commit()).unwrap();
    }
    assert!(poll(&mut consumer).is_empty());
    assert_eq!(consumer.position(&accounts, 0).unwrap(), 8);
    assert_eq!(shop.describe_group(GROUP).unwrap().partitions[0].lag, 0);
}
