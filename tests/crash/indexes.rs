//! Indexes are caches: whatever happens to their files, the answers stay the same.

use crate::support::*;
use skidway::{Start, Topic, TopicConfig, sim::Simulation};

const RECORDS: u64 = 300;

/// Out of order, and often equal.
fn timestamp(offset: u64) -> i64 {
    (offset / 3 + offset * 7 % 23) as i64
}

/// Of each six offsets, the last two are an aborted record and its marker.
fn is_committed(offset: u64) -> bool {
    offset % 6 < 4
}

fn closed_log() -> Simulation {
    let sim = Simulation::new(1);
    let (log, orders) = open(&sim);

    orders.alter(TopicConfig::default().segment_bytes(20_000)).unwrap();
    let numbered = |offset| record(format!("{offset:0300}")).timestamp(timestamp(offset));
    for first in (0..RECORDS).step_by(6) {
        orders.append_all((first..first + 4).map(numbered)).unwrap();
        log.begin().unwrap().append(&orders, numbered(first + 4)).unwrap();
    }
    log.close().unwrap();
    sim
}

fn open_orders(sim: &Simulation) -> Topic {
    try_open(sim).unwrap().topic("orders").unwrap()
}

fn assert_seeks_equal_a_scan(orders: &Topic) {
    for offset in 0..RECORDS {
        let found = orders.get(0, offset).unwrap().map(|record| record.timestamp());
        assert_eq!(found, is_committed(offset).then(|| timestamp(offset)), "offset {offset}");
    }
    for time in -1..130 {
        let first = (0..RECORDS).find(|&offset| is_committed(offset) && timestamp(offset) >= time);
        let found = orders.reader(0, Start::Timestamp(time)).unwrap().position();
        assert_eq!(found, first.unwrap_or(RECORDS), "time {time}");
    }
}

#[test]
fn with_unordered_and_equal_timestamps_each_seek_equals_a_scan() {
    assert_seeks_equal_a_scan(&open_orders(&closed_log()));
}

#[test]
fn padded_shortened_flipped_swapped_or_deleted_indexes_give_the_same_answers() {
    let written = closed_log();
    let indexes = files_with(&written, "idx");
    assert!(indexes.len() > 2);
    type Damage = fn(&[u8], &[u8]) -> Option<Vec<u8>>;
    let damages: [Damage; 7] = [
        |own, _| Some([own, &[0; 1000]].concat()),
        |own, _| Some(own[..own.len() / 2].to_vec()),
        |own, _| Some(vec![0; own.len()]),
        |own, _| Some([own, own].concat()),
        |own, _| Some((0..).zip(own).map(|(at, byte)| byte ^ u8::from(at == own.len() / 2)).collect()),
        |_, another| Some(another.to_vec()),
        |_, _| None,
    ];
    for damage in damages {
        let sim = written.fork(1);
        for (index, another) in indexes.iter().zip(indexes.iter().cycle().skip(1)) {
            match damage(&written.read_file(index).unwrap(), &written.read_file(another).unwrap()) {
                Some(bytes) => sim.write_file(index, &bytes).unwrap(),
                None => sim.remove_file(index).unwrap(),
            }
        }
        // The second open meets the indexes that the first rebuilt.
        for _ in 0..2 {
            assert_seeks_equal_a_scan(&open_orders(&sim));
        }
    }
}
