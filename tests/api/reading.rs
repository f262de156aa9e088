//! Where readers start, how much they get, and what wakes them.

use crate::support::{
    DURABILITIES, ISOLATIONS, PATIENCE, Stored, Task, TestLog, append_stored, assert_fails, drain, texts,
};
use skidway::{Config, Error, Record, Start, TopicConfig};
use std::{thread, time::Duration};

#[test]
fn latest_is_fixed_when_the_reader_is_made() {
    let log = TestLog::new();
    let orders = log.create("orders", 1);
    orders.append(Record::new("before")).unwrap();
    let mut readers = [Start::Latest, Start::Offset(1)].map(|start| orders.reader(0, start).unwrap());
    orders.append(Record::new("after")).unwrap();
    readers.iter_mut().for_each(|reader| assert_eq!(texts(drain(reader)), ["after"]));
}

#[test]
fn seeking_forgets_what_was_read_ahead_and_a_failed_seek_does_not_move() {
    let log = TestLog::new();
    let orders = log.create("orders", 1);
    orders.append_all(["a", "b", "c"].map(Record::new)).unwrap();
    let mut reader = orders.reader(0, Start::Earliest).unwrap().max_records(1);
    reader.poll(Duration::ZERO).unwrap();
    assert_fails!(reader.seek(Start::Offset(4)), Error::OffsetOutOfRange { wanted: 4, earliest: 0, end: 3, .. });
    assert_eq!(reader.position(), 1);
    reader.seek(Start::Offset(2)).unwrap();
    assert_eq!(texts(drain(&mut reader)), ["c"]);
    reader.seek(Start::Earliest).unwrap();
    assert_eq!(texts(drain(&mut reader)), ["a", "b", "c"]);
    assert_fails!(orders.reader(0, Start::Offset(u64::MAX)), Error::OffsetOutOfRange { .. });
    assert_eq!([3, 4, u64::MAX].map(|offset| orders.get(0, offset).unwrap()), [None, None, None]);
}

#[test]
fn polls_keep_within_their_bounds_and_skip_nothing() {
    let (mut log, mut rng) = (TestLog::new(), fastrand::Rng::with_seed(2));
    let mut records: Vec<_> = (0..600).map(|_| Stored::random(&mut rng, 2000)).collect();
    append_stored(&log.create_with("orders", TopicConfig::default().segment_bytes(200 << 10)), &mut records);
    log.check_everywhere("orders", |orders| {
        for (max_records, max_bytes) in [(0, 0), (1, usize::MAX), (7, 5000), (usize::MAX, 1500), (500, 100 << 10)] {
            let reader = orders.reader(0, Start::Earliest).unwrap();
            let (mut reader, mut polls) = (reader.max_records(max_records).max_bytes(max_bytes), Vec::new());
            while reader.position() < 600 {
                let polled = reader.poll(Duration::ZERO).unwrap();
                let bytes: usize = polled.iter().map(|record| record.value().map_or(0, <[u8]>::len)).sum();
                assert!(polled.len() == 1 || (2..=max_records).contains(&polled.len()) && bytes <= max_bytes);
                polls.push(polled);
            }
            // Compared last, so that a later poll that overwrote an earlier one's bytes would show.
            assert!(polls.iter().flatten().map(Stored::from).eq(records.iter().cloned()));
        }
    });
}

#[test]
fn a_poll_with_nothing_to_read_gives_nothing() {
    let log = TestLog::new();
    let orders = log.create("orders", 2);
    orders.append(Record::new("elsewhere").partition(1)).unwrap();
    assert!(orders.reader(0, Start::Earliest).unwrap().poll(Duration::from_millis(10)).unwrap().is_empty());
}

#[test]
fn each_append_wakes_a_blocked_poll() {
    for durability in DURABILITIES {
        let log = TestLog::with(Config::default().durability(durability));
        let rally = log.create("rally", 2);
        let play = |side: u32| {
            let mut reader = rally.reader(side, Start::Earliest).unwrap();
            for _ in 0..100 {
                rally.append(Record::new("").partition(1 - side)).unwrap();
                let before = reader.position();
                reader = reader.max_records(1);
                assert_eq!(reader.poll(PATIENCE).unwrap().iter().next().unwrap().offset(), before);
            }
        };
        thread::scope(|scope| (0..2).for_each(|side| _ = scope.spawn(move || play(side))));
    }
}

#[test]
fn an_async_poll_is_woken_by_the_append_and_dropping_it_loses_nothing() {
    for durability in DURABILITIES {
        let (log, task) = (TestLog::with(Config::default().durability(durability)), Task::new());
        let orders = log.create("orders", 1);
        let mut reader = orders.reader(0, Start::Earliest).unwrap();
        assert!(Task::new().poll(&mut Box::pin(reader.poll_async())).is_pending());
        let mut polling = Box::pin(reader.poll_async());
        assert!(task.poll(&mut polling).is_pending());
        orders.send(Record::new("first")).unwrap();
        assert_eq!(task.resume(&mut polling).unwrap().len(), 1);
        drop(polling);

        let mut abandoned = Box::pin(reader.poll_async());
        assert!(task.poll(&mut abandoned).is_pending());
        orders.append(Record::new("second")).unwrap();
        drop(abandoned);
        assert_eq!(texts(drain(&mut reader)), ["second"]);
    }
}

#[test]
fn closing_wakes_every_reader() {
    let (log, task) = (TestLog::new(), Task::new());
    let orders = log.create("orders", 1);
    let [mut blocking, mut awaiting] = [(); 2].map(|()| orders.reader(0, Start::Latest).unwrap());
    let blocked = thread::spawn(move || blocking.poll(Duration::MAX));
    let mut polling = Box::pin(awaiting.poll_async());
    assert!(task.poll(&mut polling).is_pending());
    log.close().unwrap();
    assert_fails!(task.resume(&mut polling), Error::Closed);
    assert_fails!(blocked.join().unwrap(), Error::Closed);
}

#[test]
fn a_time_seek_gives_what_a_linear_scan_would() {
    let (mut log, mut rng) = (TestLog::new(), fastrand::Rng::with_seed(3));
    let orders = log.create_with("orders", TopicConfig::default().segment_bytes(150 << 10));
    let mut records: Vec<_> = (0..4000).map(|_| Stored::random(&mut rng, 300)).collect();
    // They rise on the whole, so that the answers are spread over all segments.
    records.iter_mut().zip(0..).for_each(|(record, drift)| record.timestamp += drift);
    let (earlier, later) = records.split_at_mut(3000);
    for some in earlier.chunks_mut(700) {
        append_stored(&orders, some);
        log.checkpoint().unwrap();
    }
    append_stored(&orders, later);
    log.check_everywhere("orders", |orders| {
        for target in (-1..5100).step_by(13).chain([i64::MIN, i64::MAX]) {
            let expected = records.iter().find(|record| record.timestamp >= target).map_or(4000, |found| found.offset);
            for isolation in ISOLATIONS {
                let reader = orders.reader(0, Start::Timestamp(target)).unwrap().isolation(isolation);
                assert_eq!(reader.position(), expected, "at time {target}");
            }
        }
    });
}
