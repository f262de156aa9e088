//! The `skidway` command. It exits with 0 when done, 1 on failure or damage, and 2 on wrong usage.

mod bench;
mod consume;
mod copy;
mod directory;
mod dump;
mod encoding;
mod group;
mod produce;
#[cfg_attr(not(feature = "relay"), path = "relay/absent.rs")]
mod relay;
mod repair;
mod terminal;
mod top;
mod topic;
mod txn;
mod units;
mod verify;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use std::process::ExitCode;

/// Look into a Skidway log, feed it, and take it to and from Kafka
#[derive(Parser)]
#[command(name = "skidway", version, max_term_width = 120)]
#[command(after_help = "Examples:
  skidway topic create ./log orders --partitions 3
  echo created | skidway produce ./log orders
  skidway consume ./log orders
  skidway group describe ./log billing

Commands that only look work while a program has the log open. Those that write need its lock.
Exit status: 0 done, 1 failed or damage found, 2 wrong usage.")]
enum Command {
    /// Create, list, describe, alter and delete topics
    #[command(subcommand)]
    Topic(topic::TopicCommand),
    /// Append the lines of standard input to a topic
    Produce(produce::Produce),
    /// Print a topic's records
    Consume(consume::Consume),
    /// See the lag of consumer groups, and reset or delete them
    #[command(subcommand)]
    Group(group::GroupCommand),
    /// Find the open transaction that holds readers back, or decide a prepared write
    #[command(subcommand)]
    Txn(txn::TxnCommand),
    /// Watch rates and lag
    Top(top::Top),
    /// Show the batches of a segment file, Skidway's or Kafka's
    Dump(dump::Dump),
    /// Check a whole log, and name each damaged place
    Verify(verify::Verify),
    /// Show what repairing a damaged log would lose, and repair it
    Repair(repair::Repair),
    /// Make a consistent copy of a log, even while it is written
    Backup(copy::Backup),
    /// Copy topics from a Kafka broker's files
    Import(copy::Import),
    /// Write a topic as directories that a Kafka broker loads
    Export(copy::Export),
    /// Forward a topic to a Kafka cluster, exactly once
    Relay(relay::Relay),
    /// Measure what a disk can do
    Bench(bench::Bench),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(skidway completions bash)")]
    Completions {
        /// The shell
        shell: Shell,
    },
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Topic(command) => command.run(),
            Self::Produce(command) => command.run(),
            Self::Consume(command) => command.run(),
            Self::Group(command) => command.run(),
            Self::Txn(command) => command.run(),
            Self::Top(command) => command.run(),
            Self::Dump(command) => command.run(),
            Self::Verify(command) => command.run(),
            Self::Repair(command) => command.run(),
            Self::Backup(command) => command.run(),
            Self::Import(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Relay(command) => command.run(),
            Self::Bench(command) => command.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "skidway", &mut script);
                terminal::write(&script).map(drop)
            }
        }
    }
}

fn main() -> ExitCode {
    let Err(error) = Command::parse().run() else { return ExitCode::SUCCESS };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        usage.exit();
    }
    terminal::note(format_args!("error: {error:#}"));
    ExitCode::FAILURE
}
