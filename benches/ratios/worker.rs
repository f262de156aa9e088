//! What a worker costs beside a plain poll loop, and how far one partition scales by key.

use crate::{
    sampling::Rounds,
    support::{Fixture, Result, drain, record},
    table::Row,
};
use skidway::{ConsumerConfig, Job, Order, WorkerConfig};
use std::{
    hint::black_box,
    thread,
    time::{Duration, Instant},
};

const RECORDS: u64 = 3_000_000;
const GROUP: &str = "bench";
const THREADS: u64 = 32;
const RECORDS_PER_THREAD: u64 = 500;
const KEYS: u64 = 1000;
const HANDLING: Duration = Duration::from_millis(1);

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let fixture = Fixture::filled(RECORDS)?;
    let empty = rounds.medians([true, false], |is_worker| {
        if is_worker { work(&fixture, WorkerConfig::default(), RECORDS, touch) } else { poll_loop(&fixture) }
    })?;
    drop(fixture);
    let cases = [Some(THREADS), Some(1), None];
    let [many, one, bare] = rounds.medians(cases, |threads| threads.map_or_else(|| Ok(bare_threads()), by_key))?;
    Ok(vec![
        Row::ratio("a worker with an empty handler against a poll loop", "records/s", empty).at_least(0.3),
        Row::ratio(
            "a 1 ms handler by key on 32 threads, against 32 times one",
            "records/s",
            [many, one * THREADS as f64],
        )
        .at_least(0.8),
        Row::ratio("the same, against 32 bare threads that only sleep", "records/s", [many, bare]),
    ])
}

/// As the poll loop does.
fn touch(job: &Job) {
    black_box(job.value().and_then(|value| value.first().copied()));
}

/// It commits nothing.
fn poll_loop(fixture: &Fixture) -> Result<f64> {
    let start = Instant::now();
    let mut consumer = fixture.log.consumer(GROUP, &[&fixture.topic], ConsumerConfig::default())?;
    assert_eq!(drain(|| consumer.poll(Duration::ZERO))?, RECORDS);
    Ok(RECORDS as f64 / start.elapsed().as_secs_f64())
}

/// One partition, whose keys come at random.
fn by_key(threads: u64) -> Result<f64> {
    let (fixture, records, mut rng) = (Fixture::durable(1)?, threads * RECORDS_PER_THREAD, fastrand::Rng::with_seed(1));
    fixture.topic.append_all((0..records).map(|number| record(number).key(rng.u64(..KEYS).to_be_bytes())))?;
    let config = WorkerConfig::default().order(Order::Key).threads(threads as usize);
    work(&fixture, config, records, |_| thread::sleep(HANDLING))
}

/// How far the machine itself scales.
fn bare_threads() -> f64 {
    let (start, sleep) = (Instant::now(), || (0..RECORDS_PER_THREAD).for_each(|_| thread::sleep(HANDLING)));
    thread::scope(|scope| (0..THREADS).for_each(|_| _ = scope.spawn(sleep)));
    (THREADS * RECORDS_PER_THREAD) as f64 / start.elapsed().as_secs_f64()
}

/// From before the worker starts until its last commit is durable.
fn work(
    Fixture { log, topic, .. }: &Fixture,
    config: WorkerConfig,
    records: u64,
    handle: impl Fn(&Job) + Send + Sync + 'static,
) -> Result<f64> {
    let start = Instant::now();
    let worker = log.worker(GROUP, &[topic], config, move |job| {
        handle(job);
        Ok(())
    })?;
    worker.wait_until_drained(Duration::MAX)?;
    let rate = records as f64 / start.elapsed().as_secs_f64();
    worker.shutdown()?;
    assert_eq!(log.committed(GROUP, topic, 0)?, Some(records));
    log.delete_group(GROUP)?;
    Ok(rate)
}
