//! Files that are not as they were written.

use crate::support::{Stored, TestLog, append_stored, assert_fails, committed, edit_file, files};
use skidway::{Config, Error, Log, Record, Start, Topic, TopicConfig};
use std::{fs, path::Path, time::Duration};

/// A topic "orders" of a few segments, each of a few batches.
fn segmented_log() -> (TestLog, Vec<Stored>) {
    let (log, mut rng) = (TestLog::new(), fastrand::Rng::with_seed(5));
    let orders = log.create_with("orders", TopicConfig::default().segment_bytes(500));
    let mut records: Vec<_> = (0..27).map(|_| Stored::random(&mut rng, 20)).collect();
    for some in records.chunks_mut(3) {
        append_stored(&orders, some);
        log.checkpoint().unwrap();
    }
    assert!(files(log.path(), "log").len() >= 3);
    (log, records)
}

/// Reads everything, stepping over what the errors name. Gives how many records could not be read.
fn check_right_or_reported(orders: &Topic, records: &[Stored], damaged: &Path) -> u64 {
    let end_of_damage = |error: Error, offset: u64| match error {
        Error::Corrupt { path, offsets: Some(offsets), .. } if path == damaged && offsets.contains(&offset) => {
            offsets.end
        }
        other => panic!("at offset {offset}: {other:?}"),
    };
    for stored in records {
        match orders.get(0, stored.offset) {
            Ok(found) => assert_eq!(Record::from(&found.unwrap()), stored.to_record()),
            Err(error) => _ = end_of_damage(error, stored.offset),
        }
        let first = records.iter().find(|record| record.timestamp >= stored.timestamp).unwrap();
        match orders.reader(0, Start::Timestamp(stored.timestamp)) {
            Ok(reader) => assert_eq!(reader.position(), first.offset),
            Err(error) => assert!(matches!(&error, Error::Corrupt { path, .. } if path == damaged), "{error:?}"),
        }
    }
    let (mut reader, mut next, mut lost) = (orders.reader(0, Start::Earliest).unwrap(), 0, 0);
    while next < records.len() as u64 {
        match reader.poll(Duration::ZERO) {
            Ok(polled) => {
                assert!(!polled.is_empty(), "the records from {next} on are silently missing");
                let read: Vec<_> = polled.iter().map(Stored::from).collect();
                assert_eq!(read, records[next as usize..][..read.len()]);
            }
            Err(error) => {
                assert_eq!(reader.position(), next);
                reader.seek(Start::Offset(end_of_damage(error, next))).unwrap();
                lost += reader.position() - next;
            }
        }
        next = reader.position();
    }
    lost
}

#[test]
fn a_flipped_bit_anywhere_in_a_segment_gives_right_data_or_an_error_naming_the_place() {
    let (log, records) = segmented_log();
    let (orders, segment) = (log.topic("orders").unwrap(), &files(log.path(), "log")[1]);
    for position in 0..fs::metadata(segment).unwrap().len() as usize {
        let flip = |bytes: &mut Vec<u8>| bytes[position] ^= 1 << (position % 8);
        edit_file(segment, flip);
        assert!(check_right_or_reported(&orders, &records, segment) > 0, "byte {position} went unnoticed");
        edit_file(segment, flip);
    }
    assert_eq!(committed(&orders, 0), records);
}

#[test]
fn a_segment_damaged_while_closed_is_reported_with_or_without_its_index_and_appends_go_on() {
    let damages: [fn(&Path); 6] = [
        |path| edit_file(path, |bytes| bytes[7] ^= 1),
        |path| edit_file(path, |bytes| bytes[70] ^= 1),
        |path| edit_file(path, |bytes| bytes.fill(0)),
        |path| edit_file(path, |bytes| _ = bytes.pop()),
        |path| edit_file(path, Vec::clear),
        |path| fs::remove_file(path).unwrap(),
    ];
    for (number, damage) in damages.into_iter().enumerate() {
        for (is_last, keeps_index) in [(false, true), (false, false), (true, true), (true, false)] {
            println!("damage {number}, in the last segment: {is_last}, with its index: {keeps_index}");
            let (mut log, mut records) = segmented_log();
            let segments = files(log.path(), "log");
            let segment = if is_last { segments.last().unwrap() } else { &segments[1] };
            log.reopen_after(|_| {
                damage(segment);
                if !keeps_index {
                    fs::remove_file(segment.with_extension("idx")).unwrap();
                }
            });
            let orders = log.topic("orders").unwrap();
            assert!(check_right_or_reported(&orders, &records, segment) > 0);

            // So that the next record would fit in the last segment.
            orders.alter(TopicConfig::default().segment_bytes(1 << 20)).unwrap();
            records.push(Stored::default());
            append_stored(&orders, &mut records[27..]);
            log.checkpoint().unwrap();
            assert!(orders.get(0, 27).unwrap().is_some(), "a new record shares the fate of old ones");
            check_right_or_reported(&orders, &records, segment);
        }
    }
}

#[test]
fn wrong_indexes_are_rebuilt() {
    let (mut log, records) = segmented_log();
    let indexes = files(log.path(), "idx");
    let damages: [fn(&Path); 5] = [
        |path| edit_file(path, |bytes| bytes.extend([0; 100])),
        |path| edit_file(path, |bytes| bytes.truncate(bytes.len() / 2)),
        |path| edit_file(path, |bytes| bytes.iter_mut().step_by(9).for_each(|byte| *byte ^= 1)),
        |path| edit_file(path, |bytes| *bytes = fs::read(path.with_file_name("00000000000000000000.idx")).unwrap()),
        |path| edit_file(path, Vec::clear),
    ];
    for damage in damages {
        log.reopen_after(|_| indexes.iter().for_each(|index| damage(index)));
        assert_eq!(committed(&log.topic("orders").unwrap(), 0), records);
    }
}

#[test]
fn either_copy_of_the_checkpoint_restores_the_other() {
    let (mut log, records) = segmented_log();
    for copy in ["checkpoint.0", "checkpoint.1"] {
        log.reopen_after(|path| edit_file(&path.join(copy), |bytes| bytes[30] ^= 1));
        assert!(log.recovery().checkpoint_restored);
        assert_eq!(committed(&log.topic("orders").unwrap(), 0), records);
    }
}

#[test]
fn segments_without_a_checkpoint_are_damage_and_are_kept() {
    let (log, _) = segmented_log();
    log.close().unwrap();
    let segments = files(log.path(), "log");
    ["checkpoint.0", "checkpoint.1"].iter().for_each(|copy| fs::remove_file(log.path().join(copy)).unwrap());
    assert_fails!(Log::open(log.path(), Config::default()), Error::Corrupt { .. });
    assert_eq!(files(log.path(), "log"), segments);
}

#[test]
fn records_are_still_stored_after_a_partitions_directory_is_lost() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Log::open(&directory, Config::default()).unwrap().ensure_topic("t", TopicConfig::default()).unwrap();
    open().append(Record::new("lost")).unwrap();
    fs::remove_dir_all(directory.path().join("topics/0")).unwrap();

    let log = Log::open(&directory, Config::default()).unwrap();
    log.topic("t").unwrap().append(Record::new("new")).unwrap();
    log.close().unwrap();
    let topic = open();
    assert_fails!(topic.get(0, 0), Error::Corrupt { .. });
    assert_eq!(topic.get(0, 1).unwrap().unwrap().value(), Some(&b"new"[..]));
}
