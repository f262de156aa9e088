//! Writers, readers and the background at once on real threads, until the power goes.

use crate::support::*;
use skidway::{
    Durability, Isolation, Log, Result, Start, Topic,
    sim::{Calls, Fault, Simulation},
};
use std::{thread, time::Duration};

const WRITERS: usize = 4;

/// Writes the same value to both partitions, in a transaction or a batch by turns.
fn write_pair(log: &Log, orders: &Topic, writer: usize, number: usize) -> Result<()> {
    let pair = [0, 1].map(|partition| record(format!("{writer} {number:0500}")).partition(partition));
    if number.is_multiple_of(2) {
        return orders.append_all(pair).map(drop);
    }
    let mut transaction = log.begin()?;
    transaction.append_all(orders, pair)?;
    transaction.commit().map(drop)
}

/// Gives the committed values of partition 0 that were read before the crash.
fn follow(sim: &Simulation, orders: &Topic) -> Vec<String> {
    let (mut reader, mut read) = (orders.reader(0, Start::Earliest).unwrap(), Vec::new());
    loop {
        let polled = reader.poll(Duration::from_millis(10));
        if sim.counters().crashes > 0 {
            return read;
        }
        read.extend(polled.unwrap().iter().map(|record| String::from_utf8_lossy(record.value().unwrap()).into_owned()));
    }
}

fn crash_while_busy(seed: u64, durability: Durability, crash: Fault) {
    let sim = Simulation::with_threads(seed);
    let (log, orders) = open_as(&sim, durability);
    sim.inject(Calls::any().after(100 + seed * 97), crash);
    let write_until_the_crash = |writer| {
        (0..).find(|&number| {
            let written = write_pair(&log, &orders, writer, number);
            let has_crashed = sim.counters().crashes > 0;
            assert!(has_crashed || written.is_ok(), "{written:?}");
            has_crashed
        })
    };
    let (acknowledged, read) = thread::scope(|scope| {
        let writers: [_; WRITERS] = std::array::from_fn(|writer| scope.spawn(move || write_until_the_crash(writer)));
        let read = follow(&sim, &orders);
        (writers.map(|writer| writer.join().unwrap().unwrap()), read)
    });

    let orders = open(&sim).1;
    let kept = values(&orders);
    assert!(kept == values_in(&orders, 1, Isolation::ReadCommitted), "seed {seed}: a write is in one partition only");
    assert!(kept.starts_with(&read), "seed {seed}: something that was read is gone");
    for (writer, acknowledged) in acknowledged.into_iter().enumerate() {
        let own = kept.iter().filter_map(|value| value.strip_prefix(&format!("{writer} ")));
        let numbers: Vec<usize> = own.map(|number| number.parse().unwrap()).collect();
        let is_prefix = numbers.iter().copied().eq(0..numbers.len());
        assert!(is_prefix && numbers.len() >= acknowledged, "seed {seed}: of {acknowledged}, {numbers:?} are left");
    }
}

#[test]
fn a_power_cut_under_concurrent_synced_writers_loses_nothing_acknowledged_or_read() {
    (0..40).for_each(|seed| crash_while_busy(seed, Durability::Synced, Fault::PowerCut));
}

#[test]
fn a_kill_under_concurrent_buffered_writers_loses_nothing_acknowledged_or_read() {
    (0..40).for_each(|seed| crash_while_busy(seed, Durability::Buffered, Fault::Kill));
}
