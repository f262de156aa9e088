//! What the tests share.

use base64::prelude::*;
use serde_json::{Value, json};
use skidway::{Config, Isolation, Log, Record, RecordRef, Start, Topic, TopicConfig};
use std::{
    collections::BTreeMap,
    fs,
    ops::Range,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};
use tempfile::TempDir;

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn new_log() -> (TempDir, Log) {
    let directory = TempDir::new().unwrap();
    let log = Log::open(&directory, Config::default()).unwrap();
    (directory, log)
}

pub fn small_segments() -> TopicConfig {
    TopicConfig::default().segment_bytes(2000)
}

/// Appends records to partition 0 whose values are these numbers.
pub fn append(topic: &Topic, numbers: Range<u64>) {
    let record = |number| Record::new(format!("{number:040}")).key(format!("key-{}", number % 7)).partition(0);
    topic.append_all(numbers.map(record)).unwrap();
}

pub fn number(record: RecordRef) -> u64 {
    str::from_utf8(record.value().unwrap()).unwrap().parse().unwrap()
}

/// The committed values of partition 0.
pub fn numbers(topic: &Topic) -> Vec<u64> {
    read(topic, 0, Isolation::ReadCommitted, number)
}

pub fn read<T>(topic: &Topic, partition: u32, isolation: Isolation, convert: impl Fn(RecordRef) -> T) -> Vec<T> {
    let (mut reader, mut all) = (topic.reader(partition, Start::Earliest).unwrap().isolation(isolation), Vec::new());
    loop {
        let records = reader.poll(Duration::ZERO).unwrap();
        if records.is_empty() {
            return all;
        }
        all.extend(records.iter().map(&convert));
    }
}

/// A record as the files of Kafka's answers give it.
pub fn as_json(record: RecordRef) -> Value {
    let text = |bytes: Option<&[u8]>| bytes.map(|bytes| BASE64_STANDARD.encode(bytes));
    let headers: Vec<_> = record.headers().map(|(name, value)| json!([name, text(value)])).collect();
    json!({
        "partition": record.partition(), "offset": record.offset(), "timestamp": record.timestamp(),
        "key": text(record.key()), "value": text(record.value()), "headers": headers,
    })
}

pub fn contents(topic: &Topic, isolation: Isolation) -> Vec<Value> {
    (0..topic.partitions()).flat_map(|partition| read(topic, partition, isolation, as_json)).collect()
}

pub fn kafka_case(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/kafka").join(name)
}

pub fn json_lines(path: PathBuf) -> Vec<Value> {
    fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Every file in or below a directory, with its bytes.
pub fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            all.extend(files(&path));
        } else {
            all.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    all
}

pub fn segments(directory: &Path) -> Vec<PathBuf> {
    files(directory).into_keys().filter(|path| path.extension().is_some_and(|extension| extension == "log")).collect()
}

/// Copies the files below `from` into `to`.
pub fn copy_tree(from: &Path, to: &Path) {
    for (path, bytes) in files(from) {
        let target = to.join(path.strip_prefix(from).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::write(target, bytes).unwrap();
    }
}

pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}
