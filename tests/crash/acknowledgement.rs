//! What was acknowledged or read survives, and what was deleted stays so.

use crate::support::*;
use skidway::{
    Config, Durability, Error, Record, TopicConfig,
    sim::{Call, Calls, Capabilities, Fault, Simulation},
};
use std::{thread, time::Duration};

#[test]
fn with_default_settings_a_record_survives_a_power_cut_right_after_its_acknowledgement() {
    let sim = Simulation::new(1);
    let open = || sim.open(DIRECTORY, Config::default()).unwrap().ensure_topic("orders", Default::default()).unwrap();
    let mut acknowledged = Vec::new();
    for _ in 0..10 {
        let orders = open();
        assert_eq!(values(&orders), acknowledged);
        acknowledged.extend(append_some(&orders, 1));
        lose_all_unsynced(&sim);
    }
}

#[test]
fn no_file_vanishes_after_segments_roll_and_the_journal_is_recycled() {
    for seed in 0..8 {
        let sim = Simulation::new(seed);
        let (log, orders) = open(&sim);
        let acknowledged = append_some(&orders, 200);
        log.checkpoint().unwrap();
        let segments = files_with(&sim, "log");
        assert!(segments.len() > 10);
        lose_all_unsynced(&sim);

        let (log, orders) = open(&sim);
        assert_eq!(log.recovery().entries_replayed, 0);
        assert_eq!((values(&orders), files_with(&sim, "log")), (acknowledged, segments));
    }
}

#[test]
fn a_log_whose_making_was_interrupted_does_not_vanish_with_the_directories_above_it() {
    for call in 0..40 {
        let sim = Simulation::new(call);
        sim.inject(Calls::any().after(call), Fault::Kill);
        drop(try_open(&sim));
        assert_eq!(sim.counters().crashes, 1);
        let (_log, orders) = open(&sim);
        let acknowledged = append_some(&orders, 1);
        lose_all_unsynced(&sim);
        assert_eq!(values(&open(&sim).1), acknowledged, "killed at call {call}");
    }
}

#[test]
fn what_recovery_found_only_in_the_page_cache_survives_once_it_is_served() {
    for (seed, fault) in (0..8).zip([Fault::Kill, Fault::Error].into_iter().cycle()) {
        let sim = Simulation::new(seed);
        let (_log, orders) = open(&sim);
        sim.inject(Calls::of(Call::Sync), fault);
        assert!(orders.append(record("unsynced")).unwrap_err().outcome_unknown());
        sim.kill();

        let (_log, orders) = open(&sim);
        assert_eq!(values(&orders), ["unsynced"]);
        lose_all_unsynced(&sim);
        assert_eq!(values(&open(&sim).1), ["unsynced"]);
    }
}

#[test]
fn a_record_appended_during_a_checkpoint_appears_exactly_once() {
    let stages =
        [(Call::Write, ".log"), (Call::Sync, "topics"), (Call::Write, "checkpoint.0"), (Call::Sync, "checkpoint.1")];
    for (call, path) in stages {
        let sim = Simulation::with_threads(1);
        let (log, orders) = open(&sim);
        let mut acknowledged = append_some(&orders, 3);
        thread::scope(|scope| {
            let stall = sim.pause(Calls::of(call).on(path));
            scope.spawn(|| log.checkpoint().unwrap());
            assert!(stall.wait_until_reached(PATIENCE));
            acknowledged.extend(append_some(&orders, 3));
        });
        sim.kill();
        assert_eq!(values(&open(&sim).1), acknowledged, "stalled at {call:?} of {path}");
    }
}

#[test]
fn a_deleted_topic_does_not_return_from_the_journal() {
    for durability in BOTH_DURABILITIES {
        let sim = Simulation::new(1);
        let (log, orders) = open_as(&sim, durability);
        append_some(&orders, 5);
        log.checkpoint().unwrap();
        append_some(&orders, 5);
        log.delete_topic("orders").unwrap();

        let deleted = sim.fork(2);
        lose_all_unsynced(&deleted);
        assert!(matches!(try_open(&deleted).unwrap().topic("orders"), Err(Error::UnknownTopic { .. })));
        assert!(files_with(&deleted, "log").is_empty());

        log.create_topic("orders", TopicConfig::default()).unwrap().append(record("anew")).unwrap();
        sim.kill();
        assert_eq!(values(&try_open(&sim).unwrap().topic("orders").unwrap()), ["anew"]);
    }
}

#[test]
fn a_buffered_record_survives_a_kill_at_once_and_a_power_cut_after_the_sync_interval() {
    let sim = Simulation::new(1);
    let (log, orders) = open_as(&sim, Durability::Buffered);
    log.sync().unwrap();
    let acknowledged = append_some(&orders, 3);
    assert_eq!(values(&open(&sim.fork(2)).1), acknowledged);

    let too_soon = sim.fork(3);
    lose_all_unsynced(&too_soon);
    assert!(values(&open(&too_soon).1).is_empty());

    sim.advance(Duration::from_secs(1));
    sim.run_until_idle(&log);
    lose_all_unsynced(&sim);
    assert_eq!(values(&open(&sim).1), acknowledged);
}

#[test]
fn trimmed_records_do_not_return_from_the_journal() {
    for durability in BOTH_DURABILITIES {
        let sim = Simulation::new(1);
        let (_log, orders) = open_as(&sim, durability);
        let appended = append_some(&orders, 10);
        orders.delete_before(0, 7).unwrap();
        sim.kill();
        let (log, orders) = open_as(&sim, durability);
        assert!(log.recovery().entries_replayed > 10);
        assert_eq!(values(&orders), appended[7..]);
    }
}

/// A power cut keeps an open's first frame, and loses the frames before it. The next open starts in the slot that has
/// that frame, which is free, and for some lengths of the records within the frame's padding.
#[test]
fn buffered_records_in_the_padding_of_a_stale_frame_survive_a_kill() {
    const HEADER_BYTES: usize = 4096;
    const SLOT_BYTES: usize = 16 << 10;
    for filler_bytes in (SLOT_BYTES..SLOT_BYTES + 4096).step_by(500) {
        let sim = Simulation::new(1);
        let (log, orders) = open_as(&sim, Durability::Buffered);
        orders.append(Record::new(vec![b'x'; filler_bytes]).partition(1)).unwrap();
        log.checkpoint().unwrap();
        // It ends one slot further on, and a little earlier in it.
        orders.append(Record::new(vec![b'x'; SLOT_BYTES - 400]).partition(1)).unwrap();
        sim.kill();
        let _killed_at_once = open_as(&sim, Durability::Buffered);

        let (cached, first_slot) = (sim.read_file(JOURNAL).unwrap(), HEADER_BYTES..HEADER_BYTES + SLOT_BYTES);
        lose_all_unsynced(&sim);
        let mut landed = sim.read_file(JOURNAL).unwrap();
        landed[first_slot.clone()].copy_from_slice(&cached[first_slot]);
        sim.write_file(JOURNAL, &landed).unwrap();

        let (_log, orders) = open_as(&sim, Durability::Buffered);
        let acknowledged = append_some(&orders, 3);
        sim.kill();
        assert_eq!(values(&open(&sim).1), acknowledged, "after {filler_bytes} bytes");
    }
}

#[test]
fn a_topic_whose_deletion_a_power_cut_can_take_back_keeps_its_files() {
    let sim = Simulation::new(1);
    let (log, orders) = open_as(&sim, Durability::Buffered);
    let acknowledged = append_some(&orders, 10);
    log.checkpoint().unwrap();
    sim.inject(Calls::of(Call::Sync), Fault::Kill);
    assert!(log.delete_topic("orders").is_err());

    // The next open finds the deletion in the page cache, and its checkpoint removes the files.
    for sync in 0..4 {
        let sim = sim.fork(sync);
        let log = sim.open(DIRECTORY, tiny(Durability::Buffered)).unwrap();
        sim.inject(Calls::of(Call::Sync).after(sync), Fault::Kill);
        assert!(log.checkpoint().is_err());
        for cut in (0..10).map(|seed| sim.fork(seed)).inspect(Simulation::cut_power) {
            assert!(try_open(&cut).unwrap().topic("orders").map_or(true, |orders| values(&orders) == acknowledged));
        }
    }
}

#[test]
fn a_log_opens_whatever_a_power_cut_leaves_of_its_making() {
    for sync in 0.. {
        let sim = Simulation::new(sync);
        sim.inject(Calls::of(Call::Sync).after(sync), Fault::Kill);
        if try_open(&sim).is_ok() {
            return assert!(sync > 5);
        }
        for cut in (0..60).map(|ending| sim.fork(ending)).inspect(Simulation::cut_power) {
            let _log = try_open(&cut).unwrap_or_else(|error| panic!("at sync {sync}, {cut:?}: {error}"));
            cut.kill();
        }
    }
}

#[test]
fn a_value_that_a_buffered_log_has_erased_does_not_return_to_its_journal() {
    let sim = Simulation::new(1);
    // Syncing the whole disk would cover the journal by chance.
    sim.set_capabilities(Capabilities::default());
    let log = sim.open(DIRECTORY, tiny(Durability::Buffered)).unwrap();
    let config = TopicConfig::default().compact(true).compaction_deadline(Duration::from_secs(3600));
    let table = log.create_topic("table", config).unwrap();
    table.append_all([Record::new("a secret").key("alice"), Record::tombstone("alice")]).unwrap();
    log.sync().and_then(|()| log.maintain()).unwrap();
    lose_all_unsynced(&sim);
    assert!(!sim.read_file(JOURNAL).unwrap().windows(8).any(|bytes| bytes == b"a secret"));
}
