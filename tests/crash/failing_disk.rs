//! A failed sync is final, and a full disk is ordinary.

use crate::support::*;
use skidway::{
    Durability, Error, Isolation, Topic,
    sim::{Call, Calls, Fault, Simulation},
};
use std::time::Duration;

/// Appends until the disk refuses, and gives what was acknowledged.
fn fill(sim: &Simulation, topic: &Topic) -> Vec<String> {
    sim.set_capacity(Some(sim.used_bytes()));
    let mut acknowledged = Vec::new();
    loop {
        let value = format!("{:01000}", acknowledged.len());
        match topic.append(record(&value)) {
            Ok(_) => acknowledged.push(value),
            Err(Error::DiskFull { .. }) => return acknowledged,
            Err(other) => panic!("{other:?}"),
        }
    }
}

#[test]
fn after_a_failed_segment_sync_the_journal_is_kept_and_reopening_restores_the_records() {
    for seed in 0..16 {
        let sim = Simulation::new(seed);
        let (log, orders) = open(&sim);
        let acknowledged = append_some(&orders, 10);
        sim.inject(Calls::of(Call::Sync).on("topics"), Fault::Error);
        assert!(log.checkpoint().is_err());
        assert!(matches!(log.checkpoint(), Err(Error::Stopped { .. })));
        assert!(matches!(orders.append(record("late")), Err(Error::Stopped { .. })));
        assert!(log.close().is_err());

        open(&sim).0.close().unwrap();
        lose_all_unsynced(&sim);
        assert_eq!(values(&open(&sim).1), acknowledged);
    }
}

#[test]
fn a_failed_journal_sync_fails_all_who_wait_on_it_and_shows_readers_nothing() {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    let sent = ["a", "b", "c"].map(|value| orders.send(record(value)).unwrap());
    sim.inject(Calls::of(Call::Sync), Fault::Error);
    assert!(sent.into_iter().all(|pending| pending.wait().unwrap_err().outcome_unknown()));
    assert_eq!(orders.offsets(0).unwrap().high_watermark, 0);

    let syncs = sim.counters().syncs;
    assert!(log.sync().is_err());
    assert!(!orders.append(record("late")).unwrap_err().outcome_unknown());
    assert_eq!(sim.counters().syncs, syncs, "a failed sync is never tried again");
}

#[test]
fn a_buffered_deletion_whose_sync_fails_is_not_acknowledged() {
    let sim = Simulation::new(1);
    let (log, _orders) = open_as(&sim, Durability::Buffered);
    sim.inject(Calls::of(Call::Sync), Fault::Error);
    assert!(log.delete_topic("orders").unwrap_err().outcome_unknown());
}

#[test]
fn a_transaction_whose_journal_write_fails_is_in_both_partitions_or_neither() {
    let mut counts = Vec::new();
    for seed in 0..60 {
        let sim = Simulation::new(seed);
        let (log, orders) = open(&sim);
        let mut transaction = log.begin().unwrap();
        transaction.append(&orders, record("first")).unwrap();
        log.checkpoint().unwrap();
        transaction.append(&orders, record("second".repeat(200)).partition(1)).unwrap();
        sim.inject(Calls::of(Call::Write).on("frames"), Fault::Error);
        assert!(transaction.commit().unwrap_err().outcome_unknown());
        sim.cut_power();

        let orders = open(&sim).1;
        counts.push([0, 1].map(|partition| values_in(&orders, partition, Isolation::ReadCommitted).len()));
    }
    counts.sort_unstable();
    counts.dedup();
    assert_eq!(counts, [[0, 0], [1, 1]]);
}

/// As another program would, while the log still has records to write out.
fn take_all_space(sim: &Simulation) {
    sim.set_capacity(Some(sim.used_bytes()));
}

#[test]
fn appends_resume_once_the_disk_has_room_and_survive() {
    for (seed, durability) in (0..8).zip(BOTH_DURABILITIES.into_iter().cycle()) {
        let sim = Simulation::new(seed);
        let (log, orders) = open_as(&sim, durability);
        let mut acknowledged = fill(&sim, &orders);

        sim.set_capacity(None);
        sim.advance(Duration::from_secs(1));
        sim.run_until_idle(&log);
        acknowledged.extend(append_some(&orders, 100));
        log.sync().unwrap();
        sim.cut_power();
        assert_eq!(values(&open(&sim).1), acknowledged);
    }
}

#[test]
fn on_a_full_disk_a_crashed_log_opens_any_number_of_times_and_can_be_read_and_deleted_from() {
    for (seed, durability) in (0..8).zip(BOTH_DURABILITIES.into_iter().cycle()) {
        let sim = Simulation::new(seed);
        let (log, orders) = open_as(&sim, durability);
        let mut acknowledged = append_some(&orders, 10);
        log.checkpoint().unwrap();
        acknowledged.extend(append_some(&orders, 100));
        take_all_space(&sim);
        sim.inject(Calls::of(Call::Open).on(".log"), Fault::Kill);
        assert!(log.checkpoint().is_err());

        for _ in 0..30 {
            let (_log, orders) = open_as(&sim, durability);
            assert_eq!(values(&orders), acknowledged);
            sim.kill();
        }
        let (log, orders) = open_as(&sim, durability);
        assert!(matches!(orders.append(record("x".repeat(20_000))), Err(Error::DiskFull { .. })));
        let used = sim.used_bytes();
        log.delete_topic("orders").unwrap();
        assert!(sim.used_bytes() < used);
    }
}

#[test]
fn waiting_for_room_on_a_full_disk_does_not_spin() {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    append_some(&orders, 100);
    take_all_space(&sim);
    let calls = sim.counters().calls;
    assert!((0..100).any(|_| matches!(log.producer("importer"), Err(Error::DiskFull { .. }))));
    assert!(sim.counters().calls - calls < 1_000);
}

#[test]
fn a_failed_read_is_an_error_and_the_next_read_gives_the_records() {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    let acknowledged = append_some(&orders, 3);
    log.checkpoint().unwrap();
    sim.inject(Calls::of(Call::Read).on(".log"), Fault::Error);
    assert!(matches!(orders.get(0, 0), Err(Error::Io { path, .. }) if path == files_with(&sim, "log")[0]));
    assert_eq!(values(&orders), acknowledged);
}

#[test]
fn a_close_that_finds_no_room_for_its_checkpoint_still_makes_buffered_records_durable() {
    let sim = Simulation::new(1);
    let (log, orders) = open_as(&sim, Durability::Buffered);
    let acknowledged = append_some(&orders, 10);
    sim.set_capacity(Some(sim.used_bytes()));
    assert!(matches!(log.close(), Err(Error::DiskFull { .. })));
    lose_all_unsynced(&sim);
    assert_eq!(values(&open(&sim).1), acknowledged);
}

#[test]
fn what_an_open_on_a_full_disk_found_only_in_the_page_cache_survives_once_it_is_served() {
    let sim = Simulation::new(1);
    open(&sim).0.close().unwrap();
    sim.set_capacity(Some(sim.used_bytes()));
    // Each round takes more of the journal, until an open has too little left to write a frame of its own.
    for _ in 0..12 {
        let log = try_open(&sim).unwrap();
        let cut = sim.fork(1);
        lose_all_unsynced(&cut);
        assert_eq!(try_open(&cut).unwrap().producers().unwrap(), log.producers().unwrap());
        sim.inject(Calls::of(Call::Sync), Fault::Kill);
        assert!(log.producer("importer").is_err());
    }
}
