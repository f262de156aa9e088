//! Uses a log whose files may hold anything. Every call must succeed or name the damage, and must come to an end.

use crate::sample::{self, DIRECTORY};
use skidway::{ConsumerConfig, Error, Isolation, Log, Record, Reset, Result, Start, Topic, sim::Simulation};
use std::{collections::BTreeMap, time::Duration};

/// A batch may decompress to 32 MiB, in a buffer that grows by doubling and is then copied.
pub const MEMORY_BYTES: usize = 160 << 20;
/// Far more than the sample takes, so reaching it means a loop.
const MAX_POLLS: usize = 20_000;
const DISK_BYTES: u64 = 64 << 20;
/// Of each topic. A forged one may have thousands.
const PARTITIONS_TO_USE: u32 = 3;

/// Offset, timestamp, key and value.
type Row = (u64, i64, Option<Vec<u8>>, Option<Vec<u8>>);
/// By topic, partition and whether only committed records were read.
pub type Contents = BTreeMap<(String, u32, bool), Vec<Row>>;

/// Gives `None` if the error names damage. Any other is a fault.
#[track_caller]
pub fn unless_damaged<T>(result: Result<T>) -> Option<T> {
    match result {
        Ok(answer) => Some(answer),
        Err(Error::Corrupt { .. } | Error::NewerFormat { .. } | Error::BatchTooLarge { .. }) => None,
        Err(error) => panic!("{error:?}"),
    }
}

/// For a call that follows a stored offset, id or name. If that is forged, it may be refused as a wrong one would be.
#[track_caller]
fn unless_refused(result: Result<()>) {
    if let Err(
        error @ (Error::Internal { .. } | Error::Io { .. } | Error::Stopped { .. } | Error::OutcomeUnknown { .. }),
    ) = result
    {
        panic!("{error:?}");
    }
}

pub fn open(sim: &Simulation) -> Option<Log> {
    // A forged length must not make the simulated disk itself take the memory.
    sim.set_capacity(Some(DISK_BYTES));
    unless_damaged(sim.open(DIRECTORY, sample::config()))
}

fn partitions(topic: &Topic) -> std::ops::Range<u32> {
    0..topic.partitions().min(PARTITIONS_TO_USE)
}

/// Every partition, as far as its first damage.
pub fn read(log: &Log) -> Contents {
    let mut contents = Contents::new();
    for topic in log.topics().unwrap() {
        for (partition, is_committed) in partitions(&topic).flat_map(|index| [(index, false), (index, true)]) {
            let isolation = if is_committed { Isolation::ReadCommitted } else { Isolation::ReadUncommitted };
            contents.insert((topic.name().to_owned(), partition, is_committed), scan(&topic, partition, isolation));
        }
    }
    contents
}

fn scan(topic: &Topic, partition: u32, isolation: Isolation) -> Vec<Row> {
    let offsets = topic.offsets(partition).unwrap();
    assert!([offsets.start, offsets.stable, offsets.high_watermark, offsets.end].is_sorted(), "{offsets:?}");
    let (mut reader, mut rows) = (topic.reader(partition, Start::Earliest).unwrap().isolation(isolation), Vec::new());
    for _ in 0..MAX_POLLS {
        let from = reader.position();
        let Some(records) = unless_damaged(reader.poll(Duration::ZERO)) else { return rows };
        if records.is_empty() {
            assert_eq!(reader.position(), offsets.readable_end(isolation), "a reader stopped short");
            assert!(rows.is_sorted_by(|earlier: &Row, later| earlier.0 < later.0), "offsets are out of order");
            return rows;
        }
        for record in &records {
            assert!((from..reader.position()).contains(&record.offset()));
            assert_eq!(record.headers().count(), record.headers().len());
            rows.push((
                record.offset(),
                record.timestamp(),
                record.key().map(Vec::from),
                record.value().map(Vec::from),
            ));
        }
    }
    panic!("a reader never came to the end");
}

/// The other ways to read.
pub fn look_up(log: &Log) {
    for topic in log.topics().unwrap() {
        let info = topic.describe().unwrap();
        for partition in partitions(&topic) {
            let offsets = topic.offsets(partition).unwrap();
            for offset in [offsets.start, offsets.start.midpoint(offsets.stable), offsets.stable] {
                unless_damaged(topic.get(partition, offset));
            }
            unless_damaged(topic.reader(partition, Start::Timestamp(1_700_000_000_000)));
        }
        for key in ["alice", "carol"].into_iter().filter(|_| info.settings.key_index()) {
            unless_damaged(topic.latest(key));
            let history = unless_damaged(topic.history(key)).into_iter().flatten().map_while(unless_damaged);
            assert!(history.take(MAX_POLLS).count() < MAX_POLLS, "a history never came to the end");
        }
    }
    log.groups().unwrap().iter().for_each(|group| _ = log.describe_group(group).unwrap());
    log.transactions().and(log.producers()).and(log.metrics()).unwrap();
}

/// Writes in every way, and requires the appends to be there at once.
pub fn write(log: &Log) {
    let producer = log.producer("importer").unwrap();
    for topic in log.topics().unwrap() {
        let record = || Record::new("new").key("alice");
        let mut transaction = producer.begin().unwrap();
        let positions = [topic.append(record()).unwrap(), transaction.append(&topic, record()).unwrap()];
        transaction.commit().unwrap();
        for at in positions {
            // A forged retention may take it at once.
            let read = topic.get(at.partition, at.offset);
            if !matches!(read, Err(Error::OffsetOutOfRange { .. })) {
                assert!(unless_damaged(read).is_none_or(|read| read.is_some_and(|read| read.value() == Some(b"new"))));
            }
        }
        if topic.describe().unwrap().settings.dedup_window() > 0 {
            unless_damaged(topic.append(record().id("id-0")));
        }
    }
    if let Ok(orders) = log.topic("orders") {
        let mut consumer =
            log.consumer("billing", &[&orders], ConsumerConfig::default().reset(Reset::Earliest)).unwrap();
        unless_damaged(consumer.poll(Duration::ZERO));
        consumer.commit().unwrap();
    }
}

/// Decides every prepared write, and lets every delayed record fall due.
pub fn finish_deferred(sim: &Simulation, log: &Log) {
    for (turn, write) in
        log.prepared().inspect_err(|error| unless_refused(Err(error.clone()))).into_iter().flatten().enumerate()
    {
        unless_refused(if turn % 2 == 0 {
            log.commit_prepared(&write.id).map(drop)
        } else {
            log.abort_prepared(&write.id)
        });
    }
    sim.advance(sample::CENTURIES);
    // A delivery that finds no room is tried again a little later.
    for _ in 0..4 {
        assert!((0..MAX_POLLS).any(|_| !sim.step(log)), "the background never came to rest");
        sim.advance(Duration::from_secs(1));
    }
    unless_refused(log.delayed().and_then(|info| info.stalled_by.map_or(Ok(()), Err)));
    unless_refused(
        log.undeliverable(10).and_then(|lost| lost.last().map_or(Ok(()), |last| log.discard_undeliverable(last))),
    );
}

/// Goes on with the retries that the sample's workers have left.
pub fn work(log: &Log) {
    let Ok(jobs) = log.topic("jobs") else { return };
    for (group, retry) in sample::WORKERS {
        let worker = log.stepped_worker(group, &[&jobs], sample::worker_config(retry), |_| Ok(()));
        unless_refused(worker.and_then(|mut worker| worker.run_until_idle().and_then(|_| worker.shutdown())));
    }
}

/// Goes through a life of the log, and gives what it held at first. `choices` say which of the costlier steps to take.
pub fn live_with(sim: &Simulation, choices: u8) -> Option<Contents> {
    let chosen = |bit: u8| choices >> bit & 1 == 1;
    if chosen(0) {
        unless_damaged(sim.verify(DIRECTORY));
    }
    if chosen(1)
        && let Some(outside) = unless_damaged(sim.open_read_only(DIRECTORY))
    {
        read(&outside);
    }
    let log = open(sim)?;
    let contents = read(&log);
    look_up(&log);
    write(&log);
    if chosen(2) {
        unless_damaged(log.maintain());
    }
    if chosen(3) {
        unless_damaged(log.backup("/backup"));
    }
    if chosen(5) {
        finish_deferred(sim, &log);
        work(&log);
    }
    if chosen(4) {
        log.close().unwrap();
    }
    sim.kill();
    read(&sim.open(DIRECTORY, sample::config()).expect("a log that opened once opens again"));
    sim.kill();
    Some(contents)
}
