//! Delayed records whose topic or log has changed under them.

use crate::support::*;
use skidway::{Config, Record, TopicConfig};

#[test]
fn a_record_for_a_deleted_topic_is_set_aside_even_if_the_name_is_used_again() {
    let mut log = SimLog::new();
    let doomed = log.create_topic("doomed", TopicConfig::default()).unwrap();
    let record = Record::new("orphan").key("k").header("trace", "abc").timestamp(5);
    let id = doomed.append_after(record.clone(), SECOND).unwrap();
    doomed.append_after(Record::new("second").partition(0), SECOND).unwrap();
    log.schedule("behind them", log.time_in(2 * SECOND));
    log.delete_topic("doomed").unwrap();
    let namesake = log.create_topic("doomed", TopicConfig::default()).unwrap();
    log.wait(3 * SECOND);
    assert_eq!((values(&log.events), values(&namesake)), (vec!["behind them".to_owned()], vec![]));

    log.cut_power();
    let [lost] = log.undeliverable(1).unwrap().try_into().unwrap();
    assert_eq!((lost.id, &*lost.topic, &lost.record), (id, "doomed", &record));
    assert!(lost.reason.contains("deleted") && !log.cancel_delayed(id).unwrap());
    assert_eq!(log.delayed().map(|info| (info.pending, info.undeliverable)).unwrap(), (0, 2));
    (0..2).for_each(|_| log.discard_undeliverable(&lost).unwrap());
    let [left] = log.undeliverable(usize::MAX).unwrap().try_into().unwrap();
    assert_eq!(left.record, Record::new("second").partition(0));
}

#[test]
fn a_change_of_settings_sets_aside_only_what_the_topic_can_no_longer_take() {
    let log = SimLog::new();
    log.events.alter(TopicConfig::default().dedup_window(10)).unwrap();
    log.events.append_after(Record::new("keyless"), SECOND).unwrap();
    log.events.append_after(Record::new("indexed").key("k").id("command").partition(0), SECOND).unwrap();
    log.events.alter(TopicConfig::default().dedup_window(0).compact(true).key_index(true).partitions(7)).unwrap();
    log.wait(2 * SECOND);
    assert_ne!(log.events.partition_for("k"), 0);
    assert_eq!(log.events.latest("k").unwrap().unwrap().value(), Some(&b"indexed"[..]));
    let [lost] = log.undeliverable(9).unwrap().try_into().unwrap();
    assert!(lost.record == Record::new("keyless") && lost.reason.contains("needs a key"));
}

#[test]
fn lower_limits_lose_no_record_and_block_none() {
    let mut log = SimLog::with(Config::default().journal_bytes(1 << 20));
    let (huge, large): (Vec<_>, _) = ((0..200_000).map(|byte| (byte % 251) as u8).collect(), "x".repeat(20_000));
    log.events.append_after(Record::new(huge.clone()), SECOND).unwrap();
    log.events.append_after(Record::new(&large), SECOND).unwrap();
    log.config = cramped().max_record_bytes(10).max_write_bytes(1024);
    log.reopen();
    log.wait(2 * SECOND);
    assert!(values(&log.events) == [large]);
    let [lost] = log.undeliverable(9).unwrap().try_into().unwrap();
    assert!(lost.record == Record::new(huge) && lost.reason.contains("buffer_bytes"));
    log.discard_undeliverable(&lost).unwrap();
    assert_eq!((log.pending(), log.hidden_bytes() < 1000), (0, true));
}
