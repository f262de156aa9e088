//! A consumer's polls.

use super::{Consumer, Reset, holdings::Footing, redelivery::is_for_redelivery};
use crate::{
    Error, Records, Result, Start,
    api::{Allowance, Haul, Origin, Part},
    format::PartitionId,
    partition::{Watch, Watcher},
    sys::Moment,
    ticket::Ticket,
};
use std::{
    future,
    task::{Poll, Waker},
    time::Duration,
};

/// With more partitions than this waiting for a turn, what a poll read beyond its limits is not kept for the next.
const MAX_READ_AHEAD_PARTITIONS: usize = 32;

/// A poll that is under way. A member cannot overrun its interval during one.
struct Polling<'a>(&'a mut Consumer);

impl<'a> Polling<'a> {
    fn begin(consumer: &'a mut Consumer) -> Self {
        consumer.signal.set_deadline(Moment::NEVER);
        consumer.holdings.confirm();
        Self(consumer)
    }
}

impl Drop for Polling<'_> {
    fn drop(&mut self) {
        self.0.signal.listen(None);
        self.0.signal.set_deadline(self.0.engine().host.now() + self.0.config.max_poll_interval);
    }
}

/// What one partition's turn gave.
pub(super) enum Turn {
    Took(Part),
    /// It has records, and the poll has no room for the next.
    NoRoom,
    /// It has nothing now, and needs another turn once this ticket is published.
    Awaits(Ticket),
    /// It has nothing, and will be queued again when that changes.
    Idle,
}

impl Consumer {
    /// Gives the next records of the partitions that it owns, which take turns. If there are none it blocks until an
    /// append or a rebalance brings some, or gives none after `timeout`. Polling commits nothing, unless
    /// [`AutoCommit`](crate::AutoCommit) is on.
    ///
    /// Behind a fast [`Buffered`](crate::Durability::Buffered) writer it may first wait about 100 µs, to gather more.
    ///
    /// # Errors
    /// Those of [`Reader::poll`](crate::Reader::poll), for one partition at a time while the others go on;
    /// [`TopicDeleted`](Error::TopicDeleted) until the topic is left out of the subscription;
    /// [`NoCommittedOffset`](Error::NoCommittedOffset) and [`Interrupted`](Error::Interrupted). None skips a record.
    pub fn poll(&mut self, timeout: Duration) -> Result<Records> {
        let polling = Polling::begin(self);
        let consumer = &mut *polling.0;
        if !consumer.naps.is_due()
            && let Poll::Ready(polled) = consumer.try_poll(None)
        {
            return polled.inspect(|records| consumer.naps.note(Haul::of(records)));
        }
        let (engine, now) = (consumer.engine().clone(), consumer.engine().host.now());
        consumer.naps.before_wait(&engine, now, now + timeout);
        let polled = engine.block_on(now + timeout, |waker| consumer.try_poll(Some(waker)));
        polled
            .unwrap_or_else(|| Ok(Records::default()))
            .inspect(|records| consumer.naps.after_wait(&engine, Haul::of(records)))
    }

    /// As [`poll`](Self::poll) with no timeout, on any async runtime. Dropping the future loses no record. It waits
    /// without blocking, but reads files on the calling thread, and may block for a sync when it gains partitions.
    pub async fn poll_async(&mut self) -> Result<Records> {
        let polling = Polling::begin(self);
        future::poll_fn(|context| polling.0.try_poll(Some(context.waker()))).await
    }

    fn try_poll(&mut self, sleeper: Option<&Waker>) -> Poll<Result<Records>> {
        loop {
            self.engine().check_open()?;
            self.signal.listen(sleeper.cloned());
            if self.signal.take_interruption() {
                return Poll::Ready(Err(Error::Interrupted));
            }
            self.keep_up_with_group()?;
            self.apply_rewinds()?;
            self.auto_commit_if_due()?;
            let (records, awaited) = self.gather()?;
            if !records.parts.is_empty() {
                return Poll::Ready(Ok(records));
            }
            // Positions have only moved past markers and aborted records, which need no processing.
            self.holdings.confirm();
            let Some(sleeper) = sleeper else { break };
            // The steps above may block for a sync, which uses up a wake-up that was meant for this thread's poll.
            if !self.signal.is_listening() {
                continue;
            }
            let Some(ticket) = awaited else { break };
            if !matches!(self.engine().journal.poll_published(ticket, sleeper), Some(Ok(()))) {
                break;
            }
        }
        self.schedule_auto_commit();
        self.engine().check_worth_waiting()?;
        Poll::Pending
    }

    /// Gives each partition that may have records a turn, until the poll is full. Also gives the first ticket that
    /// any of them waits for.
    fn gather(&mut self) -> Result<(Records, Option<Ticket>)> {
        self.signal.take_changed().into_iter().for_each(|id| self.holdings.enqueue(id));
        let (mut records, mut allowance, mut awaited) = (Records::default(), self.config.allowance, None::<Ticket>);
        for _ in 0..self.holdings.queued() {
            let Some(holding) = self.holdings.dequeue().filter(|holding| !holding.is_paused) else { continue };
            let id = holding.lease.partition.id;
            match self.take_turn(id, &mut allowance) {
                Ok(Turn::Took(part)) => records.parts.push(part),
                Ok(Turn::Idle) => continue,
                Ok(Turn::Awaits(ticket)) => awaited = Some(awaited.map_or(ticket, |other| other.min(ticket))),
                Err(error) if records.parts.is_empty() => {
                    self.holdings.enqueue(id);
                    return Err(error);
                }
                // Those already taken must be delivered. The error comes again with the next poll.
                Ok(Turn::NoRoom) | Err(_) => {
                    self.holdings.put_first(id);
                    break;
                }
            }
            self.holdings.enqueue(id);
            // What is left of the allowance would not be worth reading a batch for.
            let is_full = allowance.records == 0 || allowance.bytes < self.config.allowance.bytes / 8;
            if is_full && !records.parts.is_empty() {
                break;
            }
        }
        Ok((records, awaited))
    }

    pub(super) fn take_turn(&mut self, id: PartitionId, allowance: &mut Allowance) -> Result<Turn> {
        let (isolation, is_crowded) = (self.config.isolation, self.holdings.queued() >= MAX_READ_AHEAD_PARTITIONS);
        loop {
            self.find_footing(id)?;
            let (engine, holding) =
                (self.log.engine(), self.holdings.by_id.get_mut(&id).expect("it was just dequeued"));
            let before = holding.cursor.position();
            let taken = match holding.cursor.take(engine, isolation, allowance, &mut self.spare) {
                Err(lost @ Error::OffsetOutOfRange { .. }) => {
                    self.reset(id, lost)?;
                    continue;
                }
                taken => taken?,
            };
            let (position, has_more) = (holding.cursor.position(), holding.cursor.has_read_ahead());
            if is_crowded {
                holding.cursor.seek(position);
            }
            let turn = if let Some(part) = taken {
                let offsets = std::mem::replace(&mut holding.delivered_until, position)..position;
                let origin = Origin { lease: holding.lease.clone(), seeks: holding.seeks, offsets };
                Some(Turn::Took(Part { origin: Some(origin), ..part }))
            } else if has_more {
                Some(Turn::NoRoom)
            } else {
                let on_order = Some(holding.lease.clone().into());
                match holding.cursor.watch(
                    engine,
                    isolation,
                    Watcher { token: self.id, on_order, on_publish: self.signal.clone().into() },
                ) {
                    Watch::Ready => None,
                    Watch::Ordered(ticket) => Some(Turn::Awaits(ticket)),
                    Watch::Registered => Some(Turn::Idle),
                }
            };
            if position != before {
                holding.footing = Footing::Firm;
                self.holdings.note_moved(id);
            }
            if let Some(turn) = turn {
                return Ok(turn);
            }
        }
    }

    /// Applies the reset policy to a partition for which the group has no offset.
    pub(super) fn find_footing(&mut self, id: PartitionId) -> Result<()> {
        let holding = &self.holdings.by_id[&id];
        // What the group set aside for itself is never skipped, whatever it does with the records of others.
        let policy = self.config.reset.filter(|_| !is_for_redelivery(&holding.lease.partition.topic));
        match (holding.footing, policy) {
            (Footing::Firm, _) => Ok(()),
            (Footing::None, Some(Reset::Error)) => {
                let (group, name) = (self.group().to_owned(), holding.lease.name());
                Err(Error::NoCommittedOffset { group, topic: name.topic, partition: name.partition })
            }
            (Footing::None, policy) => self.skip_to(id, policy.unwrap_or(Reset::Earliest)),
        }
    }

    /// Applies the reset policy to a position that retention has passed.
    fn reset(&mut self, id: PartitionId, lost: Error) -> Result<()> {
        match self.config.reset {
            _ if self.holdings.by_id[&id].footing == Footing::None => Ok(()),
            Some(policy @ (Reset::Earliest | Reset::Latest)) => self.skip_to(id, policy),
            None | Some(Reset::Error) => Err(lost),
        }
    }

    /// Unlike a seek, this leaves no records behind that the group could still want, so `consume` and acks carry on.
    fn skip_to(&mut self, id: PartitionId, policy: Reset) -> Result<()> {
        let lease = self.holdings.by_id[&id].lease.clone();
        let start = if policy == Reset::Latest { Start::Latest } else { Start::Earliest };
        let offset = start.resolve(self.engine(), &lease.partition)?.at(self.config.isolation);
        if policy == Reset::Latest {
            self.order_commit(vec![(lease, offset, None)])?;
        }
        let holding = self.holdings.by_id.get_mut(&id).expect("the partition is owned");
        holding.cursor.seek(offset);
        // Or an automatic commit could store an offset that retention has passed.
        holding.processed = offset;
        match holding.footing {
            Footing::Firm => self.holdings.note_moved(id),
            Footing::None if policy == Reset::Latest => holding.restart(Some(offset)),
            Footing::None => {}
        }
        Ok(())
    }

    /// Goes back to the group's offset wherever a batch or transaction that consumed records did not commit.
    pub(super) fn apply_rewinds(&mut self) -> Result<()> {
        let holdings = self.signal.take_rewinds().into_iter().filter_map(|id| self.holdings.by_id.get(&id));
        let leases: Vec<_> =
            holdings.map(|holding| holding.lease.clone()).filter(|lease| lease.take_rewind()).collect();
        if leases.is_empty() {
            return Ok(());
        }
        let offsets =
            self.committed_offsets(&leases).inspect_err(|_| leases.iter().for_each(|lease| lease.rewind()))?;
        for (id, offset) in leases.iter().map(|lease| lease.partition.id).zip(offsets) {
            self.holdings.by_id.entry(id).and_modify(|holding| holding.restart(offset));
            self.holdings.enqueue(id);
        }
        Ok(())
    }
}
