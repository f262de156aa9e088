//! Lookup by key.

use crate::support::*;
use skidway::{Durability, Error, Log, Position, Record, Result, Topic, TopicConfig};
use std::{collections::BTreeMap, time::Duration};

fn indexed() -> TopicConfig {
    TopicConfig::default().key_index(true)
}

fn append_if_latest(log: &Log, topic: &Topic, key: &str, expected: Option<Position>) -> Result<Position> {
    let mut batch = log.write_batch();
    batch.expect_latest(topic, key, expected).append(topic, keyed(key, "conditional"))?;
    batch.commit()?;
    Ok(topic.latest(key)?.unwrap().position())
}

/// Asserts that lookups of the keys up to `keys` agree with a scan of the one partition.
#[track_caller]
fn assert_lookups_match_scan(topic: &Topic, keys: u32) {
    let mut scanned = BTreeMap::<_, Vec<_>>::new();
    rows(topic).into_iter().for_each(|(offset, key, _)| scanned.entry(key).or_default().push(offset));
    for key in (0..=keys).map(|key| key.to_string()) {
        let expected = scanned.remove(&key).unwrap_or_default();
        assert_eq!(topic.latest(&key).unwrap().map(|record| record.offset()), expected.last().copied(), "key {key}");
        let found: Vec<_> = topic.history(&key).unwrap().map(|record| record.unwrap().offset()).collect();
        assert_eq!(found, expected, "key {key}");
    }
}

#[test]
fn lookups_agree_with_a_scan_through_transactions_deletions_compaction_and_restarts() {
    for (seed, index_bytes) in (0..6).zip([1 << 10, 20 << 10, 32 << 20].into_iter().cycle()) {
        println!("seed {seed}");
        let (mut log, mut rng) = (SimLog::with(small().key_index_bytes(index_bytes)), fastrand::Rng::with_seed(seed));
        let mut topic = log.create(indexed().segment_bytes(8000));
        for _ in 0..12 {
            write_mixture(&log, &topic, &mut rng, 300, 60);
            match rng.u8(..6) {
                0 => topic = log.reopen(),
                1 => topic = log.cut_power(),
                2 => topic.delete_before(0, rng.u64(range(&topic))).unwrap(),
                3 => topic.alter(compacted()).and_then(|()| log.maintain()).unwrap(),
                _ => log.wait(2 * MINUTE),
            }
            assert_lookups_match_scan(&topic, 60);
        }
    }
}

#[test]
fn a_long_history_among_many_keys_comes_back_whole_and_in_order() {
    let log = SimLog::with(small().key_index_bytes(64 << 10));
    let topic = log.create(indexed());
    for first in (0..20_000).step_by(2000) {
        topic.append_all((first..first + 2000).map(|at| keyed(if at % 3 == 0 { 0 } else { at % 3001 }, at))).unwrap();
        log.wait(Duration::ZERO);
    }
    assert!((1..6).contains(&log.files("keys").len()));
    assert_lookups_match_scan(&topic, 3001);
}

#[test]
fn a_lookup_sees_only_what_a_committed_reader_would() {
    let log = SimLog::new();
    let topic = log.create(indexed());
    topic.append(keyed("a", "first")).unwrap();
    let pending = topic.send(keyed("a", "sent")).unwrap();
    assert_eq!(latest(&topic, "a").unwrap(), "first");
    pending.wait().unwrap();

    let mut transaction = log.begin().unwrap();
    transaction.append(&topic, keyed("a", "committed")).unwrap();
    log.sync().unwrap();
    assert_eq!(latest(&topic, "a").unwrap(), "sent");
    transaction.commit().unwrap();
    topic.append_all([Record::tombstone("a"), Record::new("no key")]).unwrap();
    assert_eq!(history(&topic, "a"), ["first", "sent", "committed", "tombstone"]);
    assert!(topic.latest("a").unwrap().unwrap().value().is_none() && topic.latest("").unwrap().is_none());
}

#[test]
fn a_condition_on_a_key_conflicts_only_with_that_key() {
    let log = SimLog::new();
    let topic = log.create(indexed());
    let first = append_if_latest(&log, &topic, "a", None).unwrap();
    assert_fails!(append_if_latest(&log, &topic, "a", None), Error::KeyConflict { actual, .. } if *actual == Some(first));
    topic.append(keyed("b", "other")).unwrap();
    let second = append_if_latest(&log, &topic, "a", Some(first)).unwrap();

    topic.send(keyed("a", "not yet durable")).unwrap();
    assert_fails!(append_if_latest(&log, &topic, "a", Some(second)), Error::KeyConflict { .. });
    assert_eq!(range(&topic), 0..4);
}

#[test]
fn a_condition_conflicts_with_an_open_transaction_until_it_aborts() {
    let log = SimLog::new();
    let topic = log.create(indexed());
    let mut transaction = log.begin().unwrap();
    transaction.append(&topic, keyed("a", "maybe")).unwrap();
    assert_fails!(append_if_latest(&log, &topic, "a", None), Error::KeyConflict { .. });
    transaction.abort().unwrap();
    assert_eq!(append_if_latest(&log, &topic, "a", None).unwrap().offset, 2);
}

#[test]
fn lookups_and_conditions_follow_a_key_as_partitions_are_added() {
    let mut log = SimLog::new();
    let mut topic = log.create(indexed());
    let mut expected = vec![Vec::new(); 40];
    for partitions in [1, 2, 3, 4, 7] {
        topic.alter(TopicConfig::default().partitions(partitions)).unwrap();
        for (key, values) in
            expected.iter_mut().enumerate().filter(|(key, _)| !(*key as u32 + partitions).is_multiple_of(3))
        {
            let seen = topic.latest(key.to_string()).unwrap().map(|record| record.position());
            append_if_latest(&log, &topic, &key.to_string(), seen).unwrap();
            topic.append(keyed(key, partitions)).unwrap();
            values.extend(["conditional".to_owned(), partitions.to_string()]);
        }
        topic = if partitions % 2 == 0 { log.reopen() } else { log.cut_power() };
        for (key, values) in expected.iter().enumerate() {
            assert_eq!((&history(&topic, key), latest(&topic, key)), (values, values.last().cloned()));
        }
    }
}

#[test]
fn a_deleted_key_does_not_come_back_from_the_partition_that_it_has_left() {
    let log = SimLog::new();
    let topic = log.create(indexed().compact(true).tombstone_grace(MINUTE));
    topic.append_all((0..20).map(|key| keyed(key, "old"))).unwrap();
    topic.alter(TopicConfig::default().partitions(4)).unwrap();
    topic.append_all((0..20).map(|key| Record::tombstone(key.to_string()))).unwrap();
    log.maintain().unwrap();
    log.wait(HOUR);
    (0..20).for_each(|key| assert_eq!(latest(&topic, key), None));
}

#[test]
fn a_write_that_would_hide_a_key_is_refused() {
    let log = SimLog::new();
    let topic = log.create(indexed().partitions(2));
    let elsewhere = 1 - topic.partition_for("a");
    assert_fails!(topic.append(keyed("a", 0).partition(elsewhere)), Error::WrongPartition { .. });
    let mut batch = log.write_batch();
    batch.append(&topic, keyed("a", 0)).unwrap();
    topic.alter(TopicConfig::default().partitions(5)).unwrap();
    assert_fails!(batch.commit(), Error::KeysMoved { .. });
}

#[test]
fn the_index_can_be_turned_off_and_on_where_keys_are_known_to_be_in_place() {
    let mut log = SimLog::new();
    log.create(indexed()).append_all((0..1000).map(|key| keyed(key, key))).unwrap();
    log.wait(Duration::ZERO);
    let topic = log.reopen();
    assert_eq!(log.files("keys").len(), 1);
    topic.alter(indexed().key_index(false)).unwrap();
    assert!(log.files("keys").is_empty());
    assert_fails!(topic.latest("1"), Error::NoKeyIndex { .. });
    topic.alter(indexed()).unwrap();
    assert_lookups_match_scan(&topic, 1000);

    let spread = log.create_topic("spread", TopicConfig::default().partitions(2)).unwrap();
    spread.append(keyed("a", 0)).unwrap();
    assert_fails!(spread.alter(indexed()), Error::InvalidSetting { setting: "key_index", .. });
}

#[test]
fn a_damaged_or_missing_index_is_rebuilt() {
    let mut log = SimLog::new();
    let topic = log.create(indexed());
    topic.append_all((0..1000).map(|number| keyed(number % 300, number))).unwrap();
    assert_lookups_match_scan(&topic, 300);
    log.reopen();
    let damages: [fn(&mut Vec<u8>); 5] = [
        |bytes| bytes[5000] ^= 1,
        |bytes| bytes[..4096].fill(0),
        |bytes| bytes.truncate(9000),
        |bytes| bytes.extend([0; 512]),
        Vec::clear,
    ];
    for damage in damages {
        let path = log.files("keys").remove(0);
        let mut bytes = log.sim.read_file(&path).unwrap();
        damage(&mut bytes);
        assert_lookups_match_scan(&log.reopen_after(|sim| sim.write_file(&path, &bytes).unwrap()), 300);
        log.reopen();
    }
    let path = log.files("keys").remove(0);
    assert_lookups_match_scan(&log.reopen_after(|sim| sim.remove_file(&path).unwrap()), 300);
}

#[test]
fn many_partitions_share_a_budget_that_holds_the_index_of_none() {
    let log = SimLog::with(small().key_index_bytes(1 << 10).max_open_files(16));
    let topic = log.create(indexed().partitions(20));
    (0..3).for_each(|round| drop(topic.append_all((0..1000).map(|key| keyed(key, round))).unwrap()));
    log.checkpoint().unwrap();
    (0..1000).for_each(|key| assert_eq!(history(&topic, key), ["0", "1", "2"]));
    let (files, descriptors) = (log.files("keys").len(), log.sim.counters().peak_open_files);
    assert!(files >= 20 && descriptors <= 16, "{files} files, {descriptors} descriptors");
}

#[test]
fn the_index_forgets_what_a_power_cut_takes_back() {
    let mut log = SimLog::with(small().durability(Durability::Buffered).key_index_bytes(20 << 10));
    let topic = log.create(indexed());
    let append = |topic: &Topic, keys: std::ops::Range<u32>| topic.append_all(keys.map(|key| keyed(key, key))).unwrap();
    append(&topic, 0..300);
    assert_lookups_match_scan(&topic, 0);
    append(&topic, 300..600);
    log.checkpoint().unwrap();
    // The index is written after a deletion, and then after appends, that are never synced.
    topic.delete_before(0, 100).unwrap();
    assert_lookups_match_scan(&topic, 0);
    let files: Vec<_> = log.files("keys").into_iter().map(|path| (log.sim.read_file(&path).unwrap(), path)).collect();
    log.sim.cut_power_keeping(|| false);
    files.iter().for_each(|(bytes, path)| log.sim.write_file(path, bytes).unwrap());
    let topic = log.cut_power();
    assert_eq!((files.len(), range(&topic)), (1, 0..600));
    assert_lookups_match_scan(&topic, 600);

    append(&topic, 600..1200);
    assert_lookups_match_scan(&topic, 0);
    let files: Vec<_> = log.files("keys").into_iter().map(|path| (log.sim.read_file(&path).unwrap(), path)).collect();
    log.sim.cut_power_keeping(|| false);
    files.iter().for_each(|(bytes, path)| log.sim.write_file(path, bytes).unwrap());
    let topic = log.cut_power();
    append(&topic, 0..700);
    assert_lookups_match_scan(&topic, 1200);
}

#[test]
fn the_index_of_deleted_records_leaves_the_disk_with_them() {
    let log = SimLog::with(small().key_index_bytes(20 << 10));
    let topic = log.create(indexed().segment_bytes(2000));
    topic.append_all((0..5000).map(|key| keyed(key, key))).unwrap();
    log.wait(2 * MINUTE);
    assert!(log.bytes_in("keys") > 5000 * 16);
    topic.delete_before(0, 4900).unwrap();
    assert!(log.bytes_in("keys") < 100 * 48);
    assert_lookups_match_scan(&topic, 5000);
}
