//! Consuming as a group, whose offsets never pass what has been written out.

use super::{Consume, Printer};
use crate::terminal::note;
use anyhow::{Result, anyhow};
use skidway::{Commit, Consumer, ConsumerConfig, Error, Log, Records, Topic};
use std::{collections::BTreeMap, time::Duration};

/// A pager may leave the output blocked for any time, and no other member is waiting for the partitions.
const PATIENCE: Duration = Duration::from_secs(365 * 24 * 3600);

impl Consume {
    pub(super) fn read_as_group(&self, group: &str, printer: &mut Printer) -> Result<()> {
        let log = self.directory.write()?;
        let topic = log.topic(&self.topic)?;
        let mut consumer = self.join(&log, &topic, group)?;
        if self.follow {
            note("warning: --group locks the log, so no other program can append while this follows it");
        }
        let outcome = self.print_and_commit(&topic, &mut consumer, printer);
        drop(consumer);
        // Closing makes the commits durable, those before a failure too.
        let closed = log.close();
        outcome.and(closed.map_err(Into::into))
    }

    fn join(&self, log: &Log, topic: &Topic, group: &str) -> Result<Consumer> {
        let config = ConsumerConfig::default().name("skidway").isolation(self.isolation()).max_poll_interval(PATIENCE);
        let mut consumer = log.consumer(group, &[topic], config)?;
        if let Some(only) = self.partition {
            consumer.assign(&[(topic, only)])?;
        }
        let Some(start) = self.from else { return Ok(consumer) };
        let mut has_offsets = false;
        for partition in self.partitions(topic) {
            match log.committed(group, topic, partition)? {
                Some(_) => has_offsets = true,
                None => consumer.seek(topic, partition, start)?,
            }
        }
        // Otherwise `latest` would be somewhere else on the next run.
        consumer.commit()?;
        if has_offsets {
            note("--from applies only where the group has no offset; `skidway group reset` moves the others");
        }
        Ok(consumer)
    }

    fn print_and_commit(&self, topic: &Topic, consumer: &mut Consumer, printer: &mut Printer) -> Result<()> {
        let mut total = 0;
        for partition in self.partitions(topic) {
            total += topic.offsets(partition)?.stable.saturating_sub(consumer.position(topic, partition)?);
        }
        let (bar, timeout) = (self.progress(total), if self.follow { Duration::from_secs(1) } else { Duration::ZERO });
        while printer.wants_more() {
            let records = consumer.poll(timeout).map_err(|error| match error {
                Error::OffsetOutOfRange { .. } => anyhow!("{error}; `skidway group reset` moves the group"),
                other => other.into(),
            })?;
            let printed = printer.print(records.iter());
            commit_first(consumer, &records, printed.records)?;
            printed.outcome?;
            bar.inc(printed.records as u64);
            match (records.is_empty(), self.follow) {
                (true, true) => printer.check_pipe(),
                (true, false) => break,
                (false, _) => {}
            }
        }
        Ok(())
    }
}

/// Commits the first `count` records of the last poll, without waiting for the disk.
fn commit_first(consumer: &mut Consumer, records: &Records, count: usize) -> skidway::Result<()> {
    if count == records.len() {
        return consumer.send_commit(Commit::Polled).map(drop);
    }
    let mut last = BTreeMap::new();
    last.extend(records.iter().take(count).map(|record| (record.partition(), record)));
    last.into_values().try_for_each(|record| consumer.send_commit(Commit::Through(record)).map(drop))
}
