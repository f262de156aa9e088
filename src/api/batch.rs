//! An atomic write that is built in memory.

use super::{
    Log, Pending, Record, Topic,
    draft::{Condition, Draft},
};
use crate::{
    Error, Position, Result,
    engine::{Patience, ProducerName, State, Verdict, Write},
    partition::Partition,
};
use std::{fmt, sync::Arc};

/// Records for any topics and partitions, with conditions, that are stored together or not at all, with one sync.
///
/// Nothing reaches the log until the commit, so a batch never holds back a reader, and dropping it stores nothing.
/// One refused call spoils it: the commit then fails rather than store a part. It must fit in
/// [`max_write_bytes`](crate::Config::max_write_bytes); a [`Transaction`](crate::Transaction) need not.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// # let orders = log.ensure_topic("orders", Default::default())?;
/// # let audit = log.ensure_topic("audit", Default::default())?;
/// use skidway::{Error, Record};
///
/// let ship = || {
///     let mut batch = log.write_batch();
///     batch.expect_end(&orders, 0, 0);
///     batch.append(&orders, Record::new("shipped").partition(0))?;
///     batch.append(&audit, Record::new("order-1 shipped"))?;
///     batch.commit()
/// };
/// assert_eq!(ship()?.positions.len(), 2);
/// assert!(matches!(ship(), Err(Error::Conflict { actual: 1, .. })));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a batch stores nothing until it is committed"]
pub struct WriteBatch {
    pub(crate) draft: Draft,
    records: usize,
    /// The delayed records, which are not among `records` and follow them in the entry.
    pub(crate) delayed: usize,
    has_ids: bool,
    made_at: u64,
}

/// What a commit did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// Where a batch's records are, in the order of its appends, without the delayed ones. It is empty for a repeat,
    /// and for a transaction, whose appends gave their positions.
    pub positions: Vec<Position>,
    /// The write repeated a producer's sequence number or a prepared write's commit, so it stored nothing.
    pub already_written: bool,
}

impl WriteBatch {
    pub(super) fn new(log: Log, producer: Option<ProducerName>) -> Self {
        Self {
            made_at: log.engine().topic_changes(),
            draft: Draft::new(log, producer, 940),
            records: 0,
            delayed: 0,
            has_ids: false,
        }
    }

    /// Copies a record into the batch. It does not block. It fails, and spoils the batch, if the record or the batch
    /// is too large, the partition does not exist, the topic's settings refuse the record, or the topic is another
    /// log's.
    pub fn append(&mut self, topic: &Topic, record: Record) -> Result<()> {
        self.append_within(topic, &record, self.draft.log.engine().config.max_record_bytes)
    }

    /// Raises the limit on this batch by 6 KiB, for what the log adds to a record that was at the limit. The smallest
    /// buffer budget leaves 8 KiB beyond the largest write.
    pub(crate) fn allow_overhead(&mut self) {
        self.draft.entry.overhead = 6 << 10;
    }

    /// As [`append`](Self::append), whatever `max_record_bytes` is.
    pub(crate) fn append_oversized(&mut self, topic: &Topic, record: Record) -> Result<()> {
        self.append_within(topic, &record, usize::MAX)
    }

    #[inline(always)]
    fn append_within(&mut self, topic: &Topic, record: &Record, max_bytes: usize) -> Result<()> {
        self.draft.step(topic, |draft| {
            record.add_to(&mut draft.entry, topic.place(record)?, max_bytes, &draft.log.engine().config)
        })?;
        self.records += 1;
        self.has_ids |= record.id.is_some();
        Ok(())
    }

    /// Makes the commit fail with [`Error::Conflict`], which gives the actual end, unless the partition ends at
    /// `offset` just before the batch. A partition that does not exist fails the commit too.
    pub fn expect_end(&mut self, topic: &Topic, partition: u32, offset: u64) -> &mut Self {
        if let Ok(partition) = self.draft.step(topic, |_| topic.shared.partition(partition)) {
            self.draft.conditions.push(Box::new(ExpectedEnd { partition, expected: offset }));
        }
        self
    }

    /// Numbers a [producer's](crate::Producer) write. If that number or a later one is stored, the commit succeeds and
    /// stores nothing, whatever its conditions; if it skips a number, the commit fails. The first may be any number.
    pub fn sequence(&mut self, sequence: u64) -> &mut Self {
        self.draft.progress.sequence = Some(sequence);
        self
    }

    /// Stores up to 1 KiB under the producer's name, atomically with the batch. More than that fails the commit. See
    /// [`Producer::cursor`](crate::Producer::cursor).
    pub fn cursor(&mut self, cursor: impl AsRef<[u8]>) -> &mut Self {
        self.draft.progress.cursor = Some(cursor.as_ref().to_vec());
        self
    }

    /// How many records it holds, delayed ones included.
    pub fn len(&self) -> usize {
        self.records + self.delayed
    }

    /// Whether it holds no records.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Stores the batch, and blocks until it has the configured durability. Readers see all of it at once. It fails
    /// as a [`Topic`]'s writes do, and if a condition does not hold or the batch is spoiled.
    pub fn commit(self) -> Result<Receipt> {
        self.send()?.wait()
    }

    /// As [`commit`](Self::commit), but returns once the batch is ordered. A refusal may still block for a sync,
    /// because it is not reported until what caused it is durable.
    pub fn send(mut self) -> Result<Pending<Receipt>> {
        let (engine, mut positions) = (self.draft.log.engine().clone(), Vec::with_capacity(self.len()));
        let (has_records, has_ids, made_at) = (!self.is_empty(), self.has_ids, self.made_at);
        let (ticket, verdict) = self.draft.commit(|entry, topics, check| {
            let write = Write { entry, topics, has_records, has_ids, within: None, patience: Patience::Wait, made_at };
            engine.write(write, check, &mut |position| positions.push(position))
        })?;
        positions.truncate(self.records);
        Ok(Pending::new(engine, ticket, Receipt { positions, already_written: verdict == Verdict::Skip }))
    }
}

struct ExpectedEnd {
    partition: Arc<Partition>,
    expected: u64,
}

impl Condition for ExpectedEnd {
    fn check(&self, _: &State) -> Result<()> {
        let (Self { partition, expected }, actual) = (self, self.partition.provisional_end());
        if actual == *expected {
            return Ok(());
        }
        Err(Error::Conflict {
            topic: partition.topic.to_string(),
            partition: partition.id.index,
            expected: *expected,
            actual,
        })
    }
}

impl fmt::Debug for WriteBatch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("WriteBatch").field("records", &self.len()).finish_non_exhaustive()
    }
}
