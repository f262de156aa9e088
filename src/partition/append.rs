//! The changes that an entry makes to a partition. The caller holds the order's lock.

use super::{Data, Partition, Store, tail::Incoming};
use crate::{
    format::{
        ProducerId, TransactionId,
        batch::{self, Kind, Outcome},
        checkpoint::OpenRun,
        index::AbortedRange,
        settings::TopicSettings,
    },
    sys::{
        self,
        sync::{MutexGuard, Ordering::Relaxed},
    },
    ticket::Ticket,
};
use std::{sync::Arc, task::Waker};

/// The entry that is being applied.
pub(crate) struct Change<'a> {
    pub store: &'a Store,
    pub ticket: Ticket,
    pub time_ms: i64,
    /// Of the readers to wake when it is published.
    pub wakers: Vec<Waker>,
}

/// A partition that is being changed. Readers go on seeing it as it was until the ticket is published.
pub(crate) struct Changing<'a> {
    partition: &'a Arc<Partition>,
    data: MutexGuard<'a, Data>,
    store: &'a Store,
    time_ms: i64,
}

impl Partition {
    /// Among many partitions each append misses the cache, and this lets it do so while the journal is written.
    pub fn expect_append(&self) {
        let next = std::ptr::without_provenance::<u8>(self.tail_hint.load(Relaxed));
        [0, 64, 128].into_iter().for_each(|ahead| sys::prefetch(next.wrapping_add(ahead)));
        (0..size_of::<Self>()).step_by(64).for_each(|at| sys::prefetch(std::ptr::from_ref(self).wrapping_byte_add(at)));
    }
}

impl<'a> Change<'a> {
    #[inline]
    pub fn of<'b>(&mut self, partition: &'b Arc<Partition>) -> Changing<'b>
    where
        'a: 'b,
    {
        let mut data = partition.data.lock();
        if data.ticket != self.ticket {
            data.earlier = [data.current(), data.earlier[0]];
            data.ticket = self.ticket;
        }
        data.take_wakers(&mut self.wakers);
        Changing { partition, data, store: self.store, time_ms: self.time_ms }
    }
}

impl Changing<'_> {
    /// Appends a record, and gives its offset.
    #[inline(always)]
    pub fn push(&mut self, kind: Kind, timestamp: Option<i64>, body: &[u8]) -> u64 {
        let (offset, append_ms) = (self.data.end, self.time_ms);
        let record = Incoming { kind, offset, timestamp: timestamp.unwrap_or(append_ms), append_ms, body };
        if !self.data.tail.try_push(record) {
            self.push_slowly(record);
        }
        self.data.end += 1;
        offset
    }

    /// Ends a run of appends.
    #[inline(always)]
    pub fn finish(self) {
        let next = self.data.tail.open.as_ref().map_or(0, |batch| batch.records.as_ptr_range().end.addr());
        self.partition.tail_hint.store(next, Relaxed);
    }

    #[inline(never)]
    fn push_slowly(&mut self, record: Incoming) {
        let data = &mut *self.data;
        data.tail.push(record, &data.settings, &self.store.buffers);
        self.store.track(self.partition, &mut data.tail, &data.settings);
    }

    /// Notes that a transaction writes here from now on. Gives whether this is its first time.
    pub fn join(&mut self, transaction: TransactionId, producer: ProducerId) -> bool {
        let is_new = !self.data.open.iter().rev().any(|run| run.transaction == transaction);
        if is_new {
            let first_offset = self.data.end;
            self.data.open.push(OpenRun { transaction, producer, first_offset });
        }
        is_new
    }

    /// Writes the transaction's marker, and lets the stable offset pass it.
    pub fn end_transaction(&mut self, transaction: TransactionId, outcome: Outcome) {
        let Some(found) = self.data.open.iter().position(|run| run.transaction == transaction) else { return };
        let OpenRun { producer, first_offset, .. } = self.data.open.remove(found);
        let marker_offset = self.push(Kind::Marker(producer, Some(outcome)), None, &batch::marker_body(outcome));
        self.data.tail.open.iter_mut().for_each(|marker| marker.transaction_start = Some(first_offset));
        self.data.tail.seal(&self.store.buffers);
        if outcome == Outcome::Abort {
            self.data.recent_aborts.push(AbortedRange { producer, first_offset, marker_offset });
        }
    }

    /// Moves the start up so that at most `count` offsets remain, and gives it.
    pub fn keep_last(&mut self, count: u64) -> u64 {
        self.data.start = self.data.start.max(self.data.end.saturating_sub(count));
        self.data.start
    }

    /// Moves the start up to `offset`, but never past an open transaction.
    pub fn delete_before(&mut self, offset: u64) {
        self.data.start = self.data.start.max(offset.min(self.data.current().stable));
    }

    pub fn reconfigure(&mut self, settings: Arc<TopicSettings>) {
        // The open batch carries limits from the old settings.
        self.data.tail.seal(&self.store.buffers);
        self.data.settings = settings;
    }

    /// Its records stay until they are discarded, because a checkpoint from before this may be writing them out.
    pub fn delete(&mut self) {
        self.data.is_deleted = true;
    }
}
