//! Reading one partition.

use super::{
    Haul, Naps, Records, Topic,
    cursor::{Allowance, Cursor, Spare},
};
use crate::{
    Isolation, Result,
    engine::Engine,
    partition::{Partition, Watch, Watcher},
};
use std::{
    fmt, future,
    task::{Poll, Waker},
    time::Duration,
};

/// A place in a partition to read from. It is resolved when it is given, and does not move afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The partition's start.
    Earliest,
    /// After all that can be read now. For a committed reader that is the stable offset, so it misses nothing of a
    /// transaction that is open.
    Latest,
    /// This offset, which must lie between the partition's start and its end, both included.
    Offset(u64),
    /// The lowest offset whose record has this timestamp or a later one, or else the end. Timestamps may be out of
    /// order, so earlier ones can follow.
    Timestamp(i64),
}

/// A resolved [`Start`], for either isolation.
#[derive(Clone, Copy)]
pub(crate) struct Resolved {
    committed: u64,
    uncommitted: u64,
}

impl Resolved {
    pub fn at(self, isolation: Isolation) -> u64 {
        match isolation {
            Isolation::ReadCommitted => self.committed,
            Isolation::ReadUncommitted => self.uncommitted,
        }
    }
}

impl Start {
    pub(crate) fn resolve(self, engine: &Engine, partition: &Partition) -> Result<Resolved> {
        engine.check_open()?;
        let (store, both) = (&engine.store, |offset| Resolved { committed: offset, uncommitted: offset });
        match self {
            Self::Earliest => partition.offsets(store).map(|offsets| both(offsets.start)),
            Self::Latest => {
                partition.offsets(store).map(|at| Resolved { committed: at.stable, uncommitted: at.high_watermark })
            }
            Self::Offset(offset) => partition.check_position(store, offset).map(|_| both(offset)),
            Self::Timestamp(time) => {
                let uncommitted = partition.offset_for_time(store, time, 0, Isolation::ReadUncommitted)?;
                let committed = partition.offset_for_time(store, time, uncommitted, Isolation::ReadCommitted)?;
                Ok(Resolved { committed, uncommitted })
            }
        }
    }
}

/// Reads one partition in offset order. It sees only records that have the configured durability, and keeps its
/// position in memory alone.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// # let orders = log.ensure_topic("orders", Default::default())?;
/// use skidway::{Record, Start};
/// use std::time::Duration;
///
/// orders.append_all(["a", "b", "c"].map(Record::new))?;
///
/// let mut reader = orders.reader(0, Start::Earliest)?.max_records(2);
/// assert_eq!(reader.poll(Duration::from_secs(1))?.len(), 2);
/// assert_eq!(reader.position(), 2);
///
/// reader.seek(Start::Latest)?;
/// assert!(reader.poll(Duration::ZERO)?.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Reader {
    topic: Topic,
    cursor: Cursor,
    isolation: Isolation,
    /// Kept until the first poll, in case the isolation changes.
    start: Option<Resolved>,
    allowance: Allowance,
    spare: Spare,
    naps: Naps,
    token: u64,
}

impl Reader {
    pub(super) fn new(topic: Topic, partition: u32, start: Start) -> Result<Self> {
        let (engine, isolation) = (topic.engine(), Isolation::default());
        let partition = topic.shared.partition(partition)?;
        let start = start.resolve(engine, &partition)?;
        let (cursor, token) = (Cursor::new(partition, start.at(isolation)), engine.token());
        Ok(Self {
            topic,
            cursor,
            isolation,
            start: Some(start),
            allowance: Allowance::default(),
            spare: None,
            naps: Naps::default(),
            token,
        })
    }

    /// Chooses which records of transactions to read. Default: [`Isolation::ReadCommitted`].
    #[must_use]
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.isolation = isolation;
        self.cursor.seek(self.start.map_or(self.position(), |start| start.at(isolation)));
        self
    }

    /// Limits the records of one poll. A poll that has any returns at least one. Default: no limit.
    #[must_use]
    pub fn max_records(mut self, records: usize) -> Self {
        self.allowance.records = records;
        self
    }

    /// Limits the bytes of one poll, counting about ten more for each record. A record that is larger is returned by
    /// itself. Default: 256 KiB.
    #[must_use]
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.allowance.bytes = bytes;
        self
    }

    /// The offset that the next poll starts from. It moves past markers, aborted records and gaps too, so once the
    /// reader has caught up it is the right input to [`expect_end`](crate::WriteBatch::expect_end).
    pub fn position(&self) -> u64 {
        self.cursor.position()
    }

    /// Moves to another place. It blocks and fails as [`Topic::reader`] does, and after a failure stays where it was.
    pub fn seek(&mut self, start: Start) -> Result<()> {
        let start = start.resolve(self.topic.engine(), &self.cursor.partition)?;
        self.cursor.seek(start.at(self.isolation));
        self.start = Some(start);
        Ok(())
    }

    /// Gives the next records. If there are none it blocks until an append wakes it, or gives none after `timeout`.
    /// Behind a fast [`Buffered`](crate::Durability::Buffered) writer it may first wait about 100 µs, to gather more.
    ///
    /// # Errors
    /// [`Corrupt`](crate::Error::Corrupt) at damage, after the records before it; [`OffsetOutOfRange`](crate::Error::OffsetOutOfRange)
    /// if the partition's start has passed the reader; [`TopicDeleted`](crate::Error::TopicDeleted);
    /// [`Closed`](crate::Error::Closed); and [`Stopped`](crate::Error::Stopped) once it has read all of a log that has
    /// failed. No record is skipped, so polling again tries the same place.
    pub fn poll(&mut self, timeout: Duration) -> Result<Records> {
        if !self.naps.is_due()
            && let Some(records) = self.take()?
        {
            self.naps.note(Haul::of(&records));
            return Ok(records);
        }
        let topic = self.topic.clone();
        let (engine, now) = (topic.engine(), topic.engine().host.now());
        self.naps.before_wait(engine, now, now + timeout);
        let records = engine.block_on(now + timeout, |waker| self.poll_or_watch(waker)).unwrap_or_else(|| {
            self.cursor.partition.unwatch(self.token);
            Ok(Records::default())
        })?;
        self.naps.after_wait(engine, Haul::of(&records));
        Ok(records)
    }

    /// As [`poll`](Self::poll) with no timeout, on any async runtime. Dropping the future loses no record. It waits
    /// without blocking, but reads files on the calling thread.
    pub async fn poll_async(&mut self) -> Result<Records> {
        future::poll_fn(|context| self.poll_or_watch(context.waker())).await
    }

    fn poll_or_watch(&mut self, waker: &Waker) -> Poll<Result<Records>> {
        loop {
            let (engine, watcher) =
                (self.topic.engine(), Watcher { token: self.token, on_order: None, on_publish: waker.clone() });
            let is_ready = match self.cursor.watch(engine, self.isolation, watcher) {
                Watch::Ready => true,
                Watch::Ordered(ticket) => matches!(engine.journal.poll_published(ticket, waker), Some(Ok(()))),
                Watch::Registered => false,
            };
            if !is_ready {
                engine.check_worth_waiting()?;
                return Poll::Pending;
            } else if let Some(records) = self.take()? {
                return Poll::Ready(Ok(records));
            }
        }
    }

    fn take(&mut self) -> Result<Option<Records>> {
        let engine = self.topic.engine();
        engine.check_open()?;
        self.start = None;
        let part = self.cursor.take(engine, self.isolation, &mut self.allowance.clone(), &mut self.spare)?;
        Ok(part.map(|part| Records { parts: vec![part] }))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.cursor.partition.unwatch(self.token);
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut reader = formatter.debug_struct("Reader");
        reader.field("topic", &self.topic.name()).field("partition", &self.cursor.partition.id.index);
        reader.field("position", &self.position()).field("isolation", &self.isolation).finish()
    }
}
