//! Places in the one order, and how far that order has come.

use crate::sys::sync::{AtomicU64, Ordering};

/// A step in the one order. Entries that share a ticket become durable, and visible, together. Tickets start again
/// at each open, and what was recovered has the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

impl Ticket {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// The latest ticket to have reached some stage.
#[derive(Default)]
pub(crate) struct Reached(AtomicU64);

impl Reached {
    #[inline]
    pub fn get(&self) -> Ticket {
        Ticket(self.0.load(Ordering::Acquire))
    }

    #[inline]
    pub fn set(&self, ticket: Ticket) {
        self.0.store(ticket.0, Ordering::Release);
    }
}
