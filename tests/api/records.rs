//! What a record holds, and where it goes.

use crate::support::{DURABILITIES, Stored, TestLog, append_stored, assert_fails, committed, values};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use skidway::{Config, Error, Record, Start, TopicConfig};
use std::time::{SystemTime, UNIX_EPOCH};

#[test]
fn null_and_empty_stay_different() {
    let mut log = TestLog::new();
    let (choices, mut records) = ([None, Some(vec![]), Some(vec![0, 0xff])], Vec::new());
    for key in &choices {
        for value in &choices {
            let repeated = ["", "é", "é"].map(String::from).into_iter().zip(choices.clone()).collect();
            for headers in [Vec::new(), repeated] {
                records.push(Stored { key: key.clone(), value: value.clone(), headers, ..Stored::default() });
            }
        }
    }
    append_stored(&log.create("orders", 1), &mut records);
    log.check_everywhere("orders", |orders| {
        assert_eq!(committed(orders, 0), records);
        for stored in &records {
            assert_eq!(Record::from(&orders.get(0, stored.offset).unwrap().unwrap()), stored.to_record());
        }
    });
}

#[test]
fn any_timestamp_is_kept_and_the_default_is_the_time_of_the_append() {
    let mut log = TestLog::new();
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    let (orders, given, before) = (log.create("orders", 1), [i64::MAX, i64::MIN, -1, 0, 1 << 40], now());
    orders.append(Record::new("")).unwrap();
    let during = before..=now();
    orders.append_all(given.map(|timestamp| Record::new("").timestamp(timestamp))).unwrap();
    log.check_everywhere("orders", |orders| {
        let stamps: Vec<_> = committed(orders, 0).iter().map(|record| record.timestamp).collect();
        assert!(during.contains(&stamps[0]));
        assert_eq!(stamps[1..], given);
    });
}

#[test]
fn records_from_empty_to_16_mib_come_back_whole() {
    let mut noise = vec![0; 16 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let around = |size: usize| [size - 100, size - 1, size, size + 1];
    let sizes = [[0, 1, 63, 64], around(4 << 10), around(64 << 10), [1 << 20, 16 << 20, 5, 3 << 20]].concat();
    for durability in DURABILITIES {
        let mut log = TestLog::with(Config::default().durability(durability));
        let orders = log.create("orders", 1);
        sizes.iter().for_each(|&size| _ = orders.append(Record::new(&noise[..size])).unwrap());
        log.check_everywhere("orders", |orders| {
            let read = committed(orders, 0);
            assert_eq!(read.len(), sizes.len());
            for (record, &size) in read.iter().zip(&sizes) {
                assert!(record.value.as_deref() == Some(&noise[..size]), "{size} bytes, by a reader");
                assert!(orders.get(0, record.offset).unwrap().unwrap().value() == Some(&noise[..size]), "{size} bytes");
            }
        });
    }
}

#[test]
fn an_oversized_record_is_refused_with_all_that_came_with_it() {
    let log = TestLog::with(Config::default().max_record_bytes(10));
    let orders = log.create("orders", 1);
    let fits = Record::new("value").key("key").header("h", "v");
    let over = fits.clone().null_header("x");
    assert_fails!(orders.append(over.clone()), Error::RecordTooLarge { bytes: 11, limit: 10 });
    assert_fails!(orders.append_all([fits.clone(), over]), Error::RecordTooLarge { .. });
    assert_eq!(orders.append(fits).unwrap().offset, 0);
}

#[test]
fn keys_go_to_the_partitions_that_kafka_picks() {
    let answers: Vec<Value> = serde_json::from_str(include_str!("../data/kafka/murmur2.json")).unwrap();
    let log = TestLog::new();
    for count in answers[0]["partitions"].as_object().unwrap().keys() {
        let topic = log.create(count, count.parse().unwrap());
        let key = |answer: &Value| BASE64_STANDARD.decode(answer["key"].as_str().unwrap()).unwrap();
        let positions = topic.append_all(answers.iter().map(|answer| Record::tombstone(key(answer)))).unwrap();
        for (answer, at) in answers.iter().zip(positions) {
            assert_eq!(answer["partitions"][count], at.partition, "{answer}");
            assert_eq!(topic.partition_for(key(answer)), at.partition, "{answer}");
        }
    }
}

#[test]
fn records_without_a_key_take_turns() {
    let log = TestLog::new();
    let orders = log.create("orders", 3);
    (0..6).for_each(|_| _ = orders.append(Record::new("")).unwrap());
    orders.append_all((0..6).map(|_| Record::new(""))).unwrap();
    assert_eq!([0, 1, 2].map(|partition| orders.offsets(partition).unwrap().end), [4; 3]);
}

#[test]
fn an_explicit_partition_beats_the_partitioner_which_beats_the_key() {
    let log = TestLog::new();
    let by_length = log.create("orders", 4).with_partitioner(|key, _, _| key.map_or(0, <[u8]>::len) as u32);
    assert_eq!(by_length.append(Record::tombstone("abc")).unwrap().partition, 3);
    assert_eq!(by_length.append(Record::tombstone("abc").partition(1)).unwrap().partition, 1);
    assert_eq!(by_length.partition_for("ab"), 2);
    assert_fails!(by_length.append(Record::tombstone("abcd")), Error::UnknownPartition { partition: 4, .. });
}

#[test]
fn an_unknown_partition_is_refused_everywhere() {
    let log = TestLog::new();
    // The window gives the topic a hidden partition, which no number may reach.
    let orders = log.create_with("orders", TopicConfig::default().dedup_window(1));
    for partition in [1, u32::MAX] {
        let records = [Record::new("good"), Record::new("bad").partition(partition)];
        assert_fails!(orders.append_all(records), Error::UnknownPartition { partitions: 1, .. });
        assert_fails!(orders.reader(partition, Start::Earliest), Error::UnknownPartition { .. });
        assert_fails!(orders.get(partition, 0), Error::UnknownPartition { .. });
        assert_fails!(orders.offsets(partition), Error::UnknownPartition { .. });
    }
    assert!(values(&orders).is_empty());
}
