//! How slow the slowest appends get while the log rolls segments, checkpoints, expires and compacts.

use crate::{
    sampling::Rounds,
    support::{Fixture, Result, record},
    table::Row,
};
use skidway::{Topic, TopicConfig};
use std::{
    thread,
    time::{Duration, Instant},
};

const SAMPLE_TIME: Duration = Duration::from_secs(3);
/// The other topics get a burst of records this often.
const BURST_EVERY: Duration = Duration::from_millis(10);

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let row = |burst: u64| -> Result<Row> {
        let what = format!("`append` beside the upkeep of {} records/s, against a quiet log", 2 * burst * 100);
        Ok(Row::ratio(what, "p99.9 µs", rounds.medians([Some(burst), None], sample)?).at_most(3.0))
    };
    [100, 1000].into_iter().map(row).collect()
}

fn sample(burst: Option<u64>) -> Result<f64> {
    let fixture = Fixture::durable(1)?;
    thread::scope(|scope| {
        let churn = burst.map(|burst| {
            let fixture = &fixture;
            scope.spawn(move || churn(fixture, burst))
        });
        let latency = slowest_appends(&fixture.topic);
        churn.map_or(Ok(()), |churn| churn.join().expect("the churn panicked")).and(latency)
    })
}

/// Feeds an expiring topic and a compacted one, whose limits are such that each kind of upkeep happens several times.
fn churn(Fixture { log, .. }: &Fixture, burst: u64) -> Result<()> {
    let small = || TopicConfig::default().segment_bytes(burst * 2000);
    let expiring = log.create_topic("expiring", small().retention_bytes(burst * 8000))?;
    let table = log.create_topic("table", small().compact(true))?;
    let start = Instant::now();
    for round in (0..).take_while(|_| start.elapsed() < SAMPLE_TIME) {
        let numbers = u64::from(round) * burst..u64::from(round + 1) * burst;
        expiring.send_all(numbers.clone().map(record))?;
        table.send_all(numbers.map(|number| record(number).key((number % (burst * 10)).to_string())))?;
        if round % 50 == 49 {
            log.checkpoint()?;
        }
        thread::sleep((start + BURST_EVERY * round).saturating_duration_since(Instant::now()));
    }
    let has_kept_up = expiring.offsets(0)?.start > 0 && table.get(0, 0)?.is_none();
    if has_kept_up { Ok(()) } else { Err("the log did not expire and compact within the sample".into()) }
}

fn slowest_appends(topic: &Topic) -> Result<f64> {
    let (start, mut latencies) = (Instant::now(), Vec::new());
    while start.elapsed() < SAMPLE_TIME {
        let began = Instant::now();
        topic.append(record(latencies.len() as u64))?;
        latencies.push(began.elapsed());
    }
    latencies.sort();
    Ok(latencies[latencies.len() * 999 / 1000].as_secs_f64() * 1e6)
}
