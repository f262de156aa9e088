//! A consumer's own commits.

use super::{
    AutoCommit, Consumer,
    holdings::Holding,
    lease::{self, Lease},
};
use crate::{
    Error, Pending, RecordRef, Result, Topic,
    format::{checkpoint::StoredOffset, entry::Op},
    partition::Partition,
    sys::sync::Ordering,
    ticket::Ticket,
};
use std::sync::Arc;

/// Every checkpoint holds all metadata, so it is small.
const MAX_METADATA_BYTES: usize = 4096;

/// What a consumer commits.
#[derive(Clone, Copy, Debug)]
pub enum Commit<'a> {
    /// Its position in each partition that it owns: all that it has polled, and any seeks.
    Polled,
    /// Each partition as far as its first record that has not been [acknowledged](crate::Ack).
    Acknowledged,
    /// This record's partition, up to and including the record. It does nothing if the group is past that.
    Through(RecordRef<'a>),
    /// Exactly these offsets, forwards or backwards. The consumer's positions do not move.
    Offsets(&'a [OffsetCommit<'a>]),
}

/// One offset of a [`Commit::Offsets`].
#[derive(Clone, Copy, Debug)]
pub struct OffsetCommit<'a> {
    /// The topic.
    pub topic: &'a Topic,
    /// A partition that the consumer owns.
    pub partition: u32,
    /// The next offset to read, which may not be beyond the partition's end.
    pub offset: u64,
    /// Up to 4 KiB to store with it, until the partition's next commit.
    pub metadata: Option<&'a str>,
}

type Offsets = Vec<(Arc<Lease>, u64, Option<Box<str>>)>;

impl Consumer {
    /// Commits all that it has polled, and blocks until that has the configured durability. With nothing to commit it
    /// succeeds. It fails with [`Error::NotOwner`], and commits nothing, if it has lost a partition since its last
    /// poll: the next owner then gets those records again.
    pub fn commit(&mut self) -> Result<()> {
        self.commit_with(Commit::Polled)
    }

    /// As [`commit`](Self::commit), of what `commit` says.
    pub fn commit_with(&mut self, commit: Commit) -> Result<()> {
        self.send_commit(commit)?.wait()
    }

    /// As [`commit_with`](Self::commit_with), but returns once the commit is ordered.
    pub fn send_commit(&mut self, commit: Commit) -> Result<Pending<()>> {
        self.engine().check_open()?;
        // Records that an aborted transaction consumed no longer count as polled.
        self.apply_rewinds()?;
        let ticket = match commit {
            Commit::Polled => self.commit_positions(|holding| Some(holding.cursor.position())),
            Commit::Acknowledged => self.commit_acknowledged(),
            Commit::Through(record) => self.commit_through(record),
            Commit::Offsets(offsets) => self.commit_offsets(offsets),
        }?;
        Ok(Pending::new(self.engine().clone(), ticket, ()))
    }

    /// Commits what `position` gives for each holding that has moved.
    fn commit_positions(&mut self, position: impl Fn(&Holding) -> Option<u64>) -> Result<Ticket> {
        let offsets =
            self.holdings.uncommitted().filter_map(|holding| Some((holding.lease.clone(), position(holding)?, None)));
        let ticket = self.order_commit(offsets.collect())?;
        self.holdings.note_committed(|holding| position(holding) == Some(holding.cursor.position()));
        Ok(ticket)
    }

    fn commit_acknowledged(&mut self) -> Result<Ticket> {
        let holdings = self.signal.take_acknowledged().into_iter().filter_map(|id| self.holdings.by_id.get(&id));
        let prefix =
            |holding: &Holding| Some((holding.lease.clone(), holding.lease.finished.lock().take_prefix()?, None));
        let offsets: Offsets = holdings.filter_map(prefix).filter(|(lease, end, _)| !lease.is_past(*end)).collect();
        self.order_commit(offsets.clone()).inspect_err(|_| {
            let again = offsets.iter().filter(|(lease, taken, _)| lease.finished.lock().put_back(*taken));
            again.for_each(|(lease, ..)| self.signal.note_acknowledgement(lease.partition.id));
        })
    }

    fn commit_through(&mut self, record: RecordRef) -> Result<Ticket> {
        let (lease, next) = (self.lease_of(record.partition)?, record.offset() + 1);
        let committed = self.engine().journal.lock().state.committed(self.group(), lease.partition.id).cloned();
        match committed.filter(|committed| committed.offset > next) {
            // Stored again as it is, so that the answer still says whether this member owns the partition.
            Some(committed) => self.order_commit(vec![(lease, committed.offset, committed.metadata)]),
            None => self.order_commit(vec![(lease, next, None)]),
        }
    }

    fn commit_offsets(&mut self, offsets: &[OffsetCommit]) -> Result<Ticket> {
        self.take_free_partitions()?;
        let check = |&OffsetCommit { topic, partition, offset, metadata }: &OffsetCommit| {
            let partition = self.partition(topic, partition)?;
            if metadata.is_some_and(|metadata| metadata.len() > MAX_METADATA_BYTES) {
                return Err(Error::LimitReached {
                    setting: "the limit on an offset's metadata bytes",
                    limit: MAX_METADATA_BYTES,
                });
            } else if offset > partition.provisional_end() {
                partition.check_position(&self.engine().store, offset)?;
            }
            Ok((self.lease_of(&partition)?, offset, metadata.map(Box::from)))
        };
        self.order_commit(offsets.iter().map(check).collect::<Result<_>>()?)
    }

    fn lease_of(&self, partition: &Partition) -> Result<Arc<Lease>> {
        let lease = self.holdings.by_id.get(&partition.id).map(|holding| &holding.lease);
        let lease = lease.filter(|lease| std::ptr::eq(&*lease.partition, partition));
        lease.cloned().ok_or_else(|| lease::not_owner(self.group(), partition, lease::NOT_ASSIGNED))
    }

    pub(super) fn order_commit(&self, offsets: Offsets) -> Result<Ticket> {
        let (engine, group) = (self.engine(), self.group());
        if offsets.is_empty() {
            // An earlier commit that nobody waited for may cover what the caller means.
            return Ok(engine.journal.lock().writer.last_entry());
        }
        let stored = |(lease, offset, metadata): (Arc<Lease>, _, _)| {
            (StoredOffset { partition: lease.partition.id, offset, metadata }, (lease, offset))
        };
        let (offsets, leases): (_, Vec<_>) = offsets.into_iter().map(stored).unzip();
        let ticket = engine.order(&Op::CommitOffsets { group, offsets }, |state| {
            leases.iter().try_for_each(|(lease, _)| lease.check(state))?;
            engine.check_room_for_group(state, group)
        })?;
        leases.iter().for_each(|(lease, offset)| lease.committed.store(*offset, Ordering::SeqCst));
        Ok(ticket)
    }

    /// Commits what the consumer's setting says, without waiting for it.
    pub(super) fn auto_commit(&mut self) -> Result<()> {
        self.apply_rewinds()?;
        let ordered = match self.config.auto_commit {
            AutoCommit::Off => return Ok(()),
            AutoCommit::Acknowledged(_) => self.commit_acknowledged(),
            AutoCommit::Polled(_) => self.commit_positions(Holding::auto_commit_offset),
        };
        match ordered {
            // The member hears of that as a lost partition, or from its poll of a deleted topic.
            Ok(_) | Err(Error::NotOwner { .. } | Error::TopicDeleted { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub(super) fn auto_commit_if_due(&mut self) -> Result<()> {
        let (AutoCommit::Polled(interval) | AutoCommit::Acknowledged(interval)) = self.config.auto_commit else {
            return Ok(());
        };
        let now = self.engine().host.now();
        if now < self.auto_commit_due {
            return Ok(());
        }
        self.auto_commit_due = now + interval;
        self.auto_commit()
    }

    /// Has a poll that is about to sleep woken for its next commit, if it has anything to commit.
    pub(super) fn schedule_auto_commit(&self) {
        let has_work = match self.config.auto_commit {
            AutoCommit::Off => false,
            AutoCommit::Polled(_) => self.holdings.uncommitted().any(|holding| holding.auto_commit_offset().is_some()),
            AutoCommit::Acknowledged(_) => self.signal.has_acknowledged(),
        };
        if has_work {
            self.engine().wake_at(self.id, self.auto_commit_due, &self.signal.clone().into());
        }
    }
}
