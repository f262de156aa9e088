use crate::support::*;
use serde_json::Value;
use skidway::{Config, Error, Isolation::*, Log, Record, Start, Topic, TopicConfig};
use std::{fs, path::Path};
use tempfile::TempDir;

fn check_case(topic: &Topic, case: &Path) {
    let facts: Value = serde_json::from_slice(&fs::read(case.join("facts.json")).unwrap()).unwrap();
    assert_eq!(contents(topic, ReadUncommitted), json_lines(case.join("expected.jsonl")), "{case:?}");
    let mut committed = Vec::new();
    for (facts, partition) in facts["partitions"].as_array().unwrap().iter().zip(0..) {
        let (fact, offsets) = (|name: &str| facts[name].as_u64().unwrap(), topic.offsets(partition).unwrap());
        // Aborting what was open adds a marker, and lets committed readers go on.
        let (stable, end) = (fact("last_stable_offset"), fact("high_watermark"));
        assert_eq!((offsets.start, offsets.stable), (fact("log_start_offset"), end + u64::from(stable < end)));
        let records = read(topic, partition, ReadCommitted, as_json);
        committed.extend(records.into_iter().filter(|record| record["offset"].as_u64() < Some(stable)));
        for seek in facts["offsets_for_times"].as_array().unwrap().iter().filter(|seek| seek["is_marker"] != true) {
            let start = Start::Timestamp(seek["timestamp"].as_i64().unwrap());
            let found = topic.reader(partition, start).unwrap().isolation(ReadUncommitted).position();
            assert_eq!(found, seek["read_uncommitted"]["offset"].as_u64().unwrap_or(offsets.end), "{case:?} {seek}");
        }
    }
    assert_eq!(committed, json_lines(case.join("expected.committed.jsonl")), "{case:?}");
}

#[test]
fn every_case_reads_as_kafka_read_it_after_import_reopening_and_a_round_trip() {
    let cases = fs::read_dir(kafka_case("")).unwrap().map(|entry| entry.unwrap().path());
    let mut cases: Vec<_> = cases.filter(|path| path.is_dir()).collect();
    assert_eq!(cases.len(), 21);
    let name = |case: &Path| format!("orchard_{}", case.file_name().unwrap().display());
    let ((directory, log), exported, before) = (new_log(), TempDir::new().unwrap(), files(&kafka_case("")));
    cases.retain(|case| match log.import(case) {
        Err(Error::CodecMissing { feature: "zstd" }) if !cfg!(feature = "zstd") => false,
        imported => {
            assert_eq!(imported.unwrap().aborted.len(), usize::from(case.ends_with("transactions-open")));
            true
        }
    });
    assert_eq!(cases.len(), if cfg!(feature = "zstd") { 21 } else { 16 });
    assert!(files(&kafka_case("")) == before);
    let check = |log: &Log| cases.iter().for_each(|case| check_case(&log.topic(&name(case)).unwrap(), case));
    check(&log);
    check(&Log::open_read_only(&directory).unwrap());
    log.topics().unwrap().iter().for_each(|topic| drop(topic.export(&exported).unwrap()));
    log.close().unwrap();

    assert_eq!(skidway::verify(&directory, |_| {}).unwrap().damage, []);
    let indexes = files(directory.path()).into_keys().filter(|path| path.extension().is_some_and(|end| end == "idx"));
    indexes.for_each(|index| fs::remove_file(index).unwrap());
    check(&Log::open(&directory, Config::default()).unwrap());

    let (_again, log) = new_log();
    log.import(&exported).unwrap();
    check(&log);
}

#[test]
fn an_imported_topic_takes_appends_and_compaction() {
    let (_directory, log) = new_log();
    log.import(kafka_case("compacted-transactions")).unwrap();
    let topic = log.topic("orchard_compacted-transactions").unwrap();
    let (end, before) = (topic.offsets(0).unwrap().end, contents(&topic, ReadCommitted));
    assert_eq!(topic.append(Record::new("new").key("another")).unwrap().offset, end);
    topic.alter(TopicConfig::default().compact(true)).unwrap();
    log.maintain().unwrap();
    let after = contents(&topic, ReadCommitted);
    assert_eq!(after[after.len() - 2], before[before.len() - 1]);
}

#[test]
fn internal_topics_are_skipped_and_one_partition_can_be_imported_alone() {
    let ((_directory, log), broker) = (new_log(), TempDir::new().unwrap());
    for name in ["__consumer_offsets-3", "orders-2", "orders-0.5f2a-delete"] {
        copy_tree(&kafka_case("plain/orchard_plain-0"), &broker.path().join(name));
    }
    let mut last = None;
    let report = log.import_with_progress(&broker, |progress| last = Some(progress)).unwrap();
    assert_eq!(report.skipped, ["__consumer_offsets-3", "orders-0.5f2a-delete"]);
    assert!(last.is_some_and(|last| last.done_bytes == last.total_bytes && last.done_bytes > 0));
    assert_eq!((log.topics().unwrap().len(), log.topic("orders").unwrap().partitions()), (1, 3));
    assert!(matches!(log.import(&broker), Err(Error::TopicExists { .. })));

    let report = log.import(kafka_case("delete-records/orchard_delete-records-0")).unwrap();
    assert_eq!(report.partitions[0].start, 63);
    assert!(matches!(log.import(TempDir::new().unwrap()), Err(Error::NotKafkaData { .. })));
}

#[test]
fn a_refused_import_says_why_and_leaves_nothing() {
    type Case = (fn(&mut Vec<u8>), &'static str);
    let cases: [Case; 4] = [
        (|bytes| bytes[16] = 1, "message format v1"),
        (|bytes| bytes[70] ^= 1, "checksum"),
        (|bytes| bytes[1] = 1, "out of order"),
        (|bytes| bytes.truncate(bytes.len() - 3), "ends too early"),
    ];
    let (directory, log) = new_log();
    for (damage, expected) in cases {
        let broker = TempDir::new().unwrap();
        copy_tree(&kafka_case("keyed"), broker.path());
        edit(segments(broker.path()).last().unwrap(), damage);
        let message = log.import(&broker).unwrap_err().to_string();
        assert!(message.contains(expected) && message.contains("orchard_keyed-2"), "{message}");
        assert!(log.topics().unwrap().is_empty());
        assert_eq!(fs::read_dir(directory.path().join("topics")).unwrap().count(), 0);
    }
}

#[test]
fn an_export_leaves_out_deleted_records_and_aborts_open_transactions() {
    let ((directory, log), out) = (new_log(), TempDir::new().unwrap());
    let topic = log.create_topic("t", small_segments().partitions(2)).unwrap();
    append(&topic, 0..100);
    log.checkpoint().unwrap();
    append(&topic, 100..110);
    topic.delete_before(0, 45).unwrap();
    let mut open = log.begin().unwrap();
    open.append(&topic, Record::new("999").partition(0)).unwrap();
    log.sync().unwrap();

    let report = Log::open_read_only(&directory).unwrap().topic("t").unwrap().export(&out).unwrap();
    assert_eq!(report.partitions.iter().map(|at| (at.start, at.end)).collect::<Vec<_>>(), [(45, 112), (0, 0)]);
    assert_eq!(files(out.path()).len(), segments(out.path()).len());
    assert!(matches!(topic.export(&out), Err(Error::DestinationExists { .. })));

    let (_other, copy) = new_log();
    assert_eq!(copy.import(&out).unwrap().aborted, []);
    assert_eq!(contents(&copy.topic("t").unwrap(), ReadUncommitted), contents(&topic, ReadUncommitted));
    assert_eq!(numbers(&copy.topic("t").unwrap()), Vec::from_iter(45..110));
}

#[test]
fn an_export_that_retention_overtakes_starts_later() {
    let ((_directory, log), out) = (new_log(), TempDir::new().unwrap());
    let topic = log.create_topic("t", small_segments()).unwrap();
    append(&topic, 0..200);
    log.checkpoint().unwrap();
    let report = topic.export_with_progress(&out, |_| topic.delete_before(0, 150).unwrap()).unwrap();
    assert_eq!((report.partitions[0].start, report.partitions[0].end), (150, 200));
}
