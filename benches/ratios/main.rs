//! Skidway against itself, where no peer has the feature, as a Markdown table of figures, ratios and targets.
//!
//! `cargo bench --bench ratios -- [--rounds N] [NAME...]`
//!
//! To add a subject, write a module and list it in [`SUBJECTS`].

mod child;
mod codecs;
mod compaction;
mod delayed;
mod exactly_once;
mod group_poll;
mod idle;
mod memory;
mod open;
mod partitions;
mod procfs;
mod read_committed;
mod sampling;
mod send;
#[path = "../support/mod.rs"]
mod support;
mod table;
mod transaction;
mod upkeep_latency;
mod wake_up;
mod worker;

use sampling::Rounds;
use std::{env, num::NonZero, process::ExitCode};
use support::Result;
use table::Row;

type Measure = fn(Rounds) -> Result<Vec<Row>>;

const SUBJECTS: &[(&str, Measure)] = &[
    ("send", send::measure),
    ("transaction", transaction::measure),
    ("read-committed", read_committed::measure),
    ("group-poll", group_poll::measure),
    ("exactly-once", exactly_once::measure),
    ("worker", worker::measure),
    ("delayed", delayed::measure),
    ("partitions", partitions::measure),
    ("wake-up", wake_up::measure),
    ("upkeep-latency", upkeep_latency::measure),
    ("codecs", codecs::measure),
    ("compaction", compaction::measure),
    ("open", open::measure),
    ("memory", memory::measure),
    ("idle", idle::measure),
];

/// The parts of subjects that run in a process of their own.
const CHILD_TASKS: &[child::Task] = &[open::FILL, memory::IDLE, memory::LOADED, idle::WATCH, delayed::PENDING];

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let outcome = match arguments.as_slice() {
        [flag, task @ ..] if flag == child::FLAG => child::serve(CHILD_TASKS, task),
        _ => run(&arguments),
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(arguments: &[String]) -> Result<()> {
    let (mut rounds, mut chosen, mut arguments) = (5, Vec::new(), arguments.iter());
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            // Cargo adds this.
            "--bench" => {}
            "--rounds" => {
                let count = arguments.next().and_then(|count| count.parse::<NonZero<usize>>().ok());
                rounds = count.ok_or("--rounds needs a number above 0")?.get();
            }
            name => chosen.push(subject(name)?),
        }
    }
    println!("{}", table::HEADING);
    for (name, measure) in if chosen.is_empty() { SUBJECTS } else { &chosen } {
        for row in measure(Rounds(rounds)).map_err(|error| format!("{name}: {error}"))? {
            println!("| {name} {row}");
        }
    }
    Ok(())
}

fn subject(name: &str) -> Result<(&'static str, Measure)> {
    SUBJECTS.iter().copied().find(|subject| subject.0 == name).ok_or_else(|| {
        let names: Vec<_> = SUBJECTS.iter().map(|subject| subject.0).collect();
        format!("there is no subject {name:?}; choose from {}", names.join(", ")).into()
    })
}
