//! Named producers: fencing, sequence numbers and cursors.

use crate::support::{TestLog, assert_fails, committed, values};
use skidway::{Config, Error, Record};

#[test]
fn taking_a_name_fences_its_holder_and_aborts_its_transaction() {
    let log = TestLog::new();
    let (orders, old) = (log.create("orders", 1), log.producer("importer").unwrap());
    let (mut txn, mut batch) = (old.begin().unwrap(), old.write_batch());
    let mut bystander = log.producer("other").unwrap().begin().unwrap();
    txn.append(&orders, Record::new("fenced")).unwrap();
    batch.append(&orders, Record::new("fenced")).unwrap();
    bystander.append(&orders, Record::new("kept")).unwrap();

    assert!(log.producer("importer").unwrap().epoch() > old.epoch());
    bystander.commit().unwrap();
    assert_eq!(values(&orders), ["kept"]);
    assert_fails!(txn.append(&orders, Record::new("")), Error::Fenced { .. });
    assert_fails!(txn.commit(), Error::Fenced { .. });
    assert_fails!(batch.commit(), Error::Fenced { .. });
    assert_fails!(old.append(&orders, 0, Record::new("")), Error::Fenced { .. });
    assert_fails!(old.last_sequence(), Error::Fenced { .. });
}

#[test]
fn a_repeated_sequence_stores_nothing_across_partitions_and_restarts() {
    let mut log = TestLog::new();
    let (orders, first) = (log.create("orders", 2), log.producer("importer").unwrap());
    assert_eq!(first.last_sequence().unwrap(), None);
    assert!(first.append(&orders, 7, Record::new("seven").partition(0)).unwrap().is_some());
    let mut txn = first.begin().unwrap();
    txn.sequence(8).cursor("line 80").append(&orders, Record::new("eight").partition(0)).unwrap();
    assert!(!txn.commit().unwrap().already_written);
    log.reopen();

    let (orders, producer) = (log.topic("orders").unwrap(), log.producer("importer").unwrap());
    assert!(producer.epoch() > first.epoch());
    let repeat = || Record::new("repeat").partition(1);
    assert_eq!(producer.append(&orders, 7, repeat()).unwrap(), None);
    let mut batch = producer.write_batch();
    batch.sequence(8).cursor("wrong").expect_end(&orders, 0, 0).append(&orders, repeat()).unwrap();
    assert!(batch.commit().unwrap().already_written);
    let mut txn = producer.begin().unwrap();
    txn.sequence(8).cursor("wrong").append(&orders, repeat()).unwrap();
    assert!(txn.commit().unwrap().already_written);

    assert_eq!((producer.last_sequence().unwrap(), producer.cursor().unwrap()), (Some(8), Some("line 80".into())));
    assert_eq!(values(&orders), ["seven", "eight"]);
    assert!(committed(&orders, 1).is_empty() && log.transactions().unwrap().is_empty());
}

#[test]
fn a_write_that_fails_uses_up_no_sequence_and_moves_no_cursor() {
    let log = TestLog::new();
    let (orders, producer) = (log.create("orders", 1), log.producer("importer").unwrap());
    producer.append(&orders, 0, Record::new("zero")).unwrap();
    assert_fails!(producer.append(&orders, 2, Record::new("")), Error::SequenceGap { expected: 1, given: 2, .. });
    let mut conflicting = producer.write_batch();
    conflicting.sequence(1).cursor("lost").expect_end(&orders, 0, 9);
    assert_fails!(conflicting.commit(), Error::Conflict { .. });
    let mut oversized = producer.write_batch();
    oversized.sequence(1).cursor([0; 1025]);
    assert_fails!(oversized.commit(), Error::LimitReached { limit: 1024, .. });
    let mut aborted = producer.begin().unwrap();
    aborted.sequence(1).cursor("lost").append(&orders, Record::new("")).unwrap();
    aborted.abort().unwrap();

    assert_eq!((producer.last_sequence().unwrap(), producer.cursor().unwrap()), (Some(0), None));
    producer.append(&orders, 1, Record::new("one")).unwrap();
    assert_eq!(values(&orders), ["zero", "one"]);
}

#[test]
fn names_are_checked_limited_listed_and_removed() {
    let mut log = TestLog::with(Config::default().max_producers(2));
    for name in ["", "line\nbreak", &"x".repeat(250)] {
        assert_fails!(log.producer(name), Error::InvalidName { .. });
    }
    let (orders, [removed, _]) = (log.create("orders", 1), ["b", "a"].map(|name| log.producer(name).unwrap()));
    removed.append(&orders, u64::MAX, Record::new("")).unwrap();
    assert_fails!(log.producer("c"), Error::LimitReached { setting: "max_producers", limit: 2 });
    let listed = log.producers().unwrap();
    let listed: Vec<_> = listed.iter().map(|producer| (&*producer.name, producer.last_sequence)).collect();
    assert_eq!(listed, [("a", None), ("b", Some(u64::MAX))]);

    log.remove_producer("b").unwrap();
    assert_fails!(log.remove_producer("b"), Error::UnknownProducer { .. });
    assert_fails!(removed.begin(), Error::Fenced { .. });
    log.reopen();
    let again = log.producer("b").unwrap();
    assert!(again.epoch() > removed.epoch() && again.last_sequence().unwrap().is_none());
}
