//! Ways in which other logs have lost or misplaced a group's offsets.

use crate::support::*;
use skidway::{Commit, Config, Durability, Error, OffsetCommit, sim::Simulation};
use std::time::Duration;

#[test]
fn a_group_that_is_idle_for_a_year_resumes_where_it_committed() {
    let mut shop = Shop::stocked(1, 3);
    let mut consumer = shop.join();
    poll(&mut consumer);
    consumer.commit().unwrap();
    for _ in 0..365 {
        shop.wait(24 * 60 * MINUTE);
        assert!(poll(&mut consumer).is_empty());
    }
    fill(&shop.orders, 0, 1);
    drop(consumer);
    shop.wait(365 * 24 * 60 * MINUTE);
    shop.check_everywhere(|shop| assert_eq!(poll_offsets(&mut shop.join()), [3]));
}

#[test]
fn a_plain_commit_past_a_staged_offset_gives_one_answer_live_replayed_and_checkpointed() {
    let mut shop = Shop::stocked(1, 30);
    let (mut consumer, mut transaction) = (shop.join_with(config().max_records(10)), shop.begin().unwrap());
    transaction.append(&shop.create("invoices", 1), record(0)).unwrap();
    transaction.consume(&poll(&mut consumer)).unwrap();
    poll(&mut consumer);
    consumer.commit().unwrap();
    assert_fails!(transaction.commit(), Error::OffsetConflict { committed: 20, .. });
    shop.check_everywhere(|shop| assert_eq!((shop.offset(0), count(&shop.topic("invoices").unwrap())), (Some(20), 0)));
}

#[test]
fn the_position_reaches_the_end_and_lag_is_zero_past_markers_and_aborted_runs() {
    for aborted_runs in 0..3 {
        let mut shop = Shop::new(1);
        let mut committed = shop.begin().unwrap();
        committed.append(&shop.orders, record(0)).unwrap();
        committed.commit().unwrap();
        for _ in 0..aborted_runs {
            shop.begin().unwrap().append_all(&shop.orders, vec![record(0); 10_000]).unwrap();
        }
        let mut consumer = shop.join();
        let records = poll(&mut consumer);
        consumer.commit_with(Commit::Through(records.iter().next().unwrap())).unwrap();
        drop(consumer);
        shop.check_everywhere(|shop| {
            let (mut consumer, row) = (shop.join(), &shop.describe_group(GROUP).unwrap().partitions[0]);
            assert_eq!((row.committed, row.lag, row.held_back), (Some(1), 0, 0));
            assert!(poll(&mut consumer).is_empty());
            assert_eq!(consumer.position(&shop.orders, 0).unwrap(), row.offsets.end);
        });
    }
}

#[test]
fn a_recreated_topic_has_no_offsets_and_refuses_commits_from_old_handles() {
    let mut shop = Shop::stocked(1, 4);
    let (mut stale, mut batch) = (shop.join_with(config().max_records(2)), shop.write_batch());
    poll(&mut stale);
    stale.commit().unwrap();
    batch.consume(&poll(&mut stale)).unwrap();
    shop.delete_topic("orders").unwrap();
    let old = shop.orders.clone();
    shop.orders = shop.create("orders", 1);
    fill(&shop.orders, 0, 5);

    let explicit = OffsetCommit { topic: &old, partition: 0, offset: 1, metadata: None };
    assert_fails!(stale.commit(), Error::TopicDeleted { .. });
    assert_fails!(stale.commit_with(Commit::Offsets(&[explicit])), Error::TopicDeleted { .. });
    assert_fails!(batch.commit(), Error::TopicDeleted { .. });
    assert_fails!(stale.poll(Duration::ZERO), Error::TopicDeleted { .. });
    assert_fails!(shop.committed(GROUP, &old, 0), Error::TopicDeleted { .. });
    stale.subscribe(&[&shop.orders]).unwrap();
    assert_eq!(poll_offsets(&mut stale), [0, 1]);
    shop.check_everywhere(|shop| assert_eq!(shop.offset(0), None));
}

#[test]
fn an_offset_is_never_more_durable_than_the_records_that_it_passes() {
    let (buffered, mut losses) = (Config::default().durability(Durability::Buffered), 0);
    for seed in 0..60 {
        let shop = Shop::on(Simulation::new(seed), buffered.clone(), 1);
        shop.sync().unwrap();
        let mut consumer = shop.join();
        for _ in 0..10 {
            fill(&shop.orders, 0, 30);
            assert_eq!(poll(&mut consumer).len(), 30);
            consumer.commit().unwrap();
        }
        shop.sim.cut_power();

        let shop = Shop::on(shop.sim.clone(), buffered.clone(), 1);
        let new = shop.orders.append(record(0)).unwrap().offset;
        assert_eq!(drain(&mut shop.join()).last(), Some(&(0, new)), "seed {seed}");
        losses += usize::from(new < 300);
    }
    assert!(losses > 0, "no power cut took anything back");
}
