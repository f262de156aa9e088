//! Making, changing and deleting topics.

use crate::support::{Task, TestLog, assert_fails, files, values};
use skidway::{Config, Error, Record, Start, TopicConfig};
use std::{thread, time::Duration};

#[test]
fn topics_and_their_settings_are_stored() {
    let mut log = TestLog::new();
    let hour = Duration::from_secs(3600);
    log.create_with("b", TopicConfig::default().partitions(2).segment_age(hour).dedup_window(9).dedup_age(2 * hour))
        .alter(TopicConfig::default().segment_bytes(4096))
        .unwrap();
    log.create_with("a", TopicConfig::default());
    log.reopen();

    let topics = log.topics().unwrap();
    assert_eq!(topics.iter().map(|topic| (topic.name(), topic.partitions())).collect::<Vec<_>>(), [("a", 1), ("b", 2)]);
    let settings = topics[1].describe().unwrap().settings;
    assert_eq!((settings.segment_bytes(), settings.segment_age()), (4096, hour));
    assert_eq!((settings.dedup_window(), settings.dedup_age()), (9, Some(2 * hour)));
}

#[test]
fn a_missing_or_taken_name_is_an_error_that_gives_it() {
    let log = TestLog::new();
    log.create("orders", 1);
    assert_fails!(log.topic("ordres"), Error::UnknownTopic { topic } if topic == "ordres");
    assert_fails!(log.delete_topic("ordres"), Error::UnknownTopic { .. });
    assert_fails!(log.create_topic("orders", TopicConfig::default()), Error::TopicExists { .. });
    assert_eq!(log.topics().unwrap().len(), 1);
}

#[test]
fn ensuring_compares_only_the_settings_that_it_is_given() {
    let log = TestLog::new();
    log.create("orders", 3);
    assert_eq!(log.ensure_topic("orders", TopicConfig::default()).unwrap().partitions(), 3);
    let other = log.ensure_topic("orders", TopicConfig::default().partitions(1));
    assert_fails!(other, Error::SettingMismatch { setting: "partitions", .. });
}

#[test]
fn threads_that_ensure_a_topic_at_once_get_the_same_one() {
    let log = TestLog::new();
    let append = || log.ensure_topic("orders", TopicConfig::default()).unwrap().append(Record::new("")).unwrap();
    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(append)));
    assert_eq!(values(&log.topic("orders").unwrap()).len(), 8);
}

#[test]
fn names_that_kafka_would_refuse_are_refused() {
    let log = TestLog::new();
    for name in ["", ".", "..", "../up", "/root", "a/b", "a\\b", "a b", "nul\0", "é", &"x".repeat(250)] {
        assert_fails!(log.ensure_topic(name, TopicConfig::default()), Error::InvalidName { .. });
    }
    assert!(log.topics().unwrap().is_empty());
}

#[test]
fn names_that_a_file_system_would_confuse_stay_apart() {
    let mut log = TestLog::new();
    let names = ["orders", "Orders", "ORDERS", "...", "CON", &"x".repeat(249)];
    names.iter().for_each(|name| _ = log.create(name, 1).append(Record::new(name)).unwrap());
    log.reopen();
    names.iter().for_each(|name| assert_eq!(values(&log.topic(name).unwrap()), [*name]));
}

#[test]
fn partitions_can_be_added_but_not_removed() {
    let mut log = TestLog::new();
    let (orders, other_handle) = (log.create("orders", 1), log.topic("orders").unwrap());
    orders.alter(TopicConfig::default().partitions(4)).unwrap();
    other_handle.append(Record::new("new").partition(3)).unwrap();
    let fewer = orders.alter(TopicConfig::default().partitions(2));
    assert_fails!(fewer, Error::InvalidSetting { setting: "partitions", .. });
    log.check_everywhere("orders", |orders| assert_eq!((orders.partitions(), orders.offsets(3).unwrap().end), (4, 1)));
}

#[test]
fn settings_that_cannot_work_are_refused_by_name() {
    let log = TestLog::with(Config::default().max_partitions(4));
    let create = |config| log.create_topic("orders", config);
    assert_fails!(create(TopicConfig::default().partitions(0)), Error::InvalidSetting { setting: "partitions", .. });
    let tiny = TopicConfig::default().segment_bytes(1);
    assert_fails!(create(tiny), Error::InvalidSetting { setting: "segment_bytes", .. });
    let many = TopicConfig::default().partitions(5);
    assert_fails!(create(many.clone()), Error::LimitReached { setting: "max_partitions", limit: 4 });
    assert_fails!(log.create("orders", 4).alter(many), Error::LimitReached { .. });
    log.delete_topic("orders").unwrap();
    assert_eq!(log.create("again", 4).partitions(), 4);
}

#[test]
fn a_deleted_topic_leaves_nothing_to_a_new_one_of_its_name() {
    let mut log = TestLog::new();
    let old = log.create("orders", 1);
    old.append(Record::new("in a segment")).unwrap();
    log.checkpoint().unwrap();
    old.append(Record::new("in the tail")).unwrap();
    let mut reader = old.reader(0, Start::Earliest).unwrap().max_records(1);
    reader.poll(Duration::ZERO).unwrap();

    log.delete_topic("orders").unwrap();
    assert!(files(log.path(), "log").is_empty());
    log.create("orders", 1).append(Record::new("new")).unwrap();
    assert_fails!(old.append(Record::new("stale")), Error::TopicDeleted { .. });
    assert_fails!(old.get(0, 0), Error::TopicDeleted { .. });
    assert_fails!(old.describe(), Error::TopicDeleted { .. });
    assert_fails!(old.alter(TopicConfig::default().partitions(2)), Error::TopicDeleted { .. });
    assert_fails!(reader.poll(Duration::ZERO), Error::TopicDeleted { .. });
    log.check_everywhere("orders", |orders| assert_eq!(values(orders), ["new"]));
}

#[test]
fn deleting_a_topic_wakes_its_readers() {
    let (log, task) = (TestLog::new(), Task::new());
    let mut reader = log.create("orders", 1).reader(0, Start::Latest).unwrap();
    let mut polling = Box::pin(reader.poll_async());
    assert!(task.poll(&mut polling).is_pending());
    log.delete_topic("orders").unwrap();
    assert_fails!(task.resume(&mut polling), Error::TopicDeleted { .. });
}
