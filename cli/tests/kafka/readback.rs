//! A new broker loads our files, and Kafka's own consumer must read from them what `skidway consume` does.

use crate::{
    broker,
    rig::assert_same,
    support::{Sandbox, json_lines},
};
use serde_json::Value;
use skidway::{Compression, Log, Record, Topic, TopicConfig};
use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

/// Plain, committed and aborted records by turns, with keys that repeat, tombstones and headers.
fn fill(log: &Log, topic: &Topic, rounds: Range<u32>) {
    for round in rounds {
        let record = |number: u32| {
            let key = format!("key-{}", number * 7 % 150);
            let record = if number.is_multiple_of(11) {
                Record::tombstone(key)
            } else {
                Record::new("text ".repeat(40)).key(key)
            };
            record.header("number", number.to_string()).timestamp(1_700_000_000_000 + i64::from(number % 97))
        };
        let records = (round * 40..(round + 1) * 40).map(record);
        if round % 3 == 0 {
            topic.append_all(records).unwrap();
        } else {
            let mut transaction = log.begin().unwrap();
            transaction.append_all(topic, records).unwrap();
            if round % 3 == 1 { transaction.commit().map(drop) } else { transaction.abort() }.unwrap();
        }
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_broker_reads_compressed_compacted_and_exported_segments() {
    let sandbox = Sandbox::new();
    let log = sandbox.open();
    let config = || TopicConfig::default().segment_bytes(16 << 10);
    let names = [
        ("plain", config()),
        ("gzip", config().compression(Compression::Gzip)),
        ("snappy", config().compression(Compression::Snappy)),
        ("lz4", config().compression(Compression::Lz4)),
        ("zstd", config().compression(Compression::Zstd)),
        ("compacted", config().compact(true)),
        ("compacted-lz4", config().compact(true).compression(Compression::Lz4)),
        ("trimmed", config().compression(Compression::Zstd)),
    ]
    .map(|(name, config)| {
        let topic = log.create_topic(name, config).unwrap();
        fill(&log, &topic, 0..20);
        log.maintain().unwrap();
        fill(&log, &topic, 20..24);
        name
    });
    let trimmed = log.topic("trimmed").unwrap();
    trimmed.delete_before(0, 333).unwrap();
    // An export writes it as aborted, as closing the log then does.
    let mut open = log.begin().unwrap();
    open.append(&trimmed, Record::new("unfinished")).and_then(|_| log.sync()).unwrap();
    names.iter().for_each(|name| drop(sandbox.run(&format!("export log {name} exported")).ok()));
    log.close().unwrap();

    let mut sources = Vec::from(names.map(|name| (name, sandbox.path(format!("exported/{name}-0")))));
    // A partition's own segments load too, but they do not say where it starts.
    for name in &names[..names.len() - 1] {
        let description = sandbox.json(&format!("topic describe log {name}"));
        let own = sandbox.path(description["partitions"][0]["directory"].as_str().unwrap());
        sources.push((name, segments_of(&own, sandbox.path(name))));
    }
    let out = sandbox.path("out");
    let paths = [&out].into_iter().chain(sources.iter().map(|(_, path)| path)).map(|path| path.to_str().unwrap());
    broker::script(&Vec::from_iter(["readback"].into_iter().chain(paths)));

    for isolation in ["read_committed", "read_uncommitted"] {
        let mut expected = Vec::new();
        for (partition, (name, _)) in sources.iter().enumerate() {
            let words = format!("consume log {name} --format jsonl --base64 --isolation {isolation}");
            let mut records = json_lines(&sandbox.run(&words).ok());
            assert_eq!(records.len() < 400, name.starts_with("compacted"), "{name} has {}", records.len());
            records.iter_mut().for_each(|record| record["partition"] = Value::from(partition));
            expected.extend(records);
        }
        let read = fs::read_to_string(out.join(format!("{isolation}.jsonl"))).unwrap();
        assert_same(&json_lines(&read), &expected);
    }
}

fn segments_of(partition: &Path, copy: PathBuf) -> PathBuf {
    fs::create_dir(&copy).unwrap();
    for entry in fs::read_dir(partition).unwrap().map(Result::unwrap) {
        if entry.path().extension().is_some_and(|extension| extension == "log") {
            fs::copy(entry.path(), copy.join(entry.file_name())).unwrap();
        }
    }
    copy
}
