//! Delayed records: their rate, how late they are, and what a million pending cost.

use crate::{
    child::{self, Task},
    memory::{resident_without_log, status_bytes},
    sampling::{Rounds, median},
    send,
    support::{self, Fixture, Result, record},
    table::Row,
};
use skidway::{Config, DelayedId, Log, Start, Topic, TopicConfig};
use std::{
    path::Path,
    thread,
    time::{Duration, Instant, SystemTime},
};

const MILLION: u64 = 1_000_000;
const HOUR: Duration = Duration::from_secs(3600);
const MIB: f64 = (1 << 20) as f64;

pub const PENDING: Task = Task { name: "delayed-pending", body: schedule_until_killed };

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let cases: [fn() -> Result<f64>; 3] = [due_soon, all_pending_first, send::pipelined];
    let [soon, pending_first, sent] = rounds.medians(cases, |sample| sample())?;
    let [typical, worst] = lateness()?;
    let [many, one] = [pending(MILLION)?, pending(1)?];
    Ok(vec![
        Row::ratio("scheduling and delivering, due within 100 ms, against `send`", "records/s", [soon, sent])
            .at_least(0.2),
        Row::ratio("the same, with a million pending in random order", "records/s", [pending_first, sent])
            .at_least(0.2),
        Row::figure("from the due time to a reader, on an idle log: median", "ms", typical).at_most(10.0),
        Row::figure("the same: worst of 100", "ms", worst).at_most(10.0),
        Row::figure("peak memory while a million are scheduled", "MiB", many.peak / MIB),
        Row::figure("memory after reopening with a million pending", "MiB", many.resident / MIB),
        Row::ratio("open with a million pending, against one", "ms", [many.open_ms, one.open_ms]),
        Row::figure("cancelling one of a million", "ms", many.cancel_ms),
    ])
}

/// Sends records one by one, waiting once per 1,000, and gives the ids that it waited for.
fn schedule(topic: &Topic, records: u64, mut due: impl FnMut() -> SystemTime) -> Result<Vec<DelayedId>> {
    let mut ids = Vec::new();
    for number in 1..=records {
        let pending = topic.send_at(record(number), due())?;
        if number % 1000 == 0 || number == records {
            ids.push(pending.wait()?);
        }
    }
    Ok(ids)
}

fn wait_for(topic: &Topic, records: u64) -> Result<()> {
    while topic.offsets(0)?.high_watermark < records {
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

fn due_soon() -> Result<f64> {
    let (fixture, mut rng, start) = (Fixture::durable(1)?, fastrand::Rng::with_seed(1), Instant::now());
    schedule(&fixture.topic, MILLION, || SystemTime::now() + Duration::from_micros(rng.u64(..100_000)))?;
    wait_for(&fixture.topic, MILLION)?;
    Ok(MILLION as f64 / start.elapsed().as_secs_f64())
}

/// All fall due within a millisecond, so every run is read at once. The idle time before that is left out.
fn all_pending_first() -> Result<f64> {
    let (fixture, mut rng, start) = (Fixture::durable(1)?, fastrand::Rng::with_seed(1), Instant::now());
    let due = SystemTime::now() + Duration::from_secs(3);
    schedule(&fixture.topic, MILLION, || due + Duration::from_micros(rng.u64(..1000)))?;
    // A cancellation returns only once all that came before it is sorted into runs.
    fixture.log.cancel_delayed(DelayedId::from_bytes([0; 16]))?;
    let idle = due.duration_since(SystemTime::now()).unwrap_or_default();
    wait_for(&fixture.topic, MILLION)?;
    Ok(MILLION as f64 / (start.elapsed() - idle).as_secs_f64())
}

fn lateness() -> Result<[f64; 2]> {
    let (fixture, mut rng) = (Fixture::durable(1)?, fastrand::Rng::with_seed(1));
    let mut reader = fixture.topic.reader(0, Start::Earliest)?;
    let sample = |number| {
        let due = SystemTime::now() + Duration::from_micros(rng.u64(5_000..25_000));
        fixture.topic.append_at(record(number), due)?;
        assert_eq!(reader.poll(HOUR)?.len(), 1);
        Ok(due.elapsed()?.as_secs_f64() * 1e3)
    };
    let samples = (0..100).map(sample).collect::<Result<Vec<_>>>()?;
    Ok([median(samples.iter().copied()), samples.into_iter().fold(0.0, f64::max)])
}

struct Pending {
    peak: f64,
    resident: f64,
    open_ms: f64,
    cancel_ms: f64,
}

fn pending(records: u64) -> Result<Pending> {
    let directory = support::directory()?;
    let [peak, cancel_ms] = PENDING.run(directory.path(), &[records])?;
    Log::open(&directory, Config::default())?.close()?;
    let open = |_| {
        let start = Instant::now();
        Ok(Log::open(&directory, Config::default()).map(|_log| start.elapsed().as_secs_f64() * 1e3)?)
    };
    let open_ms = median((0..9).map(open).collect::<Result<Vec<_>>>()?);
    let [resident, _] = PENDING.run(directory.path(), &[0])?;
    Ok(Pending { peak, resident, open_ms, cancel_ms })
}

/// Answers with its peak memory, and the time that a cancellation takes.
fn schedule_until_killed(directory: &Path, numbers: &[u64]) -> Result<()> {
    let ([records], before) = (numbers.try_into()?, resident_without_log()?);
    let (log, mut rng) = (Log::open(directory, Config::default())?, fastrand::Rng::with_seed(1));
    let topic = log.ensure_topic("bench", TopicConfig::default())?;
    let ids = schedule(&topic, records, || SystemTime::now() + HOUR + Duration::from_millis(rng.u64(..1 << 35)))?;
    thread::sleep(Duration::from_millis(300));
    let start = Instant::now();
    for &id in &ids[1.min(ids.len())..] {
        assert!(log.cancel_delayed(id)?);
    }
    child::answer(&[status_bytes("VmHWM")? - before, start.elapsed().as_secs_f64() * 1e3 / ids.len().max(1) as f64])
}
