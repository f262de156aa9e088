//! What the layers above the engine need from it: a place for their state, timers, and word of changes to topics.

use super::{Engine, Job};
use crate::{
    Result,
    format::Map,
    sys::{
        Moment,
        sync::{AtomicU64, Mutex, Ordering},
    },
};
use std::{any::Any, sync::Arc, task::Waker};

#[derive(Default)]
pub(super) struct Layers {
    states: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    timers: Mutex<Map<u64, (Moment, Waker)>>,
}

/// Those who want to hear when a topic is changed or deleted.
#[derive(Default)]
pub(super) struct TopicWatchers {
    pub changes: Arc<AtomicU64>,
    pub wakers: Map<u64, Waker>,
}

impl TopicWatchers {
    pub fn note_change(&self, wakers: &mut Vec<Waker>) -> u64 {
        wakers.extend(self.wakers.values().cloned());
        self.changes.fetch_add(1, Ordering::Release) + 1
    }
}

impl Engine {
    /// The log's one `T`, made on first use. It must not hold the engine, which would then never be freed.
    pub fn layer<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut states = self.layers.states.lock();
        states.iter().find_map(|state| state.clone().downcast().ok()).unwrap_or_else(|| {
            let state = Arc::<T>::default();
            states.push(state.clone());
            state
        })
    }

    /// Wakes `waker` on a background thread at `moment`, or sooner if `token` has an earlier timer. It must not block.
    pub fn wake_at(&self, token: u64, moment: Moment, waker: &Waker) {
        let mut timers = self.layers.timers.lock();
        let (due, _) = timers.entry(token).or_insert_with(|| (moment, waker.clone()));
        *due = moment.min(*due);
        self.alarm(Job::Timers).set(moment);
    }

    pub fn cancel_timer(&self, token: u64) {
        self.layers.timers.lock().remove(&token);
    }

    pub(super) fn timers_step(&self) -> Result<()> {
        let (now, mut timers) = (self.host.now(), self.layers.timers.lock());
        let due: Vec<_> = timers.extract_if(|_, (moment, _)| *moment <= now).collect();
        self.alarm(Job::Timers).set(timers.values().map(|&(moment, _)| moment).fold(Moment::NEVER, Ord::min));
        drop(timers);
        due.into_iter().for_each(|(_, (_, waker))| waker.wake());
        Ok(())
    }

    /// Wakes `waker` whenever a change to a topic is published or the log ends. Gives a count of those changes.
    pub fn watch_topics(&self, token: u64, waker: Waker) -> Arc<AtomicU64> {
        let watchers = &mut self.journal.lock().state.topic_watchers;
        watchers.wakers.insert(token, waker);
        watchers.changes.clone()
    }

    pub fn unwatch_topics(&self, token: u64) {
        self.journal.lock().state.topic_watchers.wakers.remove(&token);
    }
}
