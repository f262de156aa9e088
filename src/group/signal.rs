//! How the rest of the program gets a consumer's attention.

use crate::{
    format::PartitionId,
    sys::{
        Moment,
        sync::{AtomicBool, AtomicU64, Mutex, Ordering::SeqCst},
    },
};
use std::{
    fmt, mem,
    sync::Arc,
    task::{Wake, Waker},
};

/// As a waker, it wakes the consumer's poll.
#[derive(Default)]
pub(super) struct Signal {
    inbox: Mutex<Inbox>,
    /// The member's partitions may have to change.
    membership_changed: AtomicBool,
    is_interrupted: AtomicBool,
    /// When it will have gone too long without polling.
    deadline: AtomicU64,
}

#[derive(Default)]
struct Inbox {
    sleeper: Option<Waker>,
    /// Partitions that have new records.
    changed: Vec<PartitionId>,
    to_rewind: Vec<PartitionId>,
    acknowledged: Vec<PartitionId>,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_poll();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.wake_poll();
    }
}

impl Signal {
    /// A poll calls this before it looks for work, so that none can arrive unnoticed.
    pub fn listen(&self, sleeper: Option<Waker>) {
        let previous = mem::replace(&mut self.inbox.lock().sleeper, sleeper);
        drop(previous);
    }

    /// Whether nothing has woken the poll since it began to listen.
    pub fn is_listening(&self) -> bool {
        self.inbox.lock().sleeper.is_some()
    }

    fn wake_poll(&self) {
        let sleeper = self.inbox.lock().sleeper.take();
        sleeper.into_iter().for_each(Waker::wake);
    }

    pub fn note_records(&self, partition: PartitionId) {
        self.inbox.lock().changed.push(partition);
    }

    pub fn note_rewind(&self, partition: PartitionId) {
        self.inbox.lock().to_rewind.push(partition);
        self.wake_poll();
    }

    pub fn note_acknowledgement(&self, partition: PartitionId) {
        let mut inbox = self.inbox.lock();
        inbox.acknowledged.push(partition);
        // The first is news to a poll that commits them by itself, and has no timer set yet.
        if inbox.acknowledged.len() == 1 {
            drop(inbox);
            self.wake_poll();
        }
    }

    pub fn note_membership(&self) {
        self.membership_changed.store(true, SeqCst);
        self.wake_poll();
    }

    pub fn take_changed(&self) -> Vec<PartitionId> {
        mem::take(&mut self.inbox.lock().changed)
    }

    pub fn take_rewinds(&self) -> Vec<PartitionId> {
        mem::take(&mut self.inbox.lock().to_rewind)
    }

    pub fn take_acknowledged(&self) -> Vec<PartitionId> {
        mem::take(&mut self.inbox.lock().acknowledged)
    }

    pub fn has_acknowledged(&self) -> bool {
        !self.inbox.lock().acknowledged.is_empty()
    }

    pub fn has_membership_changed(&self) -> bool {
        self.membership_changed.load(SeqCst)
    }

    pub fn take_membership_changed(&self) -> bool {
        self.membership_changed.swap(false, SeqCst)
    }

    pub fn take_interruption(&self) -> bool {
        self.is_interrupted.swap(false, SeqCst)
    }

    pub fn deadline(&self) -> Moment {
        Moment(self.deadline.load(SeqCst))
    }

    pub fn set_deadline(&self, deadline: Moment) {
        self.deadline.store(deadline.0, SeqCst);
    }
}

/// Ends a consumer's poll from another thread, for example to shut down. It does not keep the log open.
#[derive(Clone)]
pub struct Interrupter(pub(super) Arc<Signal>);

impl Interrupter {
    /// Makes the poll that is under way, or else the next, fail with [`Error::Interrupted`](crate::Error::Interrupted).
    pub fn interrupt(&self) {
        self.0.is_interrupted.store(true, SeqCst);
        self.0.wake_poll();
    }
}

impl fmt::Debug for Interrupter {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Interrupter").finish_non_exhaustive()
    }
}
