//! When a partition starts a new file.

use crate::support::{Stored, TestLog, append_stored, committed, files, values};
use skidway::{Record, TopicConfig};
use std::{fs, thread, time::Duration};

#[test]
fn segments_roll_by_size_and_are_named_by_their_first_offset() {
    let (mut log, mut rng) = (TestLog::new(), fastrand::Rng::with_seed(4));
    let orders = log.create_with("orders", TopicConfig::default().segment_bytes(4096));
    let mut records: Vec<_> = (0..300).map(|_| Stored::random(&mut rng, 300)).collect();
    for some in records.chunks_mut(35) {
        append_stored(&orders, some);
        log.checkpoint().unwrap();
    }
    let partition = &orders.describe().unwrap().partitions[0];
    let segments = files(&partition.directory, "log");
    let contents: Vec<_> = segments.iter().map(|path| fs::read(path).unwrap()).collect();
    assert_eq!((partition.segments, partition.bytes), (segments.len(), contents.concat().len() as u64));
    for (path, bytes) in segments.iter().zip(contents) {
        assert!(bytes.len() <= 4096);
        assert!(path.ends_with(format!("{:020}.log", u64::from_be_bytes(*bytes.first_chunk().unwrap()))));
    }
    log.check_everywhere("orders", |orders| assert_eq!(committed(orders, 0), records));
}

#[test]
fn a_record_larger_than_a_segment_gets_one_of_its_own() {
    let mut log = TestLog::new();
    let written = ["a", &"b".repeat(5000), "c"];
    let orders = log.create_with("orders", TopicConfig::default().segment_bytes(1024));
    orders.append_all(written.map(Record::new)).unwrap();
    log.check_everywhere("orders", |orders| assert_eq!(values(orders), written));
    assert_eq!(files(log.path(), "log").len(), 3);
}

#[test]
fn segments_roll_by_the_time_of_appends_and_not_by_timestamps() {
    let mut log = TestLog::new();
    let age = Duration::from_millis(5);
    log.create_with("aging", TopicConfig::default().segment_age(age));
    log.create("lasting", 1);
    for round in 0..3 {
        log.topic("aging").unwrap().append(Record::new("").timestamp(0)).unwrap();
        log.topic("lasting").unwrap().append(Record::new("").timestamp(round << 40)).unwrap();
        thread::sleep(2 * age);
        if round == 1 {
            log.reopen();
        }
    }
    log.checkpoint().unwrap();
    let segments = |name| log.topic(name).unwrap().describe().unwrap().partitions[0].segments;
    assert_eq!((segments("aging"), segments("lasting")), (3, 1));
}

#[test]
fn changed_file_times_neither_expire_records_nor_end_a_tombstones_grace() {
    let (directory, hour) = (tempfile::tempdir().unwrap(), Duration::from_secs(3600));
    let open = || skidway::Log::open(&directory, skidway::Config::default()).unwrap();
    let log = open();
    let config = TopicConfig::default().compact(true).tombstone_grace(hour).retention_age(hour);
    let table = log.create_topic("table", config).unwrap();
    table.append_all([Record::new("old").key("a"), Record::tombstone("a"), Record::new("kept").key("b")]).unwrap();
    log.maintain().and_then(|()| log.close()).unwrap();

    for file in fs::read_dir(directory.path().join("topics/0/0")).unwrap() {
        fs::File::options()
            .write(true)
            .open(file.unwrap().path())
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
    }
    let log = open();
    log.maintain().unwrap();
    let table = log.topic("table").unwrap();
    assert_eq!([0, 1, 2].map(|offset| table.get(0, offset).unwrap().is_some()), [false, true, true]);
}
