//! The time to open a log, at ten times the data.

use crate::{
    child::{self, Task},
    sampling::{Rounds, median},
    support::{self, Result, fill},
    table::Row,
};
use skidway::{Config, Log, TopicConfig};
use std::{path::Path, time::Instant};

const SIZES: [u64; 2] = [5_120_000, 512_000];
/// Too few for the log to checkpoint by itself.
const RECORDS_TO_REPLAY: u64 = 50_000;

pub const FILL: Task = Task { name: "fill", body: fill_until_killed };

struct Sample {
    after_kill: f64,
    after_close: f64,
}

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    // Replay depends on how long ago the last checkpoint was. One case fixes that, and the other leaves it to the log.
    let same_replay = rounds.samples(SIZES, |records| sample(records - RECORDS_TO_REPLAY, RECORDS_TO_REPLAY))?;
    let any_replay = rounds.samples(SIZES, |records| sample(0, records))?;
    let row = |when: &str, samples: &[Vec<Sample>; 2], figure: fn(&Sample) -> f64| {
        let medians = samples.each_ref().map(|samples| median(samples.iter().map(figure)));
        Row::ratio(format!("512 MB against 51 MB, {when}"), "ms", medians).at_most(1.2)
    };
    Ok(vec![
        row("after close", &same_replay, |sample| sample.after_close),
        row("after `kill -9`, 5 MB past a checkpoint", &same_replay, |sample| sample.after_kill),
        row("after `kill -9` as a bulk load ends", &any_replay, |sample| sample.after_kill),
    ])
}

fn sample(before_checkpoint: u64, after_checkpoint: u64) -> Result<Sample> {
    let directory = support::directory()?;
    let [] = FILL.run(directory.path(), &[before_checkpoint, after_checkpoint])?;
    let open = || time_open(directory.path(), before_checkpoint + after_checkpoint);
    let after_kill = open()?;
    Ok(Sample { after_kill, after_close: median((0..5).map(|_| open()).collect::<Result<Vec<_>>>()?) })
}

/// Gives milliseconds, and leaves the log closed.
fn time_open(directory: &Path, records: u64) -> Result<f64> {
    let start = Instant::now();
    let log = Log::open(directory, Config::default())?;
    let topic = log.topic("bench")?;
    let elapsed = start.elapsed();
    assert!(topic.get(0, records - 1)?.is_some(), "the last acknowledged record is there");
    log.close()?;
    Ok(elapsed.as_secs_f64() * 1e3)
}

fn fill_until_killed(directory: &Path, numbers: &[u64]) -> Result<()> {
    let [before_checkpoint, after_checkpoint] = numbers.try_into()?;
    let log = Log::open(directory, Config::default())?;
    let topic = log.create_topic("bench", TopicConfig::default())?;
    fill(&topic, before_checkpoint)?;
    log.checkpoint()?;
    fill(&topic, after_checkpoint)?;
    child::answer(&[])
}
