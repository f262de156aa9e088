//! Opening and closing a directory.

use crate::support::{DURABILITIES, PATIENCE, TestLog, assert_fails, edit_file, values};
use skidway::{Config, Error, Log, Record, Start, TopicConfig};
use std::{fs, sync::mpsc, thread};

#[test]
fn a_second_open_names_the_holder() {
    let log = TestLog::new();
    let message = assert_fails!(Log::open(log.path(), Config::default()), Error::Locked { .. });
    assert!(message.contains(&std::process::id().to_string()), "{message}");
    assert_eq!(log.create("orders", 1).append(Record::new("unharmed")).unwrap().offset, 0);
}

#[test]
fn any_handle_keeps_the_log_open_and_dropping_the_last_closes_it() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Log::open(&directory, Config::default());
    let log = open().unwrap();
    assert!(log.recovery().created);
    let orders = log.create_topic("orders", TopicConfig::default()).unwrap();
    drop(log);
    orders.send(Record::new("sent")).unwrap();
    let reader = orders.reader(0, Start::Earliest).unwrap();
    drop(orders);
    assert_fails!(open(), Error::Locked { .. });
    drop(reader);

    let log = open().unwrap();
    assert!(log.recovery().clean && !log.recovery().created);
    assert_eq!(values(&log.topic("orders").unwrap()), ["sent"]);
}

#[test]
fn handles_fail_once_the_log_is_closed() {
    let mut log = TestLog::new();
    let (old, orders, producer) = (log.clone(), log.create("orders", 1), log.producer("importer").unwrap());
    let (mut batch, mut txn) = (log.write_batch(), log.begin().unwrap());
    batch.append(&orders, Record::new("batch")).unwrap();
    txn.append(&orders, Record::new("transaction")).unwrap();
    log.reopen();

    assert_fails!(orders.append(Record::new("")), Error::Closed);
    assert_fails!(orders.get(0, 0), Error::Closed);
    assert_fails!(orders.reader(0, Start::Earliest), Error::Closed);
    assert_fails!(orders.describe(), Error::Closed);
    assert_fails!(batch.commit(), Error::Closed);
    assert_fails!(txn.commit(), Error::Closed);
    assert_fails!(producer.last_sequence(), Error::Closed);
    assert_fails!(old.begin(), Error::Closed);
    assert_fails!(old.sync(), Error::Closed);
    assert_fails!(old.checkpoint(), Error::Closed);
    assert_fails!(old.delete_topic("orders"), Error::Closed);
    old.close().unwrap();
    let orders = log.topic("orders").unwrap();
    orders.append(Record::new("after")).unwrap();
    assert_eq!(values(&orders), ["after"]);
}

#[test]
fn closing_under_writers_keeps_exactly_what_it_acknowledged() {
    for durability in DURABILITIES.repeat(3) {
        let mut log = TestLog::with(Config::default().durability(durability));
        let (orders, (sender, acknowledged)) = (log.create("orders", 1), mpsc::channel());
        let write = || {
            let outcomes = std::iter::repeat_with(|| orders.append(Record::new("")).map(|at| sender.send(at).unwrap()));
            assert_fails!(outcomes.collect::<Result<(), _>>(), Error::Closed);
        };
        thread::scope(|scope| {
            (0..4).for_each(|_| _ = scope.spawn(write));
            (0..20).for_each(|_| _ = acknowledged.recv_timeout(PATIENCE).unwrap());
            log.close().unwrap();
        });
        log.reopen();
        assert_eq!(values(&log.topic("orders").unwrap()).len(), 20 + acknowledged.try_iter().count());
    }
}

#[test]
fn a_place_that_holds_something_else_is_refused_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let notes = directory.path().join("notes.txt");
    fs::write(&notes, "mine").unwrap();
    assert_fails!(Log::open(&directory, Config::default()), Error::NotALog { found, .. } if found == "notes.txt");
    assert_fails!(Log::open(&notes, Config::default()), Error::Io { path, .. } if *path == notes);
    assert_eq!((fs::read_dir(&directory).unwrap().count(), fs::read(notes).unwrap()), (1, b"mine".into()));
}

#[test]
fn a_setting_that_cannot_work_is_refused_before_anything_is_made() {
    let directory = tempfile::tempdir().unwrap();
    for (config, name) in [
        (Config::default().buffer_bytes(0), "buffer_bytes"),
        (Config::default().journal_bytes(0), "journal_bytes"),
        (Config::default().max_open_files(0), "max_open_files"),
        (Config::default().transaction_timeout(PATIENCE * 60), "transaction_timeout"),
    ] {
        assert_fails!(Log::open(&directory, config), Error::InvalidSetting { setting, .. } if *setting == name);
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    for file in ["checkpoint.0", "checkpoint.1", "journal/frames"] {
        let log = TestLog::new();
        log.close().unwrap();
        let newer = log.path().join(file);
        // Every version starts with a signature, a checksum of the rest, the version, and the body's length.
        edit_file(&newer, |bytes| {
            bytes[12..16].copy_from_slice(&99_u32.to_be_bytes());
            let end = 24 + u64::from_be_bytes(bytes[16..24].try_into().unwrap()) as usize;
            let checksum = crc_fast::crc32_iscsi(&bytes[12..end]);
            bytes[8..12].copy_from_slice(&checksum.to_be_bytes());
        });
        let before = fs::read(&newer).unwrap();
        let refused = Log::open(log.path(), Config::default());
        assert_fails!(refused, Error::NewerFormat { path, found: 99, .. } if *path == newer);
        assert!(fs::read(&newer).unwrap() == before);
    }
}
