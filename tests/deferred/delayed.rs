//! When delayed records arrive, and in what order.

use crate::support::*;
use skidway::{
    Config, ConsumerConfig, Error, Log, Record, Start, TopicConfig,
    sim::{Call, Calls, Simulation},
};
use std::{
    collections::BTreeSet,
    thread,
    time::{Duration, SystemTime},
};

#[test]
fn a_record_arrives_when_it_is_due_and_not_before() {
    let log = SimLog::new();
    let due = log.time_in(HOUR);
    let record = Record::new("remind").key("order-1").header("trace", "abc").null_header("none");
    assert_eq!(log.events.append_at(record.clone(), due).unwrap().due(), due);
    log.wait(HOUR - Duration::from_millis(20));
    assert_eq!((values(&log.events).len(), log.pending()), (0, 1));

    while log.events.offsets(0).unwrap().high_watermark == 0 {
        log.sim.advance(Duration::from_micros(100));
        log.sim.run_until_idle(&log);
    }
    assert!((due..due + Duration::from_millis(2)).contains(&log.time_in(Duration::ZERO)));
    let delivered = log.events.get(0, 0).unwrap().unwrap();
    assert_eq!(Record::from(&delivered), record.timestamp(log.sim.wall_clock()));
    assert_eq!(log.pending(), 0);
}

#[test]
fn any_time_can_be_asked_for() {
    let log = SimLog::new();
    log.events.append_after(Record::new("never"), Duration::MAX).unwrap();
    log.events.append_after(Record::new("soon").timestamp(-5), Duration::ZERO).unwrap();
    log.schedule("long ago", SystemTime::UNIX_EPOCH - YEAR);
    log.wait(100 * YEAR);
    assert_eq!(values(&log.events), ["long ago", "soon"]);
    assert_eq!((log.events.get(0, 1).unwrap().unwrap().timestamp(), log.pending()), (-5, 1));
}

#[test]
fn delivery_follows_the_wall_clock_when_it_jumps() {
    let log = SimLog::new();
    log.schedule("first", log.time_in(10 * SECOND));
    log.wait(Duration::ZERO);
    log.sim.shift_wall_clock(-3_600_000);
    log.wait(20 * SECOND);
    assert!(values(&log.events).is_empty());

    log.sim.shift_wall_clock(24 * 3_600_000);
    log.wait(SECOND);
    assert_eq!(values(&log.events), ["first"]);

    log.sim.shift_wall_clock(-24 * 3_600_000);
    log.schedule("second", log.time_in(10 * SECOND));
    log.wait(9 * SECOND);
    assert_eq!(values(&log.events), ["first"]);
    log.wait(SECOND);
    assert_eq!(values(&log.events), ["first", "second"]);
}

#[test]
fn many_records_arrive_by_due_time_and_then_in_the_order_of_scheduling() {
    let mut log = SimLog::new();
    let dues = log.scattered(8000);
    log.schedule_numbers(dues.iter().copied());
    assert_eq!(log.pending(), 8000);
    log.wait(HOUR);
    for _ in 0..6 {
        log.cut_power();
        log.wait(HOUR / 6);
        let now = log.time_in(Duration::ZERO);
        let expected = in_due_order(&dues, |index| dues[index] <= now);
        assert!(values(&log.events) == expected);
        assert_eq!(log.pending(), 8000 - expected.len() as u64);
    }
    assert_eq!(log.pending(), 0);
    assert!(log.hidden_bytes() < 100_000, "{}", log.hidden_bytes());
}

#[test]
fn equal_times_keep_their_order_across_restarts_even_if_the_clock_goes_back() {
    let mut log = SimLog::new();
    let due = log.time_in(HOUR);
    for value in 0..5 {
        log.schedule(value, due);
        log.sim.shift_wall_clock(-600_000);
        log.cut_power();
    }
    log.wait(2 * HOUR);
    assert_eq!(values(&log.events), ["0", "1", "2", "3", "4"]);
}

#[test]
fn each_record_arrives_once_wherever_a_crash_strikes() {
    let log = SimLog::new();
    let dues = log.scattered(200);
    let ids = log.schedule_numbers(dues.iter().copied());
    (0..200).step_by(7).for_each(|index| assert!(log.cancel_delayed(ids[index]).unwrap()));
    let work = |log: &SimLog| {
        (0..3).for_each(|_| log.wait(HOUR * 2 / 3));
        let _ = log.checkpoint();
    };
    log.crash_at_each_call(work, |log| {
        log.wait(2 * HOUR);
        assert!(values(&log.events) == in_due_order(&dues, |index| index % 7 != 0));
        assert_eq!(log.pending(), 0);
    });
}

#[test]
fn a_batch_schedules_only_if_it_commits() {
    let log = SimLog::new();
    let source = log.create_topic("source", TopicConfig::default()).unwrap();
    source.append(Record::new("input")).unwrap();
    let mut consumer = log.consumer("group", &[&source], ConsumerConfig::default()).unwrap();
    let mut attempt = |expected_end| {
        let mut batch = log.write_batch();
        batch.append_after(&log.events, Record::new("later"), SECOND).unwrap();
        batch.append(&log.events, Record::new("now")).unwrap();
        batch.consume(&consumer.poll(SECOND).unwrap()).unwrap();
        batch.expect_end(&log.events, 0, expected_end);
        assert_eq!(batch.len(), 2);
        batch.commit()
    };
    assert_fails!(attempt(9), Error::Conflict { .. });
    assert_eq!(log.pending(), 0);
    assert_eq!(attempt(0).unwrap().positions.iter().map(|at| at.offset).collect::<Vec<_>>(), [0]);
    log.wait(2 * SECOND);
    assert_eq!(values(&log.events), ["now", "later"]);
    assert_eq!(log.committed("group", &source, 0).unwrap(), Some(1));
}

#[test]
fn a_repeated_sequence_number_schedules_nothing() {
    let log = SimLog::new();
    let producer = log.producer("importer").unwrap();
    for _ in 0..2 {
        let mut batch = producer.write_batch();
        batch.sequence(1).append_after(&log.events, Record::new("once"), SECOND).unwrap();
        batch.commit().unwrap();
    }
    assert_eq!(log.pending(), 1);
}

#[test]
fn what_an_append_would_refuse_is_refused_at_once() {
    let log = SimLog::with(cramped().max_record_bytes(1000).max_write_bytes(4000));
    let (due, events) = (log.time_in(HOUR), &log.events);
    let compacted = log.create_topic("compacted", TopicConfig::default().compact(true)).unwrap();
    assert_fails!(events.append_at(Record::new("x").partition(1), due), Error::UnknownPartition { .. });
    assert_fails!(events.append_at(Record::new([0; 1001]), due), Error::RecordTooLarge { .. });
    assert_fails!(events.append_at(Record::new("x").id("command"), due), Error::NoDedupWindow { .. });
    assert_fails!(compacted.append_at(Record::new("x"), due), Error::KeyRequired { .. });
    log.delete_topic("compacted").unwrap();
    assert_fails!(compacted.append_at(Record::new("x").key("k"), due), Error::TopicDeleted { .. });

    let mut batch = log.write_batch();
    assert_fails!(batch.append_at(&SimLog::new().events, Record::new("x"), due), Error::ForeignTopic { .. });
    assert_fails!(batch.commit(), Error::Spoiled { .. });
    let mut batch = log.write_batch();
    let filled = (0..4).try_for_each(|_| batch.append_at(events, Record::new([0; 1000]), due).map(drop));
    assert_fails!(filled, Error::WriteTooLarge { .. });
    assert_eq!(log.pending(), 0);
}

#[test]
fn a_key_goes_to_the_partition_that_it_has_when_it_is_due() {
    let log = SimLog::new();
    let keys = || (0..20).map(|key| key.to_string());
    keys().for_each(|key| _ = log.events.append_after(Record::new(&key).key(&key), SECOND).unwrap());
    log.events.append_after(Record::new("pinned").key("3").partition(0), SECOND).unwrap();
    log.events.alter(TopicConfig::default().partitions(5)).unwrap();
    log.wait(2 * SECOND);
    for partition in 0..5 {
        let mut expected: Vec<_> = keys().filter(|key| log.events.partition_for(key) == partition).collect();
        expected.extend((partition == 0).then(|| "pinned".to_owned()));
        assert_eq!(values_in(&log.events, partition), expected);
    }
}

#[test]
fn a_record_id_counts_at_delivery_and_one_that_a_transaction_holds_blocks_no_other() {
    let log = SimLog::new();
    log.events.alter(TopicConfig::default().dedup_window(10)).unwrap();
    for (value, id) in [("repeat", "a"), ("waits", "b"), ("passes", "c")] {
        log.events.append_after(Record::new(value).id(id), SECOND).unwrap();
    }
    log.events.append(Record::new("first").id("a")).unwrap();
    let mut transaction = log.begin().unwrap();
    transaction.append(&log.events, Record::new("aborted").id("b")).unwrap();
    (0..3).for_each(|_| log.wait(SECOND));
    assert_eq!(log.pending(), 1);
    transaction.abort().unwrap();
    log.wait(SECOND);
    assert_eq!((values(&log.events), log.pending()), (["first", "passes", "waits"].map(String::from).into(), 0));
}

#[test]
fn a_plain_open_delivers_what_an_earlier_one_scheduled() {
    let directory = tempfile::tempdir().unwrap();
    let log = Log::open(&directory, Config::default()).unwrap();
    let due = SystemTime::now() + Duration::from_millis(150);
    log.create_topic("events", TopicConfig::default()).unwrap().append_at(Record::new("remind"), due).unwrap();
    log.close().unwrap();

    let _writer = Log::open(&directory, Config::default()).unwrap();
    let events = Log::open_read_only(&directory).unwrap().topic("events").unwrap();
    assert_eq!(events.reader(0, Start::Earliest).unwrap().poll(PATIENCE).unwrap().len(), 1);
    assert!(SystemTime::now() >= due);
}

#[test]
fn threads_that_race_delivery_with_cancellation_are_told_the_truth() {
    let log = SimLog::on(Simulation::with_threads(1), cramped());
    let race = |thread: u64| {
        let (log, mut rng) = (&log, fastrand::Rng::with_seed(thread));
        let mut schedule = |index| {
            let (value, due) = (format!("{thread}-{index}"), log.time_in(Duration::from_millis(rng.u64(..30))));
            (log.events.send_at(Record::new(&value), due).unwrap(), value)
        };
        let mut kept = Vec::new();
        for round in 0..10 {
            let sent: Vec<_> = (round * 100..).take(100).map(&mut schedule).collect();
            for (index, (pending, value)) in sent.into_iter().enumerate() {
                let is_cancelled = index % 2 == 0 && log.cancel_delayed(pending.wait().unwrap()).unwrap();
                kept.extend((!is_cancelled).then_some(value));
            }
        }
        kept
    };
    let kept: BTreeSet<_> = thread::scope(|scope| {
        let threads = [0, 1, 2].map(|thread| scope.spawn(move || race(thread)));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let (mut reader, mut count) = (log.events.reader(0, Start::Earliest).unwrap(), 0);
    while count < kept.len() {
        count += Some(reader.poll(PATIENCE).unwrap().len()).filter(|&len| len > 0).expect("a record is missing");
    }
    assert_eq!((log.pending(), values(&log.events).len()), (0, kept.len()));
    assert!(values(&log.events).into_iter().collect::<BTreeSet<_>>() == kept);
}

#[test]
fn a_flood_of_records_whose_ids_a_transaction_holds_waits_without_spinning() {
    let log = SimLog::new();
    log.events.alter(TopicConfig::default().dedup_window(1000)).unwrap();
    let mut transaction = log.begin().unwrap();
    for id in 0..200 {
        log.events.append_after(Record::new(number(id)).id(id.to_string()), SECOND).unwrap();
        transaction.append(&log.events, Record::new("aborted").id(id.to_string())).unwrap();
    }
    log.wait(2 * SECOND);
    let before = log.sim.counters().calls;
    for _ in 0..200 {
        log.sim.advance(Duration::from_millis(1));
        log.sim.run_until_idle(&log);
    }
    let calls = log.sim.counters().calls - before;
    assert!(calls < 100 && log.pending() == 200, "{calls}");
    transaction.abort().unwrap();
    log.wait(SECOND);
    let mut delivered = values(&log.events);
    delivered.sort();
    assert!(delivered.into_iter().eq((0..200).map(number)));
}

#[test]
fn one_that_is_scheduled_while_delivery_catches_up_is_not_overtaken() {
    let log = SimLog::on(Simulation::with_threads(1), cramped());
    log.schedule("second", log.time_in(2 * HOUR));
    log.close().unwrap();
    let is_intake = |path: &&std::path::PathBuf| {
        log.sim.read_file(path).unwrap().windows(6).any(|bytes| bytes == b"second")
            && path.extension() == Some("log".as_ref())
    };
    let intake = log.sim.files(DIRECTORY).unwrap().iter().find(is_intake).unwrap().display().to_string();
    let stall = log.sim.pause(Calls::of(Call::Read).on(intake).first(1));
    let log = SimLog::on(log.sim.clone(), cramped());
    assert!(stall.wait_until_reached(PATIENCE));
    log.schedule("first", log.time_in(HOUR));
    log.sim.advance(3 * HOUR);
    drop(stall);
    let first = log.events.reader(0, Start::Earliest).unwrap().poll(PATIENCE).unwrap();
    assert_eq!(first.iter().next().unwrap().value(), Some(&b"first"[..]));
}
