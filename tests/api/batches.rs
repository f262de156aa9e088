//! Atomic writes that are built in memory.

use crate::support::{TestLog, assert_fails, values};
use skidway::{Config, Error, Record};
use std::thread;

#[test]
fn a_batch_gives_its_positions_in_order_and_stores_nothing_before_its_commit() {
    let log = TestLog::new();
    let topics: Vec<_> = (0..12).map(|name| log.create(&name.to_string(), 1)).collect();
    let fill = || {
        let mut batch = log.write_batch();
        topics.iter().chain(&topics).for_each(|topic| batch.append(topic, Record::new(topic.name())).unwrap());
        batch
    };
    drop(fill());
    let batch = fill();
    assert_eq!((batch.len(), topics[0].offsets(0).unwrap().end), (24, 0));
    let offsets: Vec<_> = batch.commit().unwrap().positions.iter().map(|at| at.offset).collect();
    assert_eq!(offsets, [[0; 12], [1; 12]].concat());
    topics.iter().for_each(|topic| assert_eq!(values(topic), [topic.name(); 2]));
}

#[test]
fn writing_nothing_succeeds() {
    let log = TestLog::new();
    let orders = log.create("orders", 1);
    assert!(orders.append_all([]).unwrap().is_empty());
    assert!(log.write_batch().commit().unwrap().positions.is_empty());
    let mut txn = log.begin().unwrap();
    assert!(txn.append_all(&orders, []).unwrap().is_empty());
    txn.commit().unwrap();
    assert_eq!(orders.offsets(0).unwrap().end, 0);
}

#[test]
fn a_failed_condition_writes_nothing_and_reports_an_end_that_is_durable() {
    let log = TestLog::lingering();
    let (orders, audit) = (log.create("orders", 1), log.create("audit", 1));
    let unsynced = orders.send(Record::new("first")).unwrap();
    let mut batch = log.write_batch();
    batch.expect_end(&audit, 0, 0).expect_end(&orders, 0, 0).append(&audit, Record::new("lost")).unwrap();
    assert_fails!(batch.commit(), Error::Conflict { topic, partition: 0, expected: 0, actual: 1 } if topic == "orders");
    assert!(unsynced.is_durable());
    assert_eq!(audit.offsets(0).unwrap().end, 0);
}

#[test]
fn of_threads_that_expect_the_same_end_one_wins() {
    let log = TestLog::new();
    let counter = log.create("counter", 1);
    let count = || {
        let mut end = 0;
        while end < 50 {
            let mut batch = log.write_batch();
            batch.expect_end(&counter, 0, end).append(&counter, Record::new(end.to_string())).unwrap();
            end = match batch.commit() {
                Ok(_) => end + 1,
                Err(Error::Conflict { actual, .. }) => actual,
                Err(error) => panic!("{error}"),
            };
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(count)));
    assert_eq!(values(&counter), (0..50).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn one_refusal_spoils_the_batch() {
    let (log, other) = (TestLog::with(Config::default().max_write_bytes(1024)), TestLog::new());
    let (orders, foreign) = (log.create("orders", 1), other.create("orders", 1));
    let started = || {
        let mut batch = log.write_batch();
        batch.append(&orders, Record::new([0; 600])).unwrap();
        batch
    };
    let mut spoiled = [started(), started(), started(), started()];
    assert_fails!(spoiled[0].append(&orders, Record::new("").partition(1)), Error::UnknownPartition { .. });
    assert_fails!(spoiled[1].append(&foreign, Record::new("")), Error::ForeignTopic { .. });
    let too_much = spoiled[2].append(&orders, Record::new([0; 600]));
    assert_fails!(too_much, Error::WriteTooLarge { setting: "max_write_bytes", limit: 1024, .. });
    spoiled[3].expect_end(&orders, 1, 0);
    for batch in spoiled {
        assert_fails!(batch.commit(), Error::Spoiled { .. });
    }
    assert_eq!((orders.offsets(0).unwrap().end, foreign.offsets(0).unwrap().end), (0, 0));
}

#[test]
fn a_topic_deleted_under_a_batch_fails_all_of_it() {
    let log = TestLog::new();
    let topics: Vec<_> = (0..12).map(|name| log.create(&name.to_string(), 1)).collect();
    let mut batch = log.write_batch();
    topics.iter().for_each(|topic| batch.append(topic, Record::new("")).unwrap());
    log.delete_topic("11").unwrap();
    assert_fails!(batch.commit(), Error::TopicDeleted { topic } if topic == "11");
    assert_eq!(topics[0].offsets(0).unwrap().end, 0);
}
