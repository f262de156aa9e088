//! Times the public calls on many shapes of input, once each, to find the slow corners.
//!
//! `cargo bench --bench shapes -- [NAME...]`

mod calls;
mod reads;
#[allow(dead_code, reason = "each benchmark program uses part of it")]
#[path = "../support/mod.rs"]
mod support;
mod writes;

use skidway::Record;
use std::{
    env,
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};
use support::Result;

type Measure = fn() -> Result<()>;

const SUBJECTS: &[(&str, Measure)] = &[
    ("sizes", writes::sizes),
    ("threads", writes::threads),
    ("partitions", writes::partitions),
    ("tailing", writes::tailing),
    ("features", writes::features),
    ("reads", reads::sizes),
    ("readers", reads::threads),
    ("codecs", reads::codecs),
    ("cold", reads::cold),
    ("calls", calls::measure),
];

const SIZES: [usize; 6] = [10, 100, 4 << 10, 64 << 10, 1 << 20, 8 << 20];
const SAMPLE_TIME: Duration = Duration::from_millis(300);

fn main() -> Result<()> {
    let chosen: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let Some(unknown) = chosen.iter().find(|&name| SUBJECTS.iter().all(|subject| subject.0 != name)) {
        let names: Vec<_> = SUBJECTS.iter().map(|subject| subject.0).collect();
        return Err(format!("there is no subject {unknown:?}; choose from {}", names.join(", ")).into());
    }
    println!("| Call | Shape | µs each | Each second | MB/s |\n|---|---|--:|--:|--:|");
    let mut subjects =
        SUBJECTS.iter().filter(|subject| chosen.is_empty() || chosen.iter().any(|name| name == subject.0));
    subjects.try_for_each(|(_, measure)| measure())
}

/// A record of `bytes` that do not compress.
fn sized(bytes: usize, number: u64) -> Record<'static> {
    static POOL: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut bytes = vec![0; 9 << 20];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        bytes
    });
    Record::new(&POOL[(number as usize * bytes) % (1 << 20)..][..bytes])
}

/// Prints a row for `count` things of `bytes` each.
fn report(call: &str, shape: &str, bytes: usize, count: u64, time: Duration) {
    let rate = count as f64 / time.as_secs_f64();
    let flow = if bytes > 0 { format!("{:.0}", rate * bytes as f64 / 1e6) } else { String::new() };
    println!("| {call} | {shape} | {:.2} | {rate:.0} | {flow} |", 1e6 / rate);
}

/// Repeats `step` on each of `threads` for a while. It is told how many things came before it on its thread, and gives
/// how many it handled.
fn repeat(call: &str, shape: &str, bytes: usize, threads: u64, step: impl Fn(u64) -> Result<u64> + Sync) -> Result<()> {
    let start = Instant::now();
    let run = |first: u64| {
        let mut done = 0;
        while start.elapsed() < SAMPLE_TIME {
            done += step(first + done)?;
        }
        Ok(done)
    };
    let count = thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|thread| scope.spawn(move || run(thread << 32))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a step panicked")).sum::<Result<u64>>()
    })?;
    report(call, shape, bytes, count, start.elapsed());
    Ok(())
}

fn once<T>(call: &str, shape: &str, work: impl FnOnce() -> skidway::Result<T>) -> Result<T> {
    let start = Instant::now();
    let answer = work()?;
    report(call, shape, 0, 1, start.elapsed());
    Ok(answer)
}
