//! A read-only log: an engine whose state follows the files of another, and whose journal takes no entries.

use super::{
    Engine, Job, State,
    replica::{self, Replica},
};
use crate::{
    Config, Error, Recovery, Result,
    error::contain_panic,
    journal::{Journal, Writer},
    partition::{Change, Store},
    sys::{System, sync::Mutex},
    ticket::Reached,
};
use std::{path::Path, sync::Arc, task::Waker, time::Duration};

/// How often a read-only log looks for more.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(20);

/// Holds `None` once closed, and after an error has left its place in doubt.
pub(super) type Follower = Mutex<Option<Replica>>;

/// The settings of a log that is only read. It must take any batch that a writer may have stored.
pub(super) fn reading_config() -> Config {
    Config::default().max_write_bytes(1 << 30)
}

pub(super) fn reading_store(system: &System, path: &Path, published: Arc<Reached>) -> Store {
    let system = System { disk: system.disk.read_only(), host: system.host.clone() };
    Store::new(system, super::directory::topics_in(path), published, &reading_config())
}

impl Engine {
    pub fn open_read_only(system: System, path: &Path) -> Result<Arc<Self>> {
        replica::check_is_log(&system.disk, path)?;
        let (published, config) = (Arc::new(Reached::default()), reading_config());
        let store = reading_store(&system, path, published.clone());
        let (replica, state) = contain_panic(|| Replica::load(&system.disk.read_only(), path, &store))?;
        let journal = Journal::new(Writer::detached(), state, published, system.host.clone(), &config);
        journal.refuse_entries(Error::ReadOnly { path: path.to_owned() });
        let recovery = Recovery { clean: true, ..Recovery::default() };
        let follower = Some(Mutex::new(Some(replica)));
        let engine = Arc::new(Self { follower, ..Self::assemble(system, path, config, journal, store, recovery) });

        let weak = Arc::downgrade(&engine);
        engine.store.follow_with(Box::new(move || _ = weak.upgrade().map(|engine| engine.catch_up())));
        engine.alarm(Job::Status).set(engine.host.now() + FOLLOW_INTERVAL);
        engine.start_threads().map(|()| engine)
    }

    pub fn is_read_only(&self) -> bool {
        self.follower.is_some()
    }

    pub fn check_writable(&self) -> Result<()> {
        self.check_open()?;
        if self.is_read_only() { Err(Error::ReadOnly { path: self.path.clone() }) } else { Ok(()) }
    }

    pub(super) fn follow_step(&self) -> Result<()> {
        match self.catch_up() {
            Ok(()) | Err(Error::Closed) => {}
            // Readers who wait would otherwise wait for ever.
            Err(cause @ (Error::Corrupt { .. } | Error::NewerFormat { .. })) => return Err(self.journal.fail(cause)),
            Err(cause) => tracing::warn!(%cause, "cannot follow the log, and will try again"),
        }
        self.alarm(Job::Status).set(self.host.now() + FOLLOW_INTERVAL);
        Ok(())
    }

    /// Takes in all that the writer has published. A log that is its own writer has nothing to do.
    pub fn catch_up(&self) -> Result<()> {
        let Some(follower) = &self.follower else { return Ok(()) };
        let (mut slot, store) = (follower.lock(), &self.store);
        self.check_open()?;
        let current = slot.take().and_then(|mut replica| replica.read_on().ok()?.then_some(replica));
        let (mut replica, newer) = match current {
            Some(replica) => (replica, None),
            None => Replica::load(&self.disk.read_only(), &self.path, store).map(|(at, state)| (at, Some(state)))?,
        };

        let mut order = self.journal.lock();
        let mut change = Change { store, ticket: self.journal.published().next(), time_ms: 0, wakers: Vec::new() };
        newer.into_iter().for_each(|newer| order.state.replace_with(newer, &mut change));
        let applied = replica.apply(&mut order.state, &mut change);
        self.journal.publish_followed(change.ticket);
        order.state.let_deleted_topics_go(store);
        *slot = applied.is_ok().then_some(replica);
        drop((order, slot));
        change.wakers.into_iter().for_each(Waker::wake);
        applied
    }

    /// Catches up, and makes durable all that has been shown.
    pub(super) fn sync_followed(&self) -> Result<()> {
        let Some(follower) = &self.follower else { return Ok(()) };
        loop {
            self.catch_up()?;
            if let Some(replica) = &*follower.lock() {
                return replica.sync();
            }
        }
    }

    pub(super) fn stop_following(&self, follower: &Follower) {
        self.journal.close();
        self.stop_threads();
        *follower.lock() = None;
        self.store.close();
    }
}

impl State {
    /// Becomes `newer`, in such a way that handles to its topics and partitions go on working.
    fn replace_with(&mut self, newer: Self, change: &mut Change) {
        let mut old = std::mem::replace(self, newer);
        self.topic_watchers = old.topic_watchers;
        for (id, before) in old.topics.drain() {
            match self.topics.get_mut(&id) {
                Some(topic) => topic.take_over_handles(before, change),
                None => {
                    before.shared.mark_deleted();
                    before.all_partitions().for_each(|partition| change.of(partition).delete());
                    self.deleted.push(before);
                }
            }
        }
    }
}
