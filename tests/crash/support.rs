//! What the tests share.

use skidway::{Config, Durability, Isolation, Log, Record, Result, Start, Topic, TopicConfig, sim::Simulation};
use std::{path::PathBuf, time::Duration};

pub const DIRECTORY: &str = "/srv/log";
pub const JOURNAL: &str = "/srv/log/journal/frames";
pub const BOTH_DURABILITIES: [Durability; 2] = [Durability::Synced, Durability::Buffered];
/// How long a test waits for another thread before it fails rather than hang.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The smallest limits, so that a few writes grow and recycle the journal, fill the buffers and evict descriptors.
pub fn tiny(durability: Durability) -> Config {
    Config::default().durability(durability).journal_bytes(256 << 10).buffer_bytes(64 << 10).max_open_files(16)
}

pub fn try_open(sim: &Simulation) -> Result<Log> {
    sim.open(DIRECTORY, tiny(Durability::Synced))
}

/// The log, and its topic of two partitions and small segments.
pub fn open(sim: &Simulation) -> (Log, Topic) {
    open_as(sim, Durability::Synced)
}

pub fn open_as(sim: &Simulation, durability: Durability) -> (Log, Topic) {
    let log = sim.open(DIRECTORY, tiny(durability)).unwrap();
    let orders = log.ensure_topic("orders", TopicConfig::default().partitions(2).segment_bytes(400)).unwrap();
    (log, orders)
}

/// A record for partition 0.
pub fn record(value: impl Into<String>) -> Record<'static> {
    Record::new(value.into()).partition(0)
}

/// Appends `count` records to partition 0, one at a time, and gives their values.
pub fn append_some(topic: &Topic, count: usize) -> Vec<String> {
    let first = topic.offsets(0).unwrap().end;
    let values: Vec<_> = (first..).take(count).map(|offset| format!("{offset:060}")).collect();
    values.iter().for_each(|value| _ = topic.append(record(value)).unwrap());
    values
}

/// The committed values of partition 0.
pub fn values(topic: &Topic) -> Vec<String> {
    values_in(topic, 0, Isolation::ReadCommitted)
}

pub fn values_in(topic: &Topic, partition: u32, isolation: Isolation) -> Vec<String> {
    let (values, ending) = read_until_error(topic, partition, isolation);
    ending.unwrap();
    values
}

pub fn read_until_error(topic: &Topic, partition: u32, isolation: Isolation) -> (Vec<String>, Result<()>) {
    let (mut reader, mut values) = (topic.reader(partition, Start::Earliest).unwrap().isolation(isolation), Vec::new());
    loop {
        match reader.poll(Duration::ZERO) {
            Ok(records) if !records.is_empty() => {
                values.extend(records.iter().map(|record| String::from_utf8_lossy(record.value().unwrap()).into()));
            }
            ending => return (values, ending.map(drop)),
        }
    }
}

pub fn files_with(sim: &Simulation, extension: &str) -> Vec<PathBuf> {
    let files = sim.files(DIRECTORY).unwrap();
    files.into_iter().filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

/// Every file but the lock, which each open rewrites.
pub fn stored_data(sim: &Simulation) -> Vec<(Vec<u8>, PathBuf)> {
    let files = sim.files(DIRECTORY).unwrap().into_iter().filter(|path| !path.ends_with("lock"));
    files.map(|path| (sim.read_file(&path).unwrap(), path)).collect()
}

/// The harshest power cut.
pub fn lose_all_unsynced(sim: &Simulation) {
    sim.cut_power_keeping(|| false);
}
