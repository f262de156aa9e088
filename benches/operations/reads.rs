//! Reads of segment files that are in the page cache.

use crate::support::{self, Fixture};
use criterion::{Criterion, SamplingMode, Throughput};
use skidway::{Isolation, Start};
use std::{cell::LazyCell, time::Duration};

const RECORDS: u64 = 1_000_000;

pub fn scan(criterion: &mut Criterion) {
    let fixture = LazyCell::new(|| Fixture::filled(RECORDS).unwrap());
    let mut group = criterion.benchmark_group("scan");
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(RECORDS));
    group.bench_function("plain", |bencher| {
        let topic = &fixture.topic;
        bencher.iter(|| assert_eq!(support::scan(topic, 0, Isolation::ReadCommitted).unwrap(), RECORDS))
    });
}

/// The same stretch of transactions, a third of them aborted. Its cost should not depend on what was aborted before
/// it. Throughput counts the aborted records too.
pub fn filtered_scan(criterion: &mut Criterion) {
    const TRANSACTIONS: u64 = 300;
    let mut group = criterion.benchmark_group("filtered-scan");
    group.throughput(Throughput::Elements(TRANSACTIONS * 100));
    for (isolation, earlier_aborts, returned) in [
        (Isolation::ReadUncommitted, 0, TRANSACTIONS * 100),
        (Isolation::ReadCommitted, 0, TRANSACTIONS / 3 * 200),
        (Isolation::ReadCommitted, 10_000, TRANSACTIONS / 3 * 200),
        (Isolation::ReadCommitted, 100_000, TRANSACTIONS / 3 * 200),
    ] {
        let prepared = LazyCell::new(|| Fixture::third_aborted(earlier_aborts, TRANSACTIONS).unwrap());
        group.bench_function(format!("{isolation:?}/after-{earlier_aborts}-aborts"), |bencher| {
            let (fixture, start) = &*prepared;
            bencher.iter(|| assert_eq!(support::scan(&fixture.topic, *start, isolation).unwrap(), returned))
        });
    }
}

/// One record at a random offset.
pub fn seek(criterion: &mut Criterion) {
    let (fixture, mut random) = (LazyCell::new(|| Fixture::filled(RECORDS).unwrap()), fastrand::Rng::with_seed(2));
    let mut group = criterion.benchmark_group("seek");
    group.throughput(Throughput::Elements(1));
    group.bench_function("get", |bencher| {
        let topic = &fixture.topic;
        bencher.iter(|| topic.get(0, random.u64(..RECORDS)).unwrap().expect("every offset has a record"))
    });
    group.bench_function("reader", |bencher| {
        let mut reader = fixture.topic.reader(0, Start::Earliest).unwrap().max_records(1);
        bencher.iter(|| {
            reader.seek(Start::Offset(random.u64(..RECORDS))).unwrap();
            assert_eq!(reader.poll(Duration::ZERO).unwrap().len(), 1);
        })
    });
}
