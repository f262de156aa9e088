//! What a poll gives, and from where.

use crate::support::*;
use skidway::{Error, Isolation, Record, Reset, Start};
use std::{collections::BTreeSet, time::Duration};

#[test]
fn a_poll_covers_every_partition_of_every_subscribed_topic() {
    let shop = Shop::stocked(2, 1);
    let refunds = shop.create("refunds", 1);
    fill(&refunds, 0, 1);
    let records = poll(&mut shop.consumer(GROUP, &[&shop.orders, &refunds, &refunds], config()).unwrap());
    let places: BTreeSet<_> = records.iter().map(|record| (record.topic(), record.partition())).collect();
    assert_eq!((records.len(), places), (3, [("orders", 0), ("orders", 1), ("refunds", 0)].into()));
}

#[test]
fn partitions_take_turns_however_long_their_backlogs() {
    for (partitions, limited) in
        [(3, config().max_records(10)), (50, config().max_records(1)), (3, config().max_bytes(99))]
    {
        let shop = Shop::stocked(partitions, 200);
        let mut consumer = shop.join_with(limited);
        for _ in 0..3 {
            let first = |_| poll(&mut consumer).iter().next().unwrap().partition();
            assert_eq!((0..partitions).map(first).collect::<BTreeSet<_>>().len(), partitions as usize);
        }
    }
}

#[test]
fn limits_bound_each_poll_and_lose_no_record() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let shop = Shop::new([1, 3, 40][rng.usize(..3)]);
        let any = |_| Record::new(vec![7; rng.usize(..2000)]).partition(rng.u32(..shop.orders.partitions()));
        shop.orders.append_all((0..300).map(any)).unwrap();
        if rng.bool() {
            shop.checkpoint().unwrap();
        }
        let (max_records, max_bytes) = (rng.usize(1..30), rng.usize(..20_000));
        let mut consumer = shop.join_with(config().max_records(max_records).max_bytes(max_bytes));
        let mut next = vec![0; shop.orders.partitions() as usize];
        while next.iter().sum::<u64>() < 300 {
            let records = poll(&mut consumer);
            let bytes: usize = records.iter().map(|record| record.value().unwrap().len()).sum();
            assert!((1..=max_records).contains(&records.len()), "seed {seed}");
            assert!(bytes <= max_bytes || records.len() == 1, "seed {seed}");
            for record in &records {
                assert_eq!(record.offset(), next[record.partition() as usize], "seed {seed}");
                next[record.partition() as usize] += 1;
            }
        }
    }
}

#[test]
fn a_long_aborted_run_does_not_hide_another_partitions_records() {
    let shop = Shop::new(2);
    let mut transaction = shop.begin().unwrap();
    transaction.append_all(&shop.orders, vec![Record::new(vec![0; 1000]).partition(0); 600]).unwrap();
    transaction.abort().unwrap();
    fill(&shop.orders, 1, 1);
    assert_eq!(drain(&mut shop.join_with(config().max_bytes(1000))), [(1, 0)]);
}

#[test]
fn only_an_uncommitted_consumer_sees_open_and_aborted_records() {
    let shop = Shop::stocked(1, 1);
    let mut transaction = shop.begin().unwrap();
    transaction.append(&shop.orders, record(0)).unwrap();
    fill(&shop.orders, 0, 1);
    let dirty = config().isolation(Isolation::ReadUncommitted);
    assert_eq!(poll_offsets(&mut shop.consumer("dirty", &[&shop.orders], dirty).unwrap()), [0, 1, 2]);

    let mut consumer = shop.join();
    assert_eq!(poll_offsets(&mut consumer), [0]);
    transaction.abort().unwrap();
    assert_eq!(poll_offsets(&mut consumer), [2]);
}

#[test]
fn a_record_is_not_polled_before_it_is_durable() {
    let shop = Shop::new(1);
    let mut consumer = shop.join();
    assert!(poll(&mut consumer).is_empty());
    let pending = shop.orders.send(record(0)).unwrap();
    assert!(poll(&mut consumer).is_empty());
    assert_eq!(consumer.poll(MINUTE).unwrap().len(), 1);
    assert!(pending.is_durable());
}

#[test]
fn a_seek_moves_the_position_and_not_the_offset() {
    let shop = Shop::new(1);
    shop.orders.append_all([10, 20, 30, 40].map(|time| record(0).timestamp(time))).unwrap();
    let mut consumer = shop.join_with(config().max_records(1));
    for (to, position) in [(Start::Offset(2), 2), (Start::Earliest, 0), (Start::Timestamp(15), 1), (Start::Latest, 4)] {
        consumer.seek(&shop.orders, 0, to).unwrap();
        assert_eq!(consumer.position(&shop.orders, 0).unwrap(), position);
        assert_eq!(poll_offsets(&mut consumer), Vec::from_iter((position..4).take(1)));
    }
    assert_fails!(consumer.seek(&shop.orders, 0, Start::Offset(5)), Error::OffsetOutOfRange { .. });
    assert_fails!(consumer.seek(&shop.orders, 1, Start::Earliest), Error::UnknownPartition { .. });
    assert_eq!(shop.offset(0), None);
    consumer.commit().unwrap();
    assert_eq!(shop.offset(0), Some(4));
}

#[test]
fn a_paused_partition_waits_where_it_was() {
    let shop = Shop::stocked(2, 1);
    let mut consumer = shop.join();
    consumer.pause(&shop.orders, 0).unwrap();
    assert_eq!(drain(&mut consumer), [(1, 0)]);
    consumer.pause(&shop.orders, 1).unwrap();
    (0..2).for_each(|partition| fill(&shop.orders, partition, 1));
    assert!(consumer.poll(MINUTE).unwrap().is_empty());
    (0..2).for_each(|partition| consumer.resume(&shop.orders, partition).unwrap());
    assert_eq!(drain(&mut consumer), [(0, 0), (0, 1), (1, 1)]);
}

#[test]
fn a_new_subscription_replaces_the_old_and_keeps_the_positions_that_both_share() {
    let shop = Shop::stocked(1, 1);
    let refunds = shop.create("refunds", 2);
    fill(&refunds, 1, 1);
    let mut consumer = shop.join();
    assert_eq!(drain(&mut consumer), [(0, 0)]);
    consumer.subscribe(&[&shop.orders, &refunds]).unwrap();
    assert_eq!(drain(&mut consumer), [(1, 0)]);
    consumer.subscribe(&[&refunds]).unwrap();
    fill(&shop.orders, 0, 1);
    assert_eq!(drain(&mut consumer), []);
    assert_fails!(consumer.position(&shop.orders, 0), Error::NotOwner { .. });
}

#[test]
fn a_manual_assignment_reads_and_commits_exactly_its_partitions() {
    let shop = Shop::stocked(3, 1);
    let mut consumer = shop.consumer(GROUP, &[], config()).unwrap();
    consumer.assign(&[(&shop.orders, 2), (&shop.orders, 0)]).unwrap();
    assert_eq!(drain(&mut consumer), [(0, 0), (2, 0)]);
    consumer.commit().unwrap();
    assert_eq!([0, 1, 2].map(|partition| shop.offset(partition)), [Some(1), None, Some(1)]);

    let mut other = shop.join();
    assert_eq!(drain(&mut other), [(1, 0)]);
    assert_fails!(other.assign(&[(&shop.orders, 0)]), Error::NotOwner { partition: 0, .. });
}

#[test]
fn a_group_without_an_offset_starts_where_its_reset_policy_says() {
    let shop = Shop::stocked(1, 2);
    assert_eq!(poll_offsets(&mut shop.join()), [0, 1]);
    assert_eq!(poll_offsets(&mut shop.join_with(config().reset(Reset::Earliest))), [0, 1]);

    let mut strict = shop.join_with(config().reset(Reset::Error));
    (0..2).for_each(|_| _ = assert_fails!(strict.poll(Duration::ZERO), Error::NoCommittedOffset { partition: 0, .. }));
    strict.seek(&shop.orders, 0, Start::Offset(1)).unwrap();
    assert_eq!(poll_offsets(&mut strict), [1]);
}

#[test]
fn starting_at_the_latest_skips_only_once() {
    let mut shop = Shop::stocked(1, 2);
    assert!(poll(&mut shop.join_with(config().reset(Reset::Latest))).is_empty());
    fill(&shop.orders, 0, 1);
    shop.cut_power();
    assert_eq!(poll_offsets(&mut shop.join_with(config().reset(Reset::Latest))), [2]);
}

#[test]
fn unusable_names_settings_and_topics_are_refused_and_leave_no_member() {
    let (shop, elsewhere) = (Shop::new(1), Shop::new(1));
    for name in ["", "a\nb", &"x".repeat(250)] {
        assert_fails!(shop.consumer(name, &[&shop.orders], config()), Error::InvalidName { .. });
    }
    for unusable in [config().max_records(0), config().max_poll_interval(Duration::ZERO)] {
        assert_fails!(shop.consumer(GROUP, &[&shop.orders], unusable), Error::InvalidSetting { .. });
    }
    assert_fails!(shop.consumer(GROUP, &[&elsewhere.orders], config()), Error::ForeignTopic { .. });
    assert!(shop.groups().unwrap().is_empty());
}
