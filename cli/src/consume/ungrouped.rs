//! Consuming through a read-only view.

use super::{Consume, Printer};
use crate::terminal::note;
use anyhow::Result;
use skidway::{Reader, Start, Topic};
use std::{thread, time::Duration};

/// How long a follower rests when no partition has anything new.
const REST: Duration = Duration::from_millis(20);

impl Consume {
    pub(super) fn read_alone(&self, printer: &mut Printer) -> Result<()> {
        let topic = self.directory.read()?.topic(&self.topic)?;
        // All are made first, so that a place which one partition lacks fails before anything is printed.
        let start = self.from.unwrap_or(Start::Earliest);
        let readers = self.partitions(&topic).map(|partition| self.reader(&topic, partition, start));
        let readers = readers.collect::<Result<Vec<_>>>()?;
        if self.follow { self.follow(&topic, readers, printer) } else { self.read_to_end(&topic, readers, printer) }
    }

    fn reader(&self, topic: &Topic, partition: u32, start: Start) -> Result<Reader> {
        Ok(topic.reader(partition, start)?.isolation(self.isolation()))
    }

    /// Prints one partition after another. Their ends are fixed first, or a busy writer could keep it going for ever.
    fn read_to_end(&self, topic: &Topic, readers: Vec<Reader>, printer: &mut Printer) -> Result<()> {
        let (mut work, mut total, mut held_back) = (Vec::new(), 0, 0);
        for (partition, reader) in self.partitions(topic).zip(readers) {
            let offsets = topic.offsets(partition)?;
            let end = offsets.readable_end(self.isolation());
            total += end.saturating_sub(reader.position());
            held_back += offsets.high_watermark - end;
            work.push((reader, end));
        }
        let bar = self.progress(total);
        for (mut reader, end) in work {
            while reader.position() < end && printer.wants_more() {
                let (before, records) = (reader.position(), reader.poll(Duration::ZERO)?);
                if records.is_empty() {
                    break;
                }
                printer.print(records.iter().take_while(|record| record.offset() < end)).outcome?;
                bar.inc(reader.position() - before);
            }
        }
        drop(bar);
        if held_back > 0 && printer.wants_more() {
            note("an open transaction holds back later records; see `skidway txn list`");
        }
        Ok(())
    }

    fn follow(&self, topic: &Topic, mut readers: Vec<Reader>, printer: &mut Printer) -> Result<()> {
        loop {
            let mut is_idle = true;
            for reader in &mut readers {
                if !printer.wants_more() {
                    return Ok(());
                }
                let records = reader.poll(Duration::ZERO)?;
                if !records.is_empty() {
                    is_idle = false;
                    printer.print(records.iter()).outcome?;
                }
            }
            // Everything in a partition that was added meanwhile is new.
            for partition in self.partitions(topic).skip(readers.len()) {
                readers.push(self.reader(topic, partition, Start::Earliest)?);
            }
            if is_idle {
                thread::sleep(REST);
                printer.check_pipe();
            }
        }
    }
}
