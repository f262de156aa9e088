//! One member's ownership of one partition.

use super::{TopicPartition, ack::Finished, signal::Signal};
use crate::{
    Error, Result,
    engine::State,
    partition::Partition,
    sys::sync::{AtomicBool, AtomicU64, Mutex, Ordering::SeqCst},
};
use std::{
    sync::{Arc, OnceLock},
    task::Wake,
};

pub(super) const REASSIGNED: &str = "it has been reassigned";
pub(super) const TIMED_OUT: &str = "it went longer than max_poll_interval without polling, and lost its partitions";
pub(super) const LEFT: &str = "it has left the group";
pub(super) const NOT_ASSIGNED: &str = "it is not in this member's assignment, or has been reassigned";

/// As a waker, it tells its member that the partition has new records.
pub(super) struct Lease {
    pub group: Arc<str>,
    pub partition: Arc<Partition>,
    pub member: u64,
    /// The rebalance that it comes from.
    pub generation: u64,
    pub signal: Arc<Signal>,
    /// Why it ended.
    ended: OnceLock<&'static str>,
    must_rewind: AtomicBool,
    /// How far batches and transactions that are still open have consumed.
    pub staged_until: AtomicU64,
    /// What its holder last committed, by any means, or zero if it has sought since.
    pub committed: AtomicU64,
    pub finished: Mutex<Finished>,
}

impl Wake for Lease {
    fn wake(self: Arc<Self>) {
        self.signal.note_records(self.partition.id);
    }
}

impl Lease {
    pub fn new(group: Arc<str>, partition: Arc<Partition>, member: u64, generation: u64, signal: Arc<Signal>) -> Self {
        let (ended, must_rewind, staged_until, committed, finished) = Default::default();
        Self { group, partition, member, generation, signal, ended, must_rewind, staged_until, committed, finished }
    }

    pub fn name(&self) -> TopicPartition {
        TopicPartition { topic: self.partition.topic.to_string(), partition: self.partition.id.index }
    }

    pub fn end(&self, reason: &'static str) {
        let _ = self.ended.set(reason);
    }

    pub fn has_ended(&self) -> bool {
        self.ended.get().is_some()
    }

    /// Fails unless its holder may commit. The answer is steady only under the order's lock.
    pub fn check(&self, state: &State) -> Result<()> {
        let topic = || self.partition.topic.to_string();
        // The second test tells apart a partition of another log that has the same id.
        match state.partition(self.partition.id) {
            Some(partition) if Arc::ptr_eq(partition, &self.partition) => {}
            _ if self.partition.is_deleted() => return Err(Error::TopicDeleted { topic: topic() }),
            _ => return Err(Error::ForeignTopic { topic: topic() }),
        }
        self.ended.get().map_or(Ok(()), |reason| Err(not_owner(&self.group, &self.partition, reason)))
    }

    /// Whether committing `offset` would undo a commit that its holder has made by other means.
    pub fn is_past(&self, offset: u64) -> bool {
        self.committed.load(SeqCst) > offset
    }

    /// Sends the member back to where its group stands, before it next polls or commits.
    pub fn rewind(&self) {
        self.staged_until.store(0, SeqCst);
        if !self.must_rewind.swap(true, SeqCst) {
            self.signal.note_rewind(self.partition.id);
        }
    }

    pub fn take_rewind(&self) -> bool {
        self.must_rewind.swap(false, SeqCst)
    }
}

pub(super) fn not_owner(group: &str, partition: &Partition, reason: &'static str) -> Error {
    Error::NotOwner {
        group: group.to_owned(),
        topic: partition.topic.to_string(),
        partition: partition.id.index,
        reason,
    }
}
