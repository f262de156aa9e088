//! With a compaction deadline, a value that was erased leaves every file.

use crate::support::*;
use skidway::{Config, Durability, Record, Topic, sim::Simulation};
use std::{path::PathBuf, time::Duration};

const SECRET: &str = "4111-1111-1111-1111";
const NOWHERE: [PathBuf; 0] = [];

fn with_secret(log: &SimLog) -> Topic {
    let topic = log.create(compacted().compaction_deadline(HOUR).key_index(true));
    topic.append_all([keyed("bob", "stays"), keyed("alice", SECRET)]).unwrap();
    topic
}

#[test]
fn an_erased_replaced_or_aborted_value_is_in_no_file_after_the_deadline() {
    for (seed, durability) in (0..12).zip([Durability::Synced, Durability::Buffered].into_iter().cycle()) {
        println!("seed {seed}");
        let mut log = SimLog::on(Simulation::new(seed), Config::default().durability(durability));
        let (topic, other) = (with_secret(&log), log.create_topic("other", Default::default()).unwrap());
        // Copies of it go all over the journal.
        for _ in 0..seed * 2 {
            append_numbers(&other, 0..500);
            topic.append(keyed("alice", SECRET)).unwrap();
        }
        log.wait(seed as u32 * 10 * MINUTE);
        let mut aborted = log.begin().unwrap();
        aborted.append(&topic, keyed("carol", SECRET)).unwrap();
        aborted.abort().unwrap();
        topic.append(if seed % 3 == 0 { keyed("alice", "new") } else { Record::tombstone("alice") }).unwrap();
        assert_ne!(log.files_holding(SECRET), NOWHERE);

        log.wait(HOUR);
        assert_eq!(log.files_holding(SECRET), NOWHERE);
        log.wait(2 * MINUTE);
        assert_eq!(latest(&log.cut_power(), "bob").unwrap(), "stays");
        assert_eq!(log.files_holding(SECRET), NOWHERE);
    }
}

#[test]
fn maintain_erases_at_once_and_a_power_cut_brings_nothing_back() {
    let mut log = SimLog::new();
    with_secret(&log).append(Record::tombstone("alice")).unwrap();
    log.maintain().unwrap();
    assert_eq!(log.files_holding(SECRET), NOWHERE);
    log.sim.cut_power_keeping(|| false);
    assert_eq!(log.files_holding(SECRET), NOWHERE);
    assert_eq!(history(&log.cut_power(), "alice"), ["tombstone"]);
}

#[test]
fn the_deadline_holds_across_a_restart() {
    for crashes in [false, true] {
        let mut log = SimLog::new();
        with_secret(&log).append(Record::tombstone("alice")).unwrap();
        log.wait(50 * MINUTE);
        let _topic = if crashes { log.cut_power() } else { log.reopen() };
        log.wait(10 * MINUTE);
        assert_eq!(log.files_holding(SECRET), NOWHERE);
    }
}

#[test]
fn an_erasure_that_a_crash_interrupts_is_finished_afterwards() {
    let log = SimLog::new();
    with_secret(&log).append(Record::tombstone("alice")).unwrap();
    log.sim.advance(HOUR);
    log.crash_at_each_call(
        |log| log.maintain(),
        |log, topic| {
            log.wait(Duration::from_secs(2));
            assert_eq!(log.files_holding(SECRET), NOWHERE);
            assert_eq!(rows(&topic), [row(0, "bob", "stays"), (2, "alice".into(), None)]);
        },
    );
}

#[test]
fn a_transaction_that_is_open_at_the_deadline_only_puts_the_erasure_off() {
    let log = SimLog::new();
    let topic = with_secret(&log);
    topic.append(Record::tombstone("alice")).unwrap();
    log.wait(59 * MINUTE);
    let mut transaction = log.begin_with_timeout(15 * MINUTE).unwrap();
    transaction.append(&topic, keyed("carol", "late")).unwrap();
    log.wait(5 * MINUTE);
    transaction.commit().unwrap();
    log.wait(Duration::from_secs(2));
    assert_eq!(log.files_holding(SECRET), NOWHERE);
}
