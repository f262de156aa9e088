//! Keeping a read-only log's partitions in step with the files of another process.

use super::{Data, Partition, Store, Version, tail};
use crate::{
    format::{batch::Batch, checkpoint::Segment},
    sys::sync::Ordering,
    ticket::Ticket,
};
use std::task::Waker;

impl Partition {
    /// Takes over what `newer` holds, which is the same partition loaded afresh. Readers see it once `ticket` is
    /// published.
    pub fn replace_with(&self, store: &Store, newer: &Partition, ticket: Ticket, wakers: &mut Vec<Waker>) {
        let (mut data, mut old) = (self.data.lock(), newer.data.lock());
        std::mem::swap(&mut *data, &mut *old);
        old.take_wakers(wakers);
        // Until then they see the ends that they had, but the segments below the new start are gone already.
        let (before, start) = (old.current(), data.start);
        let within = |offset: u64| offset.clamp(start, data.end);
        let before = Version { start, stable: within(before.stable), end: within(before.end), ..before };
        (data.ticket, data.earlier) = (ticket, [before; 2]);

        let gone: Vec<_> = old.segments.iter().filter(|segment| !data.lists(segment)).collect();
        if !gone.is_empty() {
            self.reshapes.fetch_add(1, Ordering::SeqCst);
        }
        drop(data);
        gone.into_iter().for_each(|segment| store.forget(self.key(segment)));
        old.free_tail(store);
    }

    /// Frees the memory and descriptors of a partition whose deletion is published.
    pub fn let_go(&self, store: &Store) {
        let mut data = self.data.lock();
        data.free_tail(store);
        let segments = std::mem::take(&mut data.segments);
        self.reshapes.fetch_add(1, Ordering::SeqCst);
        drop(data);
        segments.iter().for_each(|segment| store.forget(self.key(segment)));
    }

    /// Whether records of this version of a segment can still be read here, so that its file must be there.
    pub fn needs(&self, segment: &Segment) -> bool {
        let data = self.data.lock();
        let current = data.segments.iter().find(|current| self.key(current) == self.key(segment));
        current.is_some_and(|current| current.end.offset > data.start)
    }

    /// Shows `look` each sealed batch of the tail as it would be stored. With a marker comes the first offset of the
    /// transaction that it ends.
    pub fn each_tail_batch<E>(&self, mut look: impl FnMut(&[u8], Option<u64>) -> Result<(), E>) -> Result<(), E> {
        let data = self.data.lock();
        let (batches, codec, mut bytes) = (data.tail.sealed.clone(), data.settings.compression(), Vec::new());
        drop(data);
        batches.iter().try_for_each(|batch| {
            bytes.clear();
            Batch::encode(batch.summary, &batch.records, codec, &mut bytes);
            look(&bytes, batch.transaction_start)
        })
    }
}

impl Data {
    fn lists(&self, segment: &Segment) -> bool {
        let found = self.segments.binary_search_by_key(&segment.base_offset, |listed| listed.base_offset);
        found.is_ok_and(|found| self.segments[found].version == segment.version)
    }

    fn free_tail(&mut self, store: &Store) {
        self.tail.seal(&store.buffers);
        tail::recycle(self.tail.remove(self.tail.sealed.len(), &store.buffers), &store.buffers);
    }
}

impl Store {
    /// Empties the lists of tails to write out. In a read-only log nobody does, and they would keep partitions alive.
    pub fn unlist_tails(&self) {
        self.with_tails.lock().clear();
        self.with_large_tails.lock().clear();
    }
}
