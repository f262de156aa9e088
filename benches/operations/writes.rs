//! Appends and commits.

use crate::support::{Atomic, Fixture, Result, record, send_and_wait};
use criterion::{BenchmarkGroup, Criterion, Throughput, measurement::WallTime};
use skidway::{Durability, TopicConfig};
use std::time::{Duration, Instant};

const DURABILITIES: [(&str, Durability); 2] = [("synced", Durability::Synced), ("buffered", Durability::Buffered)];
/// A log is replaced once it holds this many records, which bounds the use of the disk.
const RECORDS_PER_LOG: u64 = 2_000_000;
const DEDUP_WINDOW: u64 = 100_000;

/// Times `write`, which is given the number of its first record and writes `records`.
fn bench_write(
    group: &mut BenchmarkGroup<WallTime>,
    name: &str,
    records: u64,
    open: impl Fn() -> Result<Fixture>,
    write: impl Fn(&Fixture, u64) -> Result<()>,
) {
    let (mut current, mut written) = (None, 0);
    group.throughput(Throughput::Elements(records)).bench_function(name, |bencher| {
        bencher.iter_custom(|mut remaining| {
            let mut elapsed = Duration::ZERO;
            while remaining > 0 {
                if written + records > RECORDS_PER_LOG {
                    (current, written) = (None, 0);
                }
                let fixture = current.get_or_insert_with(|| open().unwrap());
                let calls = remaining.min((RECORDS_PER_LOG - written) / records);
                let start = Instant::now();
                (0..calls).for_each(|call| write(fixture, written + call * records).unwrap());
                elapsed += start.elapsed();
                (written, remaining) = (written + calls * records, remaining - calls);
            }
            elapsed
        })
    });
}

pub fn append(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("append");
    for (name, durability) in DURABILITIES {
        let open = || Fixture::new(durability, TopicConfig::default());
        bench_write(&mut group, name, 1, open, |fixture, number| Ok(fixture.topic.append(record(number)).map(drop)?));
    }
}

pub fn send(criterion: &mut Criterion) {
    let (mut group, open) = (criterion.benchmark_group("send"), || Fixture::durable(1));
    bench_write(&mut group, "wait-per-1000", 1000, open, |fixture, first| send_and_wait(&fixture.topic, first, 1000));
}

pub fn batch(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("batch");
    for (name, durability) in DURABILITIES {
        let open = || Fixture::new(durability, TopicConfig::default());
        bench_write(&mut group, &format!("{name}/100"), 100, open, |fixture, first| {
            Ok(fixture.topic.append_all((first..first + 100).map(record)).map(drop)?)
        });
    }
}

/// Durable commits over eight partitions.
pub fn commit(criterion: &mut Criterion) {
    let (mut group, open) = (criterion.benchmark_group("commit"), || Fixture::durable(8));
    for records in [8, 1000] {
        for atomic in [Atomic::Transaction, Atomic::WriteBatch] {
            bench_write(&mut group, &format!("{atomic:?}/{records}"), records, open, |fixture, first| {
                atomic.commit(&fixture.log, &fixture.topic, first, records)
            });
        }
    }
}

/// Buffered, so that a sync does not hide the cost of the window. `append/buffered` is the same without ids.
pub fn dedup(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("dedup");
    let append =
        |fixture: &Fixture, id: u64| Ok(fixture.topic.append(record(id).id(&id.to_be_bytes()[..])).map(drop)?);
    let empty = || Fixture::new(Durability::Buffered, TopicConfig::default().dedup_window(DEDUP_WINDOW));
    let full = || {
        let fixture = empty()?;
        (0..DEDUP_WINDOW).try_for_each(|id| append(&fixture, id)).map(|()| fixture)
    };
    bench_write(&mut group, "new-id", 1, full, |fixture, number| append(fixture, DEDUP_WINDOW + number));
    bench_write(&mut group, "repeated-id", 1, full, |fixture, number| append(fixture, number % DEDUP_WINDOW));
}
