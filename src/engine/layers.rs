//! What the layers above the engine need from it: a place for their state, jobs, timers, and word of changes to topics.

use super::{Engine, Job};
use crate::{
    Result,
    format::Map,
    sys::{
        Alarm, Moment, Thread,
        sync::{AtomicU64, Mutex, Ordering},
    },
};
use std::{
    any::Any,
    sync::{Arc, OnceLock, Weak},
    task::Waker,
};

#[derive(Default)]
pub(super) struct Layers {
    states: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    timers: Mutex<Map<u64, (Moment, Waker)>>,
    deliver: LayerJob,
    check_back: LayerJob,
}

type Step = fn(&Arc<Engine>) -> Result<()>;

/// A job whose steps a layer supplies.
#[derive(Default)]
pub(super) struct LayerJob {
    pub alarm: Alarm,
    started: OnceLock<(Weak<Engine>, Step)>,
    thread: Mutex<Option<Thread>>,
}

impl Layers {
    #[inline]
    pub fn job(&self, job: Job) -> &LayerJob {
        if job == Job::Deliver { &self.deliver } else { &self.check_back }
    }
}

impl LayerJob {
    pub fn step(&self) -> Result<()> {
        self.started.get().and_then(|(engine, step)| Some(step(&engine.upgrade()?))).unwrap_or(Ok(()))
    }

    /// Waits for its thread, which has been told to stop.
    pub fn finish(&self) {
        let thread = self.thread.lock().take();
        self.alarm.wake();
        thread.into_iter().for_each(Thread::join);
    }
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
        states.iter().find(|state| state.is::<T>()).and_then(|state| state.clone().downcast().ok()).unwrap_or_else(
            || {
                let state = Arc::<T>::default();
                states.push(state.clone());
                state
            },
        )
    }

    /// Has `step` run whenever the alarm of [`Job::Deliver`] or [`Job::CheckBack`] goes off, on a thread of its own.
    pub fn start_job(self: &Arc<Self>, job: Job, step: Step) -> Result<()> {
        let slot = self.layers.job(job);
        let mut thread = slot.thread.lock();
        self.check_open()?;
        slot.started.get_or_init(|| (Arc::downgrade(self), step));
        if thread.is_none() {
            let (name, jobs): (_, &[Job]) = match job {
                Job::Deliver => ("skidway-deliver", &[Job::Deliver]),
                _ => ("skidway-check", &[Job::CheckBack]),
            };
            *thread = self.start_thread(name, jobs, Self::is_stopping)?;
        }
        Ok(())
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
