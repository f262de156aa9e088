//! Runs users' callbacks once their writes are published, on a thread that no append depends on.

use super::{Engine, Job};
use crate::{
    Result,
    error::contain_panic,
    sys::{Alarm, Thread, sync::Mutex},
    ticket::Ticket,
};
use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock, Weak},
    task::{Wake, Waker},
};

type Callback = Box<dyn FnOnce(Result<()>) + Send>;

#[derive(Default)]
pub(super) struct Callbacks {
    queue: Mutex<Queue>,
    pub alarm: Alarm,
    waker: OnceLock<Waker>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(Ticket, Callback)>,
    thread: Option<Thread>,
    is_closed: bool,
}

struct RingCallbacks(Weak<Engine>);

impl Wake for RingCallbacks {
    fn wake(self: Arc<Self>) {
        self.0.upgrade().inspect(|engine| engine.callbacks.alarm.ring());
    }
}

impl Engine {
    /// Has `callback` called with the outcome of `ticket`, after those that were given before it.
    pub fn call_when_published(self: &Arc<Self>, ticket: Ticket, callback: Callback) {
        self.callbacks.waker.get_or_init(|| Arc::new(RingCallbacks(Arc::downgrade(self))).into());
        let mut queue = self.callbacks.queue.lock();
        let mut has_runner = !queue.is_closed;
        if has_runner && queue.thread.is_none() {
            let started = self.start_thread("skidway-call", &[Job::Callbacks], |engine| {
                let queue = engine.callbacks.queue.lock();
                queue.is_closed && queue.waiting.is_empty()
            });
            has_runner = started.map(|thread| queue.thread = thread).is_ok();
        }
        if !has_runner {
            drop(queue);
            return callback(self.journal.wait_published(ticket));
        }
        queue.waiting.push_back((ticket, callback));
        if queue.waiting.len() == 1 {
            self.callbacks.alarm.ring();
        }
    }

    pub(super) fn callbacks_step(&self) -> Result<()> {
        let Some(waker) = self.callbacks.waker.get() else { return Ok(()) };
        loop {
            let mut queue = self.callbacks.queue.lock();
            let outcome = queue.waiting.front().and_then(|&(ticket, _)| self.journal.poll_published(ticket, waker));
            let Some((outcome, (_, callback))) =
                outcome.and_then(|outcome| Some((outcome, queue.waiting.pop_front()?)))
            else {
                return Ok(());
            };
            drop(queue);
            let call = || {
                callback(outcome);
                Ok(())
            };
            if let Err(panic) = contain_panic(call) {
                tracing::error!(%panic, "a callback panicked");
            }
        }
    }

    /// Runs the callbacks that are left. Every ticket has its outcome by now.
    pub(super) fn finish_callbacks(&self) {
        let mut queue = self.callbacks.queue.lock();
        queue.is_closed = true;
        let thread = queue.thread.take();
        drop(queue);
        self.callbacks.alarm.ring();
        match thread {
            Some(thread) => thread.join(),
            None if !self.host.has_threads() => _ = self.step(Job::Callbacks),
            None => {}
        }
    }
}
