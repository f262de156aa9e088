//! Keeping each key's last committed record.

use crate::support::*;
use skidway::{
    ConsumerConfig, Error, Isolation, Record, ResetTo, Start, TopicConfig,
    sim::{Call, Calls, Fault},
};
use std::time::Duration;

#[test]
fn each_keys_last_committed_record_stays_at_its_offset_and_nothing_else_does() {
    // The smallest map holds three keys, so it fills in mid-segment, with aborted records on both sides.
    for (seed, map_bytes) in (0..12).zip([128, 600, 1 << 20].into_iter().cycle()) {
        println!("seed {seed}");
        let (mut log, mut rng) = (SimLog::with(small().compaction_bytes(map_bytes)), fastrand::Rng::with_seed(seed));
        let mut topic = log.create(compacted().segment_bytes(rng.u64(200..4000)));
        for _ in 0..3 {
            write_mixture(&log, &topic, &mut rng, 200, 30);
            let (expected, offsets) = (last_of_each_key(&rows(&topic)), range(&topic));
            log.maintain().unwrap();
            assert_eq!(rows_in(&topic, 0, Isolation::ReadUncommitted), expected);
            topic = if rng.bool() { log.reopen() } else { log.cut_power() };
            assert_eq!((rows(&topic), range(&topic)), (expected, offsets));
        }
    }
}

#[test]
fn a_survivor_keeps_its_timestamp_and_headers_and_every_seek_is_right_with_or_without_indexes() {
    let (mut log, mut rng) = (SimLog::new(), fastrand::Rng::with_seed(1));
    let topic = log.create(compacted().segment_bytes(20_000));
    let written: Vec<_> = (0..2000).map(|_| (rng.u32(..400), rng.i64(0..500))).collect();
    let record = |&(key, time): &(u32, i64)| keyed(key, "value").timestamp(time).header("time", time.to_string());
    topic.append_all(written.iter().map(record)).unwrap();
    let kept: Vec<_> = last_of_each_key(&rows(&topic)).into_iter().map(|row| row.0).collect();
    log.maintain().unwrap();

    let check = |topic: skidway::Topic| {
        for (offset, (_, time)) in (0..).zip(&written) {
            let found = topic.get(0, offset).unwrap();
            assert_eq!(found.is_some(), kept.contains(&offset), "offset {offset}");
            if let Some(record) = found {
                assert_eq!(record.timestamp(), *time);
                assert!(record.headers().eq([("time", Some(time.to_string().as_bytes()))]));
            }
            let polled = topic.reader(0, Start::Offset(offset)).unwrap().poll(Duration::ZERO).unwrap();
            assert_eq!(
                polled.iter().next().map(|record| record.offset()),
                kept.iter().copied().find(|&at| at >= offset)
            );
        }
        for time in 0..=500 {
            let expected = kept.iter().copied().find(|&offset| written[offset as usize].1 >= time);
            assert_eq!(topic.reader(0, Start::Timestamp(time)).unwrap().position(), expected.unwrap_or(2000));
        }
    };
    check(topic);
    let indexes = log.files("idx");
    check(log.reopen_after(|sim| indexes.iter().for_each(|index| sim.remove_file(index).unwrap())));
}

#[test]
fn the_background_keeps_a_busy_table_small() {
    let log = SimLog::new();
    let topic = log.create(compacted().segment_bytes(10_000));
    for round in 0..100 {
        topic.append_all((0..100).map(|key| keyed(key, format!("{round:050}")))).unwrap();
        log.wait(2 * MINUTE);
        assert!(log.bytes_in("log") < 40_000 && log.files("new").is_empty(), "round {round}");
    }
    assert!(last_of_each_key(&rows(&topic)).iter().map(|row| row.0).eq(9900..10_000));
}

#[test]
fn compaction_stops_at_the_stable_offset_and_an_aborted_record_supersedes_nothing() {
    let log = SimLog::new();
    let topic = log.create(compacted().segment_bytes(64));
    topic.append_all([keyed("a", 0), keyed("a", 1), keyed("b", 2)]).unwrap();
    let mut transaction = log.begin().unwrap();
    transaction.append(&topic, keyed("a", 3)).unwrap();
    topic.append_all([keyed("b", 4), keyed("b", 5)]).unwrap();
    log.maintain().unwrap();
    assert!(rows_in(&topic, 0, Isolation::ReadUncommitted).iter().map(|row| row.0).eq(1..6));

    transaction.abort().unwrap();
    log.maintain().unwrap();
    assert_eq!(rows_in(&topic, 0, Isolation::ReadUncommitted), [row(1, "a", "1"), row(5, "b", "5")]);
}

#[test]
fn a_leaked_transaction_holds_compaction_back_only_until_it_times_out() {
    let log = SimLog::new();
    let topic = log.create(compacted().compaction_deadline(Duration::from_secs(10)));
    let mut transaction = log.begin().unwrap();
    transaction.append(&topic, keyed("a", "leaked")).unwrap();
    topic.append_all([keyed("a", 1), keyed("a", 2)]).unwrap();
    log.wait(MINUTE / 2);
    assert_eq!(rows_in(&topic, 0, Isolation::ReadUncommitted).len(), 3);
    (0..2).for_each(|_| log.wait(MINUTE));
    assert_eq!(rows_in(&topic, 0, Isolation::ReadUncommitted), [row(2, "a", "2")]);
}

#[test]
fn a_tombstone_lasts_its_grace_period_from_its_first_cleaning_and_then_goes() {
    let mut log = SimLog::new();
    let topic = log.create(compacted().tombstone_grace(HOUR));
    topic.append_all([keyed("a", 0), Record::tombstone("a").timestamp(0)]).unwrap();
    log.wait(10 * HOUR);
    log.maintain().unwrap();
    for round in 0..5 {
        log.wait(11 * MINUTE);
        let topic = if round % 2 == 0 { log.reopen() } else { log.cut_power() };
        topic.append(if round == 4 { Record::tombstone("b") } else { keyed("b", round) }).unwrap();
        log.maintain().unwrap();
        assert_eq!(rows(&topic)[0], (1, "a".into(), None));
    }
    let topic = log.reopen();
    log.wait(6 * MINUTE);
    assert_eq!(rows(&topic), [(6, "b".into(), None)]);
    log.wait(HOUR);
    assert_eq!((rows(&topic), range(&topic)), (vec![], 0..7));
}

#[test]
fn small_segments_are_merged_up_to_the_segment_size() {
    let log = SimLog::new();
    let topic = log.create(compacted().segment_bytes(1000));
    topic.append_all((0..2000).map(|number| keyed(if number % 20 == 0 { number } else { 1 }, number))).unwrap();
    log.checkpoint().unwrap();
    let before = log.files("log").len();
    log.maintain().unwrap();
    let sizes: Vec<_> = log.files("log").iter().map(|path| log.sim.read_file(path).unwrap().len()).collect();
    assert!(before > 25 && sizes.len() <= 4 && sizes.iter().all(|&size| size <= 1000), "{before} became {sizes:?}");
    assert_eq!((log.files("idx").len(), rows(&topic).len()), (sizes.len(), 101));
}

#[test]
fn records_without_a_key_from_before_compaction_was_turned_on_are_kept() {
    let log = SimLog::new();
    let topic = log.create(TopicConfig::default());
    topic.append_all([Record::new("x"), Record::new("y"), keyed("", 2), keyed("", 3)]).unwrap();
    topic.alter(compacted()).unwrap();
    log.maintain().unwrap();
    assert_eq!(rows(&topic), [row(0, "", "x"), row(1, "", "y"), row(3, "", "3")]);
}

#[test]
fn a_compacted_record_still_expires_by_the_age_of_its_append() {
    let log = SimLog::new();
    let topic = log.create(compacted().retention_age(HOUR));
    topic.append(keyed("old", 0)).unwrap();
    log.wait(40 * MINUTE);
    topic.append(keyed("new", 1)).unwrap();
    log.maintain().unwrap();
    log.wait(21 * MINUTE);
    assert_eq!(rows(&topic), [row(1, "new", "1")]);
}

#[test]
fn a_group_in_a_compacted_gap_goes_on_and_has_no_lag_at_the_end() {
    let log = SimLog::new();
    let topic = log.create(compacted().tombstone_grace(Duration::ZERO));
    topic.append_all([keyed("a", 0), keyed("a", 1), keyed("a", 2), keyed("b", 3), Record::tombstone("b")]).unwrap();
    log.reset_group("billing", &topic, None, ResetTo::Offset(1)).unwrap();
    log.maintain().unwrap();
    let mut consumer = log.consumer("billing", &[&topic], ConsumerConfig::default()).unwrap();
    assert!(consumer.poll(Duration::ZERO).unwrap().iter().map(|record| record.offset()).eq([2]));
    assert!(consumer.poll(Duration::ZERO).unwrap().is_empty());
    consumer.commit().unwrap();
    assert_eq!(consumer.position(&topic, 0).unwrap(), 5);
    assert_eq!(log.describe_group("billing").unwrap().partitions[0].lag, 0);
}

#[test]
fn a_bad_batch_is_reported_and_stops_no_other_partition() {
    let log = SimLog::new();
    let topic = log.create(compacted().partitions(3));
    topic.append_all((0..30).map(|number| keyed("a", number).partition(number % 3))).unwrap();
    log.checkpoint().unwrap();
    let path = &log.files("log")[1];
    let intact = log.sim.read_file(path).unwrap();
    let damaged = [&intact[..intact.len() - 1], b"?"].concat();
    log.sim.write_file(path, &damaged).unwrap();

    assert_fails!(log.maintain(), Error::Corrupt { path: reported, .. } if reported == path);
    let [failure] = &log.maintenance_failures().unwrap()[..] else { panic!("one partition failed") };
    assert!(matches!((&*failure.topic, failure.partition, &failure.error), ("events", 1, Error::Corrupt { .. })));
    assert_eq!([0, 2].map(|partition| rows_in(&topic, partition, Isolation::ReadCommitted).len()), [1, 1]);
    assert_eq!(log.sim.read_file(path).unwrap(), damaged);
    log.wait(HOUR);
    assert_eq!(log.maintenance_failures().unwrap().len(), 1);

    log.sim.write_file(path, &intact).unwrap();
    log.wait(HOUR);
    assert!(log.maintenance_failures().unwrap().is_empty());
    assert_eq!(rows_in(&topic, 1, Isolation::ReadCommitted).len(), 1);
}

#[test]
fn a_pass_that_cannot_write_loses_nothing_and_is_tried_again() {
    for (call, fault) in [(Call::Open, Fault::Error), (Call::Write, Fault::DiskFull), (Call::Sync, Fault::Error)] {
        let log = SimLog::new();
        let topic = log.create(compacted());
        topic.append_all((0..100).map(|key| keyed(key, format!("{key:050}")))).unwrap();
        log.maintain().unwrap();
        // Too little for the background to find it worth a pass of its own accord.
        topic.append(keyed(0, "new")).unwrap();
        log.sim.inject(Calls::of(call).on(".2.new"), fault);
        assert_fails!(log.maintain(), Error::Io { .. } | Error::DiskFull { .. });
        assert_eq!((rows(&topic).len(), log.files("new").len()), (101, 0));
        log.wait(2 * MINUTE);
        assert_eq!((rows(&topic).len(), log.maintenance_failures().unwrap().len()), (100, 0));
    }
}

#[test]
fn a_crash_anywhere_in_compaction_changes_no_keys_value_and_leaves_no_stray_file() {
    let log = SimLog::with(small().compaction_bytes(300));
    let topic = log.create(compacted().segment_bytes(900).key_index(true));
    write_mixture(&log, &topic, &mut fastrand::Rng::with_seed(3), 60, 9);
    let (written, offsets) = (rows(&topic), range(&topic));
    let expected = last_of_each_key(&written);
    log.crash_at_each_call(
        |log| log.maintain().and_then(|()| log.close()),
        |log, topic| {
            let recovered = rows(&topic);
            assert!(recovered.iter().all(|row| written.contains(row)));
            assert_eq!((&last_of_each_key(&recovered), &range(&topic)), (&expected, &offsets));
            expected.iter().for_each(|(_, key, value)| assert_eq!(latest(&topic, key), *value));
            log.maintain().unwrap();
            assert_eq!(rows_in(&topic, 0, Isolation::ReadUncommitted), expected);
            let segments = topic.describe().unwrap().partitions[0].segments;
            assert_eq!((log.files("log").len(), log.files("new").len()), (segments, 0));
            assert!(log.files("idx").len() <= segments);
        },
    );
}
