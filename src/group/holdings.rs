//! The partitions that a consumer owns, and where it stands in each. What needs doing is kept in lists, so that the
//! cost of a poll or a commit follows the partitions that have moved, not those that are owned.

use super::{ack::Finished, lease::Lease};
use crate::{
    api::Cursor,
    format::{Map, PartitionId},
    sys::sync::Ordering::SeqCst,
};
use std::{collections::VecDeque, sync::Arc};

pub(super) struct Holding {
    pub lease: Arc<Lease>,
    pub cursor: Cursor,
    pub footing: Footing,
    /// Where the offsets of the last records that were delivered end, or the last seek went.
    pub delivered_until: u64,
    /// The position as the latest poll began, when all that was delivered before counted as processed.
    pub processed: u64,
    pub seeks: u64,
    pub is_paused: bool,
    /// Whether it is in each of the lists.
    is_queued: bool,
    is_uncommitted: bool,
}

/// What a holding's position rests on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Footing {
    /// The group has no offset, and nothing has been delivered. The reset policy decides where to start.
    None,
    Firm,
}

impl Holding {
    pub fn new(lease: Arc<Lease>, committed: Option<u64>) -> Self {
        let cursor = Cursor::new(lease.partition.clone(), 0);
        let (footing, is_paused, is_queued, is_uncommitted) = (Footing::None, false, false, false);
        let mut holding = Self {
            lease,
            cursor,
            footing,
            delivered_until: 0,
            processed: 0,
            seeks: 0,
            is_paused,
            is_queued,
            is_uncommitted,
        };
        holding.restart(committed);
        holding
    }

    /// What an automatic commit of polled records should store, if anything.
    pub fn auto_commit_offset(&self) -> Option<u64> {
        // Records that an open transaction has consumed are for it to commit.
        let is_staged = self.lease.staged_until.load(SeqCst) > 0;
        (!is_staged && !self.lease.is_past(self.processed)).then_some(self.processed)
    }

    /// Forgets what was delivered, and goes on from `offset`.
    pub fn restart(&mut self, offset: Option<u64>) {
        self.footing = if offset.is_some() { Footing::Firm } else { Footing::None };
        let offset = offset.unwrap_or(0);
        self.cursor.seek(offset);
        (self.delivered_until, self.processed, self.seeks) = (offset, offset, self.seeks + 1);
        self.lease.committed.store(0, SeqCst);
        *self.lease.finished.lock() = Finished::starting_at(self.seeks, offset);
    }
}

#[derive(Default)]
pub(super) struct Holdings {
    pub by_id: Map<PartitionId, Holding>,
    /// Those that may have records, in the order of their turns.
    queue: VecDeque<PartitionId>,
    /// Those that have moved since they were last committed.
    uncommitted: Vec<PartitionId>,
    /// Those that the latest poll moved.
    just_moved: Vec<PartitionId>,
}

impl Holdings {
    pub fn insert(&mut self, holding: Holding) {
        let id = holding.lease.partition.id;
        self.by_id.insert(id, holding);
        self.enqueue(id);
    }

    /// Takes out holdings. Nothing is left of them in the lists, since their partitions may come back.
    pub fn remove(&mut self, leases: &[Arc<Lease>]) {
        leases.iter().for_each(|lease| _ = self.by_id.remove(&lease.partition.id));
        self.queue.retain(|id| self.by_id.contains_key(id));
        self.uncommitted.retain(|id| self.by_id.contains_key(id));
    }

    /// The leases for which `is_chosen`, by topic and partition.
    pub fn leases(&self, is_chosen: impl Fn(&Lease) -> bool) -> Vec<Arc<Lease>> {
        let mut leases: Vec<_> =
            self.by_id.values().map(|holding| &holding.lease).filter(|lease| is_chosen(lease)).cloned().collect();
        leases.sort_by(|a, b| (&a.partition.topic, a.partition.id).cmp(&(&b.partition.topic, b.partition.id)));
        leases
    }

    pub fn enqueue(&mut self, id: PartitionId) {
        if self.by_id.get_mut(&id).is_some_and(|holding| !std::mem::replace(&mut holding.is_queued, true)) {
            self.queue.push_back(id);
        }
    }

    /// Gives a holding that was just dequeued its turn back.
    pub fn put_first(&mut self, id: PartitionId) {
        self.enqueue(id);
        self.queue.rotate_right(1);
    }

    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn dequeue(&mut self) -> Option<&mut Holding> {
        let holding = self.by_id.get_mut(&self.queue.pop_front()?)?;
        holding.is_queued = false;
        Some(holding)
    }

    pub fn note_moved(&mut self, id: PartitionId) {
        self.just_moved.push(id);
        if self.by_id.get_mut(&id).is_some_and(|holding| !std::mem::replace(&mut holding.is_uncommitted, true)) {
            self.uncommitted.push(id);
        }
    }

    /// Counts all that has been delivered as processed.
    pub fn confirm(&mut self) {
        for id in self.just_moved.drain(..) {
            self.by_id.entry(id).and_modify(|holding| holding.processed = holding.cursor.position());
        }
    }

    pub fn uncommitted(&self) -> impl Iterator<Item = &Holding> {
        self.uncommitted.iter().filter_map(|id| self.by_id.get(id)).filter(|holding| holding.footing == Footing::Firm)
    }

    /// Takes those for which `is_committed` off the list.
    pub fn note_committed(&mut self, is_committed: impl Fn(&Holding) -> bool) {
        self.uncommitted.retain(|id| {
            self.by_id.get_mut(id).is_some_and(|holding| {
                holding.is_uncommitted = !is_committed(holding);
                holding.is_uncommitted
            })
        });
    }
}
