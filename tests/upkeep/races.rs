//! Readers, lookups and conditional writes against retention and compaction, on real threads and files.

use crate::support::*;
use skidway::{Config, Durability, Error, Log, Record, Start, Topic, TopicConfig};
use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    thread,
    time::Duration,
};

const KEYS: u64 = 50;

fn with_topic(config: TopicConfig, test: impl FnOnce(&Log, &Topic)) {
    let directory = tempfile::tempdir().unwrap();
    let limits = Config::default().key_index_bytes(4 << 10).max_open_files(16);
    let log = Log::open(&directory, limits.durability(Durability::Buffered)).unwrap();
    test(&log, &log.create_topic("events", config).unwrap());
    assert!(log.maintenance_failures().unwrap().is_empty());
    log.close().unwrap();
}

/// Repeats each of `looks` on a thread of its own for as long as `work` runs.
fn race(looks: &[&(dyn Fn() + Sync)], work: impl FnOnce() + Send) {
    let is_over = &AtomicBool::new(false);
    thread::scope(|scope| {
        for look in looks {
            scope.spawn(move || {
                while !is_over.load(SeqCst) {
                    look();
                    thread::yield_now();
                }
                look();
            });
        }
        let outcome = scope.spawn(work).join();
        is_over.store(true, SeqCst);
        outcome.unwrap();
    });
}

/// The record at each offset has that offset as its value, and the keys take turns.
fn append_round(topic: &Topic, round: u64) {
    topic.append_all((round * KEYS..).take(KEYS as usize).map(|offset| keyed(offset % KEYS, offset))).unwrap();
}

fn number(bytes: Option<&[u8]>) -> u64 {
    text(bytes.unwrap()).parse().unwrap()
}

#[test]
fn a_reader_racing_retention_gets_right_records_or_the_new_start() {
    with_topic(TopicConfig::default().segment_bytes(500).retention_bytes(3000).key_index(true), |log, topic| {
        let scan = || {
            let mut reader = topic.reader(0, Start::Earliest).unwrap().max_bytes(300);
            loop {
                let next = reader.position();
                match reader.poll(Duration::ZERO) {
                    Ok(records) if records.is_empty() => return,
                    Ok(records) => (next..).zip(&records).for_each(|(offset, record)| {
                        assert_eq!((record.offset(), number(record.value())), (offset, offset));
                    }),
                    Err(Error::OffsetOutOfRange { earliest, .. }) => return assert!(earliest > next),
                    Err(error) => panic!("{error}"),
                }
            }
        };
        let seek = || {
            let start = range(topic).start;
            assert!(topic.reader(0, Start::Timestamp(0)).unwrap().position() >= start);
            let found: Vec<_> = topic.history("7").unwrap().map(|record| number(record.unwrap().value())).collect();
            assert!(found.is_sorted_by(|a, b| a < b) && found.iter().all(|&at| at % KEYS == 7 && at >= start));
        };
        race(&[&scan, &scan, &seek], || {
            for round in 0..120 {
                append_round(topic, round);
                match round % 8 {
                    3 => log.maintain().unwrap(),
                    7 => topic.delete_before(0, round * KEYS).unwrap(),
                    _ => {}
                }
            }
        });
    });
}

#[test]
fn readers_and_lookups_racing_compaction_miss_no_keys_latest_record() {
    with_topic(compacted().segment_bytes(600).key_index(true), |log, topic| {
        append_round(topic, 0);
        let acknowledged = AtomicU64::new(0);
        let scan = || {
            let (from, mut table) = (acknowledged.load(SeqCst) * KEYS, BTreeMap::new());
            let mut reader = topic.reader(0, Start::Earliest).unwrap().max_bytes(300);
            while let Some(records) = Some(reader.poll(Duration::ZERO).unwrap()).filter(|some| !some.is_empty()) {
                for record in &records {
                    assert_eq!(number(record.value()), record.offset());
                    assert!(table.insert(number(record.key()), record.offset()) < Some(record.offset()));
                }
            }
            assert!(table.len() as u64 == KEYS && table.values().all(|&offset| offset >= from), "{table:?}");
        };
        let look_up = || {
            for key in 0..KEYS {
                let from = acknowledged.load(SeqCst) * KEYS;
                let found = number(topic.latest(key.to_string()).unwrap().expect("every key has a record").value());
                assert!(found % KEYS == key && found >= from, "key {key} gave {found}, from {from}");
                let last = topic.history(key.to_string()).unwrap().last().expect("every key has a history");
                assert!(number(last.unwrap().value()) >= found);
            }
        };
        race(&[&scan, &look_up, &look_up], || {
            for round in 1..60 {
                append_round(topic, round);
                acknowledged.store(round, SeqCst);
                if round % 3 == 0 {
                    log.maintain().unwrap();
                }
            }
        });
    });
}

#[test]
fn conditional_increments_lose_no_update_to_each_other_to_compaction_or_to_new_partitions() {
    with_topic(compacted().segment_bytes(2000).key_index(true), |log, topic| {
        let increments = AtomicU64::new(0);
        let increment = || {
            let seen = topic.latest("count").unwrap();
            let next = seen.as_ref().map_or(0, |record| number(record.value())) + 1;
            let mut batch = log.write_batch();
            batch.expect_latest(topic, "count", seen.map(|record| record.position()));
            batch.append(topic, Record::new(next.to_string()).key("count")).unwrap();
            match batch.commit() {
                Ok(_) => _ = increments.fetch_add(1, SeqCst),
                Err(Error::KeyConflict { .. } | Error::KeysMoved { .. }) => {}
                Err(error) => panic!("{error}"),
            }
        };
        race(&[&increment, &increment, &increment], || {
            for round in 2..14 {
                topic.alter(TopicConfig::default().partitions(round / 2)).and_then(|()| log.maintain()).unwrap();
            }
        });
        assert_eq!(latest(topic, "count"), Some(increments.into_inner().to_string()));
    });
}

#[test]
fn deleting_a_topic_in_the_middle_of_upkeep_leaves_nothing_behind() {
    with_topic(TopicConfig::default(), |log, _| {
        let maintain = || log.maintain().unwrap();
        race(&[&maintain], || {
            for _ in 0..15 {
                let doomed = log.create_topic("doomed", compacted().segment_bytes(600).key_index(true)).unwrap();
                (0..10).for_each(|round| append_round(&doomed, round));
                log.checkpoint().and_then(|()| log.delete_topic("doomed")).unwrap();
            }
        });
        assert_eq!(std::fs::read_dir(log.path().join("topics")).unwrap().count(), 0);
    });
}
