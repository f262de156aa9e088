//! A member whose records are handled on other threads. It reads each partition only as far as it is given room, and
//! keeps a partition that the group wants back until it is told to let go, so that work under way can end first.

use super::{AutoCommit, Consumer, ConsumerConfig, holdings::Footing, lease::Lease, poll::Turn, redelivery};
use crate::{
    Log, Result, Topic, WriteBatch,
    api::{Allowance, Condition, Part},
    engine::{Engine, State},
    format::{
        PartitionId,
        checkpoint::StoredOffset,
        entry::{EntryBuilder, Op},
    },
    partition::Partition,
    sys::sync::Ordering::SeqCst,
    ticket::Ticket,
};
use std::{sync::Arc, task::Waker, time::Duration};

pub(crate) struct Feed {
    consumer: Consumer,
    /// The group's own topic, from which it alone gets records again.
    pub redeliveries: Topic,
}

/// How the partitions that a feed holds have changed.
#[derive(Default)]
pub(crate) struct Rebalance {
    /// Each with what the group has stored for it.
    pub gained: Vec<(Arc<Partition>, Option<StoredOffset>)>,
    pub unwanted: Vec<PartitionId>,
}

/// What takes a feed's records.
pub(crate) trait Intake {
    /// How many records and bytes it can take. A partition that is given none waits to be [resumed](Feed::resume).
    fn room(&mut self, partition: PartitionId) -> Option<(usize, usize)>;
    fn take(&mut self, part: Part);
    /// Only markers, aborted records and gaps lie between what it has taken and `offset`.
    fn pass(&mut self, partition: PartitionId, offset: u64);
}

impl Feed {
    pub fn join(log: &Log, group: &str, topics: &[&Topic], config: ConsumerConfig) -> Result<Self> {
        // Its owner polls however long a handler takes, or is driven by hand at a pace that we cannot know.
        let config = config.auto_commit(AutoCommit::Off).max_poll_interval(Duration::MAX);
        // Joining first keeps the group from being deleted, and its topic with it.
        let mut consumer = log.consumer(group, topics, config)?;
        let redeliveries = redelivery::ensure_topic(log, group)?;
        consumer.subscribe(&[topics, &[&redeliveries]].concat())?;
        Ok(Self { consumer, redeliveries })
    }

    /// Has `waker` woken by whatever happens from now on.
    pub fn listen(&self, waker: &Waker) {
        self.consumer.signal.listen(Some(waker.clone()));
    }

    /// The partitions of the topics that it subscribes to, whoever owns them.
    pub fn source_partitions(&self) -> usize {
        self.consumer.interest.sources().map(|topic| topic.partition_count() as usize).sum()
    }

    /// Whether it owns every partition that is meant for it.
    pub fn has_its_share(&self) -> bool {
        self.consumer.group.has_its_share(self.consumer.id)
    }

    /// Does whatever the group's latest change asks of this member, except letting go.
    pub fn rebalance(&mut self, is_known: impl Fn(PartitionId) -> bool) -> Result<Rebalance> {
        let consumer = &mut self.consumer;
        consumer.engine().check_open()?;
        consumer.notice_topic_changes()?;
        if !consumer.signal.take_membership_changed() {
            return Ok(Rebalance::default());
        }
        let mut follow = || {
            let unwanted = consumer.unwanted_leases()?.iter().map(|lease| lease.partition.id).collect();
            consumer.claim()?;
            let gained = consumer.holdings.leases(|lease| !is_known(lease.partition.id));
            let with_offset = |state: &State, lease: &Lease| {
                (lease.partition.clone(), state.committed(&lease.group, lease.partition.id).cloned())
            };
            let order = consumer.engine().journal.lock();
            Ok(Rebalance { gained: gained.iter().map(|lease| with_offset(&order.state, lease)).collect(), unwanted })
        };
        follow().inspect_err(|_| consumer.signal.note_membership())
    }

    /// Gives each partition that may have records a turn. Gives the first ticket that any of them waits for.
    pub fn poll(&mut self, intake: &mut impl Intake) -> Result<Option<Ticket>> {
        let (consumer, mut awaited) = (&mut self.consumer, None::<Ticket>);
        consumer.signal.take_changed().into_iter().for_each(|id| consumer.holdings.enqueue(id));
        for _ in 0..consumer.holdings.queued() {
            let Some(holding) = consumer.holdings.dequeue() else { continue };
            let (id, before) = (holding.lease.partition.id, holding.cursor.position());
            let Some((records, bytes)) = intake.room(id) else { continue };
            let mut allowance: Allowance = consumer.config.allowance;
            (allowance.records, allowance.bytes) = (allowance.records.min(records), allowance.bytes.min(bytes));
            // A buffer that was filled before may be far larger than these records, which could hold it for long.
            consumer.spare = None;
            let turn = consumer.take_turn(id, &mut allowance).inspect_err(|_| consumer.holdings.enqueue(id))?;
            let holding = &consumer.holdings.by_id[&id];
            // An offset that stayed before them would hold up deletion, and retention could overtake it.
            if !matches!(turn, Turn::Took(_)) && holding.footing == Footing::Firm && holding.cursor.position() > before
            {
                intake.pass(id, holding.cursor.position());
            }
            match turn {
                Turn::Took(part) => intake.take(part),
                Turn::Awaits(ticket) => awaited = Some(awaited.map_or(ticket, |other| other.min(ticket))),
                Turn::NoRoom => {}
                Turn::Idle => continue,
            }
            consumer.holdings.enqueue(id);
        }
        consumer.holdings.confirm();
        Ok(awaited)
    }

    pub fn resume(&mut self, partition: PartitionId) {
        self.consumer.holdings.enqueue(partition);
    }

    /// Makes `batch` commit these offsets too.
    pub fn commit_with(&self, batch: &mut WriteBatch, mut offsets: Vec<StoredOffset>) {
        let leases = self.leases(offsets.iter().map(|stored| stored.partition));
        // A reset to the latest commits by itself, and must not be undone.
        for (stored, lease) in offsets.iter_mut().zip(&leases).filter(|(stored, lease)| lease.is_past(stored.offset)) {
            (stored.offset, stored.metadata) = (lease.committed.load(SeqCst), None);
        }
        let (engine, group) = (self.consumer.engine().clone(), self.consumer.group.name.clone());
        batch.draft.conditions.push(Box::new(Advance { engine, group, leases, offsets }));
    }

    pub fn release(&mut self, partitions: Vec<PartitionId>) -> Result<()> {
        self.consumer.revoke(&self.leases(partitions))
    }

    fn leases(&self, partitions: impl IntoIterator<Item = PartitionId>) -> Vec<Arc<Lease>> {
        partitions.into_iter().map(|id| self.consumer.holdings.by_id[&id].lease.clone()).collect()
    }
}

/// Nobody else commits under a feed's leases, so holding them is the whole condition.
struct Advance {
    engine: Arc<Engine>,
    group: Arc<str>,
    leases: Vec<Arc<Lease>>,
    offsets: Vec<StoredOffset>,
}

impl Condition for Advance {
    fn record_in(&self, entry: &mut EntryBuilder) {
        entry.push(&Op::CommitOffsets { group: &self.group, offsets: self.offsets.clone() });
    }

    fn check(&self, state: &State) -> Result<()> {
        self.leases.iter().try_for_each(|lease| lease.check(state))?;
        self.engine.check_room_for_group(state, &self.group)
    }
}
