//! One topic, through the public API with default settings.

use super::*;
use ::skidway::{Config, Durability, Log, Record, Start, Topic, TopicConfig};
use std::time::Duration;

struct Skidway(Log, Topic);

pub fn open(dir: &Path, options: Options) -> Result<Box<dyn Engine>> {
    open_with(Config::default(), dir, options)
}

/// The one departure from the defaults, which bears only on `seek`.
pub fn open_mapped(dir: &Path, options: Options) -> Result<Box<dyn Engine>> {
    open_with(Config::default().mapped_reads(true), dir, options)
}

fn open_with(config: Config, dir: &Path, options: Options) -> Result<Box<dyn Engine>> {
    let durability = if options.durable { Durability::Synced } else { Durability::Buffered };
    let log = Log::open(dir, config.durability(durability))?;
    let topic = log.ensure_topic("bench", TopicConfig::default().partitions(options.partitions))?;
    Ok(Box::new(Skidway(log, topic)))
}

fn records<'a>(batch: &Batch<'a>) -> impl Iterator<Item = Record<'a>> {
    batch.records.iter().map(|&value| Record::new(value).partition(batch.partition))
}

impl Engine for Skidway {
    fn append(&self, batch: Batch) -> Result<()> {
        match batch.records {
            [value] => _ = self.1.append(Record::new(*value).partition(batch.partition))?,
            _ => _ = self.1.append_all(records(&batch))?,
        }
        Ok(())
    }

    fn append_atomic(&self, batches: &[Batch]) -> Result<()> {
        let mut write = self.0.write_batch();
        batches.iter().flat_map(records).try_for_each(|record| write.append(&self.1, record))?;
        Ok(write.commit().map(drop)?)
    }

    fn scan(&self, partition: u32, tally: &mut Tally) -> Result<()> {
        let mut reader = self.1.reader(partition, Start::Earliest)?;
        loop {
            let records = reader.poll(Duration::ZERO)?;
            if records.is_empty() {
                return Ok(());
            }
            records.iter().for_each(|record| tally.add(record.value().unwrap_or_default()));
        }
    }

    fn get(&self, partition: u32, offset: u64, tally: &mut Tally) -> Result<()> {
        self.1.get(partition, offset)?.inspect(|record| tally.add(record.value().unwrap_or_default()));
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(self.0.close()?)
    }
}
