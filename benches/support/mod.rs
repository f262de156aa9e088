//! Logs and workloads that both benchmark programs use.

use skidway::{Config, Durability, Isolation, Log, Record, Records, Start, Topic, TopicConfig};
use std::{hint::black_box, sync::LazyLock, time::Duration};
use tempfile::TempDir;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const RECORD_BYTES: usize = 100;
const DISTINCT_RECORDS: usize = 8192;

/// A record of 100 incompressible bytes, which recur too rarely for a codec to notice.
pub fn record(number: u64) -> Record<'static> {
    static POOL: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut bytes = vec![0; RECORD_BYTES * DISTINCT_RECORDS];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        bytes
    });
    Record::new(&POOL[number as usize % DISTINCT_RECORDS * RECORD_BYTES..][..RECORD_BYTES])
}

/// It is under `target/`, because the system's temporary directory may be in memory, where a sync is free.
pub fn directory() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}

/// A log of one topic, which is removed when this is dropped.
pub struct Fixture {
    pub topic: Topic,
    pub log: Log,
    /// Last, so that the log is closed first.
    _directory: TempDir,
}

impl Fixture {
    pub fn new(durability: Durability, topic: TopicConfig) -> Result<Self> {
        let directory = directory()?;
        let log = Log::open(&directory, Config::default().durability(durability))?;
        Ok(Self { topic: log.create_topic("bench", topic)?, log, _directory: directory })
    }

    /// An empty log with default settings.
    pub fn durable(partitions: u32) -> Result<Self> {
        Self::new(Durability::Synced, TopicConfig::default().partitions(partitions))
    }

    /// One partition whose records are all in segment files.
    pub fn filled(records: u64) -> Result<Self> {
        let fixture = Self::durable(1)?;
        fill(&fixture.topic, records)?;
        fixture.log.checkpoint()?;
        Ok(fixture)
    }

    /// One partition of transactions of 100 records, every third aborted, after some aborted ones of a single record.
    /// Also gives the offset at which those end.
    pub fn third_aborted(earlier_aborts: u64, transactions: u64) -> Result<(Self, u64)> {
        // Otherwise each abort would wait for a sync. Reads of segment files are the same at either durability.
        let fixture = Self::new(Durability::Buffered, TopicConfig::default())?;
        let Self { log, topic, .. } = &fixture;
        for number in 0..earlier_aborts {
            let mut transaction = log.begin()?;
            transaction.append(topic, record(number))?;
            transaction.abort()?;
        }
        let start = topic.offsets(0)?.end;
        for number in 0..transactions {
            let mut transaction = log.begin()?;
            transaction.append_all(topic, (number * 100..).take(100).map(record))?;
            if number % 3 == 1 { transaction.abort()? } else { drop(transaction.commit()?) }
        }
        log.checkpoint()?;
        Ok((fixture, start))
    }
}

/// Appends records in bulk, and returns once they are durable.
pub fn fill(topic: &Topic, records: u64) -> Result<()> {
    let mut last = None;
    for first in (0..records).step_by(1000) {
        last = Some(topic.send_all((first..records.min(first + 1000)).map(record))?);
    }
    last.map(|pending| pending.wait()).transpose()?;
    Ok(())
}

/// Sends records one by one, and waits for the last.
pub fn send_and_wait(topic: &Topic, first: u64, records: u64) -> Result<()> {
    for number in first + 1..first + records {
        topic.send(record(number))?;
    }
    topic.send(record(first))?.wait()?;
    Ok(())
}

/// The two ways to write atomically.
#[derive(Clone, Copy, Debug)]
pub enum Atomic {
    Transaction,
    WriteBatch,
}

impl Atomic {
    /// Commits records that go to the topic's partitions in turn.
    pub fn commit(self, log: &Log, topic: &Topic, first: u64, records: u64) -> Result<()> {
        let partitions = u64::from(topic.partitions());
        let records = (first..first + records).map(|number| record(number).partition((number % partitions) as u32));
        self.commit_consuming(log, topic, records, None)
    }

    pub fn commit_consuming<'a>(
        self,
        log: &Log,
        topic: &Topic,
        mut records: impl Iterator<Item = Record<'a>>,
        consumed: Option<&Records>,
    ) -> Result<()> {
        match self {
            Self::Transaction => {
                let mut transaction = log.begin()?;
                records.try_for_each(|record| transaction.append(topic, record).map(drop))?;
                consumed.map_or(Ok(()), |consumed| transaction.consume(consumed))?;
                transaction.commit()?
            }
            Self::WriteBatch => {
                let mut batch = log.write_batch();
                records.try_for_each(|record| batch.append(topic, record))?;
                consumed.map_or(Ok(()), |consumed| batch.consume(consumed))?;
                batch.commit()?
            }
        };
        Ok(())
    }
}

/// Reads the first partition from an offset to its end, and gives the number of records.
pub fn scan(topic: &Topic, from: u64, isolation: Isolation) -> Result<u64> {
    let mut reader = topic.reader(0, Start::Offset(from))?.isolation(isolation);
    drain(|| reader.poll(Duration::ZERO))
}

/// Polls until caught up, touching every value, and gives the number of records.
pub fn drain(mut poll: impl FnMut() -> skidway::Result<Records>) -> Result<u64> {
    let mut count = 0;
    loop {
        let records = poll()?;
        if records.is_empty() {
            return Ok(count);
        }
        let first_bytes = records.iter().filter_map(|record| record.value()?.first());
        black_box(first_bytes.fold(0, |digest, byte| digest ^ byte));
        count += records.len() as u64;
    }
}
