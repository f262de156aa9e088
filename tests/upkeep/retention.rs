//! Deleting by age, by size, by what groups have committed, and on request.

use crate::support::*;
use skidway::{Compression, Config, ConsumerConfig, Error, Log, Record, Start, Topic, TopicConfig};
use std::time::Duration;

fn for_an_hour() -> TopicConfig {
    TopicConfig::default().retention_age(HOUR).segment_bytes(2000)
}

fn consume(log: &Log, group: &str, topic: &Topic, records: usize) {
    let mut consumer = log.consumer(group, &[topic], ConsumerConfig::default().max_records(records)).unwrap();
    assert_eq!(consumer.poll(Duration::ZERO).unwrap().len(), records);
    consumer.commit().unwrap();
}

#[test]
fn old_records_expire_in_the_background_and_fresh_ones_stay() {
    let log = SimLog::new();
    let topic = log.create(for_an_hour());
    append_numbers(&topic, 0..100);
    log.wait(30 * MINUTE);
    append_numbers(&topic, 100..150);
    log.wait(29 * MINUTE);
    assert_numbers(&topic, 0..150);
    log.wait(2 * MINUTE);
    assert_numbers(&topic, 100..150);
    assert!(log.files("log")[0].ends_with("00000000000000000100.log"));
}

#[test]
fn a_quiet_partitions_last_records_expire_and_its_offsets_go_on() {
    // With the longer interval, the records expire while they are still in memory.
    for checkpoint_interval in [MINUTE, 100 * HOUR] {
        let mut log = SimLog::with(small().checkpoint_interval(checkpoint_interval));
        let topic = log.create(for_an_hour());
        for end in [3, 6] {
            append_numbers(&topic, end - 3..end);
            log.wait(61 * MINUTE);
            assert_numbers(&topic, end..end);
        }
        let topic = log.reopen();
        assert!(log.files("log").is_empty() && log.files("idx").is_empty());
        append_numbers(&topic, 6..7);
        assert_numbers(&log.cut_power(), 6..7);
    }
}

#[test]
fn a_trickle_of_appends_does_not_keep_old_records_alive() {
    let log = SimLog::new();
    let topic = log.create(TopicConfig::default().retention_age(HOUR));
    for minute in 0..200 {
        append_numbers(&topic, minute..minute + 1);
        log.wait(MINUTE);
        let kept = range(&topic).count() as u64;
        assert!(((minute + 1).min(59)..=76).contains(&kept), "{kept} records after {minute} minutes");
    }
}

#[test]
fn age_counts_from_the_append_whatever_the_timestamp() {
    let log = SimLog::new();
    let topic = log.create(for_an_hour());
    for timestamp in [0, log.sim.wall_clock() * 1_000_000, i64::MAX] {
        topic.append(Record::new("stamped").timestamp(timestamp)).unwrap();
    }
    append_numbers(&topic, 3..50);
    log.wait(59 * MINUTE);
    assert_eq!(range(&topic), 0..50);
    log.wait(2 * MINUTE);
    assert_numbers(&topic, 50..50);
}

#[test]
fn records_age_while_the_log_is_closed() {
    let mut log = SimLog::new();
    append_numbers(&log.create(for_an_hour()), 0..50);
    let topic = log.reopen_after(|sim| sim.advance(2 * HOUR));
    log.wait(Duration::ZERO);
    assert_numbers(&topic, 50..50);
}

#[test]
fn a_clock_that_jumps_back_deletes_nothing_early_and_brings_nothing_back() {
    let log = SimLog::new();
    let topic = log.create(for_an_hour());
    append_numbers(&topic, 0..50);
    log.wait(2 * HOUR);
    append_numbers(&topic, 50..60);
    log.sim.shift_wall_clock(-24 * 3_600_000);
    append_numbers(&topic, 60..70);
    log.wait(30 * MINUTE);
    assert_numbers(&topic, 50..70);

    log.sim.shift_wall_clock(25 * 3_600_000);
    log.wait(11 * MINUTE);
    assert_numbers(&topic, 70..70);
}

#[test]
fn a_partition_stays_between_its_size_limit_and_a_quarter_more() {
    const LIMIT: usize = 200_000;
    for by_hand in [false, true] {
        let log = SimLog::new();
        let topic = log.create(TopicConfig::default().retention_bytes(LIMIT as u64));
        for first in (0..10_000).step_by(500) {
            append_numbers(&topic, first..first + 500);
            if by_hand {
                log.maintain().unwrap()
            } else {
                log.wait(2 * MINUTE)
            }
            let bytes = log.bytes_in("log");
            assert!(bytes <= LIMIT / 4 * 5 && (bytes >= LIMIT || range(&topic).start == 0), "{bytes} bytes");
        }
        assert_numbers(&topic, range(&topic).start..10_000);
    }
}

#[cfg(feature = "lz4")]
#[test]
fn the_size_limit_counts_compressed_bytes() {
    let log = SimLog::new();
    let topic = log.create(TopicConfig::default().retention_bytes(50_000).compression(Compression::Lz4));
    append_numbers(&topic, 0..1000);
    log.maintain().unwrap();
    assert_numbers(&topic, 0..1000);
}

#[test]
fn a_limit_that_is_given_later_applies_to_what_is_stored() {
    let log = SimLog::new();
    let topic = log.create(TopicConfig::default());
    append_numbers(&topic, 0..50);
    log.wait(1000 * HOUR);
    assert_numbers(&topic, 0..50);
    topic.alter(for_an_hour()).unwrap();
    log.wait(Duration::ZERO);
    assert_numbers(&topic, 50..50);
}

#[test]
fn delete_before_is_exact_durable_and_never_goes_back() {
    let mut log = SimLog::new();
    let topic = log.create(TopicConfig::default().segment_bytes(2000));
    append_numbers(&topic, 0..100);
    log.checkpoint().unwrap();
    let files = log.files("log").len();
    topic.delete_before(0, 55).unwrap();
    topic.delete_before(0, 10).unwrap();
    assert!(log.files("log").len() <= files / 2);
    assert_fails!(topic.delete_before(0, 101), Error::OffsetOutOfRange { end: 100, .. });
    assert_fails!(topic.delete_before(1, 0), Error::UnknownPartition { .. });

    let topic = log.cut_power();
    assert_numbers(&topic, 55..100);
    assert_fails!(topic.get(0, 54), Error::OffsetOutOfRange { earliest: 55, .. });
    assert_fails!(topic.reader(0, Start::Offset(54)), Error::OffsetOutOfRange { earliest: 55, .. });
    assert_eq!(topic.reader(0, Start::Timestamp(0)).unwrap().position(), 55);
}

#[test]
fn a_reader_that_is_overtaken_is_told_the_new_start() {
    let log = SimLog::new();
    let topic = log.create(for_an_hour());
    append_numbers(&topic, 0..100);
    let mut reader = topic.reader(0, Start::Earliest).unwrap().max_records(1);
    assert_eq!(reader.poll(Duration::ZERO).unwrap().len(), 1);
    log.wait(2 * HOUR);
    append_numbers(&topic, 100..101);
    assert_fails!(reader.poll(Duration::ZERO), Error::OffsetOutOfRange { wanted: 1, earliest: 100, .. });
    reader.seek(Start::Earliest).unwrap();
    assert_eq!(reader.poll(Duration::ZERO).unwrap().iter().next().unwrap().offset(), 100);
}

#[test]
fn an_open_transactions_records_are_never_removed() {
    let log = SimLog::new();
    let topic = log.create(for_an_hour().retention_age(MINUTE).retention_bytes(1));
    append_numbers(&topic, 0..50);
    let mut transaction = log.begin_with_timeout(15 * MINUTE).unwrap();
    transaction.append(&topic, Record::new("held")).unwrap();
    append_numbers(&topic, 51..100);
    log.wait(5 * MINUTE);
    log.maintain().unwrap();
    assert_fails!(topic.delete_before(0, 51), Error::HeldByTransaction { stable: 50, .. });
    assert_eq!(range(&topic), 50..100);

    transaction.commit().unwrap();
    log.wait(2 * MINUTE);
    assert_numbers(&topic, 101..101);
}

#[test]
fn an_abort_stays_hidden_when_its_first_records_are_deleted() {
    let mut log = SimLog::new();
    let topic = log.create(TopicConfig::default().segment_bytes(200));
    let mut transaction = log.begin().unwrap();
    transaction.append_all(&topic, vec![Record::new([b'x'; 100]); 10]).unwrap();
    transaction.abort().unwrap();
    log.checkpoint().unwrap();
    topic.delete_before(0, 5).unwrap();
    assert_eq!((rows(&topic), rows(&log.reopen())), (vec![], vec![]));
}

#[test]
fn a_queue_deletes_what_all_its_groups_have_committed() {
    let log = SimLog::new();
    let topic = log.create(TopicConfig::default().delete_when_committed_by(["billing", "audit"]));
    append_numbers(&topic, 0..100);
    for (group, records, start) in [("billing", 60, 0), ("other", 90, 0), ("audit", 30, 30), ("audit", 70, 60)] {
        consume(&log, group, &topic, records);
        log.wait(Duration::ZERO);
        assert_numbers(&topic, start..100);
    }
}

#[test]
fn with_an_age_too_a_record_must_be_both_old_and_committed() {
    let log = SimLog::new();
    let topic = log.create(for_an_hour().delete_when_committed_by(["billing"]));
    append_numbers(&topic, 0..100);
    consume(&log, "billing", &topic, 40);
    log.wait(30 * MINUTE);
    assert_numbers(&topic, 0..100);
    log.wait(HOUR);
    assert_numbers(&topic, 40..100);
    consume(&log, "billing", &topic, 60);
    log.wait(Duration::ZERO);
    assert_numbers(&topic, 100..100);
}

#[test]
fn expiring_every_record_keeps_the_end_wherever_it_crashes() {
    let log = SimLog::new();
    let topic = log.create(for_an_hour());
    append_numbers(&topic, 0..40);
    log.checkpoint().unwrap();
    append_numbers(&topic, 40..50);
    let expire = |log: &SimLog| {
        log.sim.advance(2 * HOUR);
        log.maintain().and_then(|()| log.close())
    };
    log.crash_at_each_call(expire, |log, topic| {
        assert_numbers(&topic, range(&topic).start..50);
        log.maintain().unwrap();
        assert!(log.files("log").is_empty());
        append_numbers(&topic, 50..51);
        assert_numbers(&topic, 50..51);
    });
}

#[test]
fn damaged_indexes_decide_no_deletion() {
    let mut log = SimLog::new();
    let topic = log.create(for_an_hour());
    append_numbers(&topic, 0..50);
    log.wait(40 * MINUTE);
    append_numbers(&topic, 50..150);
    log.checkpoint().unwrap();
    let indexes = log.files("idx");
    let topic = log.reopen_after(|sim| {
        let [oldest, .., padded, short, missing, swapped] = &indexes[..] else { panic!("too few: {indexes:?}") };
        let read = |path| sim.read_file(path).unwrap();
        let (old, new) = (read(oldest), read(swapped));
        sim.write_file(swapped, &old).and_then(|()| sim.write_file(oldest, &new)).unwrap();
        sim.write_file(padded, &[read(padded), vec![0; 4096]].concat()).unwrap();
        sim.write_file(short, &read(short)[..7]).and_then(|()| sim.remove_file(missing)).unwrap();
    });
    log.wait(30 * MINUTE);
    assert_numbers(&topic, 50..150);
}

#[test]
fn retention_frees_a_full_disk_and_appends_resume() {
    let log = SimLog::new();
    let topic = log.create(TopicConfig::default().retention_age(HOUR));
    log.sim.set_capacity(Some(2 << 20));
    let append = || topic.append(Record::new(vec![7; 10_000]));
    let stored = (0..1000).take_while(|_| append().is_ok()).count() as u64;
    assert_fails!(append(), Error::DiskFull { .. });
    log.wait(2 * HOUR);
    append().unwrap();
    assert_eq!(range(&topic), stored..stored + 1);
}

#[test]
fn a_log_with_nothing_due_leaves_the_disk_alone() {
    let log = SimLog::new();
    let topic = log.create(compacted().key_index(true).compaction_deadline(MINUTE).retention_age(1000 * HOUR));
    topic.append_all([keyed("a", 1), keyed("a", 2)]).unwrap();
    (0..3).for_each(|_| log.wait(HOUR));
    let calls = log.sim.counters().calls;
    (0..10).for_each(|_| log.wait(HOUR));
    assert_eq!((log.sim.counters().calls, rows(&topic)), (calls, vec![row(1, "a", "2")]));
}

#[cfg(feature = "lz4")]
#[test]
fn every_limit_works_together_on_a_real_directory() -> skidway::Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let log = Log::open(&directory, Config::default().max_bytes(64 << 20, skidway::WhenFull::DropOldest))?;
    let config = TopicConfig::default()
        .segment_bytes(1 << 20)
        .retention_bytes(1 << 30)
        .retention_age(Duration::from_secs(7 * 24 * 3600))
        .compact(true)
        .compression(Compression::Lz4);
    let orders = log.ensure_topic("orders", config)?;
    assert_fails!(orders.append(Record::new("no key")), Error::KeyRequired { .. });
    orders.append_all((0..2000).map(|number| keyed(number % 2, number)))?;
    orders.delete_before(0, 1000)?;
    assert_fails!(orders.get(0, 999), Error::OffsetOutOfRange { earliest: 1000, .. });
    log.maintain()?;
    assert_eq!(rows(&orders), [row(1998, "0", "1998"), row(1999, "1", "1999")]);
    let files = orders.describe()?.partitions.remove(0).directory;
    log.delete_topic("orders")?;
    assert!(!files.exists());

    let accounts = log.ensure_topic("accounts", TopicConfig::default().key_index(true))?;
    accounts.append(keyed("alice", "opened"))?;
    assert_eq!(accounts.latest("alice")?.unwrap().value(), Some(&b"opened"[..]));
    log.close()
}
