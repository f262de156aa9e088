//! The engine: it orders and applies entries, checkpoints, recovers, and runs the background work.
//!
//! Lock order: compaction, then the checkpointer, then the segment writer, then a key index,
//! then the order (the journal's lock), then one partition,
//! then the store's lists and caches. Neither the order nor a partition is held across a sync or the user's code.

mod apply;
mod background;
mod callbacks;
mod checkpoint;
mod dedup;
mod directory;
mod keys;
mod layers;
mod maintenance;
mod offsets;
mod producers;
mod quota;
mod recovery;
mod retention;
mod shutdown;
mod space;
mod state;
mod topics;
mod transactions;
mod turn;
mod write;

pub use maintenance::MaintenanceFailure;
pub use producers::ProducerInfo;
pub use recovery::Recovery;
pub use transactions::TransactionInfo;

pub(crate) use background::Job;
pub(crate) use keys::{Latest, Stay};
pub(crate) use producers::{ProducerName, Progress};
pub(crate) use state::{SharedTopic, State};
pub(crate) use transactions::TransactionHandle;
pub(crate) use turn::Patience;
pub(crate) use write::{Verdict, Write};

use crate::{
    Config, Error, Position, Result,
    journal::Journal,
    partition::Store,
    sys::{
        Host,
        sync::{AtomicBool, AtomicU64, Mutex, Ordering},
    },
    ticket::Ticket,
};
use std::{path::PathBuf, sync::Arc};

pub(crate) struct Engine {
    pub config: Config,
    pub host: Arc<dyn Host>,
    pub path: PathBuf,
    pub journal: Journal<State>,
    pub store: Store,
    pub recovery: Recovery,
    /// `None` once closed, which is when the directory is unlocked.
    checkpointer: Mutex<Option<checkpoint::Checkpointer>>,
    background: background::Background,
    callbacks: callbacks::Callbacks,
    layers: layers::Layers,
    maintenance: maintenance::Maintenance,
    quota: quota::Quota,
    topic_changes: Arc<AtomicU64>,
    /// Held for the whole of a close, and keeps its result for any other that is called.
    closing: Mutex<Option<Result<()>>>,
    is_closed: AtomicBool,
    next_token: AtomicU64,
}

impl Engine {
    /// A number that tells one waiter from another.
    pub fn token(&self) -> u64 {
        self.next_token.fetch_add(1, Ordering::Relaxed)
    }

    /// Counts the changes to topics. A write notes it before it chooses partitions.
    #[inline]
    pub fn topic_changes(&self) -> u64 {
        self.topic_changes.load(Ordering::Acquire)
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        if self.is_closed.load(Ordering::SeqCst) { Err(Error::Closed) } else { Ok(()) }
    }

    /// Fails if a reader that has caught up would wait for ever. It must register its waker first, because a log that
    /// ends wakes only those who have.
    pub fn check_worth_waiting(&self) -> Result<()> {
        if self.journal.has_ended() { self.journal.lock().check_running() } else { Ok(()) }
    }

    /// Answers a question about the state, once what the answer rests on is published.
    pub fn inspect<T>(&self, look: impl FnOnce(&State) -> Result<T>) -> Result<T> {
        self.check_open()?;
        let order = self.journal.lock();
        let (answer, ticket) = (look(&order.state), order.writer.last_entry());
        drop(order);
        self.settle(ticket).and(answer)
    }

    /// Waits for others' entries to be published.
    fn settle(&self, ticket: Ticket) -> Result<()> {
        self.journal.wait_published(ticket).map_err(Error::for_bystander)
    }

    /// Blocks until everything ordered so far is on the device.
    pub fn sync(&self) -> Result<()> {
        self.check_open()?;
        self.journal.sync_all()?;
        self.journal.lock().check_healthy()
    }
}
