use crate::support::*;
use skidway::{Config, Error, Isolation, Log, Record, ResetTo, TopicConfig};
use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};
use tempfile::TempDir;

#[test]
fn a_backup_has_records_offsets_and_producers_and_shares_no_file_that_grows() {
    let ((directory, log), out) = (new_log(), TempDir::new().unwrap());
    let topic = log.create_topic("t", small_segments().dedup_window(10)).unwrap();
    let quiet = log.create_topic("quiet", small_segments()).unwrap();
    let mut open = log.producer("importer").unwrap().begin().unwrap();
    append(&quiet, 0..100);
    append(&topic, 0..100);
    open.append(&topic, Record::new("999")).unwrap();
    log.checkpoint().unwrap();
    let once = topic.append(Record::new("100").id("once")).unwrap();
    log.reset_group("billing", &topic, None, ResetTo::Offset(40)).unwrap();

    let report = Log::open_read_only(&directory).unwrap().backup(&out).unwrap();
    assert!(report.linked_bytes > 0 && report.copied_bytes > 0, "{report:?}");
    assert!(matches!(log.backup(&out), Err(Error::DestinationExists { .. })));
    let backed_up = files(out.path());
    open.commit().unwrap();
    append(&quiet, 100..102);
    log.close().unwrap();
    assert!(files(out.path()) == backed_up);

    let (original, copy) = (files(directory.path()), Log::open(&out, Config::default()).unwrap());
    let topic = copy.topic("t").unwrap();
    assert_eq!(numbers(&topic), Vec::from_iter(0..101));
    assert_eq!(copy.committed("billing", &topic, 0).unwrap(), Some(40));
    assert_eq!(copy.producers().unwrap()[0].name, "importer");
    assert_eq!(topic.append(Record::new("100").id("once")).unwrap(), once);
    append(&copy.topic("quiet").unwrap(), 500..502);
    copy.close().unwrap();
    assert!(files(directory.path()) == original);
    assert_eq!(skidway::verify(&out, |_| {}).unwrap().damage, []);
}

#[test]
fn a_backup_that_compaction_and_retention_overtake_is_whole() {
    let ((_directory, log), out) = (new_log(), TempDir::new().unwrap());
    let topics = ["compacted", "trimmed"].map(|name| log.create_topic(name, small_segments()).unwrap());
    topics.iter().for_each(|topic| append(topic, 0..300));
    log.checkpoint().unwrap();
    let overtake = |_| {
        topics[0].alter(TopicConfig::default().compact(true)).unwrap();
        topics[1].delete_before(0, 200).unwrap();
        log.maintain().unwrap();
    };
    log.backup_with_progress(&out, overtake).unwrap();
    assert_eq!(skidway::verify(&out, |_| {}).unwrap().damage, []);
    let copy = Log::open(&out, Config::default()).unwrap();
    assert_eq!(numbers(&copy.topic("compacted").unwrap()), Vec::from_iter(293..300));
    assert_eq!(numbers(&copy.topic("trimmed").unwrap()), Vec::from_iter(200..300));
}

#[test]
fn backups_beside_a_busy_writer_hold_whole_writes_and_all_that_was_acknowledged() {
    let directory = TempDir::new().unwrap();
    let log = Log::open(&directory, Config::default().journal_bytes(256 << 10)).unwrap();
    let topic = log.create_topic("t", TopicConfig::default().partitions(2)).unwrap();
    let is_done = AtomicBool::new(false);
    let copies = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                topic.append_all([0, 1].map(|partition| Record::new("1").partition(partition))).unwrap();
            }
        });
        let back_up = |round: u64| {
            let acknowledged =
                eventually(|| Some(topic.offsets(0).ok()?.high_watermark).filter(|&end| end > round * 40));
            let out = TempDir::new().unwrap();
            (acknowledged, log.backup(&out), out)
        };
        let copies: Vec<_> = (0..5).map(back_up).collect();
        is_done.store(true, Relaxed);
        copies
    });
    for (acknowledged, outcome, out) in copies {
        outcome.unwrap();
        let topic = Log::open_read_only(&out).unwrap().topic("t").unwrap();
        let counts = [0, 1].map(|partition| read(&topic, partition, Isolation::ReadCommitted, number).len() as u64);
        assert!(counts[0] == counts[1] && counts[0] >= acknowledged, "{counts:?} of {acknowledged}");
    }
}
