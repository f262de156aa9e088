//! The engine: it orders and applies entries, checkpoints, recovers, and runs the background work.
//!
//! Lock order: an import, the follower or the status, then compaction, then the checkpointer, then the segment writer, then a key index,
//! then the order (the journal's lock), then one partition,
//! then the store's lists and caches. Neither the order nor a partition is held across a sync or the user's code.

mod activity;
mod adoption;
mod apply;
mod background;
mod callbacks;
mod checkpoint;
mod dedup;
mod directory;
mod follower;
mod hidden;
mod keys;
mod layers;
mod maintenance;
mod offsets;
mod producers;
mod quota;
mod recovery;
mod remains;
mod replacement;
mod replica;
mod retention;
mod shutdown;
mod snapshot;
mod space;
mod state;
mod status;
mod topics;
mod transactions;
mod turn;
mod write;

pub use maintenance::MaintenanceFailure;
pub use producers::ProducerInfo;
pub use recovery::Recovery;
pub use transactions::TransactionInfo;

pub(crate) use adoption::Newcomers;
pub(crate) use background::Job;
pub(crate) use dedup::IdStanding;
pub(crate) use keys::{Latest, Stay};
pub(crate) use producers::{ProducerName, Progress};
pub(crate) use remains::Remains;
pub(crate) use snapshot::Snapshot;
pub(crate) use state::{SharedTopic, State};
pub(crate) use transactions::TransactionHandle;
pub(crate) use turn::Patience;
pub(crate) use write::{Verdict, Write};

use crate::{
    Config, Error, Position, Result,
    journal::Journal,
    partition::Store,
    sys::{
        Disk, Host, System,
        sync::{AtomicBool, AtomicU64, Mutex, Ordering},
    },
    ticket::Ticket,
};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) struct Engine {
    pub config: Config,
    pub host: Arc<dyn Host>,
    pub disk: Disk,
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
    reporter: status::Reporter,
    /// Only a read-only log has one.
    follower: Option<follower::Follower>,
    /// Held for the whole of an import.
    adopting: Mutex<()>,
    topic_changes: Arc<AtomicU64>,
    /// Held for the whole of a close, and keeps its result for any other that is called.
    closing: Mutex<Option<Result<()>>>,
    is_closed: AtomicBool,
    next_token: AtomicU64,
}

impl Engine {
    /// An engine with neither a checkpointer nor a follower.
    fn assemble(
        System { disk, host }: System,
        path: &Path,
        config: Config,
        journal: Journal<State>,
        store: Store,
        recovery: Recovery,
    ) -> Self {
        let topic_changes = journal.lock().state.topic_watchers.changes.clone();
        Self {
            config,
            host,
            disk,
            path: path.to_owned(),
            journal,
            store,
            recovery,
            topic_changes,
            checkpointer: Default::default(),
            background: Default::default(),
            callbacks: Default::default(),
            layers: Default::default(),
            maintenance: Default::default(),
            quota: Default::default(),
            reporter: Default::default(),
            follower: None,
            adopting: Default::default(),
            closing: Default::default(),
            is_closed: Default::default(),
            next_token: Default::default(),
        }
    }

    pub fn system(&self) -> System {
        System { disk: self.disk.clone(), host: self.host.clone() }
    }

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
        if !self.journal.has_ended() {
            return Ok(());
        }
        let order = self.journal.lock();
        match order.check_running() {
            Err(Error::ReadOnly { .. }) => order.check_healthy(),
            ended => ended,
        }
    }

    /// Answers a question about the state, once what the answer rests on is published.
    pub fn inspect<T>(&self, look: impl FnOnce(&State) -> Result<T>) -> Result<T> {
        self.check_open()?;
        self.catch_up()?;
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
        self.sync_followed()?;
        self.journal.sync_all()?;
        self.journal.lock().check_healthy()
    }
}
