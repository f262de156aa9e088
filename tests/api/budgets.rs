//! Writing more than the buffers and the journal hold.

use crate::support::{DURABILITIES, PATIENCE, TestLog, assert_fails, committed, read};
use skidway::{Config, Error, Isolation, Log, Record, Start, TopicConfig};
use std::{fs, thread, time::Duration};

const BUFFER_BYTES: usize = 64 << 10;
const JOURNAL_BYTES: usize = 256 << 10;

fn smallest() -> Config {
    Config::default().buffer_bytes(BUFFER_BYTES).journal_bytes(JOURNAL_BYTES).max_wait(PATIENCE)
}

#[test]
fn a_write_that_could_never_fit_names_the_setting() {
    for (config, name) in [
        (Config::default().buffer_bytes(BUFFER_BYTES), "buffer_bytes"),
        (Config::default().journal_bytes(JOURNAL_BYTES), "journal_bytes"),
    ] {
        let log = TestLog::with(config);
        let refused = log.create("orders", 1).append(Record::new(vec![0; 200 << 10]));
        assert_fails!(refused, Error::WriteTooLarge { setting, .. } if *setting == name);
    }
}

#[test]
fn the_largest_write_that_is_allowed_finds_room() {
    for durability in DURABILITIES {
        for (config, limit) in [(smallest(), BUFFER_BYTES / 2), (smallest().buffer_bytes(1 << 20), JOURNAL_BYTES / 2)] {
            let log = TestLog::with(config.durability(durability).max_wait(Duration::from_secs(10)));
            let orders = log.create("orders", 1);
            for size in [limit - 64, 10, limit / 3].repeat(6) {
                orders.send(Record::new(vec![7; size])).unwrap();
            }
            log.sync().unwrap();
            assert_eq!(committed(&orders, 0).len(), 18);
        }
    }
}

#[test]
fn each_open_can_choose_other_limits() {
    let (roomy, cramped) = ((Config::default(), 5 << 20), (smallest().buffer_bytes(1 << 20), JOURNAL_BYTES / 2 - 64));
    for opens in [[&roomy, &cramped], [&cramped, &roomy]] {
        let (directory, mut written) = (tempfile::tempdir().unwrap(), Vec::new());
        for (durability, (config, largest)) in
            DURABILITIES.into_iter().flat_map(|level| opens.map(|open| (level, open)))
        {
            let log =
                Log::open(&directory, config.clone().durability(durability).max_wait(Duration::from_secs(10))).unwrap();
            let orders = log.ensure_topic("orders", TopicConfig::default()).unwrap();
            for size in [*largest, 10].repeat((2 << 20) / largest + 1) {
                orders.append(Record::new(vec![7; size])).unwrap();
                written.push(size);
            }
            assert!(committed(&orders, 0).into_iter().map(|record| record.value.unwrap().len()).eq(written.clone()));
        }
    }
}

#[test]
fn senders_wait_for_room_and_lose_nothing() {
    for durability in DURABILITIES {
        let log = TestLog::with(smallest().durability(durability));
        let orders = log.create("orders", 4);
        let value = |partition: u32, n: usize| vec![n as u8; 10 + partition as usize * 2000];
        thread::scope(|scope| {
            for partition in 0..4 {
                let orders = &orders;
                let send = move |n| _ = orders.send(Record::new(value(partition, n)).partition(partition)).unwrap();
                scope.spawn(move || (0..100).for_each(send));
            }
        });
        log.sync().unwrap();
        for partition in 0..4 {
            let read = committed(&orders, partition).into_iter().map(|record| record.value.unwrap());
            assert!(read.eq((0..100).map(|n| value(partition, n))));
        }
    }
}

#[test]
fn a_write_that_will_not_wait_is_refused_without_a_trace_and_succeeds_later() {
    for has_patience in [true, false] {
        let log = TestLog::with(smallest().max_wait(if has_patience { PATIENCE } else { Duration::ZERO }));
        let orders = log.create("orders", 1);
        let send = || {
            let record = Record::new(vec![0; 20 << 10]);
            if has_patience { orders.try_send(record) } else { orders.send(record) }
        };
        let mut outcomes = (0..10_000).map(|accepted| (accepted, send()));
        let (accepted, refused) = outcomes.find(|(_, sent)| sent.is_err()).expect("memory outruns the disk");
        assert_fails!(refused, Error::NoRoom { setting: "buffer_bytes" | "journal_bytes", .. });

        let retry = |_| send().inspect_err(|_| thread::sleep(Duration::from_millis(5))).ok();
        let pending = (0..10_000).find_map(retry).expect("room is made without anyone waiting for it");
        assert_eq!(pending.wait().unwrap().offset, accepted);
    }
}

#[test]
fn a_transaction_can_be_far_larger_than_the_buffers_and_the_journal() {
    const RECORDS: usize = 4 * JOURNAL_BYTES / 1000;
    let mut log = TestLog::with(smallest());
    let orders = log.create_with("orders", TopicConfig::default().segment_bytes(100 << 10));
    let (mut kept, mut dropped) = (log.begin().unwrap(), log.begin().unwrap());
    for _ in 0..RECORDS {
        kept.append(&orders, Record::new([1; 1000])).unwrap();
        dropped.append(&orders, Record::new([2; 1000])).unwrap();
    }
    assert!(fs::metadata(log.path().join("journal/frames")).unwrap().len() < 2 * JOURNAL_BYTES as u64);
    kept.commit().unwrap();
    assert_eq!(committed(&orders, 0).len(), 1, "the other transaction holds back all but the first record");
    dropped.abort().unwrap();
    log.check_everywhere("orders", |orders| {
        let firsts: Vec<_> = committed(orders, 0).into_iter().map(|record| record.value.unwrap()[0]).collect();
        assert_eq!(firsts, [1; RECORDS]);
        assert_eq!(read(orders, 0, Start::Earliest, Isolation::ReadUncommitted).len(), 2 * RECORDS);
    });
}
