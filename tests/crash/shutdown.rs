//! Closing leaves nothing behind and nobody waiting, and a stalled sync holds up only those who need it.

use crate::support::*;
use skidway::{
    Error, Start, TopicConfig,
    sim::{Call, Calls, Fault, Simulation},
};
use std::{sync::mpsc, thread};

#[test]
fn a_thousand_closes_leave_no_lock_or_descriptor_behind() {
    let sim = Simulation::with_threads(1);
    for round in 0..1_000 {
        let (log, orders) = open(&sim);
        assert!(log.recovery().clean);
        assert_eq!(orders.send(record("sent")).map(|_| orders.offsets(0).unwrap().end).unwrap(), round + 1);
        if round % 2 == 0 {
            log.close().unwrap()
        } else {
            drop((log, orders))
        }
        assert_eq!(sim.counters().open_files, 0);
    }
}

#[test]
fn a_second_open_is_refused_until_the_first_is_closed() {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    assert!(matches!(try_open(&sim), Err(Error::Locked { .. })));
    log.close().unwrap();
    assert!(try_open(&sim).is_ok());
    assert!(matches!(orders.append(record("late")), Err(Error::Closed)));
}

#[test]
fn a_close_that_fails_says_so_and_still_unlocks() {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    let acknowledged = append_some(&orders, 3);
    sim.inject(Calls::of(Call::Sync).on("checkpoint"), Fault::Error);
    assert!(log.close().is_err());
    assert_eq!(sim.counters().open_files, 0);
    assert_eq!(values(&open(&sim).1), acknowledged);
}

#[test]
fn a_close_wakes_readers_and_completes_callbacks() {
    let (log, orders) = open(&Simulation::with_threads(1));
    let mut reader = orders.reader(1, Start::Latest).unwrap();
    let (sender, outcomes) = mpsc::channel();
    thread::scope(|scope| {
        let polling = scope.spawn(|| reader.poll(PATIENCE));
        orders.append(record("first")).unwrap();
        orders.send(record("second")).unwrap().on_complete(move |outcome| sender.send(outcome).unwrap());
        log.close().unwrap();
        assert!(matches!(polling.join().unwrap(), Err(Error::Closed)));
    });
    assert_eq!(outcomes.try_recv().unwrap().unwrap().offset, 1);
}

#[test]
fn a_failure_in_the_background_wakes_readers_and_callbacks_with_an_error() {
    let sim = Simulation::with_threads(1);
    let (_log, orders) = open(&sim);
    let mut reader = orders.reader(1, Start::Latest).unwrap();
    let (sender, outcomes) = mpsc::channel();
    thread::scope(|scope| {
        let stall = sim.pause(Calls::of(Call::Sync));
        let polling = scope.spawn(|| reader.poll(PATIENCE));
        orders.send(record("lost")).unwrap().on_complete(move |outcome| sender.send(outcome).unwrap());
        sim.inject(Calls::of(Call::Sync), Fault::Error);
        drop(stall);
        assert!(outcomes.recv_timeout(PATIENCE).unwrap().unwrap_err().outcome_unknown());
        assert!(matches!(polling.join().unwrap(), Err(Error::Stopped { .. })));
    });
}

#[test]
fn while_a_segment_sync_is_stalled_reads_and_appends_go_on_until_a_budget_pushes_back() {
    let sim = Simulation::with_threads(1);
    let (log, orders) = open(&sim);
    let mut acknowledged = append_some(&orders, 10);
    thread::scope(|scope| {
        let stall = sim.pause(Calls::of(Call::Sync).on("topics"));
        scope.spawn(|| log.checkpoint().unwrap());
        assert!(stall.wait_until_reached(PATIENCE));
        acknowledged.extend(append_some(&orders, 3));
        assert_eq!(values(&orders), acknowledged);
        assert_eq!(orders.describe().unwrap().partitions[0].offsets.high_watermark, 13);

        let refusal = (0..1_000).find_map(|_| orders.try_send(record("x".repeat(1_000)).partition(1)).err());
        assert!(matches!(refusal, Some(Error::NoRoom { .. })), "{refusal:?}");
    });
    acknowledged.extend(append_some(&orders, 1));
    assert_eq!(values(&orders), acknowledged);
}

#[test]
fn a_failed_log_stays_locked_until_the_journal_write_under_way_has_ended() {
    let sim = Simulation::with_threads(1);
    let (log, orders) = open(&sim);
    append_some(&orders, 1);
    thread::scope(|scope| {
        let stall = sim.pause(Calls::of(Call::Write).on("frames"));
        let late = scope.spawn(|| orders.append(record("late")));
        assert!(stall.wait_until_reached(PATIENCE));
        sim.inject(Calls::of(Call::Sync).on("topics"), Fault::Error);
        assert!(log.checkpoint().is_err());
        let closing = scope.spawn(|| log.close());
        for _ in 0..20 {
            thread::sleep(std::time::Duration::from_millis(5));
            assert!(matches!(try_open(&sim), Err(Error::Locked { .. })));
        }
        drop(stall);
        assert!(late.join().unwrap().is_err() && closing.join().unwrap().is_err());
    });
    assert!(!values(&open(&sim).1).is_empty());
}

#[test]
fn files_of_a_deleted_topic_that_cannot_be_removed_hold_up_nothing_and_go_at_the_next_open() {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    append_some(&orders, 3);
    log.checkpoint().unwrap();
    sim.inject(Calls::of(Call::Remove), Fault::Error);
    log.delete_topic("orders").unwrap();
    log.close().unwrap();
    assert!(!try_open(&sim).unwrap().recovery().clean);
    assert!(files_with(&sim, "log").is_empty());
}

#[test]
fn while_a_deletion_is_stalled_other_topics_go_on() {
    let sim = Simulation::with_threads(1);
    let (log, orders) = open(&sim);
    append_some(&log.create_topic("audit", TopicConfig::default()).unwrap(), 1);
    let mut acknowledged = append_some(&orders, 3);
    log.checkpoint().unwrap();
    thread::scope(|scope| {
        let stall = sim.pause(Calls::of(Call::Remove));
        scope.spawn(|| log.delete_topic("audit").unwrap());
        assert!(stall.wait_until_reached(PATIENCE));
        acknowledged.extend(append_some(&orders, 3));
        assert_eq!(values(&orders), acknowledged);
        assert_eq!(log.topics().unwrap().len(), 1);
    });
}

#[test]
fn descriptors_stay_within_the_limit() {
    for seed in 0..8 {
        let sim = Simulation::new(seed);
        let log = try_open(&sim).unwrap();
        let wide = log.create_topic("wide", TopicConfig::default().partitions(100)).unwrap();
        for round in 0..2 {
            wide.append_all((0..100).map(|partition| record("one").partition(partition))).unwrap();
            log.checkpoint().unwrap();
            assert!((0..100).all(|partition| wide.get(partition, round).unwrap().is_some()));
        }
        assert!(sim.counters().peak_open_files <= 16, "{:?}", sim.counters());
    }
}
