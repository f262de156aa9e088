//! Mixed load at fixed offered rates, with retention and compaction on, to show that nothing drifts.
//!
//! `cargo bench --bench soak -- [SECONDS]`
//!
//! Latency counts from when a call was due, so a stall is charged with every call that it held up.

#[path = "../ratios/procfs.rs"]
mod procfs;
#[allow(dead_code, reason = "each benchmark program uses part of it")]
#[path = "../support/mod.rs"]
mod support;

use hdrhistogram::Histogram;
use skidway::{Config, ConsumerConfig, Log, Topic, TopicConfig};
use std::{
    env, fs,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};
use support::{Atomic, Result, record};

const REPORTS: u32 = 10;
const KEYS: u64 = 100_000;

struct Load<'a> {
    name: &'static str,
    per_second: u32,
    /// Gives how many records it wrote.
    call: &'a (dyn Fn(u64) -> Result<u64> + Sync),
}

fn main() -> Result<()> {
    let seconds = env::args().skip(1).find(|argument| argument != "--bench").map_or(Ok(600), |text| text.parse())?;
    let directory = support::directory()?;
    let log = Log::open(&directory, Config::default())?;
    let expiring = || TopicConfig::default().partitions(8).segment_bytes(1 << 20).retention_bytes(4 << 20);
    let (orders, telemetry) = (log.create_topic("orders", expiring())?, log.create_topic("telemetry", expiring())?);
    let table = TopicConfig::default().partitions(2).segment_bytes(2 << 20).compact(true).key_index(true);
    let table = log.create_topic("table", table)?;

    let key = |number| fastrand::Rng::with_seed(number).u64(..KEYS).to_be_bytes();
    let hundred = |number: u64| number * 100..(number + 1) * 100;
    let loads = [
        Load { name: "`append`", per_second: 1000, call: &|number| Ok(orders.append(record(number)).map(|_| 1)?) },
        Load {
            name: "`append_all` of 100",
            per_second: 400,
            call: &|number| Ok(telemetry.append_all(hundred(number).map(record)).map(|_| 100)?),
        },
        Load {
            name: "`append_all` of 100 to a compacted table",
            per_second: 100,
            call: &|number| Ok(table.append_all(hundred(number).map(|n| record(n).key(key(n)))).map(|_| 100)?),
        },
        Load {
            name: "`Transaction` of 8",
            per_second: 200,
            call: &|number| Atomic::Transaction.commit(&log, &orders, number * 8, 8).map(|()| 8),
        },
        Load { name: "`latest`", per_second: 1000, call: &|number| Ok(table.latest(key(number)).map(|_| 0)?) },
    ];

    let (start, written, consumed) = (Instant::now(), AtomicU64::new(0), AtomicU64::new(0));
    let end = start + Duration::from_secs(seconds);
    let latencies = thread::scope(|scope| {
        let consumer = scope.spawn(|| consume(&log, &[&orders, &telemetry], end, &consumed));
        let offers: Vec<_> = loads.iter().map(|load| scope.spawn(|| load.offer(start, end, &written))).collect();
        report_levels(directory.path(), start, end, [&written, &consumed])?;
        consumer.join().expect("the consumer panicked")?;
        offers.into_iter().map(|offer| offer.join().expect("a load panicked")).collect::<Result<Vec<_>>>()
    })?;

    println!("\n| Call | Offered each second | p50, µs | p99 | p99.9 |\n|---|--:|--:|--:|--:|");
    for (load, latency) in loads.iter().zip(latencies) {
        let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|quantile| latency.value_at_quantile(quantile));
        println!("| {} | {} | {p50} | {p99} | {p999} |", load.name, load.per_second);
    }
    log.maintenance_failures()?.pop().map_or(Ok(()), |failure| Err(failure.error.into()))
}

impl Load<'_> {
    fn offer(&self, start: Instant, end: Instant, written: &AtomicU64) -> Result<Histogram<u64>> {
        let mut latency = Histogram::new(3)?;
        let due = (0..).map(|number| (number, start + Duration::from_secs(number) / self.per_second));
        for (number, due) in due.take_while(|&(_, due)| due < end) {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            written.fetch_add((self.call)(number)?, Relaxed);
            latency.record(due.elapsed().as_micros().try_into()?)?;
        }
        Ok(latency)
    }
}

fn consume(log: &Log, topics: &[&Topic], end: Instant, consumed: &AtomicU64) -> Result<()> {
    let mut consumer = log.consumer("soak", topics, ConsumerConfig::default())?;
    while Instant::now() < end {
        consumed.fetch_add(consumer.poll(Duration::from_millis(100))?.len() as u64, Relaxed);
        consumer.commit()?;
    }
    Ok(())
}

fn report_levels(directory: &Path, start: Instant, end: Instant, counts: [&AtomicU64; 2]) -> Result<()> {
    println!("| Second | Written each second | Consumed | Memory, MiB | Descriptors | Disk, MiB |");
    println!("|--:|--:|--:|--:|--:|--:|");
    let interval = (end - start) / REPORTS;
    for report in 1..=REPORTS {
        thread::sleep((start + interval * report).saturating_duration_since(Instant::now()));
        let [written, consumed] = counts.map(|count| count.swap(0, Relaxed) as f64 / interval.as_secs_f64());
        let (memory, descriptors) =
            (procfs::field("/proc/self/status", "VmRSS")?, fs::read_dir("/proc/self/fd")?.count());
        let (second, disk) = ((interval * report).as_secs(), disk_bytes(directory) >> 20);
        println!("| {second} | {written:.0} | {consumed:.0} | {:.0} | {descriptors} | {disk} |", memory / 1024.0);
    }
    Ok(())
}

/// A file that is removed meanwhile counts as nothing.
fn disk_bytes(path: &Path) -> u64 {
    let below = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| disk_bytes(&entry.path()));
    path.metadata().map_or(0, |file| file.blocks() * 512) + below.sum::<u64>()
}
