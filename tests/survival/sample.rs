//! A small log that uses every kind of file, and what can be read from it.

use skidway::{Compression, Config, ConsumerConfig, Log, Record, Result, Start, Topic, TopicConfig, sim::Simulation};
use std::{collections::BTreeMap, path::Path, time::Duration};

pub const DIRECTORY: &str = "/srv/log";
pub const PARTITIONS: [(&str, u32); 3] = [("orders", 0), ("orders", 1), ("accounts", 0)];

/// Committed values by offset.
pub type Values = BTreeMap<u64, String>;

pub fn config() -> Config {
    Config::default().journal_bytes(256 << 10).buffer_bytes(64 << 10)
}

pub fn open(sim: &Simulation) -> Result<Log> {
    sim.open(DIRECTORY, config())
}

pub fn closed() -> Simulation {
    let (sim, log) = checkpointed();
    log.close().unwrap();
    sim
}

/// Its second round of writes is only in the journal, and a transaction is open.
pub fn killed() -> Simulation {
    let (sim, log) = checkpointed();
    write_round(&log, 1);
    let mut unfinished = log.begin().unwrap();
    unfinished.append(&log.topic("orders").unwrap(), Record::new("aborted by the kill").partition(0)).unwrap();
    log.sync().unwrap();
    kill_when_idle(&sim, &log);
    sim
}

/// An idle log vouches for its last frame. Without that, damage to the frame looks like a torn write.
pub fn kill_when_idle(sim: &Simulation, log: &Log) {
    sim.advance(Duration::from_millis(500));
    sim.run_until_idle(log);
    sim.kill();
}

fn checkpointed() -> (Simulation, Log) {
    let sim = Simulation::new(1);
    let log = open(&sim).unwrap();
    log.create_topic("orders", TopicConfig::default().partitions(2).segment_bytes(400).dedup_window(8)).unwrap();
    let config = TopicConfig::default().compact(true).key_index(true).compression(Compression::Lz4);
    log.create_topic("accounts", config).unwrap();
    write_round(&log, 0);
    log.maintain().unwrap();
    log.checkpoint().unwrap();
    (sim, log)
}

/// Transactions follow each other, so an aborted one and a committed one borrow the same producer id.
fn write_round(log: &Log, round: u64) {
    let (orders, accounts) = (log.topic("orders").unwrap(), log.topic("accounts").unwrap());
    for (turn, outcome) in ["committed", "aborted", "committed", "aborted"].into_iter().enumerate() {
        let record = |what: &str, partition| Record::new(format!("{what} {round}.{turn}")).partition(partition);
        let mut transaction = log.begin().unwrap();
        transaction.append(&orders, record(&format!("{outcome} first"), 0)).unwrap();
        orders.send(record("plain", 0)).unwrap();
        transaction.append(&orders, record(&format!("{outcome} second"), turn as u32 / 2)).unwrap();
        let balance = Record::new(format!("balance {round}.{turn} {}", "0".repeat(60)));
        accounts.send(balance.key(["alice", "bob"][turn % 2])).unwrap();
        if outcome == "committed" { transaction.commit().map(drop) } else { transaction.abort() }.unwrap();
    }
    let last = Record::new(format!("with an id {round}")).partition(1).id(format!("id-{round}"));
    log.producer("importer").unwrap().append(&orders, round, last).unwrap();
    let mut consumer = log.consumer("billing", &[&orders], ConsumerConfig::default()).unwrap();
    while !consumer.poll(Duration::ZERO).unwrap().is_empty() {}
    consumer.commit().unwrap();
}

pub fn read_until_error(topic: &Topic, partition: u32) -> (Values, Result<()>) {
    let (mut reader, mut values) = (topic.reader(partition, Start::Earliest).unwrap(), Values::new());
    loop {
        match reader.poll(Duration::ZERO) {
            Ok(records) if !records.is_empty() => {
                let text = |value: Option<&[u8]>| String::from_utf8_lossy(value.unwrap()).into_owned();
                values.extend(records.iter().map(|record| (record.offset(), text(record.value()))));
            }
            ending => return (values, ending.map(drop)),
        }
    }
}

pub fn read(topic: &Topic, partition: u32) -> Values {
    let (values, ending) = read_until_error(topic, partition);
    ending.unwrap();
    values
}

/// The committed values and the end of each of [`PARTITIONS`].
pub fn contents(log: &Log) -> [(Values, u64); 3] {
    PARTITIONS.map(|(name, partition)| {
        let topic = log.topic(name).unwrap();
        (read(&topic, partition), topic.offsets(partition).unwrap().end)
    })
}

/// The group's offsets and the producer's sequence number.
pub fn progress(log: &Log) -> [Option<u64>; 3] {
    let committed = |partition| log.committed("billing", &log.topic("orders").unwrap(), partition).unwrap();
    [committed(0), committed(1), log.producers().unwrap()[0].last_sequence]
}

/// A fork of `sim` in which the byte at `place` of a file has one bit flipped. Which bit varies with the place.
pub fn with_flip(sim: &Simulation, path: impl AsRef<Path>, place: usize) -> Simulation {
    let (damaged, mut bytes) = (sim.fork(1), sim.read_file(&path).unwrap());
    bytes[place] ^= 1 << ((place + place / 8) % 8);
    damaged.write_file(path, &bytes).unwrap();
    damaged
}
