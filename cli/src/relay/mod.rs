//! `skidway relay`, which forwards a topic to Kafka exactly once.
//!
//! Records and the position after them are committed in one Kafka transaction, so a kill at any moment is safe. Every
//! failure is treated like one: the relay drops its clients, connects again, and goes on from what Kafka has stored.

mod cluster;
mod events;
mod failure;
mod forward;
mod position;
mod resume;
mod session;
mod settings;
mod waiting;
mod warnings;

use crate::{
    directory::Directory,
    terminal::{Consent, Interrupt, Style, Table, note},
    units::{parse_duration_limit, parse_place},
};
use anyhow::{Result, bail, ensure};
use clap::Args;
use position::Source;
use resume::Reset;
use serde_json::{Value, json};
use session::{Goal, Job, Outcome, Tally};
use settings::Destination;
use skidway::Start;
use std::{
    panic,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};
use warnings::Warnings;

const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);
/// How long an interrupted relay has to commit what it has sent.
const GRACE: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(20);

#[derive(Args)]
#[command(after_help = "Examples:
  skidway relay ./log orders --to kafka1:9092
  skidway relay ./log orders --to kafka1:9093,kafka2:9093 --settings kafka.properties --follow

Make the topic in Kafka first, with as many partitions, and read it with isolation.level=read_committed. The relay \
works while a program has the log open. It keeps its position in Kafka, and resumes there.")]
pub struct Relay {
    #[command(flatten)]
    directory: Directory,
    /// The topic
    topic: String,
    #[command(flatten)]
    destination: Destination,
    /// Wait for more records, rather than stop when caught up
    #[arg(long, short)]
    follow: bool,
    /// Fail after this long without reaching Kafka [default: 1m, or unlimited with --follow]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration_limit)]
    give_up_after: Option<Duration>,
    /// Raise earlier timestamps to this, in milliseconds since 1970, rather than stop at one that cannot be sent
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(i64).range(1..))]
    min_timestamp: Option<i64>,
    /// Forward nothing, but move the position: to earliest, latest, an offset or a time
    #[arg(long, value_name = "PLACE", value_parser = parse_place, conflicts_with = "follow")]
    reset_to: Option<Start>,
    /// The partitions that --reset-to moves [default: all]
    #[arg(long, value_name = "P,...", value_delimiter = ',', requires = "reset_to")]
    partition: Vec<u32>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    style: Style,
}

impl Relay {
    pub fn run(self) -> Result<()> {
        let settings = self.destination.settings(&self.topic)?;
        let log = self.directory.read()?;
        let topic = log.topic(&self.topic)?;
        let goal = match self.reset_to {
            Some(place) => {
                let reset = Reset::new(&topic, place, &self.partition)?;
                self.consent.ask(format_args!("Move {reset}? The relay may then repeat or skip records."))?;
                Goal::Reset(reset)
            }
            None if self.follow => Goal::Follow,
            None => Goal::current_ends(&topic)?,
        };
        let patience = self.give_up_after.unwrap_or(if self.follow { Duration::MAX } else { DEFAULT_PATIENCE });
        let job = Job {
            log,
            source: Source::new(topic)?,
            warnings: Arc::new(Warnings::new(&settings.brokers)),
            settings,
            goal,
            patience,
            min_timestamp: self.min_timestamp,
            stop: AtomicBool::new(false),
        };
        let Outcome { tallies, is_complete } = run_until_interrupted(Arc::new(job))?;
        self.print(&tallies)?;
        ensure!(is_complete || self.follow, "interrupted before it was done; run it again to go on");
        Ok(())
    }

    fn print(&self, tallies: &[Tally]) -> Result<()> {
        let json = |Tally { partition, forwarded, position }: &Tally| {
            json!({
                "partition": partition,
                "forwarded": forwarded,
                "position": position,
            })
        };
        let table = || {
            let mut table = Table::new(&[">PARTITION", ">FORWARDED", ">POSITION"]);
            tallies.iter().for_each(|tally| table.row(&[&tally.partition, &tally.forwarded, &tally.position]));
            table.to_string()
        };
        self.style.print(|| json!({ "partitions": tallies.iter().map(json).collect::<Value>() }), table)
    }
}

/// librdkafka's calls cannot be interrupted, so they get a thread that can be left behind.
fn run_until_interrupted(job: Arc<Job>) -> Result<Outcome> {
    let (interrupt, shared) = (Interrupt::catch()?, job.clone());
    let (worker, mut deadline) = (thread::spawn(move || shared.run()), None);
    while !worker.is_finished() {
        let is_interrupted = interrupt.comes_within(TICK);
        match deadline {
            None if is_interrupted => {
                note("stopping");
                job.stop.store(true, Ordering::Relaxed);
                deadline = Some(Instant::now() + GRACE);
            }
            Some(deadline) if is_interrupted || Instant::now() > deadline => {
                bail!("stopped without an answer from Kafka; the next run goes on from what was committed")
            }
            _ => job.warnings.mention_silence(),
        }
    }
    worker.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
}
