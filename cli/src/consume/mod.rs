//! `skidway consume`: records become lines of standard output.

mod grouped;
mod printer;
mod ungrouped;

use crate::{directory::Directory, encoding::Encoding, terminal::progress, units};
use anyhow::Result;
use clap::{Args, ValueEnum};
use indicatif::ProgressBar;
use printer::Printer;
use skidway::{Isolation, Start, Topic};
use std::{fs, ops::RangeInclusive};

#[derive(Args)]
#[command(after_help = "Examples:
  skidway consume ./log orders --partition 0 --from 1200 --max 10
  skidway consume ./log orders --from '15m ago' --follow
  skidway consume ./log orders --format jsonl --base64 > orders.jsonl
  skidway consume ./log orders --group export >> orders.txt

Without --group it changes nothing, and works while another program has the log open.")]
pub struct Consume {
    #[command(flatten)]
    directory: Directory,
    /// The topic
    topic: String,
    #[command(flatten)]
    encoding: Encoding,
    /// Read only this partition
    #[arg(long, short, value_name = "P")]
    partition: Option<u32>,
    /// Start at earliest (the default), latest, an offset, or a time such as 2027-01-02T10:00Z or '2h ago'
    #[arg(long, value_name = "PLACE", value_parser = units::parse_place)]
    from: Option<Start>,
    /// Which records of transactions to read
    #[arg(long, value_enum, default_value = "read_committed")]
    isolation: Level,
    /// Resume where this group stands, and commit what is written out. It locks the log
    #[arg(long, short, value_name = "G")]
    group: Option<String>,
    /// Stop after this many records
    #[arg(long, short = 'n', value_name = "N")]
    max: Option<u64>,
    /// Wait for new records at the end
    #[arg(long, short)]
    follow: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    /// Only those that committed, up to the oldest open transaction
    #[value(name = "read_committed", alias = "read-committed")]
    Committed,
    /// Those of open and aborted transactions too
    #[value(name = "read_uncommitted", alias = "read-uncommitted")]
    Uncommitted,
}

impl Consume {
    pub fn run(self) -> Result<()> {
        let mut printer = Printer::new(self.encoding, self.max);
        match &self.group {
            Some(group) => self.read_as_group(group, &mut printer)?,
            None => self.read_alone(&mut printer)?,
        }
        printer.finish();
        Ok(())
    }

    fn isolation(&self) -> Isolation {
        match self.isolation {
            Level::Committed => Isolation::ReadCommitted,
            Level::Uncommitted => Isolation::ReadUncommitted,
        }
    }

    fn partitions(&self, topic: &Topic) -> RangeInclusive<u32> {
        self.partition.map_or(0..=topic.partitions() - 1, |only| only..=only)
    }

    /// Shown only when the records go to a file: at the end of a pipe they may well reach the same terminal.
    fn progress(&self, offsets: u64) -> ProgressBar {
        if !self.follow && fs::metadata("/dev/stdout").is_ok_and(|output| output.is_file()) {
            progress::steps("Consuming", offsets.min(self.max.unwrap_or(u64::MAX)))
        } else {
            ProgressBar::hidden()
        }
    }
}
