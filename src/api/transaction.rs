//! Kafka's transactions.

use super::{Log, Pending, Receipt, Record, Topic, draft::Draft};
use crate::{
    Error, Position, Result,
    engine::{Patience, ProducerName, TransactionHandle, Verdict, Write},
    format::entry::{EntryBuilder, Op},
};
use std::{fmt, slice, sync::Arc, time::Duration};

/// Appends to any topics and partitions that committed readers see all of, or none. It may be of any size.
///
/// Its records take their offsets as they are appended, so until it ends, committed readers of those partitions stop
/// at its first record, even for others' records behind it. It ends by commit, abort, drop, timeout, fencing,
/// [`Log::abort_transaction`] or a crash, and all but the first abort it. One refused call spoils it: the commit then
/// aborts it rather than commit a part.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// # let orders = log.ensure_topic("orders", Default::default())?;
/// use skidway::Record;
///
/// let mut transaction = log.begin()?;
/// let at = transaction.append(&orders, Record::new("reserved"))?;
/// assert!(orders.get(at.partition, at.offset)?.is_none());
///
/// transaction.commit()?;
/// assert!(orders.get(at.partition, at.offset)?.is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a transaction aborts it"]
pub struct Transaction {
    pub(crate) draft: Draft,
    pub(crate) handle: Arc<TransactionHandle>,
    /// Reused by each append.
    appending: EntryBuilder,
    has_ended: bool,
}

impl Transaction {
    pub(super) fn begin(log: Log, producer: Option<ProducerName>, timeout: Option<Duration>) -> Result<Self> {
        let engine = log.engine();
        let handle = engine.begin(producer.clone(), timeout.unwrap_or(engine.config.transaction_timeout))?;
        Ok(Self {
            draft: Draft::new(log, producer, 0),
            handle,
            appending: EntryBuilder::with_capacity(256),
            has_ended: false,
        })
    }

    /// The id under which [`Log::transactions`] lists it.
    pub fn id(&self) -> u64 {
        self.handle.id.0
    }

    /// Appends a record and gives its position. It blocks only as [`Topic::send`] does, and nothing is promised of the
    /// record until the commit. It fails as a [`Topic`]'s writes do, and if the transaction has been ended for it.
    pub fn append(&mut self, topic: &Topic, record: Record) -> Result<Position> {
        let mut position = Position::default();
        self.order(topic, slice::from_ref(&record), &mut |placed| position = placed).map(|()| position)
    }

    /// As [`append`](Self::append) for each record, in one step. Together they must fit in one write.
    pub fn append_all<'a>(
        &mut self,
        topic: &Topic,
        records: impl IntoIterator<Item = Record<'a>>,
    ) -> Result<Vec<Position>> {
        let mut positions = Vec::new();
        self.order(topic, records, &mut |placed| positions.push(placed)).map(|()| positions)
    }

    #[inline]
    fn order<'a>(
        &mut self,
        topic: &Topic,
        records: impl IntoIterator<Item = impl std::borrow::Borrow<Record<'a>>>,
        placed: &mut impl FnMut(Position),
    ) -> Result<()> {
        let (handle, entry) = (&self.handle, &mut self.appending);
        let stepped = self.draft.step(topic, |draft| {
            let (engine, made_at, mut has_ids) = (draft.log.engine(), draft.log.engine().topic_changes(), false);
            entry.clear();
            entry.push(&Op::Within(handle.id));
            for record in records {
                topic.encode(record.borrow(), entry, &engine.config)?;
                has_ids |= record.borrow().id.is_some();
            }
            let topics = slice::from_ref(&topic.shared);
            let write = Write {
                entry,
                topics,
                has_records: true,
                has_ids,
                within: Some(handle.id),
                patience: Patience::Wait,
                made_at,
            };
            engine.write(write, |state| handle.check_alive(state, engine.host.now()).map(|()| Verdict::Store), placed)
        });
        stepped.map(drop).map_err(|error| self.explain(error))
    }

    /// Numbers a [producer's](crate::Producer) transaction. If that number or a later one is stored by the time of the
    /// commit, the commit succeeds and aborts this copy; if it skips a number, the commit fails.
    pub fn sequence(&mut self, sequence: u64) -> &mut Self {
        self.draft.progress.sequence = Some(sequence);
        self
    }

    /// Stores up to 1 KiB under the producer's name, atomically with the commit. More than that fails the commit. See
    /// [`Producer::cursor`](crate::Producer::cursor).
    pub fn cursor(&mut self, cursor: impl AsRef<[u8]>) -> &mut Self {
        self.draft.progress.cursor = Some(cursor.as_ref().to_vec());
        self
    }

    /// Commits, and blocks until that has the configured durability, which takes one sync. After an error the
    /// transaction is aborted, unless the [outcome is unknown](Error::outcome_unknown).
    pub fn commit(self) -> Result<Receipt> {
        self.send_commit()?.wait()
    }

    /// As [`commit`](Self::commit), but returns once the decision is ordered. A refusal may still block for a sync.
    pub fn send_commit(mut self) -> Result<Pending<Receipt>> {
        let engine = self.draft.log.engine().clone();
        let ordered =
            self.draft.commit(|entry, topics, check| engine.commit_transaction(&self.handle, entry, topics, check));
        let (mut ticket, verdict) = ordered.map_err(|error| self.explain(error))?;
        self.has_ended = true;
        if verdict == Verdict::Skip {
            ticket = engine.abort_own(&self.handle).unwrap_or(ticket);
        }
        Ok(Pending::new(engine, ticket, Receipt { positions: Vec::new(), already_written: verdict == Verdict::Skip }))
    }

    /// Aborts, and blocks until committed readers can move on. Dropping the transaction does the same, but cannot
    /// report an error. Either way it never commits.
    pub fn abort(mut self) -> Result<()> {
        self.end_by_abort()
    }

    fn end_by_abort(&mut self) -> Result<()> {
        self.has_ended = true;
        let engine = self.draft.log.engine();
        engine.journal.wait_published(engine.abort_own(&self.handle)?)
    }

    /// A transaction that was ended for its owner keeps giving that reason, rather than that it is spoiled.
    fn explain(&self, error: Error) -> Error {
        match error {
            Error::Spoiled { cause } if matches!(*cause, Error::TransactionTimedOut { .. } | Error::Fenced { .. }) => {
                *cause
            }
            Error::Spoiled { .. } => self.handle.doom().unwrap_or(error),
            other => other,
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.has_ended {
            let _ = self.end_by_abort();
        }
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Transaction").field("id", &self.id()).finish_non_exhaustive()
    }
}
