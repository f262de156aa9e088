//! What an open finds, does and says.

use crate::support::*;
use skidway::{
    Durability, Error, Record, TopicConfig,
    sim::{Call, Calls, Fault, Simulation},
};
use std::time::Duration;

const COPIES: [&str; 2] = ["/srv/log/checkpoint.0", "/srv/log/checkpoint.1"];
const BLOCK_BYTES: usize = 4096;
const SLOT_BYTES: usize = 16 << 10;

#[test]
fn the_report_counts_what_recovery_did() {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    assert!(log.recovery().created && log.recovery().clean && !log.recovery().checkpoint_restored);
    append_some(&orders, 1);
    log.checkpoint().unwrap();
    let mut open_ones = [log.begin().unwrap(), log.begin().unwrap()];
    open_ones.iter_mut().for_each(|transaction| _ = transaction.append(&orders, record("open")).unwrap());
    append_some(&orders, 8);
    sim.inject(Calls::any().on("checkpoint."), Fault::Kill);
    assert!(log.checkpoint().is_err());
    let segments = files_with(&sim, "log").len() as u64;

    let log = try_open(&sim).unwrap();
    let report = log.recovery();
    assert!(!report.created && !report.clean && !report.checkpoint_restored);
    assert_eq!((report.entries_replayed, report.transactions_aborted), (10, 2));
    // Each sync takes a block.
    assert_eq!((report.journal_bytes, report.torn_bytes), (8 * BLOCK_BYTES as u64, 0));
    assert_eq!((report.segments_cut, report.segments_removed), (1, segments - 1));
    assert_eq!(files_with(&sim, "log").len(), 1);

    log.close().unwrap();
    let log = try_open(&sim).unwrap();
    assert!(log.recovery().clean && log.recovery().journal_bytes == 0);
}

#[test]
fn a_torn_write_is_reported_whichever_of_its_frames_landed() {
    for (lost, torn_bytes) in [("first", BLOCK_BYTES), ("second", 32)] {
        let sim = Simulation::new(1);
        let (log, orders) = open_as(&sim, Durability::Buffered);
        log.sync().unwrap();
        ["first", "second"].into_iter().for_each(|value| _ = orders.append(record(value)).unwrap());
        sim.inject(Calls::of(Call::Sync), Fault::Kill);
        assert!(log.sync().is_err());
        let mut journal = sim.read_file(JOURNAL).unwrap();
        let at = journal.windows(lost.len()).position(|bytes| bytes == lost.as_bytes()).unwrap();
        journal[at] = 0;
        sim.write_file(JOURNAL, &journal).unwrap();

        let (log, orders) = open(&sim);
        assert_eq!(values(&orders).len(), usize::from(lost == "second"));
        assert!((torn_bytes as u64..=BLOCK_BYTES as u64).contains(&log.recovery().torn_bytes), "{:?}", log.recovery());
    }
}

#[test]
fn the_newer_checkpoint_counts_whichever_copy_has_it() {
    for stale in COPIES {
        let sim = Simulation::new(1);
        let (log, orders) = open(&sim);
        log.checkpoint().unwrap();
        let older = sim.read_file(stale).unwrap();
        let acknowledged = append_some(&orders, 5);
        log.close().unwrap();
        sim.write_file(stale, &older).unwrap();

        let (log, orders) = open(&sim);
        assert!(log.recovery().clean && log.recovery().checkpoint_restored);
        assert_eq!(values(&orders), acknowledged);
        lose_all_unsynced(&sim);
        assert!(sim.read_file(COPIES[0]).unwrap() == sim.read_file(COPIES[1]).unwrap());
    }
}

#[test]
fn a_journal_that_has_lost_all_else_is_not_taken_for_a_new_log() {
    let (sim, remains) = (Simulation::new(1), Simulation::new(1));
    let (_log, orders) = open(&sim);
    append_some(&orders, 1);
    let journal = sim.read_file(JOURNAL).unwrap();
    remains.write_file(JOURNAL, &journal).unwrap();
    assert!(matches!(try_open(&remains), Err(Error::Corrupt { .. })));
    assert!(remains.read_file(JOURNAL).unwrap() == journal);
}

#[test]
fn another_logs_journal_is_refused() {
    let [sim, other] = [1, 2].map(Simulation::new);
    for sim in [&sim, &other] {
        append_some(&open(sim).1, 1);
    }
    sim.write_file(JOURNAL, &other.read_file(JOURNAL).unwrap()).unwrap();
    for opened in [sim.open_read_only(DIRECTORY), try_open(&sim)] {
        assert!(opened.unwrap_err().to_string().contains("another log's journal"));
    }
}

#[test]
fn the_id_of_a_transaction_that_wrote_is_never_given_again() {
    let (sim, mut ids) = (Simulation::new(1), Vec::new());
    for round in 0..4 {
        let (log, orders) = open(&sim);
        let mut transaction = log.begin().unwrap();
        ids.push(transaction.id());
        transaction.append(&orders, record("committed")).unwrap();
        transaction.commit().unwrap();
        if round % 2 == 0 { log.close().unwrap() } else { sim.kill() }
    }
    assert!(ids.is_sorted_by(|earlier, later| earlier < later), "{ids:?}");
}

#[test]
fn an_abort_whose_sync_fails_says_so() {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    let mut transaction = log.begin().unwrap();
    transaction.append(&orders, record("aborted")).unwrap();
    sim.inject(Calls::of(Call::Sync), Fault::Error);
    assert!(transaction.abort().unwrap_err().outcome_unknown());
}

#[test]
fn records_survive_however_near_the_end_of_a_slot_their_frames_end() {
    for bytes in (SLOT_BYTES - BLOCK_BYTES - 256..SLOT_BYTES - BLOCK_BYTES).step_by(8) {
        let sim = Simulation::new(1);
        let (_log, orders) = open_as(&sim, Durability::Buffered);
        let acknowledged = ["x".repeat(bytes), "next".to_owned(), "last".to_owned()];
        acknowledged.iter().for_each(|value| _ = orders.append(record(value)).unwrap());
        sim.kill();
        assert!(values(&sim.open_read_only(DIRECTORY).unwrap().topic("orders").unwrap()) == acknowledged);
        assert!(values(&open(&sim).1) == acknowledged, "with {bytes} bytes");
    }
}

#[test]
fn a_checkpoint_that_has_no_room_to_grow_does_not_stop_the_log() {
    let sim = Simulation::new(1);
    let log = try_open(&sim).unwrap();
    log.checkpoint().unwrap();
    let wide = log.create_topic("wide", TopicConfig::default().partitions(1000)).unwrap();
    sim.set_capacity(Some(sim.used_bytes()));
    assert!(matches!(log.checkpoint(), Err(Error::DiskFull { .. })));
    sim.set_capacity(None);
    log.checkpoint().unwrap();
    wide.append(Record::new("taken")).unwrap();
}

#[test]
fn a_close_gives_back_what_the_journal_had_grown_by() {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);
    let journal_bytes = || sim.read_file(JOURNAL).unwrap().len();
    append_some(&orders, 30);
    assert!(journal_bytes() > BLOCK_BYTES + 3 * SLOT_BYTES);
    log.close().unwrap();
    assert_eq!(journal_bytes(), BLOCK_BYTES + 3 * SLOT_BYTES);
}

#[test]
fn a_replay_keeps_within_the_buffers_and_is_soon_followed_by_a_checkpoint() {
    let sim = Simulation::new(1);
    let log = sim.open(DIRECTORY, tiny(Durability::Buffered).buffer_bytes(1 << 20)).unwrap();
    let orders = log.create_topic("orders", TopicConfig::default()).unwrap();
    (0..100).for_each(|_| _ = orders.append(record("x".repeat(1000))).unwrap());
    sim.kill();

    let log = try_open(&sim).unwrap();
    let metrics = || log.metrics().unwrap().writer.unwrap();
    assert!(log.recovery().entries_replayed > 100 && metrics().buffer_bytes <= 64 << 10, "{:?}", metrics());
    sim.advance(Duration::from_secs(1));
    sim.run_until_idle(&log);
    assert_eq!(metrics().buffer_bytes, 0);
}

#[test]
fn segments_of_buffered_records_that_a_power_cut_took_back_are_removed_even_after_a_clean_close() {
    let sim = Simulation::new(1);
    open(&sim).0.close().unwrap();
    let (log, orders) = open_as(&sim, Durability::Buffered);
    append_some(&orders, 3);
    let journal = {
        let cut = sim.fork(1);
        lose_all_unsynced(&cut);
        cut.read_file(JOURNAL).unwrap()
    };
    sim.inject(Calls::any().on("checkpoint."), Fault::Kill);
    assert!(log.checkpoint().is_err() && !files_with(&sim, "log").is_empty());
    // The segments have landed, and nothing of the journal that was not synced before them.
    sim.write_file(JOURNAL, &journal).unwrap();
    assert!(!try_open(&sim.fork(1)).unwrap().recovery().clean);
    let _log = try_open(&sim).unwrap();
    assert!(files_with(&sim, "log").is_empty());
}

#[test]
fn an_idle_log_of_either_durability_vouches_for_its_last_frame_and_then_rests() {
    for durability in BOTH_DURABILITIES {
        let sim = Simulation::new(1);
        let (log, orders) = open_as(&sim, durability);
        orders.append(record("the last")).and_then(|_| log.sync()).unwrap();
        let syncs_after = |wait_ms| {
            let before = sim.counters().syncs;
            sim.advance(Duration::from_millis(wait_ms));
            sim.run_until_idle(&log);
            sim.counters().syncs - before
        };
        assert_eq!([100, 150, 1000, 1000].map(syncs_after), [0, 1, 0, 0], "{durability:?}");
        sim.kill();
        let mut journal = sim.read_file(JOURNAL).unwrap();
        let at = journal.windows(8).position(|bytes| bytes == b"the last").unwrap();
        journal[at] = 0;
        sim.write_file(JOURNAL, &journal).unwrap();
        assert!(matches!(try_open(&sim), Err(Error::Corrupt { .. })));
    }
}

#[test]
fn buffered_records_that_an_open_found_in_the_page_cache_are_synced_within_the_interval() {
    let sim = Simulation::new(1);
    let acknowledged = {
        let (_log, orders) = open_as(&sim, Durability::Buffered);
        let acknowledged = append_some(&orders, 3);
        sim.kill();
        acknowledged
    };
    let log = sim.open(DIRECTORY, tiny(Durability::Buffered).sync_interval(Duration::from_millis(100))).unwrap();
    sim.advance(Duration::from_millis(150));
    sim.run_until_idle(&log);
    lose_all_unsynced(&sim);
    assert_eq!(values(&open(&sim).1), acknowledged);
}

#[test]
fn a_record_whose_sync_failed_is_written_again_before_it_is_served() {
    for seed in 0..8 {
        let sim = Simulation::new(seed);
        let (log, orders) = open(&sim);
        sim.inject(Calls::of(Call::Sync), Fault::Error);
        assert!(orders.append(record("only in the cache")).is_err() && log.close().is_err());
        let (_log, orders) = open(&sim);
        assert_eq!(values(&orders), ["only in the cache"]);
        lose_all_unsynced(&sim);
        assert_eq!(values(&open(&sim).1), ["only in the cache"]);
    }
}

#[test]
fn frames_that_follow_a_lost_one_are_not_taken_up_by_a_later_open() {
    let sim = Simulation::new(1);
    let (_log, orders) = open_as(&sim, Durability::Buffered);
    sim.kill();
    drop(orders);
    // The second open's first frame is lost. Its next frame starts the following block, and lands.
    let before = sim.read_file(JOURNAL).unwrap();
    let (_log, orders) = open_as(&sim, Durability::Buffered);
    orders.append(record("beyond the cut")).unwrap();
    sim.kill();
    let mut journal = sim.read_file(JOURNAL).unwrap();
    let first_frame = journal.iter().zip(&before).position(|(now, before)| now != before).unwrap();
    journal[first_frame..][..32].fill(0);
    sim.write_file(JOURNAL, &journal).unwrap();

    // The next open writes its first frame in the same place.
    for _ in 0..2 {
        let (_log, orders) = open_as(&sim, Durability::Buffered);
        assert!(values(&orders).is_empty());
        assert!(values(&sim.open_read_only(DIRECTORY).unwrap().topic("orders").unwrap()).is_empty());
        sim.kill();
    }
}
