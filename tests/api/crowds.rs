//! Many threads at full speed on one partition.

use crate::support::{PATIENCE, TestLog, committed};
use skidway::{Config, Durability, Record, Start};
use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

#[test]
fn readers_that_follow_a_fast_buffered_writer_get_every_record_and_the_last() {
    const RECORDS: u64 = 200_000;
    let log = TestLog::with(Config::default().durability(Durability::Buffered));
    let orders = log.create("orders", 1);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let (mut reader, mut next) = (orders.reader(0, Start::Earliest).unwrap(), 0);
                while next < RECORDS {
                    let records = reader.poll(PATIENCE).unwrap();
                    assert!(!records.is_empty(), "the reader was not woken at {next}");
                    for record in &records {
                        assert_eq!(record.value(), Some(&next.to_be_bytes()[..]));
                        next += 1;
                    }
                }
            });
        }
        (0..RECORDS).for_each(|number| _ = orders.append(Record::new(number.to_be_bytes())).unwrap());
    });
}

#[test]
fn a_stream_of_small_writes_does_not_starve_the_largest() {
    let log = TestLog::with(Config::default().buffer_bytes(64 << 10).journal_bytes(256 << 10).max_wait(PATIENCE));
    let (small, large, is_done) = (log.create("small", 1), log.create("large", 1), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    small.send(Record::new([0; 500])).unwrap();
                }
            });
        }
        let written = (0..20).try_for_each(|_| large.append(Record::new(vec![1; 31 << 10])).map(drop));
        is_done.store(true, Relaxed);
        written.unwrap();
    });
    assert_eq!(committed(&large, 0).len(), 20);
}
