//! Deduplication by the caller's id.

use crate::support::{TestLog, assert_fails, committed, values};
use skidway::{Error, Position, Record, Topic, TopicConfig};
use std::{thread, time::Duration};

fn window(ids: u64) -> TopicConfig {
    TopicConfig::default().dedup_window(ids)
}

fn command(id: &str) -> Record<'_> {
    Record::new(id).id(id)
}

fn append(topic: &Topic, id: impl ToString) -> Position {
    topic.append(command(&id.to_string())).unwrap()
}

#[test]
fn a_repeat_gives_the_first_position_whatever_it_holds() {
    let mut log = TestLog::new();
    let first = log.create_with("payments", window(10).partitions(2)).append(command("a").partition(1)).unwrap();
    assert_eq!(append(&log.create_with("refunds", window(10)), "a").partition, 0);
    log.check_everywhere("payments", |payments| {
        assert_eq!(payments.append(Record::new("other").id("a").partition(0)).unwrap(), first);
        assert_eq!((committed(payments, 0).len(), committed(payments, 1).len()), (0, 1));
    });
}

#[test]
fn repeats_within_a_write_are_left_out_and_the_rest_is_stored() {
    let log = TestLog::new();
    let payments = log.create_with("payments", window(10));
    append(&payments, "a");
    let positions = payments.append_all([command("b"), command("a"), Record::new("plain"), command("b"), command("c")]);
    assert_eq!(positions.unwrap().iter().map(|at| at.offset).collect::<Vec<_>>(), [1, 0, 2, 1, 3]);
    assert_eq!(values(&payments), ["a", "b", "plain", "c"]);
}

#[test]
fn threads_that_race_with_the_same_ids_store_each_once() {
    let log = TestLog::new();
    let payments = log.create_with("payments", window(100));
    let race = || (0..50).for_each(|id| assert_eq!(append(&payments, id).offset, id));
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(race)));
    assert_eq!(values(&payments).len(), 50);
}

#[test]
fn the_window_holds_the_latest_ids_across_restarts() {
    let mut log = TestLog::new();
    let payments = log.create_with("payments", window(5).segment_bytes(128));
    (0..30).for_each(|id| _ = append(&payments, id));
    log.check_everywhere("payments", |payments| (25..30).for_each(|id| assert_eq!(append(payments, id).offset, id)));

    let payments = log.topic("payments").unwrap();
    assert_eq!(append(&payments, 24).offset, 30);
    payments.alter(window(1)).unwrap();
    assert_eq!([24, 29].map(|id| append(&payments, id).offset), [30, 31]);
}

#[test]
fn an_id_is_forgotten_at_its_age() {
    let (log, age) = (TestLog::new(), Duration::from_millis(5));
    let payments = log.create_with("payments", window(10).dedup_age(age));
    append(&payments, "a");
    thread::sleep(2 * age);
    assert_eq!(append(&payments, "a").offset, 1);
}

#[test]
fn only_a_committed_write_uses_up_its_id() {
    let mut log = TestLog::new();
    let payments = log.create_with("payments", window(10));
    let mut batch = log.write_batch();
    batch.expect_end(&payments, 0, 9).append(&payments, command("a")).unwrap();
    assert_fails!(batch.commit(), Error::Conflict { .. });

    let mut aborted = log.begin().unwrap();
    aborted.append(&payments, command("a")).unwrap();
    assert_fails!(payments.append(command("a")), Error::IdInFlight { transaction, .. } if *transaction == aborted.id());
    aborted.abort().unwrap();

    let mut txn = log.begin().unwrap();
    let at = txn.append(&payments, command("a")).unwrap();
    assert_eq!(txn.append(&payments, command("a")).unwrap(), at);
    txn.commit().unwrap();
    log.check_everywhere("payments", |payments| {
        assert_eq!(append(payments, "a"), at);
        assert_eq!(values(payments), ["a"]);
    });
}

#[test]
fn an_id_needs_a_window_and_a_valid_length() {
    let log = TestLog::new();
    let payments = log.create("payments", 1);
    assert_fails!(payments.append(command("a")), Error::NoDedupWindow { .. });
    payments.alter(window(10)).unwrap();
    assert_fails!(payments.append(command("")), Error::InvalidName { .. });
    assert_fails!(payments.append(command(&"x".repeat(250))), Error::InvalidName { .. });
    assert_eq!(["a", "a"].map(|id| append(&payments, id).offset), [0, 0]);
    payments.alter(window(0)).unwrap();
    assert_fails!(payments.append(command("a")), Error::NoDedupWindow { .. });
}
