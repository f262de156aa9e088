//! `skidway bench`.

use crate::{
    directory::Missing,
    terminal::{Interrupt, Style, Table, or_dash, progress},
    units,
};
use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use serde::Serialize;
use skidway::{Config, Durability, Log, Record, Start, Topic, TopicConfig};
use std::{
    fs, iter,
    path::PathBuf,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    thread,
    time::{Duration, Instant},
};

/// A workload ends early once it has written this much, so that a fast disk is not filled.
const MAX_BYTES: u64 = 256 << 20;
/// What a record takes beyond its value.
const FRAMING_BYTES: u64 = 10;
const BULK_BYTES: u64 = 128 << 10;

#[derive(Args)]
#[command(after_help = "Example:
  skidway bench /var/lib/app --record-bytes 1KiB

It works in a scratch folder of its own, which needs up to 500 MiB, and removes it.")]
pub struct Bench {
    /// A directory on the disk to measure
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    directory: PathBuf,
    /// The longest that each workload runs
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = units::parse_interval)]
    duration: Duration,
    /// The size of a record, up to 1MiB
    #[arg(long, value_name = "SIZE", default_value = "100", value_parser = parse_record_bytes)]
    record_bytes: u64,
    #[command(flatten)]
    style: Style,
}

fn parse_record_bytes(text: &str) -> Result<u64> {
    let bytes = units::parse_size(text)?;
    ensure!(bytes <= 1 << 20, "it must be at most 1MiB");
    Ok(bytes)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Workload {
    Append { threads: usize },
    Transaction,
    Buffered,
    Bulk,
}

const WORKLOADS: [(&str, Workload); 5] = [
    ("durable append, 1 thread", Workload::Append { threads: 1 }),
    ("durable append, 32 threads", Workload::Append { threads: 32 }),
    ("transactions of 10 records", Workload::Transaction),
    ("buffered append, 1 thread", Workload::Buffered),
    ("durable bulk send", Workload::Bulk),
];

#[derive(Serialize)]
struct Figures {
    workload: &'static str,
    records_per_second: u64,
    bytes_per_second: u64,
    p50_micros: Option<f64>,
    p99_micros: Option<f64>,
}

/// What the threads of one workload share.
struct Run<'a> {
    log: &'a Log,
    topic: &'a Topic,
    value: &'a [u8],
    records: AtomicU64,
    is_over: AtomicBool,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let (interrupt, _made) = (Interrupt::catch()?, Missing::directories(&self.directory));
        let (bar, mut results) = (progress::steps("Measuring", WORKLOADS.len() as u64), Vec::new());
        for (name, workload) in WORKLOADS {
            bar.set_message(name);
            results.extend(self.measure(name, workload, &interrupt)?);
            bar.inc(1);
        }
        drop(bar);
        self.style.print(|| serde_json::json!(results), || table(&results))
    }

    fn measure(&self, name: &'static str, workload: Workload, interrupt: &Interrupt) -> Result<Vec<Figures>> {
        // It is hidden, so that a log in the same directory does not take it for a stranger's file.
        let scratch = fs::create_dir_all(&self.directory)
            .and_then(|()| tempfile::Builder::new().prefix(".skidway-bench-").tempdir_in(&self.directory))
            .with_context(|| format!("cannot make a scratch folder in {}", self.directory.display()))?;
        let durability = if workload == Workload::Buffered { Durability::Buffered } else { Durability::Synced };
        let log = Log::open(&scratch, Config::default().durability(durability))?;
        let topic = log.create_topic("bench", TopicConfig::default())?;
        // A file system that compresses would make light of anything more regular.
        let value: Vec<u8> = iter::repeat_with(|| fastrand::u8(..)).take(self.record_bytes as usize).collect();
        let run = Run { log: &log, topic: &topic, value: &value, records: 0.into(), is_over: false.into() };

        let began = Instant::now();
        let latencies = run.race(workload, self.duration, interrupt)?;
        if workload == Workload::Bulk {
            log.sync()?;
        }
        let mut results = vec![self.figures(name, run.records.into_inner(), began.elapsed(), latencies)];
        if workload == Workload::Bulk {
            log.checkpoint()?;
            let began = Instant::now();
            results.push(self.figures("read, from the page cache", scan(&topic)?, began.elapsed(), Vec::new()));
        }
        log.close()?;
        scratch.close().context("cannot remove the scratch folder")?;
        Ok(results)
    }

    fn figures(&self, workload: &'static str, records: u64, time: Duration, mut latencies: Vec<Duration>) -> Figures {
        latencies.sort_unstable();
        let percentile =
            |percent| latencies.get(latencies.len() * percent / 100).map(|at: &Duration| at.as_secs_f64() * 1e6);
        let rate = records as f64 / time.as_secs_f64();
        Figures {
            workload,
            records_per_second: rate as u64,
            bytes_per_second: (rate * self.record_bytes as f64) as u64,
            p50_micros: percentile(50),
            p99_micros: percentile(99),
        }
    }
}

impl Run<'_> {
    /// Runs a workload's threads, and gives the latency of each call that waited for the disk.
    fn race(&self, workload: Workload, duration: Duration, interrupt: &Interrupt) -> Result<Vec<Duration>> {
        let (began, threads) = (Instant::now(), if let Workload::Append { threads } = workload { threads } else { 1 });
        thread::scope(|scope| {
            let writers: Vec<_> = (0..threads).map(|_| scope.spawn(|| self.write(workload))).collect();
            let mut is_interrupted = false;
            while !is_interrupted && began.elapsed() < duration && !writers[0].is_finished() {
                is_interrupted = interrupt.comes_within(Duration::from_millis(2));
            }
            self.is_over.store(true, Ordering::Relaxed);
            ensure!(!is_interrupted, "interrupted");
            let latencies = writers.into_iter().map(|writer| writer.join().expect("a writer does not panic"));
            Ok(latencies.collect::<Result<Vec<_>, _>>()?.concat())
        })
    }

    fn write(&self, workload: Workload) -> skidway::Result<Vec<Duration>> {
        let (mut latencies, stored_bytes) = (Vec::new(), self.value.len() as u64 + FRAMING_BYTES);
        let records = |count: u64| (0..count).map(|_| Record::new(self.value));
        loop {
            let began = Instant::now();
            let count = match workload {
                Workload::Append { .. } => self.topic.append(Record::new(self.value)).map(|_| 1)?,
                Workload::Transaction => {
                    let mut transaction = self.log.begin()?;
                    transaction.append_all(self.topic, records(10))?;
                    transaction.commit().map(|_| 10)?
                }
                // One takes about as long as a look at the clock.
                Workload::Buffered => {
                    records(64).try_for_each(|record| self.topic.append(record).map(drop)).map(|()| 64)?
                }
                Workload::Bulk => {
                    let count = BULK_BYTES.div_ceil(stored_bytes);
                    self.topic.send_all(records(count)).map(|_| count)?
                }
            };
            if let Workload::Append { .. } | Workload::Transaction = workload {
                latencies.push(began.elapsed());
            }
            let written = (self.records.fetch_add(count, Ordering::Relaxed) + count) * stored_bytes;
            if written >= MAX_BYTES || self.is_over.load(Ordering::Relaxed) {
                return Ok(latencies);
            }
        }
    }
}

fn scan(topic: &Topic) -> skidway::Result<u64> {
    let (mut reader, mut records) = (topic.reader(0, Start::Earliest)?, 0);
    loop {
        match reader.poll(Duration::ZERO)?.len() {
            0 => return Ok(records),
            more => records += more as u64,
        }
    }
}

fn table(results: &[Figures]) -> String {
    let mut table = Table::new(&["WORKLOAD", ">RECORDS/S", ">BYTES/S", ">P50", ">P99"]);
    for figures in results {
        let [p50, p99] = [figures.p50_micros, figures.p99_micros].map(|micros| or_dash(micros.map(units::latency)));
        table.row(&[
            &figures.workload,
            &figures.records_per_second,
            &units::size(figures.bytes_per_second),
            &p50,
            &p99,
        ]);
    }
    table.to_string()
}
