//! Very many partitions and segments, within the limit on descriptors.

use crate::support::*;
use skidway::{Config, Durability, Isolation, Record, TopicConfig};

const PARTITIONS: u32 = 10_000;
/// The default, which leaves the host half of a limit of 256.
const OPEN_FILES: usize = 128;

fn frugal() -> Config {
    Config::default().durability(Durability::Buffered).buffer_bytes(2 << 20).index_cache_bytes(1 << 20)
}

#[test]
fn a_topic_of_ten_thousand_partitions_is_made_with_one_sync_and_no_file() {
    let log = SimLog::with(Config::default());
    log.create_topic("first", TopicConfig::default()).unwrap();
    let (syncs, files) = (log.sim.counters().syncs, log.sim.files(DIRECTORY).unwrap());
    log.create(TopicConfig::default().partitions(PARTITIONS));
    assert_eq!((log.sim.counters().syncs, log.sim.files(DIRECTORY).unwrap()), (syncs + 1, files));
}

#[test]
fn ten_thousand_partitions_of_one_topic_are_written_compacted_recovered_and_expired() {
    let mut log = SimLog::with(frugal());
    let topic = log.create(compacted().partitions(PARTITIONS).retention_age(HOUR));
    for value in ["old", "new"] {
        (0..PARTITIONS).for_each(|partition| _ = topic.append(keyed(partition, value).partition(partition)).unwrap());
    }
    log.maintain().unwrap();
    let topic = log.cut_power();
    for partition in 0..PARTITIONS {
        assert_eq!(rows_in(&topic, partition, Isolation::ReadCommitted), [row(1, &partition.to_string(), "new")]);
    }
    log.wait(2 * HOUR);
    assert!(log.files("log").is_empty() && log.sim.counters().peak_open_files <= OPEN_FILES);
}

#[test]
fn ten_thousand_topics_are_written_reopened_and_searched_by_key() {
    let mut log = SimLog::with(frugal().key_index_bytes(256 << 10));
    log.create(TopicConfig::default());
    for number in 0..PARTITIONS {
        let topic = log.create_topic(&number.to_string(), TopicConfig::default().key_index(true)).unwrap();
        topic.append(keyed("name", number)).unwrap();
    }
    log.reopen();
    for name in (0..PARTITIONS).map(|number| number.to_string()) {
        assert_eq!(latest(&log.topic(&name).unwrap(), "name"), Some(name));
    }
    assert!(log.files("log").len() == PARTITIONS as usize && log.sim.counters().peak_open_files <= OPEN_FILES);
}

#[test]
fn a_hundred_thousand_segments_are_reopened_read_and_deleted() {
    const SEGMENTS: u64 = 100_000;
    let mut log = SimLog::with(frugal());
    let topic = log.create(TopicConfig::default().segment_bytes(64));
    (0..SEGMENTS).step_by(1000).for_each(|first| append_numbers(&topic, first..first + 1000));
    let topic = log.reopen();
    assert_eq!(topic.describe().unwrap().partitions[0].segments as u64, SEGMENTS);
    assert_numbers(&topic, 0..SEGMENTS);
    topic.delete_before(0, SEGMENTS - 1).unwrap();
    assert!(log.files("log").len() == 1 && log.sim.counters().peak_open_files <= OPEN_FILES);
}

#[test]
fn an_idle_emptied_or_deleted_partition_does_not_hold_the_journal() {
    let mut log = SimLog::new();
    let busy = log.create(TopicConfig::default().retention_bytes(100_000));
    let [idle, emptied, _] = ["idle", "emptied", "deleted"].map(|name| {
        let topic = log.create_topic(name, TopicConfig::default()).unwrap();
        topic.append(Record::new(name)).map(|_| topic).unwrap()
    });
    emptied.delete_before(0, 1).and_then(|()| log.delete_topic("deleted")).unwrap();
    for first in (0..50_000).step_by(500) {
        append_numbers(&busy, first..first + 500);
        log.wait(std::time::Duration::ZERO);
        assert!(log.sim.used_bytes() < 1 << 20);
    }
    log.cut_power();
    assert!(log.recovery().journal_bytes <= 256 << 10);
    assert_eq!(rows(&log.topic(idle.name()).unwrap()), [row(0, "", "idle")]);
}
