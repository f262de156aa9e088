//! Exactly once: committing a consumer's offsets in the same entry as what was made from its records.

use super::{ack, lease::Lease};
use crate::{
    Error, Records, Result, Transaction, WriteBatch,
    api::{Condition, Draft},
    engine::{Engine, State},
    format::{
        PartitionId,
        checkpoint::StoredOffset,
        entry::{EntryBuilder, Op},
    },
    sys::sync::{AtomicBool, Mutex, Ordering::SeqCst},
};
use std::{
    any::Any,
    collections::{BTreeMap, btree_map::Entry},
    ops::Range,
    sync::Arc,
    task::Wake,
};

impl WriteBatch {
    /// Commits a consumer's `records` with the batch, so that what was made from them is stored exactly once. Nothing
    /// is stored until the batch's commit.
    ///
    /// It is a compare-and-set: this and the commit fail unless the consumer still owns the partitions
    /// ([`Error::NotOwner`]) and the group stands where the records begin ([`Error::OffsetConflict`]). Whenever the
    /// batch does not commit, the consumer goes back to where its group stands, and its next poll delivers them again.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let log = skidway::Log::open(dir.path(), Default::default())?;
    /// # let orders = log.ensure_topic("orders", Default::default())?;
    /// # let invoices = log.ensure_topic("invoices", Default::default())?;
    /// # orders.append(Record::new("order"))?;
    /// use skidway::{ConsumerConfig, Record};
    /// use std::time::Duration;
    ///
    /// let mut consumer = log.consumer("billing", &[&orders], ConsumerConfig::default())?;
    /// let records = consumer.poll(Duration::from_secs(1))?;
    /// let mut batch = log.write_batch();
    /// for record in &records {
    ///     batch.append(&invoices, Record::from(record))?;
    /// }
    /// batch.consume(&records)?;
    /// batch.commit()?;
    /// assert_eq!(log.committed("billing", &orders, 0)?, Some(1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn consume(&mut self, records: &Records) -> Result<()> {
        consume(&mut self.draft, records, Placed::AtCommit).map(drop)
    }
}

impl Transaction {
    /// Commits a consumer's `records` with the transaction, under the rules of [`WriteBatch::consume`]. Unlike a
    /// batch, it cannot follow records that an open write has consumed: its appends have their offsets already, and
    /// could end up before that write's.
    pub fn consume(&mut self, records: &Records) -> Result<()> {
        // It may be aborted by a timeout or by someone else, long before its owner drops it.
        consume(&mut self.draft, records, Placed::Already)?
            .into_iter()
            .for_each(|new| self.handle.wake_when_doomed(new.into()));
        Ok(())
    }
}

/// When a write's records take their offsets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Placed {
    Already,
    AtCommit,
}

/// Consecutive records of one partition.
struct Stretch {
    lease: Arc<Lease>,
    /// The records with the markers and gaps around them, and the offset of the first.
    offsets: Range<u64>,
    first: u64,
}

impl Stretch {
    /// The group may stand anywhere from the end of the previous records to the first of these.
    fn check_follows(&self, committed: u64) -> Result<()> {
        if (self.offsets.start..=self.first).contains(&committed) {
            return Ok(());
        }
        let (group, name) = (self.lease.group.to_string(), self.lease.name());
        Err(Error::OffsetConflict { group, topic: name.topic, partition: name.partition, committed, first: self.first })
    }

    fn committed(&self, state: &State) -> u64 {
        state.committed(&self.lease.group, self.lease.partition.id).map_or(0, |stored| stored.offset)
    }
}

/// What one draft has consumed, by group and partition. As a waker, it rewinds the consumers.
#[derive(Default)]
struct Consumed {
    stretches: Mutex<BTreeMap<(Arc<str>, PartitionId), Stretch>>,
    is_settled: AtomicBool,
}

impl Wake for Consumed {
    fn wake(self: Arc<Self>) {
        if !self.is_settled.swap(true, SeqCst) {
            self.stretches.lock().values().for_each(|stretch| stretch.lease.rewind());
        }
    }
}

struct Consumption {
    consumed: Arc<Consumed>,
    engine: Arc<Engine>,
}

impl Condition for Consumption {
    fn record_in(&self, entry: &mut EntryBuilder) {
        let stretches = self.consumed.stretches.lock();
        let stretches: Vec<_> = stretches.values().collect();
        for of_group in stretches.chunk_by(|a, b| a.lease.group == b.lease.group) {
            let stored = |stretch: &&Stretch| StoredOffset {
                partition: stretch.lease.partition.id,
                offset: stretch.offsets.end,
                metadata: None,
            };
            entry.push(&Op::CommitOffsets {
                group: &of_group[0].lease.group,
                offsets: of_group.iter().map(stored).collect(),
            });
        }
    }

    fn check(&self, state: &State) -> Result<()> {
        self.consumed.stretches.lock().values().try_for_each(|stretch| {
            stretch.lease.check(state)?;
            self.engine.check_room_for_group(state, &stretch.lease.group)?;
            stretch.check_follows(stretch.committed(state))
        })
    }

    fn stored(&mut self) {
        self.consumed.is_settled.store(true, SeqCst);
        for Stretch { lease, offsets, .. } in self.consumed.stretches.lock().values() {
            lease.committed.store(offsets.end, SeqCst);
            let _ = lease.staged_until.compare_exchange(offsets.end, 0, SeqCst, SeqCst);
        }
    }
}

impl Drop for Consumption {
    fn drop(&mut self) {
        self.consumed.wake_by_ref();
    }
}

/// Adds `records` to what the draft has consumed. Gives that, if these are the first.
fn consume(draft: &mut Draft, records: &Records, placed: Placed) -> Result<Option<Arc<Consumed>>> {
    let consumed = draft.attempt(|draft| {
        let stretch = |part| {
            ack::origin(part).map(|(lease, _, offsets)| Stretch { lease, offsets, first: part.located()[0].offset })
        };
        let stretches = records.parts.iter().map(stretch).collect::<Result<Vec<_>>>()?;
        if stretches.is_empty() {
            return Ok(None);
        }
        let engine = draft.log.engine().clone();
        let known =
            draft.conditions.iter().find_map(|condition| (&**condition as &dyn Any).downcast_ref::<Consumption>());
        let (is_new, consumed) = (known.is_none(), known.map(|known| known.consumed.clone()).unwrap_or_default());
        if is_new {
            draft.conditions.push(Box::new(Consumption { consumed: consumed.clone(), engine: engine.clone() }));
        }
        let order = engine.journal.lock();
        let staged = stretches.into_iter().try_for_each(|stretch| consumed.stage(stretch, placed, &order.state));
        drop(order);
        staged.or_else(|refusal| engine.inspect(|_| Err(refusal))).map(|()| is_new.then_some(consumed))
    });
    consumed.inspect_err(|_| rewind(records))
}

fn rewind(records: &Records) {
    records.parts.iter().filter_map(|part| ack::origin(part).ok()).for_each(|(lease, ..)| lease.rewind());
}

impl Consumed {
    fn stage(&self, stretch: Stretch, placed: Placed, state: &State) -> Result<()> {
        let (lease, end) = (stretch.lease.clone(), stretch.offsets.end);
        lease.check(state)?;
        match self.stretches.lock().entry((lease.group.clone(), lease.partition.id)) {
            Entry::Occupied(mut earlier) => {
                earlier.get().lease.check(state)?;
                stretch.check_follows(earlier.get().offsets.end)?;
                earlier.get_mut().offsets.end = end;
            }
            Entry::Vacant(place) => {
                // The records before these may be in a write that is still open. Then the commit decides.
                let staged = lease.staged_until.load(SeqCst);
                let follows_staged = placed == Placed::AtCommit && staged > 0 && stretch.check_follows(staged).is_ok();
                if !follows_staged {
                    stretch.check_follows(stretch.committed(state))?;
                }
                place.insert(stretch);
            }
        }
        // A transaction that was aborted for its owner has rewound already, and will not again.
        if self.is_settled.load(SeqCst) {
            lease.rewind()
        } else {
            lease.staged_until.store(end, SeqCst)
        }
        Ok(())
    }
}
