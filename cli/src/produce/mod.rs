//! `skidway produce`: lines of standard input become records.

mod blocks;
mod jsonl;

use crate::{
    directory::Directory,
    encoding::{Encoding, Format},
    terminal::{note, progress},
    units::count,
};
use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use blocks::Blocks;
use clap::Args;
use indicatif::ProgressBar;
use skidway::{Error, Record, Topic};
use std::{
    fs,
    io::{self, IsTerminal},
};

/// The library's default limit.
const MAX_RECORD_BYTES: usize = 16 << 20;

#[derive(Args)]
#[command(after_help = r#"Examples:
  skidway produce ./log orders < orders.txt
  echo '{"key":"order-1","value":{"total":42}}' | skidway produce ./log orders --format jsonl

It exits with 0 only when every line is durable. At a bad line it stops, and keeps the lines before it."#)]
pub struct Produce {
    #[command(flatten)]
    directory: Directory,
    /// The topic, which must exist
    topic: String,
    #[command(flatten)]
    encoding: Encoding,
    /// Place records by key, whatever partition their lines name
    #[arg(long)]
    repartition: bool,
}

/// How far the input has been sent to the log.
#[derive(Clone, Copy, Default)]
struct Sent {
    lines: u64,
    /// Fewer than the lines if some JSON lines are blank.
    records: u64,
}

impl Produce {
    pub fn run(self) -> Result<()> {
        let log = self.directory.write()?;
        let (topic, mut sent) = (log.topic(&self.topic)?, Sent::default());
        let outcome = self.send_input(&topic, &mut sent);
        // Until this succeeds, nothing may be said to be stored.
        log.sync().with_context(|| {
            format!("any of the first {} may be missing; consume the topic to see", count(sent.lines, "line"))
        })?;
        let (stored, verb) = (count(sent.records, "line"), if sent.records == 1 { "was" } else { "were" });
        outcome.map_err(|cause| anyhow!("line {}: {cause:#}; {stored} before it {verb} stored", sent.lines + 1))?;
        note(format_args!("stored {} in {}", count(sent.records, "record"), self.topic));
        log.close().context("every line is stored, but the log did not close cleanly")
    }

    fn send_input(&self, topic: &Topic, sent: &mut Sent) -> Result<()> {
        let (input, size) = (io::stdin().lock(), fs::metadata("/dev/stdin").ok().filter(fs::Metadata::is_file));
        let bar = match input.is_terminal() {
            true => ProgressBar::hidden(),
            false => progress::bytes("Producing", size.map(|file| file.len())),
        };
        let mut blocks = Blocks::new(input, self.max_line_bytes());
        while let Some(block) = blocks.next()? {
            self.send_block(topic, block, sent)?;
            bar.inc(block.len() as u64);
        }
        Ok(())
    }

    /// The longest that a line can be whose record fits.
    fn max_line_bytes(&self) -> usize {
        match self.encoding {
            Encoding { base64: true, .. } => 2 * MAX_RECORD_BYTES,
            // JSON spells a control character in six bytes.
            Encoding { format: Format::Jsonl, .. } => 7 * MAX_RECORD_BYTES,
            Encoding { format: Format::Lines, .. } => MAX_RECORD_BYTES,
        }
    }

    /// Sends lines up to the first that is bad, in one write if it can.
    fn send_block(&self, topic: &Topic, block: &[u8], sent: &mut Sent) -> Result<()> {
        loop {
            let (mut after, mut bad_line, mut lines) = (*sent, Ok(()), blocks::lines(block));
            let written = if let Encoding { format: Format::Lines, base64: false } = self.encoding {
                topic.send_all(lines.map(|line| {
                    after = Sent { lines: after.lines + 1, records: after.records + 1 };
                    Record::new(line)
                }))
            } else {
                topic.send_all(std::iter::from_fn(|| {
                    loop {
                        let record = self.decode(lines.next()?).map_err(|error| bad_line = Err(error)).ok()?;
                        after.lines += 1;
                        if record.is_some() {
                            after.records += 1;
                            return record;
                        }
                    }
                }))
            };
            match written {
                Ok(_) => {
                    *sent = after;
                    return bad_line;
                }
                // The disk is slow, and the input can wait.
                Err(Error::NoRoom { .. }) => {}
                // A refused write stores nothing, so single lines can find the one at fault.
                Err(error) if !error.outcome_unknown() && blocks::lines(block).nth(1).is_some() => {
                    let mut lines = block.split_inclusive(|&byte| byte == b'\n');
                    return lines.try_for_each(|line| self.send_block(topic, line, sent));
                }
                Err(error @ (Error::UnknownPartition { .. } | Error::WrongPartition { .. })) => {
                    return Err(anyhow!("{error} (--repartition places records by key instead)"));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn decode<'a>(&self, line: &'a [u8]) -> Result<Option<Record<'a>>> {
        match self.encoding.format {
            Format::Jsonl => jsonl::decode(line, self.encoding.base64, self.repartition),
            Format::Lines => Ok(Some(Record::new(BASE64_STANDARD.decode(line).context("it is not base64")?))),
        }
    }
}
