//! Durable appends from many threads, over very many partitions against a few.

use crate::{
    sampling::{Rounds, median},
    support::{Fixture, Result, record},
    table::Row,
};
use skidway::Log;
use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

const THREADS: u64 = 16;
const SHORTEST_SAMPLE: Duration = Duration::from_secs(3);
/// Longer than the default checkpoint interval, after which even a slow disk has had one.
const LONGEST_SAMPLE: Duration = Duration::from_secs(90);
/// The copy that is written last.
const CHECKPOINT_FILE: &str = "checkpoint.1";

struct Sample {
    rate: f64,
    checkpoints: u32,
}

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let samples = rounds.samples([10_000, 16], sample)?;
    let medians = |figure: fn(&Sample) -> f64| samples.each_ref().map(|samples| median(samples.iter().map(figure)));
    let what = format!("`append` from {THREADS} threads, 10,000 partitions against 16");
    Ok(vec![
        Row::ratio(what, "records/s", medians(|sample| sample.rate)).at_least(0.7),
        Row::ratio("checkpoints within each of those samples", "count", medians(|sample| sample.checkpoints.into())),
    ])
}

fn sample(partitions: u32) -> Result<Sample> {
    let (fixture, is_over) = (Fixture::durable(partitions)?, AtomicBool::new(false));
    let write = |seed| -> Result<u64> {
        let (mut random, mut appended) = (fastrand::Rng::with_seed(seed), 0);
        while !is_over.load(Relaxed) {
            fixture.topic.append(record(random.u64(..)).partition(random.u32(..partitions)))?;
            appended += 1;
        }
        Ok(appended)
    };
    let start = Instant::now();
    let (appended, checkpoints) = thread::scope(|scope| {
        let writers: Vec<_> = (0..THREADS).map(|seed| scope.spawn(move || write(seed))).collect();
        let checkpoints = await_checkpoints(&fixture.log, start);
        is_over.store(true, Relaxed);
        let appended: Result<u64> = writers.into_iter().map(|writer| writer.join().expect("a writer panicked")).sum();
        (appended, checkpoints)
    });
    let sample = Sample { rate: appended? as f64 / start.elapsed().as_secs_f64(), checkpoints: checkpoints? };
    // Closing would otherwise make a segment file for every partition, only for it to be removed.
    fixture.log.delete_topic(fixture.topic.name())?;
    Ok(sample)
}

/// Counts the log's own checkpoints, and returns as one ends, so that a sample pays for whole cycles.
fn await_checkpoints(log: &Log, start: Instant) -> Result<u32> {
    let file = log.path().join(CHECKPOINT_FILE);
    let written = || file.metadata()?.modified();
    let (mut last_written, mut count) = (written()?, 0);
    while start.elapsed() < LONGEST_SAMPLE {
        thread::sleep(Duration::from_millis(50));
        let now_written = written()?;
        if now_written != last_written {
            (last_written, count) = (now_written, count + 1);
            if start.elapsed() >= SHORTEST_SAMPLE {
                return Ok(count);
            }
        }
    }
    Err(format!("the log did not checkpoint within {LONGEST_SAMPLE:?}").into())
}
