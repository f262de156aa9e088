//! What a log adds to the resident memory of a fresh process.

use crate::{
    child::{self, Task},
    procfs,
    sampling::Rounds,
    support::{self, Result, fill, record},
    table::Row,
};
use skidway::{Config, ConsumerConfig, Log, TopicConfig};
use std::{hint::black_box, path::Path, thread, time::Duration};
use tempfile::TempDir;

const MIB: f64 = (1 << 20) as f64;
const IDLE_PARTITIONS: u32 = 10_000;
/// The default settings, which a `Config` does not give back.
const BUFFER_BYTES: usize = 64 << 20;
const INDEX_CACHE_BYTES: usize = 32 << 20;

pub const IDLE: Task = Task { name: "memory-idle", body: open_and_rest };
pub const LOADED: Task = Task { name: "memory-loaded", body: write_and_read_flat_out };

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let (wide, narrow) = (closed_log(IDLE_PARTITIONS + 1)?, closed_log(1)?);
    let [wide, narrow] = rounds.medians([wide.path(), narrow.path()], |log| Ok(IDLE.run::<1>(log, &[])?[0]))?;
    let [peak] = rounds.medians([LOADED], |task| Ok(task.run::<1>(support::directory()?.path(), &[])?[0]))?;
    let per_partition = (wide - narrow) / f64::from(IDLE_PARTITIONS);
    let budgets = (BUFFER_BYTES + INDEX_CACHE_BYTES) as f64;
    Ok(vec![
        Row::figure("an idle log", "MiB", narrow / MIB).at_most(4.0),
        Row::figure("an idle partition with one segment, among 10,000", "bytes", per_partition).at_most(1024.0),
        Row::ratio("the peak under load, against the buffer and index budgets", "MiB", [peak / MIB, budgets / MIB])
            .at_most(1.25),
    ])
}

/// It has a record in each partition.
fn closed_log(partitions: u32) -> Result<TempDir> {
    let directory = support::directory()?;
    let log = Log::open(&directory, Config::default())?;
    let topic = log.create_topic("bench", TopicConfig::default().partitions(partitions))?;
    topic.append_all((0..partitions).map(|partition| record(partition.into()).partition(partition)))?;
    log.close()?;
    Ok(directory)
}

pub fn status_bytes(field: &str) -> Result<f64> {
    Ok(procfs::field("/proc/self/status", field)? * 1024.0)
}

pub fn resident_without_log() -> Result<f64> {
    // The payloads are made on first use, and are not the log's.
    drop(black_box(record(0)));
    status_bytes("VmRSS")
}

fn open_and_rest(directory: &Path, _: &[u64]) -> Result<()> {
    let before = resident_without_log()?;
    let log = Log::open(directory, Config::default())?;
    log.topic("bench")?.append(record(0))?;
    thread::sleep(Duration::from_millis(200));
    child::answer(&[status_bytes("VmRSS")? - before])
}

/// The writers wait only for room, so they keep the buffers as full as the log lets them be.
fn write_and_read_flat_out(directory: &Path, _: &[u64]) -> Result<()> {
    const WRITERS: u64 = 4;
    const RECORDS_PER_WRITER: u64 = 1_000_000;
    let before = resident_without_log()?;
    let log = Log::open(directory, Config::default().buffer_bytes(BUFFER_BYTES).index_cache_bytes(INDEX_CACHE_BYTES))?;
    let topic = log.create_topic("bench", TopicConfig::default().partitions(64))?;
    let mut consumer = log.consumer("bench", &[&topic], ConsumerConfig::default())?;
    thread::scope(|scope| {
        let writers: Vec<_> = (0..WRITERS).map(|_| scope.spawn(|| fill(&topic, RECORDS_PER_WRITER))).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            consumer.poll(Duration::from_millis(10))?;
        }
        writers.into_iter().try_for_each(|writer| writer.join().expect("a writer panicked"))
    })?;
    child::answer(&[status_bytes("VmHWM")? - before])
}
