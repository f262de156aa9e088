//! Lookups by offset and by key, with read calls and through maps.

use crate::support::{TestLog, assert_fails, edit_file, files};
use skidway::{Config, Error, Record, Topic, TopicConfig};
use std::ops::Range;

const KEYS: u64 = 500;

fn value(offset: u64) -> String {
    format!("{offset:0100}")
}

fn write(log: &TestLog, topic: &Topic, offsets: Range<u64>) {
    topic.append_all(offsets.map(|offset| Record::new(value(offset)).key((offset % KEYS).to_string()))).unwrap();
    log.checkpoint().unwrap();
}

#[test]
fn lookups_follow_a_file_that_grows_and_is_compacted() {
    for is_mapped in [false, true] {
        let log = TestLog::with(Config::default().mapped_reads(is_mapped).key_index_bytes(32 << 10));
        let topic = log.create_with("orders", TopicConfig::default().key_index(true));
        let check = |live: Range<u64>| {
            for offset in 0..live.end {
                let found = topic.get(0, offset).unwrap().map(|record| record.value().unwrap().to_vec());
                assert_eq!(found, live.contains(&offset).then(|| value(offset).into_bytes()));
            }
            for key in 0..KEYS {
                let expected: Vec<_> = live.clone().filter(|offset| offset % KEYS == key).collect();
                let history = topic.history(key.to_string()).unwrap().map(|record| record.unwrap().offset());
                assert_eq!(history.collect::<Vec<_>>(), expected);
                assert_eq!(topic.latest(key.to_string()).unwrap().unwrap().offset(), expected[expected.len() - 1]);
            }
        };
        for end in [2000, 4000, 6000] {
            write(&log, &topic, end - 2000..end);
            check(0..end);
        }
        topic.alter(TopicConfig::default().compact(true)).unwrap();
        log.maintain().unwrap();
        check(6000 - KEYS..6000);
    }
}

#[test]
fn a_mapped_read_reports_damage_and_a_file_that_was_cut_short_while_closed() {
    let mut log = TestLog::with(Config::default().mapped_reads(true));
    write(&log, &log.create("orders", 1), 0..4000);
    log.reopen_after(|path| {
        edit_file(&files(path, "log")[0], |bytes| {
            let wanted = value(1500);
            let place = bytes.windows(wanted.len()).position(|window| window == wanted.as_bytes()).unwrap();
            bytes[place] ^= 1;
            bytes.truncate(bytes.len() - 20_000);
        });
    });
    let topic = log.topic("orders").unwrap();
    (0..1000).for_each(|offset| assert_eq!(topic.get(0, offset).unwrap().unwrap().offset(), offset));
    assert_fails!(topic.get(0, 1500), Error::Corrupt { .. });
    assert_fails!(topic.get(0, 3999), Error::Corrupt { .. });
}

#[cfg(target_os = "linux")]
#[test]
fn files_are_mapped_only_on_request_and_let_go_with_their_space() {
    for is_mapped in [false, true] {
        let log = TestLog::with(Config::default().mapped_reads(is_mapped));
        let topic = log.create_with("orders", TopicConfig::default().segment_bytes(2 << 20));
        write(&log, &topic, 0..40_000);
        (0..1000).for_each(|offset| drop(topic.get(0, offset).unwrap()));
        let first = files(log.path(), "log")[0].to_str().unwrap().to_owned();
        let has_map = || std::fs::read_to_string("/proc/self/maps").unwrap().contains(&first);
        assert_eq!(has_map(), is_mapped);

        topic.delete_before(0, 39_999).unwrap();
        assert!(!has_map() && files(log.path(), "log").len() == 1);
        log.close().unwrap();
        let open = std::fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| entry.ok()?.path().read_link().ok());
        assert_eq!(open.filter(|path| path.starts_with(log.path())).count(), 0);
    }
}
